"""What operators are told."""

from typing import Annotated, Any, Literal
from uuid import uuid4

from msgspec import Meta, Struct, field

from airlock.domain.codec import encode
from airlock.domain.flow import FORMAT, Json, Moment

AlertKind = Literal[
    "breaker.tripped",
    "breaker.reset",
    "monitor.warned",
    "monitor.cleared",
    "monitor.unavailable",
    "monitor.recovered",
    "cap.reached",
    "budget.exhausted",
    "budget.overrun",
    "model.unavailable",
    "facts.unavailable",
    "target.unavailable",
    "order.stuck",
    "reviews.overrun",
    "rule.demoted",
    "rule.ready",
    "job.halted",
    "job.done",
    "stage.failed",
    "store.stale",
    "topic.refused",
    "topic.expiring",
    "topic.expired",
]


_Exact = Annotated[Any, Meta(extra_json_schema={"anyOf": [{"type": "number"}, {"type": "null"}]})]
"""A number or None. As a float it would be rounded when it is decoded."""


class Part(Struct, frozen=True):
    """A monitor's value over the decisions of one rule, of one model, or of people."""

    decider: str
    value: float | None
    decisions: int


class Breach(Struct, frozen=True, kw_only=True):
    """What a monitor found past its threshold, with the first things that a person who is paged would look up."""

    monitor: str | None = None
    value: _Exact = None
    threshold: _Exact = None
    window: str | None = None
    window_start: Moment | None = None
    window_end: Moment | None = None
    decisions: int | None = None
    group: Json | None = None
    """Each expression of its `by`, with the value for which it crossed."""
    sample_dfids: tuple[str, ...] = ()
    split: tuple[Part, ...] = ()
    changes: tuple[str, ...] = ()

    def breach(self) -> Json:
        return {name: getattr(self, name) for name in Breach.__struct_fields__}

    def grounds(self) -> list[str]:
        """The details that the alert's one sentence leaves out, as lines of text."""
        parts = (
            f"{p.decider}: {'no value' if p.value is None else f'{p.value:g}'} over {p.decisions:,}" for p in self.split
        )
        group = [f"{name} = {encode(value).decode()}" for name, value in (self.group or {}).items()]
        sections = {
            "Group": group,
            "By decider": list(parts),
            "Recent changes": self.changes,
            "Samples": self.sample_dfids,
        }
        return [
            line for title, lines in sections.items() if lines for line in (f"{title}:", *(f"  {x}" for x in lines))
        ]


class Alert(Breach, frozen=True, kw_only=True):
    v: int = FORMAT
    id: str = field(default_factory=lambda: uuid4().hex)
    """The same for every delivery of one alert."""
    kind: AlertKind
    at: Moment
    tenant: str
    """Empty if it concerns them all."""
    agent: str | None = None
    owner: str | None = None
    detail: str
    by: str | None = None
    key: str | None = None
    """The name of the API key that a person's change came with."""
    runbook: str | None = None
    group_key: str | None = None
    """Set if a trip or a reset is of one group's breaker, and not of the agent's."""
    job: str | None = None
    to_review: bool | None = None
    """For a reset: whether the held flows went to people, and were not decided anew."""
    held: int | None = None
    """For a reset: how many flows were held just before."""

    @property
    def changes_a_breaker(self) -> bool:
        return self.kind in ("breaker.tripped", "breaker.reset")

    @property
    def breaker(self) -> tuple[str, str, str | None]:
        return self.tenant, self.agent or "", self.group_key

    @property
    def subject(self) -> str:
        return f"{self.tenant}/{self.agent}" if self.agent else self.tenant or "all tenants"


RUNBOOKS: dict[AlertKind, str] = {
    "breaker.tripped": "a-breaker-is-open",
    "monitor.warned": "a-monitor-warns",
    "monitor.unavailable": "monitors-cannot-be-evaluated",
    "cap.reached": "a-cap-is-reached",
    "budget.exhausted": "a-budget-is-spent",
    "budget.overrun": "a-budget-is-spent",
    "reviews.overrun": "reviews-pile-up",
    "rule.demoted": "a-rule-is-demoted",
    "rule.ready": "rules-are-ready",
    "model.unavailable": "flows-are-held",
    "facts.unavailable": "flows-are-held",
    "target.unavailable": "flows-are-held",
    "order.stuck": "flows-are-held",
    "job.halted": "a-job-has-paused-itself",
    "stage.failed": "a-stage-fails",
    "store.stale": "the-store-was-restored",
    "topic.refused": "a-topic-refuses-messages",
    "topic.expiring": "records-expire-unread",
    "topic.expired": "records-expire-unread",
}
"""Headings in docs/runbooks.md, for the alerts that ask something of a person."""
