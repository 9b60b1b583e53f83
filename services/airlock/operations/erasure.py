"""Erases one subject's data from the log and the store."""

import asyncio
import json
import re
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import suppress
from functools import partial

from cachetools import TTLCache
from msgspec import Struct
from msgspec.structs import replace

from airlock.adapters.decision_log import forgetting as log_forgetting
from airlock.adapters.decision_log import subjects
from airlock.adapters.store import erasures, examples, flows, forgetting, registry, rules, verdicts, waiting
from airlock.adapters.threads import on_own_thread
from airlock.domain.codec import encode
from airlock.domain.flow import Json
from airlock.domain.identity import digest
from airlock.domain.status import FINAL, Status
from airlock.domain.steps import Queue
from airlock.domain.values import signed, value_at
from airlock.learning.rule_erasure import RuleErasure
from airlock.operations.api import LocalApi
from airlock.operations.jobs.erasing import erase_rows
from airlock.operations.operation import operation
from airlock.operations.roles import OPERATORS
from airlock.pipeline.intake.envelope import read_event

_AT_ONCE = 2_000
_ROWS_AT_ONCE = 200
_QUEUES = (Queue.MODEL, Queue.ACTION, Queue.TURN, Queue.HELD, Queue.STEP, Queue.DEAD)
_SHOWN = 100
_IDENTIFYING_LENGTH = 8
_ANSWER_WITHIN = 20
_FORGOTTEN_AFTER = 600


