"""`airlock test`."""

from collections import Counter
from pathlib import Path

import msgspec

from airlock.cases.results import Report, report
from airlock.cases.spec import read_cases
from airlock.cli.check import contracts_folder
from airlock.cli.output import counted, json_lines, say
from airlock.contract.loader import CASES, load_folder, tenant_folders
from airlock.flow.clock import system_clock
from airlock.flow.errors import AirlockError


async def run_cases(named: Path | None, only: str | None, *, strict: bool, as_json: bool) -> None:
    folder, now = contracts_folder(named), system_clock()
    tenants = [each.tenant for each in load_folder(folder, only)]
    cases = [read_cases(tenant_folders(folder)[tenant.name], tenant) for tenant in tenants]
    tally: Counter[str] = Counter()
    uncovered = 0
    for tenant, by_agent in zip(tenants, cases, strict=True):
        for name, agent in tenant.agents.items():
            found = await report(by_agent[name], tenant, agent, now)
            tally.update(each.result for each in found.results)
            uncovered += len(found.uncovered)
            (_as_json if as_json else _as_text)(tenant.name, name, found)
    if not tally:
        raise AirlockError(f"There are no cases. Put them beside each agent, in NAME{CASES}.")
    summary = f"{tally['pass']:,} of {counted(tally.total(), 'case')} passed."
    summary += f" No case covers {counted(uncovered, 'part')} of the contracts." if uncovered else ""
    if tally["pass"] < tally.total() or (strict and uncovered):
        raise AirlockError(summary)
    if not as_json:
        say(summary)


def _as_json(tenant: str, agent: str, found: Report) -> None:
    owner = {"tenant": tenant, "agent": agent}
    json_lines(owner | msgspec.to_builtins(each) for each in found.results)
    json_lines(owner | {"uncovered": part} for part in found.uncovered)


def _as_text(tenant: str, agent: str, found: Report) -> None:
    say(f"{tenant}/{agent}")
    for each in found.results:
        if each.result == "pass":
            say(f"  pass   {each.case}")
        else:
            say(f"  {each.result.upper():<5}  {each.case}", f"         {each.file}:{each.line}: {each.detail}")
    say(*(f"  no case covers {part}" for part in found.uncovered), "")
