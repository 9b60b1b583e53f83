"""`airlock trace`."""

from collections.abc import AsyncIterator, Iterator
from contextlib import suppress

from airlock.adapters.store.verdicts import VerdictRow
from airlock.cli.arguments import AsJson, Dfid
from airlock.cli.connection import connect
from airlock.cli.output import columns, counted, place_in_job, show, status_of, time_of
from airlock.domain.codec import encode
from airlock.domain.deliberation import Lookup, Sample
from airlock.domain.errors import NotFound
from airlock.domain.flow import Entry
from airlock.domain.record import Record
from airlock.domain.signatures import signature
from airlock.domain.tries import Try
from airlock.domain.valuation import Valuation
from airlock.operations.api import Api
from airlock.operations.decisions import Dfids, decision, list_records
from airlock.operations.review.history import list_verdicts
from airlock.operations.roles import Forbidden
from airlock.settings import Settings


async def trace(settings: Settings, dfid: Dfid, as_json: AsJson = False) -> None:
    """Explain one decision, from its event to its effect."""
    async with connect(settings) as api:
        record = await decision(api, settings.tenant, dfid.strip().lower())
        tree = [] if as_json or not (record.parent or record.children) else await family(api, record)
        later = []
        with suppress(Forbidden):  # a publisher's key may not read verdicts
            later = [
                _verdict(s) for s in await list_verdicts(api, record.tenant, record.dfid) if s.occasion != "escalation"
            ]
    show(as_json, [record], *story(record), *(line for rows in (later, tree) if rows for line in ("", *columns(rows))))


def _verdict(row: VerdictRow) -> tuple[object, ...]:
    right = f", in favour of {row.action} {_json(row.params or {})}" if row.action else ""
    did = f"reversed it in {row.reversal}" if row.reversal else f"marked it {row.verdict}{right}"
    return time_of(row.at), row.occasion, f"{signature(row.by, row.key)} {did}. {row.note}"


async def family(api: Api, record: Record) -> list[tuple[object, ...]]:
    """The whole tree that the flow is in."""
    root = record
    with suppress(NotFound):  # a parent's record can reach the log after its child's
        while root.parent:
            root = await decision(api, root.tenant, root.parent)
    return [("FLOW", "AGENT", "STATUS", "ACTION", ""), *[row async for row in _branch(api, root, 0, record.dfid)]]


async def _branch(api: Api, record: Record, depth: int, traced: str) -> AsyncIterator[tuple[object, ...]]:
    status = status_of(record)
    yield "  " * depth + record.dfid, record.agent, status, record.action, "<- this one" * (record.dfid == traced)
    children = await list_records(api, record.tenant, Dfids(list(record.children))) if record.children else []
    for dfid, child in zip(record.children, children, strict=True):
        with suppress(NotFound):  # the store forgets flows that the log still has
            child = child or await decision(api, record.tenant, dfid)
        if child is None:
            yield "  " * (depth + 1) + dfid, "", "on its way", "", ""
            continue
        async for row in _branch(api, child, depth + 1, traced):
            yield row


