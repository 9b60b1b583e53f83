"""The decision log in ClickHouse, embedded or on a server. Touches nothing else."""
