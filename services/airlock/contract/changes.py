"""What differs between two revisions of a tenant's contracts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from difflib import unified_diff
from typing import Any

from airlock.contract.bundle import Bundle
from airlock.contract.document import Document
from airlock.contract.learned import Live
from airlock.contract.loader import TENANT_FILE, is_a_tenants_own

_NAMED = 5
_PARTS = {
    "rules": "rule",
    "actions": "action",
    "facts": "fact",
    "tools": "tool",
    "workflows": "workflow",
    "evidence": "evidence",
    "monitors": "monitor",
    "caps": "cap",
    "models": "model",
    "databases": "database",
    "connections": "connection",
    "sources": "source",
}
"""The keys that hold named parts, and what each part is called."""


def changes(old: Bundle, new: Bundle, agent: str | None = None) -> list[str]:
    """In names alone, since a value may be a secret. Given an agent, other agents' files are passed over."""
    said = []
    for name, before, after in _unlike(old.files, new.files):
        is_contract = name.endswith(".yaml")
        if agent and is_a_tenants_own(name) and name not in (f"{agent}.yaml", TENANT_FILE):
            continue
        if is_contract and before is not None and after is not None:
            parts = _of_keys(Document(name, before).data or {}, Document(name, after).data or {})
            said.append(f"{name}: {', '.join(parts) or 'only comments or layout'}")
        else:
            said.append(f"{name} {_how(before, after)}")
    return said


def diff(old: Bundle, new: Bundle, labels: tuple[str, str]) -> list[str]:
    lines: list[str] = []
    for name, before, after in _unlike(old.files, new.files):
        was, now = (before or "").splitlines(), (after or "").splitlines()
        lines += unified_diff(was, now, f"{labels[0]}/{name}", f"{labels[1]}/{name}", lineterm="")
    return lines


def _unlike(old: dict[str, Any], new: dict[str, Any]) -> Iterator[tuple[str, Any, Any]]:
    return ((key, old.get(key), new.get(key)) for key in old | new if old.get(key) != new.get(key))


def _of_keys(old: dict[str, Any], new: dict[str, Any]) -> Iterator[str]:
    for key, before, after in _unlike(old, new):
        if key not in _PARTS:
            yield f"{key} {_how(before, after)}"
            continue
        was, now = _by_name(before), _by_name(after)
        yield from (f"{_PARTS[key]} {name} {_how(one, other)}" for name, one, other in _unlike(was, now))
        if [name for name in was if name in now] != [name for name in now if name in was]:
            yield f"{key} reordered"


def _by_name(parts: Any) -> dict[str, Any]:
    if isinstance(parts, list):
        return {part["name"]: part for part in parts}
    return {name: part or {} for name, part in (parts or {}).items()}


def _how(before: object, after: object) -> str:
    return "added" if before is None else "removed" if after is None else "changed"


def of_learned(old: Sequence[Live], new: Sequence[Live], agent: str | None = None) -> list[str]:
    before, after = ({(r.agent, r.name): r.state for r in rules if agent in (None, r.agent)} for rules in (old, new))
    moved = defaultdict(list)
    for owner, name in (key for key in before | after if before.get(key) != after.get(key)):
        moved[owner, after.get((owner, name), "retired")].append(name)
    return [
        f"learned rules of {owner}, now {state}: {', '.join(names[:_NAMED])}"
        + f" and {len(names) - _NAMED:,} more" * (len(names) > _NAMED)
        for (owner, state), names in moved.items()
    ]
