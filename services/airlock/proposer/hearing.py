"""One flow's time before the models: its rounds, and each call's reservation and settlement."""

import asyncio
from collections.abc import Iterable
from datetime import datetime
from functools import partial
from itertools import count
from typing import Any

from msgspec.structs import replace

from airlock.contract.judgment import Judgment, LanguageModel, LocalClassifier
from airlock.contract.prices import NANO
from airlock.flow.deliberation import Deliberation, Outcome, Sample
from airlock.flow.errors import Unavailable
from airlock.flow.flow import Entry, Flow, Json, Usage
from airlock.flow.identity import canonical, digest
from airlock.flow.status import Reason, Refusal, Stage
from airlock.models.chat import NoReply, Reply
from airlock.models.endpoint import Down, Endpoint
from airlock.models.prompts import Prompt
from airlock.proposer import calls, rounds
from airlock.proposer.briefs import Brief
from airlock.proposer.purse import Interrupted, Purse, exhausted
from airlock.proposer.rounds import Finding
from airlock.proposer.switchboard import Switchboard
from airlock.runner.catalog import Case
from airlock.store.spending import Booking, Reservation, Settlement

_TRIES = 4
_ANSWERED = (Outcome.ANSWER, Outcome.VIOLATION, Outcome.REFUSAL)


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


class Hearing:
    def __init__(self, case: Case, brief: Brief | None, owner: str, switchboard: Switchboard) -> None:
        self.flow, self.agent = case.flow, case.agent
        self._brief = brief
        self._owner = owner
        self._switchboard = switchboard
        self._purse = Purse(case.agent.leash, lambda: self.deliberation)

    @property
    def deliberation(self) -> Deliberation:
        return self.flow.deliberation

    def now(self) -> datetime:
        return self._switchboard.clock()

    def update(self, **changes: Any) -> None:
        self.flow = replace(self.flow, deliberation=replace(self.deliberation, **changes))

    async def classify(self, model: LocalClassifier, judgment: Judgment) -> Finding:
        text = "\n".join(self.agent.texts(self.flow.event.data))
        try:
            opinion = await self._switchboard.opinion((self.flow.tenant, self.agent.name), model, judgment, text)
        except Unavailable as outage:
            raise Interrupted(
                Refusal(Reason.MODEL_UNAVAILABLE, f"Model {model.name} is unavailable: {outage}")
            ) from None
        self.flow = replace(self.flow, usage=replace(self.flow.usage, model_calls=self.flow.usage.model_calls + 1))
        return self._noted(rounds.of_opinion(model.name, opinion, judgment), model.name, opinion.grounds)

    async def hold_round(self, model: LanguageModel, question: str | None = None) -> Finding:
        """Samples that this round already has, from before a hold or a crash, are not paid for again."""
        assert self._brief
        if self._brief.unreachable:
            raise Interrupted(self._brief.unreachable)
        prompt = self._brief.prompt(question, self.deliberation.violation)
        most = calls.worst_case(model, prompt, self.deliberation.rounds + 1, question)
        ask = partial(self._complete_round, model, prompt, most)
        if (seconds := self.agent.leash.share_for) and not self._samples_like(most):
            flow = self.flow
            asked = [flow.tenant, flow.agent, flow.revision, model.name, most.round, most.prompt, prompt.message]
            samples = await self._switchboard.shared.borrow_or_ask(digest(canonical(asked)), flow.dfid, seconds, ask)
            self.update(samples=(*self.deliberation.samples, *(each for each in samples if each.shared_from)))
        else:
            samples = await ask()
        grounds = {"model": model.model.written, "prompt": most.prompt, "round": most.round}
        return self._noted(
            rounds.of_samples(model.name, samples, self.agent), model.name, grounds, self._brief.data.get("facts")
        )

    def _noted(self, finding: Finding, name: str, grounds: Json, facts: Json | None = None) -> Finding:
        action = finding.answer.action if finding.answer else None
        note = finding.refusal.detail if finding.refusal else f"Model {name} says {action}."
        # With a round done, a hold that follows is a new one and gets its own record.
        entry = Entry(Stage.PROPOSER, self.now(), note, self.flow.revision, facts, model=grounds)
        self.flow = self.flow.noting(entry, hold=None)
        return finding

    def _samples_like(self, call: Sample) -> list[Sample]:
        return [each for each in self.deliberation.samples if each.slot == call.slot and each.outcome in _ANSWERED]

    async def _complete_round(self, model: LanguageModel, prompt: Prompt, most: Sample) -> list[Sample]:
        """Separate calls, since many servers ignore `n`. Each is settled even if another is interrupted."""
        endpoint = self._switchboard.endpoint(self.flow.tenant, model)
        missing = self.agent.leash.samples - len(self._samples_like(most))
        ends = await asyncio.gather(
            *(self._sample(endpoint, prompt, most) for _ in range(missing)), return_exceptions=True
        )
        # An interruption can wait; a lost lease or a fault cannot.
        for error in sorted(filter(None, ends), key=lambda error: isinstance(error, Interrupted)):
            raise error
        return self._samples_like(most)

    async def _sample(self, endpoint: Endpoint, prompt: Prompt, most: Sample) -> None:
        try:
            for tried in count(1):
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
            reply, seconds, is_timed_out = await call(prompt, allowed)
        sample = replace(calls.settled(most, reply, model, self.agent), seconds=round(seconds, 3))
        await self._book(Settlement(dfid, number, tenant, sample))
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
