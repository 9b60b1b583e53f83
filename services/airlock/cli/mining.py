"""`airlock rules mine`."""

import asyncio
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from airlock.cli.connection import apply_loaded, connect, in_force, named_contracts, tenant_of
from airlock.cli.output import counted, dollars, json_lines, notice, percent, say
from airlock.console.api import Api
from airlock.flow.clock import system_clock
from airlock.flow.errors import UsageError
from airlock.flow.message import encode
from airlock.learning import lessons
from airlock.learning.life import LOOKING_BACK
from airlock.learning.orders import Mined, Mining
from airlock.settings import Settings
from airlock.store.rules import Candidate


async def mine_rules(settings: Settings, agent: str, file: Path | None, order: Mining, as_json: bool) -> None:
    if not 0.5 <= order.min_precision <= 0.999:
        raise UsageError("--min-precision takes a share from 0.5 to 0.999, such as 0.98")
    async with connect(settings, creates_state=bool(settings.contracts)) as api:
        if not (setup := await api.setup()).tenants and setup.embedded:  # a first look, before anything has run
            await apply_loaded(api, named_contracts(settings))
        tenant = await tenant_of(api, settings)
        mined = await (_from_a_file(api, tenant, agent, file, order) if file else api.mine(tenant, agent, order))
    if as_json:
        json_lines(mined.rules)
    else:
        for rule in sorted(mined.rules, key=lambda each: each.support):
            say(*described(rule), "")
    for line in _summary(mined, agent, order):
        (notice if as_json else say)(line)


async def _from_a_file(api: Api, tenant: str, name: str, file: Path, order: Mining) -> Mined:
    """A file says nothing of costs, so each row is taken to cost what a judgment has lately."""
    from airlock.learning.mining.miner import mine

    _, agent = await in_force(api, tenant, name)
    known = [each for each in await api.rules(tenant, name) if each.stands and each.workflow is None]
    (lately,) = await api.report(tenant, name, system_clock() - LOOKING_BACK)
    judged = lately.decisions * (lately.judgment_surface or 0)
    rows = partial(lessons.from_csv, file, agent, lately.total_usd / judged if judged else 0)
    return await api.propose(tenant, name, await asyncio.to_thread(mine, rows, agent, order, known))


def described(rule: Candidate) -> Iterator[str]:
    yield f"- {encode(rule.keys()).decode()}"
    yield (
        f"    support {rule.support:,}; right on {percent(rule.precision)} of {rule.held_out:,} held out, "
        f"at least {percent(rule.precision_at_least)}; would have saved {dollars(rule.usd_saved)}"
    )
    yield from (f"    yes  {each.text:.100}" for each in rule.examples[:2])
    yield from (f"    no   {each.text:.100}  ({each.action})" for each in rule.counter_examples)


def _summary(mined: Mined, agent: str, order: Mining) -> list[str]:
    if not mined.rules:
        return [
            f"No rule reaches a precision of {order.min_precision:g} on the {counted(mined.decisions, 'decision')} "
            "that no rule has yet. It takes more of them, and answers to the escalations."
        ]
    saved = dollars(sum(each.usd_saved or 0 for each in mined.rules))
    return [
        f"{counted(len(mined.rules), 'rule')} would have decided {mined.covered / max(1, mined.decisions):.0%} of "
        f"{counted(mined.decisions, 'decision')}, and saved {saved}. Expected precision: {percent(mined.precision)}.",
        f"Try them with `airlock rules shadow {agent} --all --as NAME`, or go straight to `approve`.",
    ]
