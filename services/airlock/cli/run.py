"""`airlock run`."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, TypeVar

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
        with TemporaryFile("w+") as dfids:  # on disk, so that memory does not grow with the file
            tally = _Tally()
            async for receipts in decide(api, tenant, events, events.count):
                tally.repeats += sum(receipt.repeat for receipt in receipts)
                dfids.writelines(f"{receipt.dfid}\n" for receipt in receipts)
            await _count_outcomes(api, tenant, _lines_of(dfids), events.count, tally)
            if as_json:
                async for chunk in records_of(api, tenant, _lines_of(dfids)):
                    json_lines(chunk)
        if isinstance(api, Operations):
            await api.runner.do_chores()
            await api.carry()  # so that the last alerts are delivered
        lines = tally.lines(time.monotonic() - started) + await _next_steps(api, tenant, tally.examples)
    for line in lines:
        (notice if as_json else say)(line)


async def decide(api: Api, tenant: str, events: Iterable[bytes], count: int) -> AsyncIterator[list[Receipt]]:
    """Batch by batch. With no server, each is decided before its receipts are given."""
    with progress_bar() as bar:
        task = bar.add_task("Deciding", total=count)
        await api.carry()  # what an earlier run left unfinished comes first
        async for batch in submit_all(api, tenant, events):
            await api.carry()
            bar.advance(task, len(batch))
            yield batch


async def records_of(api: Api, tenant: str, dfids: Iterable[str]) -> AsyncIterator[list[Record]]:
    async for chunk in _all(api.decisions, api, tenant, dfids, bool):
        yield [record for _, record in chunk if record]


async def _count_outcomes(api: Api, tenant: str, dfids: Iterable[str], count: int, tally: _Tally) -> None:
    with progress_bar() as bar:
        task = bar.add_task("Waiting for decisions", total=count)
        async for chunk in _all(api.progress, api, tenant, dfids, lambda progress: progress.status is not None):
            for dfid, progress in chunk:
                tally.add(dfid, progress)
            bar.advance(task, len(chunk))


def _lines_of(file: IO[str]) -> Iterator[str]:
    file.seek(0)
    return map(str.rstrip, file)


async def _all(
    ask: Callable[[str, Sequence[str]], Awaitable[list[_T]]],
    api: Api,
    tenant: str,
    dfids: Iterable[str],
    is_there: Callable[[_T], bool],
) -> AsyncIterator[list[tuple[str, _T]]]:
    """Each of these flows with its answer, in order, waiting for those that are still on their way."""
    rest = iter(dfids)
    while chunk := list(islice(rest, MAX_EVENTS)):
        answers, moved_at = dict(zip(chunk, await ask(tenant, chunk), strict=True)), time.monotonic()
        while missing := [dfid for dfid, answer in answers.items() if not is_there(answer)]:
            if time.monotonic() - moved_at > _GIVE_UP_AFTER:
                raise AirlockError(f"{missing[0]} and others are accepted but not moving; is every service running?")
            await asyncio.sleep(0.25)
            await api.carry()
            answers.update(zip(missing, fresh := await ask(tenant, missing), strict=True))
            if any(map(is_there, fresh)):
                moved_at = time.monotonic()
        yield [(dfid, answers[dfid]) for dfid in chunk]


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


async def _next_steps(api: Api, tenant: str, examples: Mapping[str | None, str]) -> list[str]:
    lines = []
    with suppress(Forbidden):  # to a publisher
        stopped = (each for each in await api.breakers(tenant) if each.state == "open")
        lines = [f"The breaker of {b.agent} is open: {b.detail} See `airlock breaker show {b.agent}`." for b in stopped]
    rows = [(f"airlock trace {dfid}", f"# {reason or 'executed'}") for reason, dfid in examples.items()]
    return lines + ["To see why:"] * bool(rows) + columns(rows, indent="  ")
