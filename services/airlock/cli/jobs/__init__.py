"""`airlock job`."""
