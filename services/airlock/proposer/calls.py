"""From a model and a prompt to the most that a call can cost, and from its reply to what it did cost."""

from msgspec.structs import replace

from airlock.contract.judgment import LanguageModel
from airlock.contract.prices import most_for
from airlock.flow.deliberation import Outcome, Sample
from airlock.models.answers import Violation, storable
from airlock.models.chat import NoReply, Reply
from airlock.models.prompts import Prompt


def worst_case(model: LanguageModel, prompt: Prompt, round_number: int) -> Sample:
    """The call's record if nothing is ever heard of it."""
    most, answer = prompt.most_tokens(), model.spec.max_tokens
    return Sample(
        model.name,
        model.model.written,
        prompt.instructions.version,
        round_number,
        Outcome.LOST,
        reason="the proposer stopped before the answer came",
        tokens=most + answer,
        nano_usd=most_for(model.price, most, answer) if model.price else 0,
    )


def settled(reserved: Sample, reply: Reply | NoReply, model: LanguageModel, prompt: Prompt) -> Sample:
    """Usage is booked whatever the answer is worth. Where the server gives none, the reservation stands."""
    if isinstance(reply, NoReply):
        sample = replace(reserved, outcome=reply.outcome, reason=reply.cause)
        return sample if reply.outcome is Outcome.LOST else replace(sample, tokens=0, nano_usd=0)
    sample = replace(reserved, served_by=reply.served_by and storable(reply.served_by, 100))
    if reply.tokens:
        sample = replace(sample, tokens=reply.tokens.total, nano_usd=model.price.of(reply.tokens) if model.price else 0)
    if reply.stop == "refused":
        return replace(sample, outcome=Outcome.REFUSAL, reason=storable(reply.text))
    try:
        # The stop reason comes first: half an answer can still be valid JSON.
        if reply.stop == "cut off":
            raise Violation(f"it was cut off at max_tokens ({model.spec.max_tokens})")
        if reply.stop == "empty":
            raise Violation("the response held no answer")
        answer = prompt.instructions.read(reply.text)
    except Violation as violation:
        return replace(sample, outcome=Outcome.VIOLATION, reason=storable(str(violation)))
    return replace(
        sample, outcome=Outcome.ANSWER, action=answer.action or None, params=answer.params, reason=answer.reason
    )
