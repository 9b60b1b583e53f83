"""`airlock publish`."""

from collections.abc import AsyncIterator
from pathlib import Path

from airlock.cli import logs
from airlock.cli.connection import connect, tenant_of
from airlock.cli.output import counted, json_lines, say
from airlock.cli.sending import batches, open_events, progress_bar, submit_all
from airlock.contract.loader import load_folder
from airlock.flow.errors import AirlockError, UsageError
from airlock.flow.identity import dfid_of
from airlock.flow.message import Channel, Message
from airlock.intake.cells import event_types
from airlock.intake.envelope import MAX_EVENT_BYTES, read_event
from airlock.settings import Settings
from airlock.state import State

_Sent = tuple[list[str], int]
"""One batch's DFIDs, and the number of events in the file."""


async def publish_file(settings: Settings, path: Path, event_type: str | None, as_json: bool) -> None:
    if settings.url or State(settings.state).server() or (settings.kafka and settings.database_url):
        sending = _through_the_console(settings, path, event_type)
    elif settings.kafka:
        sending = _as_an_upstream_system(settings, settings.kafka, path, event_type)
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


async def _through_the_console(settings: Settings, path: Path, event_type: str | None) -> AsyncIterator[_Sent]:
    async with connect(settings) as api:
        tenant = await tenant_of(api, settings)
        events = open_events(path, await api.event_types(tenant), event_type)
        async for receipts in submit_all(api, tenant, events):
            yield [receipt.dfid for receipt in receipts], events.count


async def _as_an_upstream_system(
    settings: Settings, brokers: str, path: Path, event_type: str | None
) -> AsyncIterator[_Sent]:
    """With Kafka alone there is no store to ask, so an event that turns out dead will have another DFID."""
    from airlock.bus.kafka.bus import KafkaBus

    logs.for_a_command()
    loaded = load_folder(settings.contracts, settings.tenant) if settings.contracts else []
    if not (tenant := loaded[0].tenant.name if len(loaded) == 1 else settings.tenant):
        raise UsageError("name the tenant with --tenant")
    events = open_events(path, event_types(loaded[0].tenant) if loaded else None, event_type)
    bus = KafkaBus(brokers, settings.topic_prefix, settings.partitions)
    try:
        for batch in batches(events):
            read = [read_event(raw)[0] for raw in batch]
            dfids = [dfid_of(tenant, event.type, event.source, event.id) for event in read]
            fitting = (raw[: 3 * MAX_EVENT_BYTES] for raw in batch)
            await bus.send([Message(Channel.EVENTS, tenant, *pair) for pair in zip(dfids, fitting, strict=True)])
            yield dfids, events.count
    finally:
        await bus.stop()
