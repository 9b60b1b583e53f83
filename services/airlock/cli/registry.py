"""`airlock apply` and `airlock migrate`."""

from pathlib import Path

from airlock.app import App
from airlock.cli import logs
from airlock.cli.check import contracts_folder
from airlock.cli.connection import apply_loaded, connect, server_or_lock
from airlock.cli.output import json_lines, say
from airlock.contract.loader import load_folder
from airlock.flow.errors import AirlockError
from airlock.settings import Settings
from airlock.state import State


async def apply_contracts(settings: Settings, folder: Path | None, by: str, as_json: bool) -> None:
    loaded = load_folder(contracts_folder(folder), settings.tenant)
    async with connect(settings, creates_state=True) as api:
        applied = await apply_loaded(api, loaded, by or None)
    if as_json:
        json_lines(applied)
    else:
        say(*(f"{a.tenant}: {'stored as' if a.changed else 'unchanged at'} revision {a.revision}" for a in applied))


async def migrate_stores(settings: Settings, as_json: bool) -> None:
    logs.for_a_command()
    state = State(settings.state)
    if not settings.kafka and (url := await server_or_lock(settings, state)):
        raise AirlockError(f"the server at {url} has these stores open; it migrates them itself when it starts")
    app = App(settings, state)
    try:
        topics = await app.migrate()
    finally:
        await app.close()
    if as_json:
        json_lines([{"created_topics": topics}])
    else:
        say(*(f"Created the topic {topic}" for topic in topics), "Up to date.")
