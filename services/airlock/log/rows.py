"""A record as a row of the log: the columns that queries need, beside the bytes that were published."""

from collections.abc import Mapping
from typing import NamedTuple

from airlock.flow.clock import to_micros
from airlock.flow.message import encode
from airlock.flow.record import Record
from airlock.flow.status import Decider

COLUMNS = {
    **dict.fromkeys(("tenant", "agent"), "LowCardinality(String)"),
    "at": "DateTime64(6, 'UTC')",
    "dfid": "String",
    "seq": "UInt32",
    **dict.fromkeys(("status", "reason", "decided_by", "rule", "action"), "LowCardinality(String)"),
    "params": "String",
    **dict.fromkeys(("revision", "model_calls", "tokens"), "UInt32"),
    "cost_usd": "Float64",
    "record": "String",
    **dict.fromkeys(("model", "model_version", "review"), "LowCardinality(String)"),
    "marks": "Map(String, String)",
    **dict.fromkeys(("event_id", "event"), "String"),
}

LEFT_OUT = "-"
"""The mark of a record that a `where` does not take. Any other mark is its group, as JSON."""


class Row(NamedTuple):
    record: Record
    published: bytes
    marks: Mapping[str, str] = {}
    """For each monitor's `where` and `by`, what they made of this record."""

    def cells(self) -> tuple[object, ...]:
        r = self.record
        return (
            *(r.tenant, r.agent or "", to_micros(r.at), r.dfid, r.seq, r.status.value),
            *(str(r.reason or ""), str(r.decided_by or ""), r.rule or "", r.action or ""),
            *(encode(r.params or {}), r.revision, r.model_calls, r.tokens, r.cost_usd, self.published),
            *(r.model or "", _model_version(r) if r.model else "", _review(r) if r.reviews else "", self.marks),
            *(r.event_id or "", encode(r.event)),
        )


def _model_version(record: Record) -> str:
    """As its server named it, with the digest of its instructions."""
    answered = (
        s for s in reversed(record.samples) if s.model == record.model and s.served_by and not (s.question or s.check)
    )
    return next((f"{sample.served_by}, prompt {sample.prompt}" for sample in answered), "")


def _review(record: Record) -> str:
    """What people made of the proposal of a rule or a model."""
    verdicts = {each.verdict for each in record.reviews if each.proposal and each.proposal.by is not Decider.PERSON}
    return "overridden" if verdicts & {"change", "reject"} else "agreed" if "approve" in verdicts else ""