class Erasure(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    field: str
    """Of the event's data. `a.b` is nested."""
    value: str
    by: str = ""
    reason: str = ""
    dry_run: bool = False
    id: str = ""
    """Any text that is new. With one, the answer comes within 20 s: send the same body again until it says `done`."""


class Erased(Struct, frozen=True):
    dry_run: bool
    flows: int
    unfinished: int
    """The subject's flows and rows that still wait. They are left whole, and so are those that led to them."""
    unfinished_dfids: list[str]
    rules: int = 0
    """The learned rules that had a phrase or a value of this subject's alone, which they lose."""
    retired_rules: int = 0
    """Those of them that could not do without it."""
    done: bool = True
    """False while it is still running. Nothing is counted until then."""


_running: TTLCache[str, Future[Erased]] = TTLCache(1_000, _FORGOTTEN_AFTER)
"""The erasures that have an id, by a digest of their request, for as long as their callers keep asking."""


@operation("POST /erasures", OPERATORS)
async def erase(api: LocalApi, tenant: str, body: Erasure) -> Erased:
    """Erase the data of the flows whose events have this value in this field."""
    key = digest(repr((tenant, api.caller.name, body)).encode())
    # On a thread of its own, it outlives a request that is cut off, and does not keep the process from stopping.
    running = _running.get(key) or on_own_thread("erasure", _erase_subject, api, tenant, body)
    if body.id:
        _running[key] = running
    with suppress(TimeoutError):
        await asyncio.wait_for(asyncio.wrap_future(running), _ANSWER_WITHIN if body.id else None)
    if not running.done():
        return Erased(body.dry_run, 0, 0, [], done=False)
    _running.pop(key, None)
    return running.result()


def _erase_subject(api: LocalApi, tenant: str, body: Erasure) -> Erased:
    api.contract_cache.tenant(tenant)
    body = replace(body, field=signed("field", body.field), value=signed("value", body.value))
    if not body.dry_run:
        body = replace(body, by=api.author(body.by).name, reason=signed("reason", body.reason))
    by = api.author(body.by or api.caller.name)
    path = body.field.split(".")
    found = subjects.flows_with(api.log, tenant, path, body.value) | set(_waiting(api, tenant, path, body.value))
    lineage, unfinished = _lineage(api, tenant, found)
    kept = set(unfinished)
    for dfid, origin in reversed(lineage.items()):
        kept |= {origin} if origin and dfid in kept else set()
    # Children are erased before the parents through which they are found, so an interrupted erasure can be run again.
    finished = [dfid for dfid in reversed(lineage) if dfid not in kept]
    words = RuleErasure(api.lifecycle, tenant, path, body.value, lineage)
    for part in _parts(list(lineage)):
        words.add(record.event for record in log_forgetting.records_of(api.log, tenant, part))
    changed = words.run(dry_run=body.dry_run)  # first, since only the log can show whose words they are
    is_theirs = partial(_is_their_row, path, body.value, _in_bytes(path[-1], body.value))
    left = len(unfinished) + erase_rows(api.store, tenant, is_theirs, dry_run=body.dry_run)
    if not body.dry_run:
        for part in _parts(finished):
            _erase(api, tenant, part, body.value)
        entry = {"by": by.name, "key": by.key, "detail": body.reason, "field": body.field, "flows": len(finished)}
        with api.store.transaction() as transaction:
            erasures.note(transaction, tenant, api.clock(), entry | {"unfinished": left})
            rules.forget_examples(transaction, tenant, set(finished))
        changed |= words.run(dry_run=False)  # mining may have stored rules meanwhile, and from now on it cannot
    shown = sorted(unfinished)[:_SHOWN]
    return Erased(body.dry_run, len(finished), left, shown, len(changed), sum(changed.values()))


def _parts(dfids: list[str]) -> Iterator[list[str]]:
    return (dfids[start : start + _AT_ONCE] for start in range(0, len(dfids), _AT_ONCE))


def _erase(api: LocalApi, tenant: str, dfids: list[str], value: str) -> None:
    records = log_forgetting.records_of(api.log, tenant, dfids)
    with api.store.transaction() as transaction:
        forgetting.traces_of(transaction, dfids)
        examples.forget(transaction, tenant, dfids)
        registry.lock(transaction, tenant)
        rules.forget_examples(transaction, tenant, set(dfids))
        forgetting.group_values(transaction, tenant, {value, *_identifying_texts([record.event for record in records])})
    if records:
        log_forgetting.erase(api.log, tenant, records)
    with api.store.transaction() as transaction:
        examples.forget(transaction, tenant, dfids)  # again, since they may have been learned meanwhile
        forgetting.dead_letters(transaction, dfids)


def _lineage(api: LocalApi, tenant: str, dfids: set[str]) -> tuple[dict[str, str | None], set[str]]:
    """These flows and then their children and reversals, each with its origin; and those that are unfinished."""
    lineage: dict[str, str | None] = dict.fromkeys(dfids)
    pending, unfinished = list(dfids), set()
    while part := pending[:_AT_ONCE]:
        del pending[:_AT_ONCE]
        records = sorted(log_forgetting.records_of(api.log, tenant, part), key=lambda record: record.seq)
        with api.store.reading() as transaction:
            flow_rows, offspring = flows.look_up(transaction, part), verdicts.reversing(transaction, part)
        logged = {record.dfid: record.seq for record in records}
        unfinished |= {
            dfid
            for dfid, flow_row in flow_rows.items()
            if flow_row.status not in (*FINAL, Status.DEAD) or logged.get(dfid, flow_row.seq) < flow_row.seq
        }
        for origin, dfid in (
            *((each.dfid, each.reversal) for each in offspring if each.reversal),
            *((record.dfid, child) for record in records for child in record.children),
        ):
            if dfid not in lineage:
                lineage[dfid] = origin
                pending.append(dfid)
    return lineage, unfinished


def _waiting(api: LocalApi, tenant: str, path: list[str], value: str) -> Iterator[str]:
    """Search the store too: a flow can wait before it has a record, and the log lacks a dead letter's full bytes."""
    after, in_bytes = 0, _in_bytes(path[-1], value)
    while True:
        with api.store.reading() as transaction:
            rows = waiting.listing(transaction, _QUEUES, tenant, None, after, _ROWS_AT_ONCE)
        for flow in (row.flow for row in rows):
            if _has_value(flow.event.data, path, value) or (not flow.event.data and in_bytes.search(flow.raw or b"")):
                yield flow.dfid
        if len(rows) < _ROWS_AT_ONCE:
            return
        after = rows[-1].id


def _is_their_row(path: list[str], value: str, in_bytes: re.Pattern[bytes], event: bytes) -> bool:
    data = read_event(event)[0].data
    return _has_value(data, path, value) if data else bool(in_bytes.search(event))


def _in_bytes(key: str, value: str) -> re.Pattern[bytes]:
    """Finds the value in an event that could not be parsed. A short value counts only right after its key."""
    spellings = {value, json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1]}
    before = r"(?<![\w.@-])" if len(value) >= _IDENTIFYING_LENGTH else rf"""\b{re.escape(key)}["']?\s*[:=]\s*["']?"""
    either = "|".join(re.escape(each).replace("/", r"\\?/") for each in spellings)
    return re.compile(rf"{before}(?:{either})(?![\w@-]|\.\w)".encode(), re.IGNORECASE)


def _identifying_texts(data: object) -> Iterator[str]:
    """The strings in the data that are long enough to identify a person."""
    if isinstance(data, dict | list):
        for part in data.values() if isinstance(data, dict) else data:
            yield from _identifying_texts(part)
    elif isinstance(data, str) and len(data) >= _IDENTIFYING_LENGTH:
        yield data


def _has_value(data: Json, path: list[str], value: str) -> bool:
    found = value_at(data, path)
    return found is not None and value in (found, encode(found).decode())
