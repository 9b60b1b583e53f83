"""Reads facts from a tenant's own databases and APIs, over connections that cannot write."""
