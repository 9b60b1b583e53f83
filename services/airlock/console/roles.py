"""Who may use which route or page."""

from airlock.console.wire import Forbidden
from airlock.store.keys import Key, Role

Roles = tuple[Role, ...]

OPERATORS: Roles = ("operator",)
REVIEWERS: Roles = ("reviewer", "operator")
PUBLISHERS: Roles = ("publisher", "operator")
EVERYONE: Roles = ("publisher", "reviewer", "operator")


def require_role(key: Key, roles: Roles) -> None:
    if key.role not in roles:
        raise Forbidden(f"this takes the role {' or '.join(roles)}, and the key {key.name} has the role {key.role}")
