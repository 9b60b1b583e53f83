"""`airlock publish`."""

from collections.abc import AsyncIterator
from pathlib import Path

from airlock.cli import logs
from airlock.cli.arguments import AsJson, File, IdColumn, Repeats, Type
from airlock.cli.connection import connect, tenant_of
from airlock.cli.output import counted, json_lines, say
from airlock.cli.progress import progress_bar
from airlock.cli.repeats import without_repeats
from airlock.cli.sending import open_events, submit_all
from airlock.domain.errors import AirlockError, UsageError
from airlock.domain.identity import dfid_of
from airlock.domain.message import Channel, Message
from airlock.domain.repeats import OnRepeats
from airlock.loading import load_folder
from airlock.operations.events import list_event_types
from airlock.pipeline.intake.batches import batches
from airlock.pipeline.intake.cells import event_types
from airlock.pipeline.intake.envelope import kafka_key_of, read_event
from airlock.settings import Settings
from airlock.state import State

_Sent = tuple[list[str], int]
"""One batch's DFIDs, and the number of events in the file."""


async def publish(
    settings: Settings,
    path: File,
    event_type: Type = None,
    id_column: IdColumn = None,
    repeats: Repeats = None,
    as_json: AsJson = False,
) -> None:
    """Send a file of events to a running pipeline."""
    if settings.url or State(settings.state).server() or (settings.kafka and settings.database_url):
        sending = _through_the_console(settings, path, event_type, id_column, repeats)
    elif settings.kafka:
        sending = _as_an_upstream_system(settings, path, event_type, id_column, repeats)
    else:
        raise AirlockError("no pipeline is running; start `airlock serve`, name one with --url, or use `airlock run`")
    sent = 0
    with progress_bar() as bar:
        task = bar.add_task("Publishing")
        async for dfids, total in sending:
            sent += len(dfids)
            bar.update(task, completed=sent, total=total)
            if as_json:
                json_lines({"dfid": dfid} for dfid in dfids)
    if not as_json:
        say(f"Published {counted(sent, 'event')}.")


async def _through_the_console(
    settings: Settings, path: Path, event_type: str | None, id_column: str | None, repeats: OnRepeats | None
) -> AsyncIterator[_Sent]:
    async with connect(settings) as api:
        tenant = await tenant_of(api, settings)
        file = open_events(path, await list_event_types(api, tenant), event_type, id_column)
        async with without_repeats(api, tenant, file, repeats) as (events, count):
            async for receipts in submit_all(api, tenant, events):
                yield [receipt.dfid for receipt in receipts], count


async def _as_an_upstream_system(
    settings: Settings, path: Path, event_type: str | None, id_column: str | None, repeats: OnRepeats | None
) -> AsyncIterator[_Sent]:
    """With Kafka alone there is no store to ask, so an event that turns out dead will have another DFID."""
    from airlock.adapters.bus.kafka.bus import KafkaBus

    logs.for_a_command()
    loaded = load_folder(settings.contracts, settings.tenant) if settings.contracts else []
    if not (tenant := loaded[0].tenant.name if len(loaded) == 1 else settings.tenant):
        raise UsageError("name the tenant with --tenant")
    events = open_events(path, event_types(loaded[0].tenant) if loaded else None, event_type, id_column)
    if repeats is OnRepeats.SKIP or (events.without_id and not repeats):
        raise UsageError(
            f"with Kafka alone, nothing can say whether rows of {path} were decided from another file; name the "
            "console with --url, the column of ids with --id COLUMN, or say that all are new with --repeats new"
        )
    bus = KafkaBus(settings)
    try:
        for batch in batches(events):
            read = [read_event(raw)[0] for raw in batch]
            dfids = [dfid_of(tenant, event.type, event.source, event.id) for event in read]
            keys = (kafka_key_of(raw) if e.key else dfid for raw, e, dfid in zip(batch, read, dfids, strict=True))
            await bus.send([Message(Channel.EVENTS, tenant, *pair) for pair in zip(keys, batch, strict=True)])
            yield dfids, events.count
    finally:
        await bus.stop()
