"""Erases one subject's data from the log and the store."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from msgspec import Struct

from airlock.flow.clock import Clock
from airlock.flow.flow import Json
from airlock.flow.message import encode
from airlock.flow.status import FINAL, Status
from airlock.flow.steps import Queue
from airlock.log import forgetting as log_forgetting
from airlock.log.decisions import DecisionLog
from airlock.store import audit, flows, forgetting, registry, rules, verdicts, waiting
from airlock.store.audit import Signed
from airlock.store.database import Store

_AT_ONCE = 2_000
_ROWS_AT_ONCE = 200
_QUEUES = (Queue.MODEL, Queue.ACTION, Queue.HELD, Queue.STEP, Queue.DEAD)
_SHOWN = 100
_TELLING = 8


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
    """The subject's flows that still wait. They are left whole, and so are those that led to them."""
    unfinished_dfids: list[str]


@dataclass(frozen=True)
class Eraser:
    store: Store
    log: DecisionLog
    clock: Clock

    def erase(self, tenant: str, order: Erasure, by: Signed) -> Erased:
        """Whatever finds a flow is erased after it, so that this can be cut short, or leave some, and be run again."""
        path = order.field.split(".")
        found = log_forgetting.naming(self.log, tenant, path, order.value) | set(
            self._waiting(tenant, path, order.value)
        )
        lineage, unfinished = self._lineage(tenant, found)
        kept = set(unfinished)
        for dfid, origin in reversed(lineage.items()):
            kept |= {origin} if origin and dfid in kept else set()
        finished = [dfid for dfid in reversed(lineage) if dfid not in kept]
        if not order.dry_run:
            for start in range(0, len(finished), _AT_ONCE):
                self._erase(tenant, finished[start : start + _AT_ONCE], order.value)
            entry = {"by": by.name, "key": by.key, "detail": order.reason, "field": order.field, "flows": len(finished)}
            with self.store.transaction() as transaction:
                audit.note(transaction, tenant, "subject.erased", self.clock(), entry | {"unfinished": len(unfinished)})
        return Erased(order.dry_run, len(finished), len(unfinished), sorted(unfinished)[:_SHOWN])

    def _erase(self, tenant: str, dfids: list[str], value: str) -> None:
        records = log_forgetting.records_of(self.log, tenant, dfids)
        with self.store.transaction() as transaction:
            forgetting.traces_of(transaction, dfids)
            registry.lock(transaction, tenant)
            rules.forget_examples(transaction, tenant, set(dfids))
            forgetting.group_values(transaction, tenant, {value, *_telling([record.event for record in records])})
        if records:
            log_forgetting.erase(self.log, tenant, records)
        with self.store.transaction() as transaction:
            forgetting.dead_letters(transaction, dfids)

    def _lineage(self, tenant: str, dfids: set[str]) -> tuple[dict[str, str | None], set[str]]:
        """These flows and then their children and reversals, each with its origin; and those that are unfinished."""
        lineage: dict[str, str | None] = dict.fromkeys(dfids)
        pending, unfinished = list(dfids), set()
        while part := pending[:_AT_ONCE]:
            del pending[:_AT_ONCE]
            records = sorted(log_forgetting.records_of(self.log, tenant, part), key=lambda record: record.seq)
            with self.store.reading() as transaction:
                standings, offspring = flows.look_up(transaction, part), verdicts.reversals_of(transaction, part)
            logged = {record.dfid: record.seq for record in records}
            unfinished |= {
                dfid
                for dfid, standing in standings.items()
                if standing.status not in (*FINAL, Status.DEAD) or logged.get(dfid, standing.seq) < standing.seq
            }
            for origin, dfid in (
                *offspring,
                *((record.dfid, child) for record in records for child in record.children),
            ):
                if dfid not in lineage:
                    lineage[dfid] = origin
                    pending.append(dfid)
        return lineage, unfinished

    def _waiting(self, tenant: str, path: list[str], value: str) -> Iterator[str]:
        """Some wait before they have any record, and only the store has a dead letter whole."""
        after, in_bytes = 0, _in_bytes(path[-1], value)
        while True:
            with self.store.reading() as transaction:
                rows = waiting.listing(transaction, _QUEUES, tenant, None, after, _ROWS_AT_ONCE)
            for flow in (row.flow for row in rows):
                if _names(flow.event.data, path, value) or (not flow.event.data and in_bytes.search(flow.raw or b"")):
                    yield flow.dfid
            if len(rows) < _ROWS_AT_ONCE:
                return
            after = rows[-1].id


def _in_bytes(key: str, value: str) -> re.Pattern[bytes]:
    """For what could not be read, and so has no fields. A short value counts only right after its key."""
    spellings = {value, json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1]}
    before = r"(?<![\w.@-])" if len(value) >= _TELLING else rf"""\b{re.escape(key)}["']?\s*[:=]\s*["']?"""
    either = "|".join(re.escape(each).replace("/", r"\\?/") for each in spellings)
    return re.compile(rf"{before}(?:{either})(?![\w@-]|\.\w)".encode(), re.IGNORECASE)


def _telling(data: object) -> Iterator[str]:
    """The texts in it that could tell who it is about."""
    if isinstance(data, dict | list):
        for part in data.values() if isinstance(data, dict) else data:
            yield from _telling(part)
    elif isinstance(data, str) and len(data) >= _TELLING:
        yield data


def _names(data: Json, path: list[str], value: str) -> bool:
    found: Any = data
    for key in path:
        found = found.get(key) if isinstance(found, dict) else None
    return found is not None and value in (found, encode(found).decode())
