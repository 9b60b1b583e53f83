"""`airlock draft`, and the choice of a model to draft with."""

import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import NamedTuple

import pydantic

from airlock.cli.output import counted, dollars, json_lines, notice, say
from airlock.contract.judgment import LanguageModel, Model, model_of
from airlock.contract.loader import load_folder
from airlock.contract.prices import NANO
from airlock.contract.problems import unknown
from airlock.contract.secrets import Address
from airlock.contract.tenant_spec import ModelSpec
from airlock.flow.errors import AirlockError, UsageError
from airlock.flow.flow import NAME_PATTERN
from airlock.flow.values import signed
from airlock.learning.drafting.contracts import draft_contract, write_files
from airlock.learning.drafting.repairing import Draft, Drafter
from airlock.learning.dry.models import models
from airlock.settings import Settings


class Asking(NamedTuple):
    """Which model drafts, and how often it may be asked."""

    model: str | None
    base_url: str | None
    rounds: int

    @asynccontextmanager
    async def drafter(self, settings: Settings, known: Mapping[str, Model]) -> AsyncIterator[Drafter]:
        model = self._spelt_out() if self.is_spelt_out else self._among(known)
        for address in (model.model, model.base_url, model.api_key):
            address.resolve()
        async with models(settings.state / "models", self.rounds) as asked:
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


def cost_of(draft: Draft) -> str:
    tokens, money = sum(each.tokens for each in draft.calls), sum(each.nano_usd for each in draft.calls)
    return f"{counted(len(draft.calls), 'round')}, {tokens:,} tokens, {dollars(money / NANO)}"


def _require_a_new_home(folder: Path, contracts: Path) -> None:
    if folder.exists():
        raise UsageError(f"{folder} exists already; name a new folder with --out")
    if not re.fullmatch(NAME_PATTERN, folder.name):
        raise UsageError(f"{folder.name!r} would name the tenant; use up to 63 letters, digits, - and _")
    if folder.resolve().is_relative_to(contracts.resolve()):
        raise UsageError(
            f"whatever is in {contracts} gets applied; draft into another folder, and move it once it is read"
        )


def _models_in(contracts: Path, settings: Settings) -> dict[str, Model]:
    loaded = load_folder(contracts, settings.tenant) if settings.contracts or contracts.is_dir() else ()
    return {name: model for each in loaded for name, model in each.tenant.models.items()}


async def write_draft(settings: Settings, task: str, folder: Path, asking: Asking, as_json: bool) -> None:
    task, contracts = signed("task", task), settings.contracts or Path("contracts")
    _require_a_new_home(folder, contracts)
    known = {} if asking.is_spelt_out else _models_in(contracts, settings)
    async with asking.drafter(settings, known) as drafter:
        notice(f"Asking {drafter.model.name} ({drafter.model.model.written}), up to {counted(asking.rounds, 'time')}.")
        draft = await draft_contract(drafter, task, folder.name)
    try:
        files = write_files(folder, draft.written or {}, drafter.model)
    except OSError as error:
        raise AirlockError(f"cannot write {folder}: {error.strerror}") from None
    if as_json:
        json_lines([{"files": list(map(str, files)), "rounds": len(draft.calls), "problems": draft.problems}])
    else:
        say(f"Drafted in {cost_of(draft)}. Nothing is applied.", *(f"  {file}" for file in files))
    if draft.problems:
        raise AirlockError("\n".join(["It still has problems:", *draft.problems]))
    if not as_json:
        say("It passes `check` and its own cases, which shows only that it agrees with itself. Read it.")
