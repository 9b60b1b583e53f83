"""Who may use which operation or page."""

from airlock.adapters.store.keys import Key, Role
from airlock.domain.errors import UsageError

Roles = tuple[Role, ...]

OPERATORS: Roles = ("operator",)
REVIEWERS: Roles = ("reviewer", "operator")
VIEWERS: Roles = ("viewer", "reviewer", "operator")
"""For what changes nothing. The weakest role is first."""
PUBLISHERS: Roles = ("publisher", "operator")
EVERYONE: Roles = ("publisher", "viewer", "reviewer", "operator")


class Forbidden(UsageError):
    """The key is valid, but its role or its tenant does not allow this."""


def require_role(key: Key, roles: Roles) -> None:
    if key.role not in roles:
        who = f"the key {key.name}" if key.id else key.name
        needed = " or ".join(filter(None, (", ".join(roles[:-1]), roles[-1])))
        raise Forbidden(f"this takes the role {needed}, and {who} has the role {key.role}")
