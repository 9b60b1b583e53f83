"""From past decisions to candidate rules. Start at `miner.py`."""
