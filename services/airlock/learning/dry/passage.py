"""One flow, from the router to the gate's verdict."""

from airlock.cases.rehearsal import up_to_the_grant
from airlock.contract.prices import NANO
from airlock.facts.reader import Facts
from airlock.flow.clock import system_clock
from airlock.flow.flow import Flow
from airlock.flow.status import Status
from airlock.flow.steps import Stop
from airlock.learning.dry.models import DryHearing, Models
from airlock.learning.dry.recording import GRANTED, Outcome, Recording, Untold, outcome_of
from airlock.runner.catalog import Case

AT_ONCE = 200


async def take_through(
    case: Case, facts: Facts, models: Models, recording: Recording | None = None
) -> tuple[Outcome, Flow]:
    """Raises Untold."""
    _, step = await up_to_the_grant(case, facts, lambda at: DryHearing(at, facts, models, recording), system_clock())
    if isinstance(step, Stop) and step.refusal.reason.status is Status.HELD:
        raise Untold(step.refusal.detail)
    verdict = str(step.refusal.reason) if isinstance(step, Stop) else GRANTED
    cost = sum(each.nano_usd for each in step.flow.deliberation.samples) / NANO
    return outcome_of(verdict, step.flow.proposal, cost), step.flow
