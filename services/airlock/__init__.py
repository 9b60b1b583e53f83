"""Airlock: rules decide first, models only propose, and doubt goes to a person.

The public interface is the command line, the contracts, the topics and the HTTP API. No Python name is public.
"""

from airlock.flow.errors import NoEffect

__all__ = ["NoEffect"]
