"""`airlock run`."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from airlock.cli.connection import apply_loaded, connect, named_contracts, tenant_of
from airlock.cli.output import columns, counted, json_lines, notice, say
from airlock.cli.sending import open_events, progress_bar, submit_all
from airlock.console.api import MAX_EVENTS, Api, Progress
from airlock.console.operations import Operations
from airlock.console.wire import Forbidden
from airlock.contract.agent import Tenant
from airlock.contract.judgment import LanguageModel
from airlock.contract.runs import Sql
from airlock.contract.secrets import Address
from airlock.flow.errors import AirlockError
from airlock.flow.record import Record
from airlock.flow.status import Status
from airlock.intake.stage import Receipt
from airlock.settings import Settings

_T = TypeVar("_T")
_GIVE_UP_AFTER = 600


async def run_file(settings: Settings, path: Path, event_type: str | None, as_json: bool) -> None:
    started = time.monotonic()
    loaded = named_contracts(settings)
    async with connect(settings, creates_state=bool(loaded)) as api:
        if loaded and (await api.setup()).embedded:
            await apply_loaded(api, loaded)
        elif settings.contracts:
            notice("--contracts is not applied: in a cluster only `airlock apply` changes the registry.")
        tenant = settings.tenant or (loaded[0].tenant.name if len(loaded) == 1 else await tenant_of(api, settings))
        events = open_events(path, await api.event_types(tenant), event_type)
        if isinstance(api, Operations) and api.is_embedded:
            _require_secrets(api.catalog.tenant(tenant))
            await asyncio.to_thread(api.log.open)
        receipts = await decide(api, tenant, events, events.count)
        dfids = [receipt.dfid for receipt in receipts]
        outcomes = [each async for chunk in _all(api.progress, api, tenant, dfids, _has_status) for each in chunk]
        if as_json:
            async for chunk in records_of(api, tenant, dfids):
                json_lines(chunk)
        if isinstance(api, Operations):
            await api.runner.do_chores()
            await api.carry()  # so that the last alerts are delivered
        lines = _summary(receipts, outcomes, time.monotonic() - started)
        lines += await _next_steps(api, tenant, dfids, outcomes)
    for line in lines:
        (notice if as_json else say)(line)


async def decide(api: Api, tenant: str, events: Iterable[bytes], count: int) -> list[Receipt]:
    """Return once every event has a status."""
    receipts: list[Receipt] = []
    with progress_bar() as bar:
        task = bar.add_task("Deciding", total=count)
        await api.carry()  # what an earlier run left unfinished comes first
        async for batch in submit_all(api, tenant, events):
            receipts += batch
            await api.carry()
            bar.advance(task, len(batch))
        if not (isinstance(api, Operations) and api.is_embedded):
            bar.reset(task, description="Waiting for decisions")
            async for chunk in _all(api.progress, api, tenant, [each.dfid for each in receipts], _has_status):
                bar.advance(task, len(chunk))
    return receipts


async def records_of(api: Api, tenant: str, dfids: Sequence[str]) -> AsyncIterator[list[Record]]:
    async for chunk in _all(api.decisions, api, tenant, dfids, bool):
        yield [record for record in chunk if record]


def _has_status(progress: Progress) -> bool:
    return progress.status is not None


async def _all(
    ask: Callable[[str, Sequence[str]], Awaitable[list[_T]]],
    api: Api,
    tenant: str,
    dfids: Sequence[str],
    is_there: Callable[[_T], bool],
) -> AsyncIterator[list[_T]]:
    """The answers for all these flows, in order, waiting for those that are still on their way."""
    for start in range(0, len(dfids), MAX_EVENTS):
        chunk = dfids[start : start + MAX_EVENTS]
        answers, moved_at = dict(zip(chunk, await ask(tenant, chunk), strict=True)), time.monotonic()
        while missing := [dfid for dfid, answer in answers.items() if not is_there(answer)]:
            if time.monotonic() - moved_at > _GIVE_UP_AFTER:
                raise AirlockError(f"{missing[0]} and others are accepted but not moving; is every service running?")
            await asyncio.sleep(0.25)
            await api.carry()
            answers.update(zip(missing, fresh := await ask(tenant, missing), strict=True))
            if any(map(is_there, fresh)):
                moved_at = time.monotonic()
        yield [answers[dfid] for dfid in chunk]


def _require_secrets(tenant: Tenant) -> None:
    """A variable that is not set would hold every flow that needs it. Say so before anything is decided."""
    for agent in tenant.agents.values():
        for source in agent.sources:
            if isinstance(source, Sql):
                tenant.readable[source.database].resolve()
            else:
                for address in tenant.connections[source.connection].addresses():
                    address.resolve()
        for model in agent.models:
            for address in (model.model, model.base_url, model.api_key) if isinstance(model, LanguageModel) else ():
                address.resolve()
        for action in agent.actions.values():
            if isinstance(action.run, Sql):
                tenant.writable[action.run.database].resolve()
    for target in tenant.targets:
        written = [Address(target.address), Address(target.secret or "")]
        for address in tenant.connections[target.address].addresses() if target.kind == "http" else written:
            address.resolve()


def _summary(receipts: list[Receipt], outcomes: list[Progress], seconds: float) -> list[str]:
    tally = Counter((each.status, each.reason or f"by {each.decided_by}") for each in outcomes)
    rows = [
        (status, why, f"{number:>9,}", f"{number / len(outcomes):>6.1%}")
        for status in Status
        for (its_status, why), number in tally.most_common()
        if its_status == status
    ]
    lines = [f"{counted(len(receipts), 'event')} in {seconds:.1f} s", *columns(rows, indent="  ")]
    if repeats := sum(receipt.repeat for receipt in receipts):
        lines.append(f"Seen before, and not decided again: {repeats:,}")
    return lines


async def _next_steps(api: Api, tenant: str, dfids: list[str], outcomes: list[Progress]) -> list[str]:
    examples: dict[str | None, str] = {}
    for dfid, outcome in zip(dfids, outcomes, strict=True):
        examples.setdefault(outcome.reason, dfid)
    lines = []
    with suppress(Forbidden):  # to a publisher
        stopped = (each for each in await api.breakers(tenant) if each.state == "open")
        lines = [f"The breaker of {b.agent} is open: {b.detail} See `airlock breaker show {b.agent}`." for b in stopped]
    rows = [(f"airlock trace {dfid}", f"# {reason or 'executed'}") for reason, dfid in examples.items()]
    return lines + ["To see why:"] * bool(rows) + columns(rows, indent="  ")
