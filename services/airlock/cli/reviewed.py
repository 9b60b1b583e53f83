"""`airlock review export`."""

import csv
import sys
from collections import defaultdict
from datetime import datetime

from airlock.cli.connection import connect, in_force, tenant_of
from airlock.cli.output import counted, notice
from airlock.console.api import PAGE
from airlock.console.spreadsheet import defused
from airlock.contract.learned import has_public_text
from airlock.flow.errors import UsageError
from airlock.flow.selection import Selection
from airlock.learning.exports import as_yaml, case_of, chosen
from airlock.settings import Settings


async def export_reviewed(settings: Settings, name: str, since: datetime, *, as_examples: bool) -> None:
    said, judged = defaultdict(list), []
    async with connect(settings) as api:
        _, agent = await in_force(api, tenant := await tenant_of(api, settings), name)
        if as_examples and not has_public_text(agent):
            raise UsageError(f"{name} has no text_field that is not private, so it can have no examples")
        for each in await api.reviewed(tenant, name, since):
            said[each.dfid].append(each)
        dfids = list(said)
        for start in range(0, len(dfids), PAGE):
            for record in (await api.search(tenant, Selection(dfids=dfids[start : start + PAGE]))).records:
                if (
                    not agent.event.fault(record.event)
                    and not record.erased
                    and (choice := chosen(record, said[record.dfid]))
                ):
                    judged.append((record, *choice))
    if as_examples:
        rows = [(defused(" ".join(agent.texts(record.event))), action) for record, action, _ in judged]
        csv.writer(sys.stdout, lineterminator="\n").writerows(
            [("text", "action"), *(row for row in rows if row[0].strip())]
        )
    else:
        sys.stdout.write(as_yaml({"cases": [case_of(*each, agent) for each in judged]}))
    notice(f"Exported {counted(len(judged), 'decision')}. They hold real events, so look before you commit them.")
