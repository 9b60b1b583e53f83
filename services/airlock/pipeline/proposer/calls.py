"""The cost of a call to a model: the worst case before it is made, and the real cost from its reply."""

import dataclasses

from msgspec.structs import replace

from airlock.adapters.models.answers import Violation, read_result, storable
from airlock.adapters.models.chat import NoReply, Reply
from airlock.adapters.models.endpoint import Endpoint
from airlock.adapters.models.prompts import Prompt
from airlock.contract.agent import Agent
from airlock.contract.prices import most_for
from airlock.contract.tenant_keys.models import LanguageModel, PythonModel
from airlock.domain.deliberation import CallOutcome, Sample
from airlock.domain.flow import Json


def worst_case(model: LanguageModel, prompt: Prompt, round_number: int) -> Sample:
    """The sample to record if no reply ever comes. It is charged the most that the call could cost."""
    most, answer = prompt.most_tokens(), prompt.max_tokens or model.spec.max_tokens
    return Sample(
        model.name,
        model.model.written,
        prompt.instructions.version,
        round_number,
        CallOutcome.LOST,
        reason="the proposer stopped before the answer came",
        tokens=most + answer,
        nano_usd=most_for(model.price, most, answer) if model.price else 0,
    )


def sizes(endpoint: Endpoint, prompt: Prompt, call: Sample) -> list[tuple[Sample, Prompt]]:
    """The call with each `max_tokens` that it may have, most first, and its worst case for each. Raises Down."""
    prompts = [
        dataclasses.replace(prompt, max_tokens=max(each, prompt.max_tokens or 0)) for each in endpoint.max_tokens()
    ]
    costs = (worst_case(endpoint.model, each, call.round) for each in prompts)
    return [
        (replace(call, tokens=cost.tokens, nano_usd=cost.nano_usd), each)
        for cost, each in zip(costs, prompts, strict=True)
    ]


def is_worth_more_room(reply: Reply | NoReply, endpoint: Endpoint, most_before: int | None) -> bool:
    """Whether this reply has only now shown that the model thinks, so that the call is made again with room for it."""
    is_thinking = isinstance(reply, Reply) and reply.stop == "cut off thinking"
    return is_thinking and endpoint.max_tokens()[0] > (most_before or 0)


def settled(reserved: Sample, reply: Reply | NoReply, model: LanguageModel, prompt: Prompt) -> Sample:
    """The sample for a reply. Even an unusable answer is charged, at the worst case if the server reports no usage."""
    if isinstance(reply, NoReply):
        sample = replace(reserved, outcome=reply.outcome, reason=reply.cause)
        return sample if reply.outcome is CallOutcome.LOST else replace(sample, tokens=0, nano_usd=0)
    sample = replace(reserved, served_by=reply.served_by and storable(reply.served_by, 100))
    if reply.tokens:
        sample = replace(sample, tokens=reply.tokens.total, nano_usd=model.price.of(reply.tokens) if model.price else 0)
    if reply.stop == "refused":
        return replace(sample, outcome=CallOutcome.REFUSAL, reason=storable(reply.text))
    try:
        # Check the stop reason first, because half an answer can still be valid JSON.
        limit = f"max_tokens ({prompt.max_tokens or model.spec.max_tokens})"
        if reply.stop == "cut off thinking":
            raise Violation(f"it was cut off at {limit}, which it spent on thinking; raise max_tokens or lower effort")
        if reply.stop == "cut off":
            raise Violation(f"it was cut off at {limit}")
        if reply.stop == "unusable":
            raise Violation(reply.text)
        answer = prompt.instructions.read(reply.text)
    except Violation as violation:
        return replace(sample, outcome=CallOutcome.VIOLATION, reason=storable(str(violation)))
    return replace(
        sample, outcome=CallOutcome.ANSWER, action=answer.action or None, params=answer.params, reason=answer.reason
    )


def with_result(call: Sample, result: object, agent: Agent) -> Sample:
    """The sample for a Python model's result. For a check it may name any action, and its parameters are not read."""
    offered = agent.judgment.actions if agent.judgment and not call.check else tuple(agent.declared_actions)
    try:
        answer, confidence = read_result(result, None if call.check else agent, offered)
    except Violation as violation:
        return replace(call, outcome=CallOutcome.VIOLATION, reason=storable(str(violation)))
    return replace(call, action=answer.action, params=answer.params, reason=answer.reason, confidence=confidence)


def grounds_of(model: PythonModel, sample: Sample) -> Json:
    """For the trail."""
    return {"model": model.function, "confidence": sample.confidence, "min_confidence": model.min_confidence}
