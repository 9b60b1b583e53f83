"""One try at a slow action, for each kind of target, and a plain account of how it ended."""
