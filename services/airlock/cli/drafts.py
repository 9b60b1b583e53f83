"""`airlock draft`, and the choice of a model to draft with."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Annotated, NamedTuple
from uuid import uuid4

import pydantic
import typer

from airlock.cli.arguments import AsJson
from airlock.cli.connection import connect, tenant_of
from airlock.cli.output import counted, dollars, notice, say, show
from airlock.contract.prices import NANO
from airlock.contract.problems import unknown
from airlock.contract.secrets import Address
from airlock.contract.tenant import Tenant
from airlock.contract.tenant_keys.models import LanguageModel, Model, ModelSpec, model_of
from airlock.domain.errors import AirlockError, UsageError
from airlock.domain.flow import NAME_PATTERN
from airlock.domain.values import signed
from airlock.learning.drafting.contracts import draft_contract, write_files
from airlock.learning.drafting.repairing import Draft, Drafter
from airlock.learning.simulation.models import Prepay, models
from airlock.loading import load_folder
from airlock.operations import prepayments
from airlock.operations.api import Api
from airlock.operations.prepayments import Cost, Prepayment
from airlock.operations.tenants import setup
from airlock.settings import Settings

ModelName = Annotated[
    str | None,
    typer.Option(
        "--model", metavar="NAME", help="One of tenant.yaml's, or openai:MODEL or anthropic:MODEL. Default: the last."
    ),
]
BaseUrl = Annotated[str | None, typer.Option(metavar="URL", help="The server of an openai: or anthropic: model.")]
Rounds = Annotated[int, typer.Option(metavar="N", min=1, max=10, help="The most calls: one draft, then repairs.")]


class DraftingModel(NamedTuple):
    """Which model drafts, and how often it may be asked."""

    model: str | None
    base_url: str | None
    rounds: int

    @asynccontextmanager
    async def drafter(
        self, settings: Settings, known: Mapping[str, Model], prepay: Prepay | None
    ) -> AsyncIterator[Drafter]:
        model = self._spelt_out() if self.is_spelt_out else self._among(known)
        for address in model.addresses():
            address.resolve()
        async with models(settings.state / "models", self.rounds, prepay) as asked:
            yield Drafter(asked, model, self.rounds)

    @property
    def is_spelt_out(self) -> bool:
        return (self.model or "").startswith(("openai:", "anthropic:"))

    def _spelt_out(self) -> LanguageModel:
        provider, _, name = (self.model or "").partition(":")
        keys = {"provider": provider, "model": name} | ({"base_url": self.base_url} if self.base_url else {})
        try:
            model = model_of(provider, ModelSpec.model_validate(keys), Address)
        except pydantic.ValidationError as invalid:
            raise UsageError(f"--model: {invalid.errors()[0]['msg'].removeprefix('Value error, ')}") from None
        assert isinstance(model, LanguageModel)
        return model

    def _among(self, known: Mapping[str, Model]) -> LanguageModel:
        able = {name: model for name, model in known.items() if isinstance(model, LanguageModel)}
        if self.base_url or not able:
            raise UsageError("name a model, as in --model anthropic:MODEL, or --model openai:MODEL --base-url URL")
        if self.model and self.model not in able:
            raise UsageError(unknown("language model", self.model, able))
        return able[self.model or next(reversed(able))]


def from_the_budget(api: Api, tenant: str, nano_usd_per_day: int | None = None) -> Prepay:
    async def prepay(most: int | None) -> Callable[[int], Awaitable[Cost]]:
        paid = await prepayments.prepay(api, tenant, Prepayment(uuid4().hex, most, nano_usd_per_day))
        return lambda cost: prepayments.refund(api, tenant, Cost(paid.call, cost))

    return prepay


def cost_of(draft: Draft) -> str:
    tokens, money = sum(each.tokens for each in draft.calls), sum(each.nano_usd for each in draft.calls)
    return f"{counted(len(draft.calls), 'round')}, {tokens:,} tokens, {dollars(money / NANO)}"


def _require_a_new_folder(folder: Path, contracts: Path) -> None:
    if folder.exists():
        raise UsageError(f"{folder} exists already; name a new folder with --out")
    if not re.fullmatch(NAME_PATTERN, folder.name):
        raise UsageError(f"{folder.name!r} would name the tenant; use up to 63 letters, digits, - and _")
    if folder.resolve().is_relative_to(contracts.resolve()):
        raise UsageError(
            f"whatever is in {contracts} gets applied; draft into another folder, and move it once it is read"
        )


def _tenant_in(contracts: Path, settings: Settings, chosen: DraftingModel) -> Tenant | None:
    """The tenant whose model drafts, and who pays for it."""
    if not (settings.contracts or contracts.is_dir()):
        return None
    if chosen.is_spelt_out and not any(contracts.rglob("*.yaml")):
        return None
    tenants = [each.tenant for each in load_folder(contracts, settings.tenant)]
    if chosen.is_spelt_out:
        if not any(each.nano_usd_per_day is not None for each in tenants):
            return None
    else:
        able = [t for t in tenants if any(isinstance(model, LanguageModel) for model in t.models.values())]
        tenants = [each for each in able if chosen.model in each.models] or able
    if len(tenants) > 1 and any(each.nano_usd_per_day is not None for each in tenants):
        names = ", ".join(each.name for each in tenants[:10])
        raise UsageError(f"there are several tenants ({names}); name the one that pays with --tenant")
    return next(reversed(tenants), None)


async def _payer(stack: AsyncExitStack, settings: Settings, tenant: Tenant | None) -> Prepay | None:
    """None if there is no budget to keep: nothing has been applied for the tenant, and its contracts state none."""
    budget = tenant.nano_usd_per_day if tenant else None
    if budget is None and not (settings.url or settings.kafka or settings.database_url or settings.state.exists()):
        return None
    api = await stack.enter_async_context(connect(settings, creates_state=True))
    if tenant and budget is not None:
        return from_the_budget(api, tenant.name, budget)
    if not (applied := (await setup(api)).tenants) or (tenant and tenant.name not in applied):
        return None
    return from_the_budget(api, tenant.name if tenant else await tenant_of(api, settings))


async def draft(
    settings: Settings,
    task: Annotated[str, typer.Argument(metavar="TEXT", help="What to decide, and what matters in it.")],
    folder: Annotated[
        Path, typer.Option("--out", metavar="DIR", help="A new folder, named as the tenant will be.")
    ] = Path("drafts/draft"),
    model: ModelName = None,
    base_url: BaseUrl = None,
    rounds: Rounds = 4,
    as_json: AsJson = False,
) -> None:
    """Have a model write a contract with a value function. It writes cases too. Nothing is applied."""
    chosen = DraftingModel(model, base_url, rounds)
    task, contracts = signed("task", task), settings.contracts or Path("contracts")
    _require_a_new_folder(folder, contracts)
    tenant = _tenant_in(contracts, settings, chosen)
    async with AsyncExitStack() as stack:
        prepay = await _payer(stack, settings, tenant)
        drafter = await stack.enter_async_context(chosen.drafter(settings, tenant.models if tenant else {}, prepay))
        notice(f"Asking {drafter.model.name} ({drafter.model.model.written}), up to {counted(rounds, 'time')}.")
        drafted = await draft_contract(drafter, task, folder.name)
    try:
        files = write_files(folder, drafted.written or {}, drafter.model)
    except OSError as error:
        raise AirlockError(f"cannot write {folder}: {error.strerror}") from None
    show(
        as_json,
        [{"files": list(map(str, files)), "rounds": len(drafted.calls), "problems": drafted.problems}],
        f"Drafted in {cost_of(drafted)}. Nothing is applied.",
        *(f"  {file}" for file in files),
    )
    if drafted.problems:
        raise AirlockError("\n".join(["It still has problems:", *drafted.problems]))
    if not as_json:
        say("It passes `check` and its own cases, which shows only that it agrees with itself. Read it.")
