"""What the tests drive Airlock with."""
