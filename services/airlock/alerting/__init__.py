"""Notices when monitors have gone blind, and takes alerts to webhooks and Slack. Touches the store and those URLs."""
