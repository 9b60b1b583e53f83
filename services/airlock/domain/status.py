"""Where a flow stands, and why."""

from enum import StrEnum
from typing import Literal

from msgspec import Struct


class Status(StrEnum):
    EXECUTED = "executed"
    ESCALATED = "escalated"
    HELD = "held"
    SKIPPED = "skipped"
    REJECTED = "rejected"
    DEAD = "dead"


FINAL = frozenset({Status.EXECUTED, Status.SKIPPED, Status.REJECTED})
"""Statuses that nothing waits on. Flows in the others are kept in the waiting table."""


class Reason(StrEnum):
    """Why a flow was not executed. Each reason belongs to one status."""

    status: Status

    def __new__(cls, name: str, status: Status = Status.ESCALATED) -> "Reason":
        reason = str.__new__(cls, name)
        reason._value_ = name
        reason.status = status
        return reason

    UNROUTED = "UNROUTED"
    DISAGREEMENT = "DISAGREEMENT"
    REASONING_EXHAUSTION = "REASONING_EXHAUSTION"
    BUDGET_EXHAUSTED = "BUDGET_EXHAUSTED"
    MODEL_REFUSED = "MODEL_REFUSED"
    RULE_ERROR = "RULE_ERROR"
    CONTRACT_VIOLATION = "CONTRACT_VIOLATION"
    FACT_VIOLATION = "FACT_VIOLATION"
    EVIDENCE_CONFLICT = "EVIDENCE_CONFLICT"
    COMPRESSION_DRIFT = "COMPRESSION_DRIFT"
    EVIDENCE_UNKNOWN = "EVIDENCE_UNKNOWN"
    APPROVAL_REQUIRED = "APPROVAL_REQUIRED"
    STALE_CONTEXT = "STALE_CONTEXT"
    EXPIRED = "EXPIRED"
    EXECUTION_FAILED = "EXECUTION_FAILED"
    OUTCOME_UNKNOWN = "OUTCOME_UNKNOWN"
    VERIFICATION_FAILED = "VERIFICATION_FAILED"

    BREAKER_OPEN = "BREAKER_OPEN", Status.HELD
    CAP_REACHED = "CAP_REACHED", Status.HELD
    TENANT_BUDGET = "TENANT_BUDGET", Status.HELD
    MODEL_UNAVAILABLE = "MODEL_UNAVAILABLE", Status.HELD
    FACTS_UNAVAILABLE = "FACTS_UNAVAILABLE", Status.HELD
    TARGET_UNAVAILABLE = "TARGET_UNAVAILABLE", Status.HELD
    MONITOR_UNAVAILABLE = "MONITOR_UNAVAILABLE", Status.HELD
    COOLING_OFF = "COOLING_OFF", Status.HELD
    STEP_WAITING = "STEP_WAITING", Status.HELD
    ORDER_WAITING = "ORDER_WAITING", Status.HELD
    INTERNAL_ERROR = "INTERNAL_ERROR", Status.HELD

    ALREADY_DONE = "ALREADY_DONE", Status.SKIPPED
    SHADOW = "SHADOW", Status.SKIPPED
    STEP_FAILED = "STEP_FAILED", Status.SKIPPED
    CANCELLED = "CANCELLED", Status.SKIPPED

    INVALID_EVENT = "INVALID_EVENT", Status.DEAD
    UNKNOWN_TYPE = "UNKNOWN_TYPE", Status.DEAD
    TOO_LARGE = "TOO_LARGE", Status.DEAD
    ID_REUSED = "ID_REUSED", Status.DEAD


BINDS_PEOPLE = (Reason.CONTRACT_VIOLATION, Reason.FACT_VIOLATION, Reason.EVIDENCE_UNKNOWN)
"""The gate's refusals that no approval overrules."""

TO_SETTLE = (Reason.OUTCOME_UNKNOWN, Reason.VERIFICATION_FAILED)
"""The action took effect, or may have. A person says which."""


class Decider(StrEnum):
    RULE = "rule"
    MODEL = "model"
    PERSON = "person"


class Stage(StrEnum):
    INTAKE = "intake"
    ROUTER = "router"
    PROPOSER = "proposer"
    GATE = "gate"
    EXECUTOR = "executor"
    MONITOR = "monitor"


Reviewer = Literal["review"]
REVIEW: Reviewer = "review"
"""Stands for a stage on the trail, where a person moved the flow."""


class Refusal(Struct, frozen=True):
    """Why a flow may not go on, with a sentence for the person who will read it."""

    reason: Reason
    detail: str
    is_for_lack_of_time: bool = False
    """The batch ran out of time before reaching this flow. It gets no status, and goes to the back of the queue."""
    group: str | None = None
    """For BREAKER_OPEN: the key of the group, if only its breaker is open."""
