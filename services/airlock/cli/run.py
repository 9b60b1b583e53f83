"""`airlock run`."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from tempfile import TemporaryFile
from typing import IO, TypeVar

from airlock.cli.arguments import AsJson, File, IdColumn, Repeats, Type
from airlock.cli.deciding import check_embedded, open_breakers, ready_to_decide, wind_up
from airlock.cli.output import columns, counted, json_lines, notice, say
from airlock.cli.progress import progress_bar
from airlock.cli.repeats import without_repeats
from airlock.cli.sending import open_events, submit_all
from airlock.domain.errors import AirlockError
from airlock.domain.record import Record
from airlock.domain.status import Status
from airlock.operations.api import Api
from airlock.operations.decisions import Dfids, Progress, list_progress, list_records
from airlock.operations.events import list_event_types
from airlock.operations.operation import MAX_EVENTS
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
    async with ready_to_decide(settings) as (api, tenant):
        file = open_events(path, await list_event_types(api, tenant), event_type, id_column)
        await check_embedded(api, tenant)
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
        await wind_up(api)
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


async def _next_steps(api: Api, tenant: str, examples: Mapping[str | None, str]) -> list[str]:
    lines = await open_breakers(api, tenant)
    rows = [(f"airlock trace {dfid}", f"# {reason or 'executed'}") for reason, dfid in examples.items()]
    return lines + ["To see why:"] * bool(rows) + columns(rows, indent="  ")
