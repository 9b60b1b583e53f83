"""One step of an investigation. The model chooses the call; whether it is made is not the model's to say."""

import time

from msgspec.structs import replace

from airlock.contract.cel.scope import Unknown, Unreachable
from airlock.contract.prices import NANO
from airlock.facts.reader import Facts
from airlock.facts.rows import TooMuch
from airlock.flow.deliberation import Lookup
from airlock.flow.status import Reason, Refusal
from airlock.flow.steps import Queue, Step, Stop, Wait
from airlock.models.answers import Answer
from airlock.proposer.hearing import Hearing
from airlock.proposer.purse import Interrupted, exhausted


async def look_up(hearing: Hearing, model: str, call: Answer) -> Step:
    """The flow is stored after each step, so a successor shows the model the very results that it has paid for."""
    earlier, allowed = hearing.deliberation.lookups, hearing.agent.leash.budget.steps
    if any((each.tool, each.params) == (call.action, call.params) for each in earlier):
        detail = f"Model {model} called {call.action} again with the same arguments, so it is getting nowhere."
        return Stop(hearing.flow, Refusal(Reason.REASONING_EXHAUSTION, detail))
    if len(earlier) >= allowed:
        raise exhausted(f"its {allowed} steps are taken, and model {model} wants another")
    lookup, outcome = await hearing.reading(lambda facts: _made(hearing, model, call, facts))
    samples, seconds = hearing.deliberation.samples, hearing.deliberation.seconds() + lookup.seconds
    spent = sum(each.tokens for each in samples), sum(each.nano_usd for each in samples) / NANO, round(seconds, 3)
    hearing.update(lookups=(*earlier, replace(lookup, spent=spent)))
    hearing.note(f"Step {len(earlier) + 1}: model {model} called {call.action}, which {outcome}.", {})
    return Wait(hearing.flow, Queue.MODEL, hearing.flow.trail[0].at)  # it keeps its place in the line


def _made(hearing: Hearing, model: str, call: Answer, facts: Facts) -> tuple[Lookup, str]:
    """The step as the model will see it, and what people are told. A source's error may quote private values."""
    lookup, started = Lookup(model, call.action, call.params, call.reason), time.monotonic()
    try:
        result = facts.look_up(
            hearing.flow, hearing.tenant, hearing.agent, hearing.agent.tools[call.action], call.params
        )
        lookup, outcome = replace(lookup, result=result), "answered" if result else "found nothing"
    except Unreachable as outage:
        raise Interrupted(outage.refusal(Reason.FACTS_UNAVAILABLE, f"The tool {call.action}")) from None
    except Unknown as failure:
        error = str(failure) if isinstance(failure, TooMuch) else "it failed"
        lookup, outcome = replace(lookup, error=error), f"failed: {failure}"
    return replace(lookup, seconds=round(time.monotonic() - started, 3)), outcome
