"""How the person who did something is shown."""

PROVIDER = "OpenID Connect"
"""Stands in place of a key's name for someone who signed in through the provider."""


def signature(by: str, key: str | None) -> str:
    """The name, and whose word there is for it unless it is the key owner's own or the provider's."""
    return by if not key or key in (by, PROVIDER) else f"{by} (via {key})"
