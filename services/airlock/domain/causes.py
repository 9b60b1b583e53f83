"""Why a flow is dead or escalated, in words that are the same for all the flows that failed in the same way."""

import re

from airlock.domain.flow import Flow
from airlock.domain.status import TO_SETTLE, Reason, Status

_LONGEST = 240
"""In characters. A cause is part of a key, which PostgreSQL limits to about 2,700 bytes."""

_SAYS_MORE_THAN_A_NAME = (Reason.CONTRACT_VIOLATION, Reason.EXECUTION_FAILED, *TO_SETTLE)
_ALWAYS = {
    Reason.UNKNOWN_TYPE: "No agent handles its type.",
    Reason.ID_REUSED: "The id was already used, with other data.",
}
_PLACE = re.compile(r"^Row \d+: |\bline \d+: ")
# The validator writes the field, the row's value, and then what the contract asks for.
_UNFIT = re.compile(
    r"(?P<field>.*?\b(?:event|params)(?:\.[^:]+)?: )"
    r"(?:.* (?P<rule>(?:is (?:not|less|greater|longer|shorter)|does not match|has (?:less|more|non-unique)) .*)"
    r"|(?P<no_value>.* (?:is a required property|was expected)\.?))",
    re.DOTALL,
)
_INDEX = re.compile(r"(?<=\.)\d+\b")
_VALUE = re.compile(
    r"""(?P<kept>\banswered \d{3}\b|\b(?:constraint|relation|column) "\w+"|UTF-8|\d+ KiB|"\w+"(?=:))"""
    r"""|"(?:[^"\\]|\\.)*"?|(?<!\w)'(?:[^'\\]|\\.)*'?|(?<![\w.@-])[\w.@-]*[\d@](?:[\w.@-]*\w)?"""
)


def failed_check(flow: Flow) -> str | None:
    checks = next((entry.checks for entry in reversed(flow.trail) if entry.checks), {})
    return next((name for name, result in checks.items() if result == flow.reason), None)


def cause_of(flow: Flow) -> str:
    if flow.reason in _ALWAYS:
        return _ALWAYS[flow.reason]
    said = without_values(flow.trail[-1].note.removeprefix(f"{flow.status} {flow.reason}: "))
    if flow.status is Status.DEAD:
        return said
    if flow.reason in _SAYS_MORE_THAN_A_NAME:
        return f"{flow.agent}: {said}"
    if check := failed_check(flow):
        return f"{flow.agent}: stopped by the check {check}"
    return f"{flow.agent}: under the rule {flow.deciding_rule}" if flow.deciding_rule else f"{flow.agent}: {said}"


def without_values(detail: str) -> str:
    """What a target or a model wrote has no known form, so whatever is quoted or has a digit counts as a value."""
    detail = _PLACE.sub("", detail[: 4 * _LONGEST]).replace("\0", "")
    if unfit := _UNFIT.fullmatch(detail):
        general = _INDEX.sub("*", unfit["field"]) + (unfit["no_value"] or f"the value {unfit['rule']}")
    else:
        general = _VALUE.sub(lambda found: found["kept"] or "…", detail)
    return general[:_LONGEST].encode(errors="replace").decode()
