"""The dead letters that the store still keeps."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from msgspec import Struct, field

from airlock.flow.clock import Clock
from airlock.flow.flow import Digest
from airlock.flow.record import Record, waiting_record
from airlock.flow.status import REVIEW, Reason, Refusal
from airlock.flow.steps import Queue, Stop
from airlock.store import audit, flows, forgetting, waiting
from airlock.store.audit import Signed
from airlock.store.database import Store
from airlock.store.journal import Dispatch, Journal
from airlock.store.waiting import Parked

_AT_ONCE = 100


class DeadPage(Struct, frozen=True):
    records: list[Record]
    next: int | None
    """What to give as `after` for the next page."""


class Redrive(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """With no reason and no DFIDs, all of them."""

    reason: Reason | None = None
    dfids: list[Digest] = []
    by: str = ""
    dry_run: bool = False


class Redriven(Struct):
    dry_run: bool
    redriven: int = 0
    passed_over: int = 0
    """Their source no longer wants them. They are dead letters no more."""
    still_dead: dict[str, int] = field(default_factory=Counter)
    examples: dict[str, str] = {}
    """For each of those reasons, what is wrong with one of them now."""


@dataclass(frozen=True)
class DeadLetters:
    store: Store
    journal: Journal
    clock: Clock

    def rows(self, tenant: str, reason: Reason | None, after: int) -> tuple[list[Parked], int | None]:
        with self.store.reading() as transaction:
            rows = waiting.listing(transaction, [Queue.DEAD], tenant, None, after, _AT_ONCE)
        following = rows[-1].id if len(rows) == _AT_ONCE else None
        return [row for row in rows if reason in (None, row.flow.reason)], following

    def page(self, tenant: str, reason: Reason | None, after: int) -> DeadPage:
        rows, following = self.rows(tenant, reason, after)
        return DeadPage([waiting_record(row.flow, row.since) for row in rows], following)

    def close(self, rows: list[Parked], successors: Mapping[str, str | None], by: Signed) -> Dispatch:
        """Each gets a last record that says where it went. The store forgets it, so a repeat finds the new flow."""
        with self.store.transaction() as transaction:
            steps = []
            for flow in (row.flow for row in waiting.take_all(transaction, rows)):
                went = f"as {successors[flow.dfid]}" if successors[flow.dfid] else "and passed over by its source"
                steps.append(
                    Stop(flow, Refusal(flow.reason or Reason.INVALID_EVENT, f"Redriven by {by.name}, {went}."))
                )
            dispatch, dfids = self.journal.write(transaction, REVIEW, steps), [step.flow.dfid for step in steps]
            forgetting.dead_letters(transaction, dfids)
            flows.remove(transaction, dfids)
            entry = {"by": by.name, "key": by.key, "dfids": dfids}
            audit.note(transaction, rows[0].flow.tenant, "dead.redriven", self.clock(), entry)
        return dispatch
