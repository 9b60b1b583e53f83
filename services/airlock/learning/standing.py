"""How a learned rule or workflow has done, and what that allows."""

from msgspec.structs import asdict

from airlock.flow.errors import AirlockError
from airlock.learning.confidence import Evidence, floor
from airlock.learning.orders import Move
from airlock.store.rules import Learned

SHADOW_TEST = 20
"""The decisions that a workflow must have been compared with, before it can be approved."""


class Standing(Learned, frozen=True, kw_only=True):
    checked: int = 0
    """If it is active, its latest decisions that a person has judged, or a workflow's latest runs.

    In shadow, its matches that others decided.
    """
    right: int = 0
    confidence: float | None = None
    fired: int = 0
    """In the last 30 days."""


def standing_of(rule: Learned, seen: Evidence, fired: int) -> Standing:
    confidence = seen.confidence(rule.min_precision) if rule.state in ("shadow", "active") else None
    return Standing(**asdict(rule), checked=seen.checked, right=seen.right, confidence=confidence, fired=fired)


def is_among_all(rule: Standing, move: Move) -> bool:
    """A rule that was demoted, or that does badly in shadow, is approved only by name. A workflow always is."""
    if rule.workflow is not None:
        return False
    if move == "approve" and rule.state == "shadow":
        return not rule.was_demoted and (rule.confidence or 0) >= floor(rule.min_precision)
    return move == "retire" or rule.state == "candidate"


def require_a_shadow_test(workflow: Learned, tested: Standing | None) -> None:
    name = workflow.name
    if workflow.state != "shadow" or tested is None or tested.changed_at != workflow.changed_at:
        raise AirlockError(f"{name} is a workflow, so it must first be tested: put it in shadow")
    if tested.checked < SHADOW_TEST:
        raise AirlockError(
            f"{name} has been compared with {tested.checked} decisions in shadow; it takes {SHADOW_TEST}"
        )
    if tested.right < workflow.min_precision * tested.checked:
        raise AirlockError(
            f"in shadow, {name} agreed with {tested.right:,} of {tested.checked:,} decisions; "
            f"it takes {workflow.min_precision:.0%}"
        )
