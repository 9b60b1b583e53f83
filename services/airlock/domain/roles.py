"""The roles that a person can have, and the groups that give them."""

import re
from collections.abc import Collection, Iterable
from typing import Literal, NamedTuple, cast, get_args

PersonsRole = Literal["viewer", "reviewer", "operator"]
"""Each may do all that those before it may."""

_RANKED = get_args(PersonsRole)


class GroupRole(NamedTuple):
    group: str
    role: PersonsRole
    tenant: str | None
    """None for every tenant."""


def parse_group_roles(written: str) -> tuple[GroupRole, ...]:
    """Such as `ops=operator@*; desk=reviewer@acme,shop`. A group's name may hold `=`, `,` and `@`, as LDAP's do."""
    from airlock.domain.flow import NAME_PATTERN  # not at the top, where every `--help` would load it

    found: list[GroupRole] = []
    for entry in filter(None, map(str.strip, re.split(r"[;\n]", written))):
        group, _, given = map(str.strip, entry.rpartition("="))
        role, at, tenants = map(str.strip, given.partition("@"))
        if not (group and at):
            raise ValueError(f"write {entry!r} as GROUP=ROLE@TENANT, with * for every tenant")
        if role not in _RANKED:
            raise ValueError(f"{role!r} is not a person's role; use viewer, reviewer or operator")
        for tenant in map(str.strip, tenants.split(",")):
            if tenant != "*" and not re.fullmatch(NAME_PATTERN, tenant):
                raise ValueError(f"{tenant!r} cannot be the name of a tenant")
            found.append(GroupRole(group, cast(PersonsRole, role), None if tenant == "*" else tenant))
    return tuple(found)


def roles_of(groups: Collection[str], given: Iterable[GroupRole]) -> dict[str | None, PersonsRole]:
    """The strongest for each tenant, and under None for all. A tenant is left out if it would add nothing to that."""
    held = sorted((each for each in given if each.group in groups), key=lambda each: _RANKED.index(each.role))
    roles = {each.tenant: each.role for each in held}
    floor = _RANKED.index(roles[None]) if None in roles else -1
    return {tenant: role for tenant, role in roles.items() if tenant is None or _RANKED.index(role) > floor}
