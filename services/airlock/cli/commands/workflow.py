"""`airlock draft`, and the commands under `airlock workflow`."""

from pathlib import Path
from typing import Annotated, cast

import typer

from airlock.cli.commands.arguments import Agent, AnyAgent, By, Note, ReadFacts, Since, group, moment
from airlock.cli.options import Json, with_settings
from airlock.settings import Settings

workflow = group("Turn investigations into workflows, test and approve them.")

Name = Annotated[str, typer.Argument(metavar="NAME")]
Model = Annotated[
    str | None,
    typer.Option(
        "--model", metavar="NAME", help="One of tenant.yaml's, or openai:MODEL or anthropic:MODEL. Default: the last."
    ),
]
BaseUrl = Annotated[str | None, typer.Option(metavar="URL", help="The server of an openai: or anthropic: model.")]
Rounds = Annotated[int, typer.Option(metavar="N", min=1, max=10, help="The most calls: one draft, then repairs.")]
Precision = Annotated[
    float,
    typer.Option(metavar="P", min=0.5, max=0.999, help="The share of decisions that it must agree with in shadow."),
]


@with_settings
async def draft(
    settings: Settings,
    task: Annotated[str, typer.Argument(metavar="TEXT", help="What to decide, and what matters in it.")],
    folder: Annotated[
        Path, typer.Option("--out", metavar="DIR", help="A new folder, named as the tenant will be.")
    ] = Path("drafts/draft"),
    model: Model = None,
    base_url: BaseUrl = None,
    rounds: Rounds = 4,
    as_json: Json = False,
) -> None:
    """Have a model write a contract with a value function. It writes cases too. Nothing is applied."""
    from airlock.cli.drafts import Asking, write_draft

    await write_draft(settings, task, folder, Asking(model, base_url, rounds), as_json)


@workflow.command()
@with_settings
async def explore(
    settings: Settings,
    agent: Agent,
    task: Annotated[
        str, typer.Option(metavar="TEXT", help="What it should do, beside or without investigations.")
    ] = "",
    since: Since = "30d",
    model: Model = None,
    base_url: BaseUrl = None,
    rounds: Rounds = 4,
    min_precision: Precision = 0.95,
    as_json: Json = False,
) -> None:
    """Have a model draft a workflow. It is stored as a candidate, which decides nothing."""
    from airlock.cli import workflows
    from airlock.cli.drafts import Asking

    start, asking = moment("--since", since or "30d"), Asking(model, base_url, rounds)
    await workflows.explore(settings, agent, task, start, asking, min_precision, as_json)


@workflow.command()
@with_settings
async def propose(
    settings: Settings,
    agent: Agent,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="YAML, as `show` writes it.")],
    since: Since = "30d",
    min_precision: Precision = 0.95,
    as_json: Json = False,
) -> None:
    """Store a workflow that you have written or edited as a candidate."""
    from airlock.cli import workflows

    await workflows.propose(settings, agent, file, moment("--since", since or "30d"), min_precision, as_json)


@workflow.command()
@with_settings
async def prune(
    settings: Settings,
    agent: Agent,
    name: Name,
    since: Since = "30d",
    read_facts: ReadFacts = False,
    as_json: Json = False,
) -> None:
    """Report branches never taken and approvals always granted. It replays logged decisions, and changes nothing."""
    from airlock.cli import workflows

    await workflows.prune(settings, agent, name, moment("--since", since or "30d"), read_facts, as_json)


@workflow.command("list")
@with_settings
async def list_(settings: Settings, agent: AnyAgent = None, as_json: Json = False) -> None:
    """Show learned workflows, with their state and confidence."""
    from airlock.cli.workflows import list_workflows

    await list_workflows(settings, agent, as_json)


@workflow.command()
@with_settings
async def show(settings: Settings, agent: Agent, name: Name) -> None:
    """Write a learned workflow as YAML."""
    from airlock.cli.workflows import show_workflow

    await show_workflow(settings, agent, name)


@workflow.command("retire", help="Stop a learned workflow.")
@workflow.command("approve", help="Let it decide, once it has passed its test in shadow.")
@workflow.command("shadow", help="Let it call its tools on live traffic, and decide nothing.")
@with_settings
async def move(
    settings: Settings, context: typer.Context, agent: Agent, name: Name, by: By, note: Note = "", as_json: Json = False
) -> None:
    from airlock.cli.rules import move_rules
    from airlock.learning.orders import Choice, Move

    choice = Choice(names=[name], by=by, note=note)
    await move_rules(settings, agent, cast(Move, context.info_name), choice, as_json)
