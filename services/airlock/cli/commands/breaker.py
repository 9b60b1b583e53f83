"""The commands under `airlock breaker`."""

from contextlib import suppress
from typing import Annotated

import typer

from airlock.cli.commands.arguments import (
    Agent,
    By,
    Since,
    Why,
    group,
    moment,
)
from airlock.cli.options import Json, with_settings
from airlock.settings import Settings

breaker = group("See, trip and reset breakers, and follow alerts.")


@breaker.command("list")
@with_settings
async def list_(settings: Settings, as_json: Json = False) -> None:
    """Show each agent's breaker."""
    from airlock.cli.breaker import list_breakers

    await list_breakers(settings, as_json)


@breaker.command()
@with_settings
async def show(settings: Settings, agent: Agent, as_json: Json = False) -> None:
    """Show why an agent is stopped, and what its monitors read. It also says what changed before the trip."""
    from airlock.cli.breaker import show_breaker

    await show_breaker(settings, agent, as_json)


@breaker.command()
@with_settings
async def trip(settings: Settings, agent: Agent, by: By, reason: Why, as_json: Json = False) -> None:
    """Stop an agent. Its flows are held."""
    from airlock.cli.breaker import set_breaker

    await set_breaker(settings, agent, by, reason, is_open=True, to_review=False, as_json=as_json)


@breaker.command()
@with_settings
async def reset(
    settings: Settings,
    agent: Agent,
    by: By,
    reason: Why,
    to_review: Annotated[bool, typer.Option("--to-review", help="Send its held flows to people instead.")] = False,
    as_json: Json = False,
) -> None:
    """Let an agent go on. Its held flows are decided anew."""
    from airlock.cli.breaker import set_breaker

    await set_breaker(settings, agent, by, reason, is_open=False, to_review=to_review, as_json=as_json)


@breaker.command()
@with_settings
async def history(settings: Settings, since: Since = "7d", as_json: Json = False) -> None:
    """Show past trips, resets and other alerts."""
    from airlock.cli.alerts import show_alerts

    await show_alerts(settings, moment("--since", since or "7d"), follow=False, as_json=as_json)


@breaker.command()
@with_settings
def watch(settings: Settings, since: Since = "15m", as_json: Json = False) -> None:
    """Follow alerts as they come, until interrupted."""
    import asyncio

    from airlock.cli.alerts import show_alerts

    with suppress(KeyboardInterrupt):
        asyncio.run(show_alerts(settings, moment("--since", since or "15m"), follow=True, as_json=as_json))
