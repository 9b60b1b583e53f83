"""Reads facts from a tenant's own databases, over connections that cannot write."""
