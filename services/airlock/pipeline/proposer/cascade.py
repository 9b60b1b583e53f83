"""Decides which model is asked next, and when to stop asking."""

from msgspec.structs import replace

from airlock.contract.agent import Agent
from airlock.contract.agent_keys.judgment import Judgment
from airlock.contract.tenant_keys.models import LanguageModel, LocalClassifier, PythonModel
from airlock.domain.flow import Proposal
from airlock.domain.status import Decider, Reason, Refusal, Stage
from airlock.domain.steps import Forward, Step, Stop
from airlock.pipeline.proposer.lookups import look_up
from airlock.pipeline.proposer.rounds import NO_ATTEMPT_LEFT, RoundResult
from airlock.pipeline.proposer.session import ModelSession
from airlock.pipeline.proposer.step_fallback import retry_step
from airlock.pipeline.proposer.value_rounds import appraise
from airlock.pipeline.proposer.verifiers import ask_verifier


async def consult(session: ModelSession) -> Step:
    """Do the model work that the flow was sent here for. If the contract no longer calls for it, send the flow back."""
    agent, proposal, so_far = session.agent, session.flow.proposal, session.deliberation
    if session.flow.is_running_a_workflow:
        return await retry_step(session)
    if so_far.inquiry:
        signal = agent.signals.get(so_far.inquiry)
        if signal and signal.verifier and proposal and not _misfits(proposal, agent):
            return await ask_verifier(session, signal, proposal)
        session.update(inquiry=None)
        return Forward(session.flow, Stage.GATE)
    if so_far.question is None and agent.judgment and not agent.judgment.is_external:
        return await _propose(session, agent.judgment)
    if so_far.question and agent.answerer and any(rule.ask == so_far.question for rule in agent.rules):
        return await _answer_question(session, agent.answerer, so_far.question)
    session.update(question=None, violation=None)
    return Forward(session.flow, Stage.ROUTER)


def _misfits(proposal: Proposal, agent: Agent) -> bool:
    return proposal.action not in agent.actions or bool(agent.actions[proposal.action].params.fault(proposal.params))


async def _propose(session: ModelSession, judgment: Judgment) -> Step:
    """Ask each model in order until one is sure. If none is, a person gets the last one's best guess."""
    limits = session.agent.limits
    while session.deliberation.attempts < limits.budget.attempts:
        model = judgment.model_at(session.deliberation)
        if isinstance(model, LocalClassifier):
            result = await session.classify(model, judgment)
        elif isinstance(model, PythonModel):
            result = await session.ask_function(model)
        elif session.agent.values:
            result = await appraise(session, model, session.agent.values)
        else:
            result = await session.ask_round(model)
        if result.answer and result.answer.action in session.agent.tools:
            return await look_up(session, model.name, result.answer)
        session.update(rounds=session.deliberation.rounds + 1, violation=None)
        answer = result.answer
        proposal = answer and Proposal(answer.action, answer.params, Decider.MODEL, session.now(), model.name)
        if result.refusal is None:
            return Forward(replace(session.flow, proposal=proposal or None), Stage.GATE)
        next_round = judgment.after(result.refusal, session.deliberation, limits)
        if next_round is None:
            return Stop(replace(session.flow, proposal=proposal or None), _reported(result, session))
        session.flow = replace(session.flow, deliberation=next_round)
    return Stop(session.flow, NO_ATTEMPT_LEFT)


async def _answer_question(session: ModelSession, model: LanguageModel, question: str) -> Step:
    """Answer a rule's `ask`. Anything but a unanimous yes or no goes to a person, and never counts as no."""
    while True:
        result = await session.ask_round(model, question)
        if result.refusal is None:
            assert result.answer
            answers = (*session.deliberation.answers, (question, result.answer.action == "yes"))
            session.update(answers=answers, question=None, violation=None)
            return Forward(session.flow, Stage.ROUTER)
        session.update(rounds=session.deliberation.rounds + 1, violation=result.refusal.detail)
        is_spent = session.deliberation.attempts >= session.agent.limits.budget.attempts
        if is_spent or result.refusal.reason is not Reason.CONTRACT_VIOLATION:
            return Stop(session.flow, _reported(result, session))


def _reported(result: RoundResult, session: ModelSession) -> Refusal:
    assert result.refusal
    if result.refusal.reason is not Reason.CONTRACT_VIOLATION:
        return result.refusal
    detail = f"No usable answer by attempt {session.deliberation.attempts}. {result.refusal.detail}"
    return Refusal(Reason.REASONING_EXHAUSTION, detail)
