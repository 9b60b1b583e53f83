"""`airlock review export`."""

import csv
import sys
from collections import defaultdict
from typing import Annotated

import typer

from airlock.cli.arguments import AgentName, OfJob, Since, moment
from airlock.cli.connection import agent_in_force, connect, tenant_of
from airlock.cli.output import counted, notice
from airlock.console.spreadsheet import defused
from airlock.contract.learned import has_public_text
from airlock.domain.errors import UsageError
from airlock.domain.selection import Selection
from airlock.learning.exports import as_yaml, case_of, chosen
from airlock.operations.decisions import search
from airlock.operations.jobs import viewing
from airlock.operations.operation import PAGE
from airlock.operations.review.history import list_reviewed
from airlock.settings import Settings


async def export(
    settings: Settings,
    name: AgentName,
    examples: Annotated[bool, typer.Option("--examples", help="As CSV, for a classifier's examples.")] = False,
    since: Since = "30d",
    job: OfJob = None,
) -> None:
    """Write decisions that people judged as cases for `airlock test`."""
    start_time = moment("--since", since or "30d")
    verdicts, judged = defaultdict(list), []
    async with connect(settings) as api:
        _, agent = await agent_in_force(api, tenant := await tenant_of(api, settings), name)
        if examples and not has_public_text(agent):
            raise UsageError(f"{name} has no text_field that is not private, so it can have no examples")
        if job is not None:
            await viewing.job(api, tenant, job)  # to refuse a misspelt one
        for each in await list_reviewed(api, tenant, name, start_time):
            verdicts[each.dfid].append(each)
        dfids = list(verdicts)
        for start in range(0, len(dfids), PAGE):
            for record in (await search(api, tenant, Selection(dfids=dfids[start : start + PAGE], job=job))).records:
                if (
                    not agent.event.fault(record.event)
                    and not record.erased
                    and (choice := chosen(record, verdicts[record.dfid]))
                ):
                    judged.append((record, *choice))
    if examples:
        rows = [(defused(" ".join(agent.texts(record.event))), action) for record, action, _ in judged]
        csv.writer(sys.stdout, lineterminator="\n").writerows(
            [("text", "action"), *(row for row in rows if row[0].strip())]
        )
    else:
        sys.stdout.write(as_yaml({"cases": [case_of(*each, agent) for each in judged]}))
    notice(f"Exported {counted(len(judged), 'decision')}. They hold real events, so look before you commit them.")
