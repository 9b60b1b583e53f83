"""The counts, sums and cost of a job, or the counts and results of the children that a flow waits for.

They change in the transaction that gives one of those flows a status.
"""

from collections import Counter
from collections.abc import Collection
from decimal import MAX_PREC, Context, Decimal

from msgspec import Struct, field

from airlock.domain.codec import encode
from airlock.domain.flow import Flow, Json
from airlock.domain.numbers import as_decimal, is_number
from airlock.domain.status import Reason, Status

PENDING = ""
"""The outcome of a child flow that has no status yet."""

MAX_RESULTS_BYTES = 256 * 1024
"""They go into the parent's record, which must fit its topic."""

_NANO = 10**9
_EXACT = Context(prec=MAX_PREC)


def outcome(status: str | None, reason: str | None) -> str:
    """Such as `executed` or `held BREAKER_OPEN`."""
    return f"{status} {reason}" if reason else str(status or PENDING)


class Tally(Struct, omit_defaults=True):
    """It also serves as a change to another tally, and may then hold negative numbers."""

    rows: dict[str, int] = field(default_factory=dict)
    """How many rows have each outcome. Those that have none yet are not counted."""
    children: dict[str, int] = field(default_factory=dict)
    """The same for the flows that rows have led to, and with PENDING."""
    sums: dict[str, Decimal] = field(default_factory=dict)
    """AGENT.ACTION.PARAMETER -> its total over the executed flows."""
    nano_usd: int = 0
    results: dict[str, Json] | None = field(default_factory=dict)
    """For a parent that waits: what each child that has ended did, by DFID. None once they are too large to keep."""
    is_parent_held: bool = False

    @property
    def cost_usd(self) -> float:
        return self.nano_usd / _NANO

    def count(self, flow: Flow, change: int) -> None:
        """Count the flow in its present outcome, or with -1 take it out."""
        if flow.status or flow.parent:
            counts, key = self.children if flow.parent else self.rows, outcome(flow.status, flow.reason)
            counts[key] = counts.get(key, 0) + change

    def charge(self, flow: Flow, recorded_usd: float) -> None:
        """Add the amounts of a flow that has been executed, and its cost beyond what has been counted."""
        if flow.recorded_usd != recorded_usd:
            self.nano_usd += round(flow.recorded_usd * _NANO) - round(recorded_usd * _NANO)
        if flow.status is Status.EXECUTED and flow.proposal:
            for name, value in flow.proposal.params.items():
                if is_number(value) and name != "id" and not name.endswith("_id"):
                    self._add_to_sum(f"{flow.agent}.{flow.proposal.action}.{name}", as_decimal(value))

    def add(self, change: "Tally") -> None:
        self.rows, self.children = _added(self.rows, change.rows), _added(self.children, change.children)
        self.nano_usd += change.nano_usd
        if change.results and self.results is not None:
            self.results |= change.results
            self.results = self.results if len(encode(self.results)) <= MAX_RESULTS_BYTES else None
        for key, amount in change.sums.items():
            self._add_to_sum(key, amount)

    def with_reason(self, reasons: Collection[Reason]) -> int:
        """Rows and their children alike."""
        keys = [outcome(reason.status, reason) for reason in reasons]
        return sum(counts.get(key, 0) for counts in (self.rows, self.children) for key in keys)

    def with_status(self, status: Status) -> int:
        """Rows and their children alike."""
        return by_status(self.rows).get(status, 0) + by_status(self.children).get(status, 0)

    def _add_to_sum(self, key: str, amount: Decimal) -> None:
        self.sums[key] = _EXACT.add(self.sums.get(key, 0), amount)


def by_status(counts: dict[str, int]) -> dict[str, int]:
    totals = Counter[str]()
    for key, number in counts.items():
        totals[key.partition(" ")[0]] += number
    return {status.value: totals[status] for status in Status if totals[status]}


def by_reason(counts: dict[str, int]) -> dict[str, int]:
    """The commonest first."""
    return dict(Counter({key.partition(" ")[2]: n for key, n in counts.items() if " " in key}).most_common())


def _added(counts: dict[str, int], change: dict[str, int]) -> dict[str, int]:
    return {key: n for key in sorted({*counts, *change}) if (n := counts.get(key, 0) + change.get(key, 0))}
