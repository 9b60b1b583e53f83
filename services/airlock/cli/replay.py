"""`airlock replay`."""

from collections import Counter
from contextlib import closing

import msgspec

from airlock.cli.connection import connect
from airlock.cli.dry_runs import Trying
from airlock.cli.output import columns, counted, dollars, json_lines, say
from airlock.console.api import pages_of
from airlock.facts.reader import FactReader, Sources
from airlock.flow.message import encode
from airlock.flow.selection import Selection
from airlock.learning.dry.models import models
from airlock.learning.dry.recording import Outcome
from airlock.learning.replay import Difference, Replayed, replay
from airlock.settings import Settings

_SHOWN = 10


async def replay_decisions(
    settings: Settings, trying: Trying, selection: Selection, limit: int, read_facts: bool, as_json: bool
) -> None:
    async with connect(settings) as api, models(settings.state / "models", trying.max_calls) as asked:
        tenants = await trying.contracts(api, settings)
        tallies, shown = {name: Replayed(name) for name in tenants}, {name: list[Difference]() for name in tenants}
        tenant = next(iter(tenants.values())).name
        with closing(Sources()) as sources:
            async for found in pages_of(api, tenant, selection, limit):
                for name, contracts in tenants.items():
                    with FactReader(sources) as fresh:
                        differences = await replay(
                            found.records, contracts, asked, fresh if read_facts else None, tallies[name]
                        )
                    shown[name] += differences[: _SHOWN - len(shown[name])]
                    json_lines({"variant": name} | msgspec.to_builtins(each) for each in differences if as_json)
    if as_json:
        json_lines(tallies.values())
        return
    for name, tally in tallies.items():
        _tell(tally, shown[name], name if trying.cascades else None)
    if len(tallies) > 1 and not any(each.untold for each in tallies.values()):
        say(f"Cheapest: {min(tallies.values(), key=lambda each: each.total_usd).variant}")


def _tell(tally: Replayed, differences: list[Difference], name: str | None) -> None:
    changed = f"{tally.changed:,} would change" if tally.changed else "no difference"
    say(f"{f'With {name}: ' if name else ''}{counted(tally.replayed, 'decision')} replayed, {changed}.")
    say(f"  Models and reviews cost {dollars(tally.total_usd_was)}, and would cost {dollars(tally.total_usd)}.")
    if tally.other_decider:
        say(f"  {tally.other_decider:,} would come out the same, by another rule or model.")
    if tally.by_learned_rules:
        say(f"  Apart from that, {tally.by_learned_rules:,} would change because the learned rules have, since then.")
    for why, number in tally.untold.items():
        say(f"  {number:,} could not be replayed: {why}{'; see --read-facts' * why.startswith(('facts.', 'tools.'))}")
    if differences:
        say(
            "", *columns(((f"{n:,}", change) for change, n in Counter(tally.changes).most_common(2 * _SHOWN)), "  "), ""
        )
        say(
            *columns(
                [
                    ("FOR INSTANCE", "WAS", "WOULD BE"),
                    *((d.dfid, _told(d.was), _told(d.would_be)) for d in differences),
                ],
                "  ",
            )
        )


def _told(outcome: Outcome) -> str:
    return " ".join(
        filter(
            None, (outcome.verdict, outcome.action, f"{encode(outcome.params).decode():.40}" if outcome.params else "")
        )
    )
