"""Starting, watching and steering jobs."""
