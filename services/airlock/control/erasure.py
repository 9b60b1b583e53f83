"""Erases one subject's data from the log and the store."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from msgspec import Struct

from airlock.flow.clock import Clock
from airlock.flow.flow import Json
from airlock.flow.message import encode
from airlock.flow.record import Record
from airlock.flow.status import FINAL, Status
from airlock.flow.steps import Queue
from airlock.log import forgetting as log_forgetting
from airlock.log.decisions import DecisionLog
from airlock.store import audit, forgetting, waiting
from airlock.store.audit import Signed
from airlock.store.database import Store

_AT_ONCE = 2_000
_SHOWN = 100


class Erasure(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    field: str
    """Of the event's data. `a.b` is nested."""
    value: str
    by: str = ""
    reason: str = ""
    dry_run: bool = False


class Erased(Struct, frozen=True):
    dry_run: bool
    flows: int
    unfinished: int
    """The subject's flows that still wait. They are left whole, until someone answers or cancels them."""
    unfinished_dfids: list[str]


@dataclass(frozen=True)
class Eraser:
    store: Store
    log: DecisionLog
    clock: Clock

    def erase(self, tenant: str, order: Erasure, by: Signed) -> Erased:
        """The log goes last, since it is what finds the flows again if this is cut short."""
        path, erased = order.field.split("."), 0
        unfinished = set(self._waiting(tenant, path, order.value))
        for records in self._logged(tenant, path, order.value):
            current = {record.dfid: record for record in sorted(records, key=lambda record: record.seq)}
            unfinished |= {dfid for dfid, r in current.items() if r.status not in FINAL and r.status is not Status.DEAD}
            finished = current.keys() - unfinished
            erased += len(finished)
            if finished and not order.dry_run:
                with self.store.transaction() as transaction:
                    forgetting.traces_of(transaction, finished)
                log_forgetting.erase(self.log, tenant, [record for record in records if record.dfid in finished])
        if not order.dry_run:
            with self.store.transaction() as transaction:
                forgetting.group_value(transaction, tenant, order.value)
                entry = {"by": by.name, "key": by.key, "detail": order.reason, "field": order.field, "flows": erased}
                audit.note(transaction, tenant, "subject.erased", self.clock(), entry | {"unfinished": len(unfinished)})
        return Erased(order.dry_run, erased, len(unfinished), sorted(unfinished)[:_SHOWN])

    def _logged(self, tenant: str, path: list[str], value: str) -> Iterator[list[Record]]:
        """Each record of the subject's flows, and of their descendants, whose events may no longer name the subject."""
        # What could not be read has no fields, so there the value counts wherever it stands as a word of its own.
        as_a_word = re.compile(rb"(?<![\w.@-])%s(?![\w@-]|\.\w)" % re.escape(value.encode()))
        unread = log_forgetting.unread_holding(self.log, tenant, value)
        pending = log_forgetting.naming(self.log, tenant, path, value)
        pending |= {record.dfid for record in unread if not record.event and as_a_word.search(record.raw or b"")}
        seen = set(pending)
        while pending:
            records = log_forgetting.records_of(
                self.log, tenant, [pending.pop() for _ in range(min(len(pending), _AT_ONCE))]
            )
            pending |= (children := {child for record in records for child in record.children} - seen)
            seen |= children
            yield records

    def _waiting(self, tenant: str, path: list[str], value: str) -> Iterator[str]:
        """Some wait before they have any record."""
        after = 0
        while True:
            with self.store.reading() as transaction:
                rows = waiting.listing(
                    transaction, (Queue.MODEL, Queue.ACTION, Queue.HELD), tenant, None, after, _AT_ONCE
                )
            yield from (row.flow.dfid for row in rows if _names(row.flow.event.data, path, value))
            if len(rows) < _AT_ONCE:
                return
            after = rows[-1].id


def _names(data: Json, path: list[str], value: str) -> bool:
    found: Any = data
    for key in path:
        found = found.get(key) if isinstance(found, dict) else None
    return found is not None and value in (found, encode(found).decode())
