"""`airlock run`."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from tempfile import TemporaryFile
from typing import IO, TypeVar

from airlock.cli.arguments import AsJson, File, IdColumn, Repeats, Type
from airlock.cli.connection import apply_loaded, connect, named_contracts, tenant_of
from airlock.cli.output import columns, counted, json_lines, notice, say
from airlock.cli.progress import progress_bar
from airlock.cli.repeats import without_repeats
from airlock.cli.sending import open_events, submit_all
from airlock.contract.agent_keys.facts import Sql
from airlock.contract.tenant import Tenant
from airlock.contract.tenant_keys.models import LanguageModel
from airlock.domain.errors import AirlockError
from airlock.domain.record import Record
from airlock.domain.status import Status
from airlock.operations.api import Api, LocalApi
from airlock.operations.breakers import list_breakers
from airlock.operations.decisions import Dfids, Progress, list_progress, list_records
from airlock.operations.events import list_event_types
from airlock.operations.operation import MAX_EVENTS
from airlock.operations.refits import learn_from_answers
from airlock.operations.roles import Forbidden
from airlock.operations.tenants import setup
from airlock.pipeline.intake.stage import Receipt
from airlock.settings import Settings

_T = TypeVar("_T")
_GIVE_UP_AFTER = 600


@dataclass
class _Tally:
    outcomes: Counter[tuple[str | None, str]] = field(default_factory=Counter)
    examples: dict[str | None, str] = field(default_factory=dict)
    """Reason -> the first DFID that had it."""
    repeats: int = 0

    def add(self, dfid: str, progress: Progress) -> None:
        self.outcomes[progress.status, progress.reason or f"by {progress.decided_by}"] += 1
        self.examples.setdefault(progress.reason, dfid)

    def lines(self, seconds: float) -> list[str]:
        total = self.outcomes.total()
        rows = [
            (status, why, f"{number:>9,}", f"{number / total:>6.1%}")
            for status in Status
            for (its_status, why), number in self.outcomes.most_common()
            if its_status == status
        ]
        lines = [f"{counted(total, 'event')} in {seconds:.1f} s", *columns(rows, indent="  ")]
        return lines + [f"Seen before, and not decided again: {self.repeats:,}"] * bool(self.repeats)


async def run(
    settings: Settings,
    path: File,
    event_type: Type = None,
    id_column: IdColumn = None,
    repeats: Repeats = None,
    as_json: AsJson = False,
) -> None:
    """Decide a file of events."""
    started = time.monotonic()
    loaded = named_contracts(settings)
    async with connect(settings, creates_state=bool(loaded)) as api:
        if loaded and (await setup(api)).embedded:
            await apply_loaded(api, loaded)
        elif settings.contracts:
            notice("--contracts is not applied: in a cluster only `airlock apply` changes the registry.")
        tenant = settings.tenant or (loaded[0].tenant.name if len(loaded) == 1 else await tenant_of(api, settings))
        file = open_events(path, await list_event_types(api, tenant), event_type, id_column)
        if isinstance(api, LocalApi) and api.is_embedded:
            _require_secrets(api.contract_cache.tenant(tenant))
            await asyncio.to_thread(api.log.open)
            for fault in await asyncio.to_thread(learn_from_answers, api, tenant):  # no console is there to do it
                notice(f"warning: {fault}")
        with TemporaryFile("w+") as dfids:  # on disk, so that memory does not grow with the file
            tally = _Tally()
            async with without_repeats(api, tenant, file, repeats) as (events, count):
                async for receipts in decide(api, tenant, events, count):
                    tally.repeats += sum(receipt.repeat for receipt in receipts)
                    dfids.writelines(f"{receipt.dfid}\n" for receipt in receipts)
            await _count_outcomes(api, tenant, _lines_of(dfids), count, tally)
            if as_json:
                async for chunk in records_of(api, tenant, _lines_of(dfids)):
                    json_lines(chunk)
        if isinstance(api, LocalApi):
            await api.runner.run_periodic_tasks()
            await api.carry()  # so that the last alerts are delivered
        lines = tally.lines(time.monotonic() - started) + await _next_steps(api, tenant, tally.examples)
    for line in lines:
        (notice if as_json else say)(line)


async def decide(api: Api, tenant: str, events: Iterable[bytes], count: int) -> AsyncIterator[list[Receipt]]:
    """Submit the events in batches. With no server, each batch is decided before its receipts are yielded."""
    with progress_bar() as bar:
        task = bar.add_task("Deciding", total=count)
        await api.carry()  # what an earlier run left unfinished comes first
        async for batch in submit_all(api, tenant, events):
            await api.carry()
            bar.advance(task, len(batch))
            yield batch


async def records_of(api: Api, tenant: str, dfids: Iterable[str]) -> AsyncIterator[list[Record]]:
    async for chunk in _when_ready(list_records, api, tenant, dfids, bool):
        yield [record for _, record in chunk if record]


async def _count_outcomes(api: Api, tenant: str, dfids: Iterable[str], count: int, tally: _Tally) -> None:
    with progress_bar() as bar:
        task = bar.add_task("Waiting for decisions", total=count)
        async for chunk in _when_ready(list_progress, api, tenant, dfids, lambda progress: progress.status is not None):
            for dfid, progress in chunk:
                tally.add(dfid, progress)
            bar.advance(task, len(chunk))


def _lines_of(file: IO[str]) -> Iterator[str]:
    file.seek(0)
    return map(str.rstrip, file)


async def _when_ready(
    operation: Callable[[Api, str, Dfids], Awaitable[list[_T]]],
    api: Api,
    tenant: str,
    dfids: Iterable[str],
    is_there: Callable[[_T], bool],
) -> AsyncIterator[list[tuple[str, _T]]]:
    """Each of these flows with its answer, in order, waiting for those that are still on their way."""
    rest = iter(dfids)
    while chunk := list(islice(rest, MAX_EVENTS)):
        answers, moved_at = dict(zip(chunk, await operation(api, tenant, Dfids(chunk)), strict=True)), time.monotonic()
        while missing := [dfid for dfid, answer in answers.items() if not is_there(answer)]:
            if time.monotonic() - moved_at > _GIVE_UP_AFTER:
                raise AirlockError(f"{missing[0]} and others are accepted but not moving; is every service running?")
            await asyncio.sleep(0.25)
            await api.carry()
            answers.update(zip(missing, fresh := await operation(api, tenant, Dfids(missing)), strict=True))
            if any(map(is_there, fresh)):
                moved_at = time.monotonic()
        yield [(dfid, answers[dfid]) for dfid in chunk]


def _require_secrets(tenant: Tenant) -> None:
    """A variable that is not set would hold every flow that needs it, so fail before anything is decided."""
    for agent in tenant.agents.values():
        for source in agent.sources:
            if isinstance(source, Sql):
                tenant.readable[source.database].resolve()
            else:
                for address in tenant.connections[source.connection].addresses():
                    address.resolve()
        for model in agent.models:
            for address in model.addresses() if isinstance(model, LanguageModel) else ():
                address.resolve()
        for action in agent.actions.values():
            for address in action.run.addresses(tenant.writable, tenant.connections) if action.run else ():
                address.resolve()


async def _next_steps(api: Api, tenant: str, examples: Mapping[str | None, str]) -> list[str]:
    lines = []
    with suppress(Forbidden):  # a publisher's key may not read breakers
        stopped = (each for each in await list_breakers(api, tenant) if each.state == "open")
        lines = [f"The breaker of {b.agent} is open: {b.detail} See `airlock breaker show {b.agent}`." for b in stopped]
    rows = [(f"airlock trace {dfid}", f"# {reason or 'executed'}") for reason, dfid in examples.items()]
    return lines + ["To see why:"] * bool(rows) + columns(rows, indent="  ")
