"""A session with real models: each call's cost is reserved in the store before it is made, and settled after."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import partial
from typing import TypeVar

from msgspec.structs import replace

from airlock.adapters import spans
from airlock.adapters.facts.reader import Facts
from airlock.adapters.models.chat import NoReply, Reply
from airlock.adapters.models.endpoint import Endpoint
from airlock.adapters.models.function_process import FunctionFailed
from airlock.adapters.models.library import Stored
from airlock.adapters.models.opinion import Opinion
from airlock.adapters.models.prompts import Prompt
from airlock.adapters.outages import Down
from airlock.adapters.store.spending import Booking, Reservation, Settlement
from airlock.contract.agent_keys.evidence import MeaningClassifier, Reconstructor, WordingClassifier
from airlock.contract.prices import NANO
from airlock.contract.tenant_keys.models import LanguageModel, PythonModel
from airlock.domain.codec import canonical
from airlock.domain.deliberation import CallOutcome, Sample
from airlock.domain.errors import Unavailable
from airlock.domain.flow import Flow, Usage
from airlock.domain.identity import digest
from airlock.domain.status import Reason, Refusal
from airlock.pipeline.proposer import calls
from airlock.pipeline.proposer.budget import FlowBudget, Interrupted, exhausted
from airlock.pipeline.proposer.model_pool import ModelPool
from airlock.pipeline.proposer.prompt_context import PromptContext, event_of
from airlock.pipeline.proposer.session import ANSWERED, ModelSession
from airlock.runtime.contract_cache import FlowContext

_T = TypeVar("_T")
_TRIES = 4


class LeaseLost(Exception):
    """Another worker has the flow now, and has charged the calls that were in flight."""


def with_calls(flow: Flow, made: Iterable[tuple[int, Sample]]) -> Flow:
    """Add calls to a flow. Each that reached a server is counted, but errors are not kept: an outage has too many."""
    for number, sample in made:
        so_far, is_error = flow.deliberation, sample.outcome in (CallOutcome.FAILED, CallOutcome.UNSENT)
        samples = so_far.samples if is_error else (*so_far.samples, sample)
        usage = Usage(
            flow.usage.model_calls + (sample.outcome is not CallOutcome.UNSENT),
            sum(each.tokens for each in samples),
            sum(each.nano_usd for each in samples) / NANO,
        )
        so_far = replace(so_far, samples=samples, calls=max(so_far.calls, number + 1))
        flow = replace(flow, usage=usage, deliberation=so_far)
    return flow


async def _locally(name: str, work: Awaitable[_T]) -> _T:
    try:
        return await work
    except Unavailable as outage:
        raise Interrupted(Refusal(Reason.MODEL_UNAVAILABLE, f"Model {name} is unavailable: {outage}")) from None


class LiveSession(ModelSession):
    def __init__(
        self,
        context: FlowContext,
        prompt_context: PromptContext | None,
        refits: Mapping[str, Stored],
        owner: str,
        pool: ModelPool,
    ) -> None:
        """`refits` has those of the agent's that are live, by model."""
        super().__init__(context, prompt_context, pool.clock)
        self._refits = refits
        self._owner = owner
        self._pool = pool
        self._budget = FlowBudget(context.agent.limits, lambda: self.deliberation)

    async def opinion(self, name: str, classifier: MeaningClassifier | WordingClassifier) -> Opinion:
        refit = None if self.deliberation.inquiry else self._refits.get(name)
        with spans.around(f"model {name}", self.flow):
            opinion = await _locally(name, self._pool.local.opinion(self.user(name), classifier, self.text, refit))
        if isinstance(classifier, WordingClassifier):
            return opinion
        self.flow = replace(self.flow, usage=replace(self.flow.usage, model_calls=self.flow.usage.model_calls + 1))
        return Opinion(opinion.action, opinion.doubt, opinion.grounds | {"question": self.question(name, classifier)})

    async def result(self, model: PythonModel, call: Sample) -> Sample:
        tenant = self.flow.tenant
        function = await self._pool.function(tenant, model)
        try:
            with spans.around(f"model {model.name}", self.flow):
                result, seconds = await function.ask(self.flow.dfid, event_of(self.flow, self.agent)["event"])
        except FunctionFailed as failure:
            unavailable = f"Model {model.name} is unavailable"
            self._pool.metrics.count_call(tenant, replace(call, outcome=CallOutcome.FAILED))
            await self._pool.alert(tenant, function, "model.unavailable", f"{unavailable}: {failure}")
            raise Interrupted(Refusal(Reason.MODEL_UNAVAILABLE, f"{unavailable}: {failure.in_full}")) from None
        sample = replace(calls.with_result(call, result, self.agent), seconds=seconds)
        self._pool.metrics.count_call(tenant, sample)
        self.flow = with_calls(self.flow, [(self.deliberation.calls, sample)])
        return sample

    async def similarity(self, verifier: Reconstructor, text: str) -> float:
        with spans.around(f"model {(name := verifier.embedder.written)}", self.flow):
            return await _locally(name, self._pool.local.similarity(verifier.embedder, text, self.text))

    async def ask(self, model: LanguageModel, prompt: Prompt, worst_case: Sample, count: int) -> list[Sample]:
        """Samples that this round already has, from before a hold or a crash, are not paid for again."""
        ask = partial(self._complete_round, model, prompt, worst_case, count)
        if not (seconds := self.agent.limits.share_for) or self.samples_like(worst_case):
            return await ask()
        flow = self.flow
        asked = digest(canonical([flow.tenant, flow.agent, flow.revision, worst_case.slot, prompt.message]))
        samples = await self._pool.shared.borrow_or_ask(asked, flow.dfid, seconds, ask)
        self.update(samples=(*self.deliberation.samples, *(each for each in samples if each.shared_from)))
        return samples

    async def reading(self, read: Callable[[Facts], _T]) -> _T:
        return await self._pool.readers.read(self.flow.tenant, read)

    async def _complete_round(
        self, model: LanguageModel, prompt: Prompt, worst_case: Sample, wanted: int
    ) -> list[Sample]:
        """One call for each sample, since many servers ignore `n`. Each is settled even if another is interrupted."""
        endpoint = self._pool.endpoint(self.flow.tenant, model)
        missing = wanted - len(self.samples_like(worst_case))
        errors = await asyncio.gather(
            *(self._sample(endpoint, prompt, worst_case) for _ in range(missing)), return_exceptions=True
        )
        # Raise a lost lease or a bug in preference to an interruption.
        for error in sorted(filter(None, errors), key=lambda error: isinstance(error, Interrupted)):
            raise error
        return self.samples_like(worst_case)

    async def _sample(self, endpoint: Endpoint, prompt: Prompt, worst_case: Sample) -> None:
        try:
            failures = 0
            while True:
                sizes = calls.sizes(endpoint, prompt, worst_case)
                async with self._budget.reserving(*(reserved for reserved, _ in sizes)) as chosen:
                    reply, sample = await self._call(endpoint, *sizes[chosen], most=sizes[0][1].max_tokens)
                if sample.outcome in ANSWERED:
                    return
                if isinstance(reply, Reply) or reply.is_adapted:
                    continue
                if reply.needs_a_person or (failures := failures + 1) == _TRIES:
                    raise Down(reply.cause, reply.retry_after or 0)
        except Down as down:
            detail = f"Model {endpoint.model.name} is unavailable: {down}"
            await self._pool.alert(self.flow.tenant, endpoint, "model.unavailable", detail)
            raise Interrupted(Refusal(Reason.MODEL_UNAVAILABLE, detail), down.seconds) from None

    async def _call(
        self, endpoint: Endpoint, worst_case: Sample, prompt: Prompt, most: int | None
    ) -> tuple[Reply | NoReply, Sample]:
        """Reserve, call, settle. No request leaves before the store has its reservation."""
        dfid, tenant, model = self.flow.dfid, self.flow.tenant, endpoint.model
        timeout, left = model.spec.timeout.total_seconds(), self._budget.seconds_left(worst_case)
        allowed = timeout if left is None else min(timeout, left)
        async with endpoint.slot() as call:
            number = self.deliberation.calls
            self.update(calls=number + 1)
            await self._book(Reservation(dfid, number, tenant, self.agent.name, self._owner, worst_case))
            with self._pool.breaker_watch.watching((tenant, self.agent.name)) as has_tripped:
                began = spans.now()
                reply, seconds, is_timed_out = await call(prompt, allowed, has_tripped)
        sample = replace(calls.settled(worst_case, reply, model, prompt), seconds=round(seconds, 3))
        if calls.is_worth_more_room(reply, endpoint, most):
            sample = replace(sample, outcome=CallOutcome.LOST)
        spent = {"airlock.tokens": sample.tokens, "airlock.cost_usd": sample.nano_usd / NANO}
        error = None if isinstance(reply, Reply) else sample.outcome.value
        spans.emit(
            f"model {model.name}",
            self.flow,
            began,
            {"airlock.outcome": sample.outcome.value, "error.type": error, **spent},
        )
        await self._book(Settlement(dfid, number, tenant, sample))
        self._pool.metrics.count_call(tenant, sample)
        self.flow = with_calls(self.flow, [(number, sample)])
        if sample.tokens > worst_case.tokens:
            used = f"{sample.tokens:,} tokens of {worst_case.tokens:,} reserved"
            detail = f"Model {model.name} used {used}. Is max_tokens heeded?"
            await self._pool.alert(tenant, endpoint, "budget.overrun", detail)
        # A time-out counts against the flow's budget only if the endpoint is up. Otherwise it is an outage.
        if is_timed_out and allowed < timeout and not endpoint.is_down:
            raise exhausted(f"model {model.name} had not answered when the flow's seconds were over")
        return reply, sample

    async def _book(self, entry: Reservation | Settlement) -> None:
        booked = await self._pool.book(entry)
        if isinstance(booked, Refusal):
            raise Interrupted(booked)
        if booked is Booking.NOT_OURS:
            raise LeaseLost
