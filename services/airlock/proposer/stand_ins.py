"""A model stands in for one failed step of a workflow. Its answer goes back to the router, not to the gate."""

from msgspec.structs import replace

from airlock.contract.judgment import LanguageModel
from airlock.flow.flow import Course, Json, Proposal
from airlock.flow.status import Decider, Reason, Stage
from airlock.flow.steps import Forward, Step, Stop
from airlock.flow.tries import Try
from airlock.models import prompts
from airlock.proposer import rounds
from airlock.proposer.hearing import Hearing


async def stand_in(hearing: Hearing, course: Course) -> Step:
    """The strongest model is asked, within the attempts and the budget of the workflow's own flow."""
    agent = hearing.agent
    able = [each for each in (agent.judgment.models if agent.judgment else ()) if isinstance(each, LanguageModel)]
    if not (able and course.asking and set(course.asking) <= {*agent.tools, *agent.actions}):
        return Forward(hearing.flow, Stage.ROUTER)  # the contract has changed, which the router will see
    so_far = [_told(each, each.call in agent.tools) for each in hearing.flow.steps[course.first :]]
    data = hearing.brief().data | {"workflow": so_far}
    refusal = rounds.NO_ATTEMPT_LEFT
    while hearing.deliberation.attempts < agent.leash.budget.attempts:
        message = prompts.message(data, violation=hearing.deliberation.violation)
        prompt = prompts.Prompt(prompts.for_a_step(agent, course.asking), message)
        samples = await hearing.ask(able[-1], prompt, call := hearing.next_call(able[-1], prompt), agent.leash.samples)
        answer, doubt = hearing.concluded(rounds.of_samples(call.model, samples, agent), call)
        hearing.update(rounds=hearing.deliberation.rounds + 1, violation=doubt.detail if doubt else None)
        if answer and not doubt:
            proposal = Proposal(answer.action, answer.params, Decider.MODEL, hearing.now(), call.model)
            return Forward(replace(hearing.flow, course=replace(course, answer=proposal)), Stage.ROUTER)
        if doubt and doubt.reason is not Reason.CONTRACT_VIOLATION:
            refusal = doubt
            break
    return Stop(hearing.flow, replace(refusal, detail=f"Its step {course.at} failed. {refusal.detail}"))


def _told(step: Try, is_a_tool: bool) -> Json:
    """Parameters, the results of actions and the details of failures may hold private values."""
    told = {"step": step.step, "call": step.call, "outcome": step.outcome}
    return told | {"result": step.result} if is_a_tool else told
