"""A hearing before real models: each call is reserved, made and settled."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import TypeVar

from msgspec.structs import replace

from airlock.caution import Down
from airlock.contract.evidence import MeaningClassifier, Reconstructor, WordingClassifier
from airlock.contract.judgment import LanguageModel
from airlock.contract.prices import NANO
from airlock.facts.reader import Facts
from airlock.flow.deliberation import Outcome, Sample
from airlock.flow.errors import Unavailable
from airlock.flow.flow import Flow, Usage
from airlock.flow.identity import canonical, digest
from airlock.flow.status import Reason, Refusal
from airlock.models.chat import NoReply, Reply
from airlock.models.endpoint import Endpoint
from airlock.models.opinion import Opinion
from airlock.models.prompts import Prompt
from airlock.proposer import calls
from airlock.proposer.briefs import Brief
from airlock.proposer.hearing import Hearing
from airlock.proposer.purse import Interrupted, Purse, exhausted
from airlock.proposer.switchboard import Switchboard
from airlock.runner.catalog import Case
from airlock.store.spending import Booking, Reservation, Settlement

_T = TypeVar("_T")
_TRIES = 4


class LeaseLost(Exception):
    """Another worker has the flow now, and has charged the calls that were out."""


def with_calls(flow: Flow, made: Iterable[tuple[int, Sample]]) -> Flow:
    """Every request that reached a server is counted. Errors are not kept, as an outage has no end to them."""
    for number, sample in made:
        so_far = flow.deliberation
        samples = so_far.samples if sample.outcome in (Outcome.FAILED, Outcome.UNSENT) else (*so_far.samples, sample)
        usage = Usage(
            flow.usage.model_calls + (sample.outcome is not Outcome.UNSENT),
            sum(each.tokens for each in samples),
            sum(each.nano_usd for each in samples) / NANO,
        )
        flow = replace(
            flow, usage=usage, deliberation=replace(so_far, samples=samples, calls=max(so_far.calls, number + 1))
        )
    return flow


async def _locally(name: str, work: Awaitable[_T]) -> _T:
    try:
        return await work
    except Unavailable as outage:
        raise Interrupted(Refusal(Reason.MODEL_UNAVAILABLE, f"Model {name} is unavailable: {outage}")) from None


class PaidHearing(Hearing):
    def __init__(self, case: Case, brief: Brief | None, owner: str, switchboard: Switchboard) -> None:
        super().__init__(case, brief, switchboard.clock)
        self._owner = owner
        self._switchboard = switchboard
        self._purse = Purse(case.agent.leash, lambda: self.deliberation)

    async def opinion(self, name: str, classifier: MeaningClassifier | WordingClassifier) -> Opinion:
        user = (self.flow.tenant, self.agent.name, self.deliberation.inquiry or "", name)
        opinion = await _locally(name, self._switchboard.local.opinion(user, classifier, self.text))
        if isinstance(classifier, MeaningClassifier):
            self.flow = replace(self.flow, usage=replace(self.flow.usage, model_calls=self.flow.usage.model_calls + 1))
        return opinion

    async def similarity(self, witness: Reconstructor, text: str) -> float:
        return await _locally(
            witness.embedder.written, self._switchboard.local.similarity(witness.embedder, text, self.text)
        )

    async def ask(self, model: LanguageModel, prompt: Prompt, most: Sample, count: int) -> list[Sample]:
        """Samples that this round already has, from before a hold or a crash, are not paid for again."""
        ask = partial(self._complete_round, model, prompt, most, count)
        if not (seconds := self.agent.leash.share_for) or self.samples_like(most):
            return await ask()
        flow = self.flow
        asked = digest(canonical([flow.tenant, flow.agent, flow.revision, most.slot, prompt.message]))
        samples = await self._switchboard.shared.borrow_or_ask(asked, flow.dfid, seconds, ask)
        self.update(samples=(*self.deliberation.samples, *(each for each in samples if each.shared_from)))
        return samples

    async def reading(self, read: Callable[[Facts], _T]) -> _T:
        return await self._switchboard.readers.read(self.flow.tenant, read)

    async def _complete_round(self, model: LanguageModel, prompt: Prompt, most: Sample, wanted: int) -> list[Sample]:
        """Separate calls, since many servers ignore `n`. Each is settled even if another is interrupted."""
        endpoint = self._switchboard.endpoint(self.flow.tenant, model)
        missing = wanted - len(self.samples_like(most))
        ends = await asyncio.gather(
            *(self._sample(endpoint, prompt, most) for _ in range(missing)), return_exceptions=True
        )
        # An interruption can wait; a lost lease or a fault cannot.
        for error in sorted(filter(None, ends), key=lambda error: isinstance(error, Interrupted)):
            raise error
        return self.samples_like(most)

    async def _sample(self, endpoint: Endpoint, prompt: Prompt, most: Sample) -> None:
        try:
            for tried in itertools.count(1):
                async with self._purse.reserving(most):
                    reply = await self._call(endpoint, prompt, most)
                if isinstance(reply, Reply):
                    return
                if reply.needs_a_person or tried == _TRIES:
                    raise Down(reply.cause, reply.retry_after or 0)
        except Down as down:
            detail = f"Model {endpoint.model.name} is unavailable: {down}"
            await self._switchboard.alert(self.flow.tenant, endpoint, "model.unavailable", detail)
            raise Interrupted(Refusal(Reason.MODEL_UNAVAILABLE, detail), down.seconds) from None

    async def _call(self, endpoint: Endpoint, prompt: Prompt, most: Sample) -> Reply | NoReply:
        """Reserve, call, settle. No request leaves before the store has its reservation."""
        dfid, tenant, model = self.flow.dfid, self.flow.tenant, endpoint.model
        timeout, left = model.spec.timeout.total_seconds(), self._purse.seconds_left(most)
        allowed = timeout if left is None else min(timeout, left)
        async with endpoint.turn() as call:
            number = self.deliberation.calls
            self.update(calls=number + 1)
            await self._book(Reservation(dfid, number, tenant, self.agent.name, self._owner, most))
            with self._switchboard.trips.watching((tenant, self.agent.name)) as has_tripped:
                reply, seconds, is_timed_out = await call(prompt, allowed, has_tripped)
        sample = replace(calls.settled(most, reply, model, prompt), seconds=round(seconds, 3))
        await self._book(Settlement(dfid, number, tenant, sample))
        self._switchboard.metrics.count_call(tenant, sample)
        self.flow = with_calls(self.flow, [(number, sample)])
        if sample.tokens > most.tokens:
            detail = (
                f"Model {model.name} used {sample.tokens:,} tokens of {most.tokens:,} reserved. Is max_tokens heeded?"
            )
            await self._switchboard.alert(tenant, endpoint, "budget.overrun", detail)
        # Silence after silence is an outage, whatever limit cuts it short.
        if is_timed_out and allowed < timeout and not endpoint.is_down:
            raise exhausted(f"model {model.name} had not answered when the flow's seconds were over")
        return reply

    async def _book(self, entry: Reservation | Settlement) -> None:
        booked = await self._switchboard.book(entry)
        if isinstance(booked, Refusal):
            raise Interrupted(booked)
        if booked is Booking.NOT_OURS:
            raise LeaseLost
