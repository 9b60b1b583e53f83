"""Asks a check's verifier about a proposal. Verifier and proposer never see each other's reasons."""

from collections.abc import Awaitable, Callable
from functools import partial

from msgspec.structs import replace

from airlock.adapters.models import prompts
from airlock.adapters.models.opinion import Opinion
from airlock.contract.agent_keys.evidence import Reconstructor, SecondFunction, SecondModel, SecondOpinion, Signal
from airlock.contract.tenant_keys.models import LanguageModel, PythonModel
from airlock.domain.deliberation import CallOutcome, Sample, VerifierAnswer
from airlock.domain.flow import Json, Proposal
from airlock.domain.status import Reason, Stage
from airlock.domain.steps import Forward, Step
from airlock.pipeline.proposer import calls, rounds
from airlock.pipeline.proposer.prompt_context import event_of
from airlock.pipeline.proposer.session import ModelSession

_Finding = tuple[Reason | None, str, Json]
"""Why the proposal may not run, if it may not; what the verifier said; and its scores, for the trail."""
_Ask = Callable[[LanguageModel, prompts.Prompt, int], Awaitable[Sample]]


class _Unclear(Exception):
    """The verifier gave no clear answer."""


async def ask_verifier(session: ModelSession, signal: Signal, proposal: Proposal) -> Step:
    subject = session.agent.subject(signal, proposal)
    try:
        reason, account, grounds = await _finding(session, signal, proposal, partial(_ask, session, signal, subject))
    except _Unclear as unclear:
        reason, account, grounds = Reason.EVIDENCE_UNKNOWN, str(unclear), {}
    verb = {None: "allows", Reason.EVIDENCE_UNKNOWN: "cannot vouch for"}.get(reason, "rules out")
    detail = f"The check {signal.name} {verb} {proposal.action}: {account}"
    detail += "" if detail.endswith((".", "?", "!")) else "."
    session.note(detail, grounds)
    answer = VerifierAnswer(signal.name, subject, reason, detail)
    session.update(inquiry=None, testimony=(*session.deliberation.testimony, answer))
    return Forward(session.flow, Stage.GATE)


async def _finding(session: ModelSession, signal: Signal, proposal: Proposal, ask: _Ask) -> _Finding:
    agent, verifier = session.agent, signal.verifier
    assert verifier
    if isinstance(verifier, SecondOpinion):
        described = prompts.described(agent, proposal.action, agent.shown(proposal))
        message = prompts.message(event_of(session.flow, agent) | {"proposal": described})
        prompt = prompts.Prompt(prompts.for_a_second_opinion(verifier.question), message)
        said = await ask(verifier.model, prompt, agent.limits.samples)
        account = f'asked "{verifier.question}", model {verifier.model.name} says {said.action}. {said.reason}'
        return Reason.EVIDENCE_CONFLICT if said.action == "yes" else None, account.strip(), {}
    if isinstance(verifier, SecondModel):
        prompt = prompts.Prompt(prompts.for_an_action(agent), prompts.message(session.prompt_context().data))
        said = await ask(verifier.model, prompt, agent.limits.samples)
        account = f"on its own, model {verifier.model.name} chooses {said.action}. {said.reason}"
        return None if said.action == proposal.action else Reason.EVIDENCE_CONFLICT, account.strip(), {}
    if isinstance(verifier, SecondFunction):
        return await _ask_function(session, signal, verifier.model, proposal)
    if not session.text.strip():
        raise _Unclear("the event has no text")
    if isinstance(verifier, Reconstructor):
        return await _reconstruct(session, verifier, proposal, ask)
    return _compare(await session.opinion(signal.name, verifier), proposal)


async def _ask_function(session: ModelSession, signal: Signal, model: PythonModel, proposal: Proposal) -> _Finding:
    call = session.function_call(model, session.deliberation.rounds)
    said = await session.result(
        model, replace(call, check=signal.name, subject=session.agent.subject(signal, proposal))
    )
    if said.outcome is not CallOutcome.ANSWER:
        raise _Unclear(f"model {model.name} gave no usable answer: {said.reason}")
    account, grounds = f"on its own, model {model.name} chooses {said.action}", calls.grounds_of(model, said)
    if said.action != proposal.action:
        return Reason.EVIDENCE_CONFLICT, account, grounds
    if doubt := rounds.doubt_of(model, said):
        return Reason.EVIDENCE_UNKNOWN, f"model {model.name} is in doubt: {doubt}", grounds
    return None, account, grounds


async def _reconstruct(session: ModelSession, verifier: Reconstructor, proposal: Proposal, ask: _Ask) -> _Finding:
    agent = session.agent
    # Leave out free text: the proposer could copy the message into it, and so pass the check whatever it proposed.
    params = agent.actions[proposal.action].params.shape.without("free_text", agent.shown(proposal))
    said = await ask(verifier.model, prompts.to_reconstruct(prompts.described(agent, proposal.action, params)), 1)
    similarity, least = await session.similarity(verifier, said.reason), verifier.min_similarity
    is_near = similarity >= least
    account = (
        f'it would answer "{said.reason:.300}", which is {"near" if is_near else "far from"} the real message '
        f"(similarity {similarity:.2f}, and it takes {least:g})"
    )
    grounds = {"embedder": verifier.embedder.written, "similarity": round(similarity, 4), "min_similarity": least}
    return None if is_near else Reason.COMPRESSION_DRIFT, account, grounds


def _compare(opinion: Opinion, proposal: Proposal) -> _Finding:
    grounds = {"guess": opinion.action} | opinion.grounds
    if opinion.action != proposal.action and opinion.action:
        return Reason.EVIDENCE_CONFLICT, f"on its own, the classifier chooses {opinion.action}", grounds
    if opinion.doubt:
        return Reason.EVIDENCE_UNKNOWN, f"the classifier is in doubt: {opinion.doubt}", grounds
    return None, "on its own, the classifier chooses the same", grounds


async def _ask(
    session: ModelSession, signal: Signal, subject: str, model: LanguageModel, prompt: prompts.Prompt, count: int
) -> Sample:
    """The answer on which all samples agree. They belong to the current round, so they spend no attempt."""
    call = replace(calls.worst_case(model, prompt, session.deliberation.rounds), check=signal.name, subject=subject)
    samples = await session.ask(model, prompt, call, count)
    if unusable := next((each for each in samples if each.outcome is not CallOutcome.ANSWER), None):
        raise _Unclear(f"model {model.name} gave no usable answer: {unusable.reason}")
    if len(said := sorted({each.action or "" for each in samples})) > 1:
        raise _Unclear(f"the samples of model {model.name} are split between {' and '.join(said)}")
    return samples[0]
