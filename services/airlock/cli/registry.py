"""`airlock apply`, `airlock migrate` and `airlock recover`."""

import asyncio
from collections import Counter
from typing import Annotated

import typer

from airlock.app import App
from airlock.cli import logs
from airlock.cli.arguments import SINCE_HELP, AsJson, By, Folder, moment
from airlock.cli.check import contracts_folder
from airlock.cli.connection import apply_loaded, connect, server_or_lock
from airlock.cli.output import counted, json_lines, notice, say, show
from airlock.domain.errors import AirlockError, UsageError
from airlock.domain.status import Stage
from airlock.loading import load_folder
from airlock.settings import Settings
from airlock.state import State


async def apply(
    settings: Settings,
    folder: Folder = None,
    by: By = "",
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Store nothing. Show what changes, and replay recent decisions.")
    ] = False,
    since: Annotated[str | None, typer.Option(metavar="TIME", help=f"With --dry-run. {SINCE_HELP}")] = None,
    limit: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="With --dry-run: the newest so many (10,000); 0 for all.")
    ] = None,
    no_read_facts: Annotated[
        bool, typer.Option("--no-read-facts", help="With --dry-run: use only the facts that were recorded.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Store changed contracts as new revisions."""
    if not dry_run and (since or limit is not None or no_read_facts):
        raise UsageError("--since, --limit and --no-read-facts go with --dry-run; nothing was applied")
    loaded = load_folder(contracts_folder(folder or settings.contracts), settings.tenant)
    if dry_run:
        from airlock.cli.preview import Window, show_previews  # a plain apply need not load the simulation

        window = Window(moment("--since", since) if since else None, limit, reads_facts=not no_read_facts)
        await show_previews(settings, loaded, window, as_json)
        return
    async with connect(settings, creates_state=True) as api:
        applied = await apply_loaded(api, loaded, by or None)
    show(
        as_json,
        applied,
        *(f"{a.tenant}: {'stored as' if a.changed else 'unchanged at'} revision {a.revision}" for a in applied),
    )


async def migrate(settings: Settings, as_json: AsJson = False) -> None:
    """Create or upgrade tables and topics, and report unsafe topics."""
    app = await _app_alone(settings, "it migrates them itself when it starts")
    try:
        topics = await app.migrate()
        has_the_log = settings.clickhouse_url or app.is_embedded  # otherwise only the monitor can read it
        keys = await asyncio.to_thread(app.key_spellings.fill_in) if has_the_log else Counter()
        unsafe = await app.bus.unsafe_topics(app.contract_cache.revisions())
        divisions = [str(each) for tenant in app.contract_cache.tenants() for each in tenant.integer_divisions]
    finally:
        await app.close()
    if as_json:
        json_lines([{"created_topics": topics, "unsafe_topics": unsafe, "integer_divisions": divisions, "keys": keys}])
        return
    for topic, faults in unsafe.items():
        notice(f"warning: the topic {topic} is unsafe: {'. Also, '.join(faults)}.")
    if keys["wait"]:
        notice(f"The log has no record yet for {counted(keys['wait'], 'once_per key')}; run this again once it has.")
    if keys["lost"]:
        notice(f"warning: with no record to go by, {counted(keys['lost'], 'once_per key')} will match only as written.")
    if divisions:
        say("These may divide two integers, and 9 / 10 is 0.9. Where the whole part is meant, write int(a / b):")
        say(*(f"  {each}" for each in divisions))
    say(*(f"Created the topic {topic}" for topic in topics), "Up to date.")


async def recover(
    settings: Settings,
    despite_gaps: Annotated[
        bool, typer.Option("--despite-gaps", help="Go on though some records have expired.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Bring a restored store up to date from the topics."""
    app = await _app_alone(settings, "stop it first")
    async with app.running(list(Stage) if app.is_embedded else [], serve=False):
        recovered = await app.recover(despite_gaps=despite_gaps)
    if as_json:
        json_lines([recovered])
        return
    statuses = ", ".join(f"{number:,} {status}" for status, number in sorted(recovered.records.items()))
    say(f"Restored {counted(sum(recovered.records.values()), 'decision record')}{statuses and f': {statuses}'}.")
    if recovered.resumed:
        say(f"Resumed {counted(recovered.resumed, 'flow')} from between two stages.")
    if recovered.unknown:
        say(f"Escalated {counted(recovered.unknown, 'flow')} as OUTCOME_UNKNOWN; see `airlock review settle`.")
    for job in recovered.jobs:
        say(f"Paused the job {job}; see `airlock job show`.")
    say(*(f"Opened the breaker of {agent}." for agent in recovered.breakers), "The store is current.")


async def _app_alone(settings: Settings, advice: str) -> App:
    """For a command that works on the stores themselves, and never through a console."""
    logs.for_a_command()
    state = State(settings.state)
    if not settings.kafka and (url := await server_or_lock(settings, state)):
        raise AirlockError(f"the server at {url} has these stores open; {advice}")
    return App(settings, state)
