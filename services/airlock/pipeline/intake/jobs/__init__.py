"""Feeds jobs' stored rows to intake, and brings jobs to their ends."""