def story(record: Record) -> list[str]:
    """Each record carries the whole trail, so the latest one is enough."""
    owner = f"{record.tenant}/{record.agent}" if record.agent else record.tenant
    heading = [
        ("flow", f"{record.dfid} of {owner}"),
        ("event", f"{record.event_id or '(no id)'} of type {record.event_type or '(none)'}"),
        ("data", _json(record.event)) if record.event or not record.raw else ("bytes", f"{record.raw[:300]!r}"),
        ("status", status_of(record)),
    ]
    if record.erased:
        return columns([heading[0], heading[-1], ("action", record.action), ("data", record.detail)])
    if record.job:
        heading.insert(2, ("job", place_in_job(record) or ""))
    if record.action:
        people = [each.by for each in record.reviews if each.verdict in ("approve", "change", "reject")]
        by = " ".join(filter(None, (record.decided_by, people[-1] if people else record.rule)))
        heading.append(("proposal", f"{record.action} {_json(record.params)} by {by}"))
    heading += (("answer", f"{each.verdict}, by {signature(each.by, each.key)}") for each in record.reviews)
    if record.reverses:
        heading.append(("reverses", record.reverses))
    if record.result:
        heading.append(("result", _json(record.result)))
    cost = f"{counted(record.model_calls, 'model call')}, {record.tokens:,} tokens, ${record.cost_usd:.4f}"
    heading.append(("cost", cost))
    lines = [*columns(heading), "", *columns(row for entry in record.trail for row in _rows(entry))]
    if record.lookups:
        lines += ["", *columns(row for step in enumerate(record.lookups, 1) for row in _lookup_rows(*step))]
    if record.steps:
        lines += ["", *columns([("STEP", "BY", "CALL", "OUTCOME", "RESULT"), *map(_try_row, record.steps)])]
    if record.valuation:
        lines += ["", *columns([("OPTION", "CRITERION", "WEIGHT", "SCORE", "GROUNDS"), *_score_rows(record.valuation)])]
    if record.samples:
        titles = ("ROUND", "MODEL", "PROMPT", "TOKENS", "ANSWER", "REASON")
        lines += ["", *columns([titles, *map(_sample_row, record.samples)])]
    return lines


def _lookup_rows(number: int, lookup: Lookup) -> Iterator[tuple[str, str, str]]:
    tokens, usd, seconds = lookup.spent
    yield f"step {number}", "call", f"{lookup.tool} {_json(lookup.params)}"
    yield "", "reason", lookup.reason
    yield ("", "error", lookup.error) if lookup.error else ("", "result", _json(lookup.result))
    yield "", "so far", f"{tokens:,} tokens, ${usd:.4f}, {seconds:.1f} s"


def _try_row(each: Try) -> tuple[object, ...]:
    return each.step, each.by, f"{each.call} {_json(each.params)}", each.outcome, each.result and _json(each.result)


def _score_rows(valuation: Valuation) -> Iterator[tuple[object, ...]]:
    for each in valuation.appraisals:
        vetoes = (f'veto {name}: "{quote}"' for name, quote in each.vetoes.items())
        yield each.option, "", "", f"{each.score:.3g}", "; ".join((*(f"fails {name}" for name in each.broken), *vetoes))
        for name, mark in each.marks.items():
            grounds = (
                *(f'for: "{quote}"' for quote in mark.evidence),
                *(f'against: "{quote}"' for quote in mark.counter_evidence),
                *[f"missing: {mark.missing}"] * bool(mark.missing),
            )
            score = "-" if mark.score is None else f"{mark.score:.3g}"
            yield "", name, f"{valuation.weights[name]:g}", score, "; ".join(grounds)


def _sample_row(sample: Sample) -> tuple[object, ...]:
    parts = (
        sample.check and f"{sample.check}:",
        sample.question,
        sample.action or sample.outcome,
        sample.action and sample.params and _json(sample.params),
        sample.confidence is not None and f"(confidence {sample.confidence:g})",
    )
    tokens = f"shared from {sample.shared_from}" if sample.shared_from else sample.tokens
    return sample.round, sample.model, sample.prompt, tokens, " ".join(map(str, filter(None, parts))), sample.reason


def _rows(entry: Entry) -> Iterator[tuple[str, str, str]]:
    revision = f" (revision {entry.revision})" if entry.revision else ""
    yield (entry.at.isoformat(timespec="milliseconds").replace("+00:00", "Z"), entry.stage, entry.note + revision)
    for name, row in (entry.facts or {}).items():
        yield "", "", f"  facts.{name} = {_json(row)}"
    for name, value in ((entry.checks or {}) | (entry.model or {})).items():
        yield "", "", f"  {name}: {value}"


def _json(value: object) -> str:
    return encode(value).decode()
