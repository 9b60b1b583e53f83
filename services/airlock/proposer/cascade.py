"""Who is asked, and when the asking stops."""

from msgspec.structs import replace

from airlock.contract.agent import Agent
from airlock.contract.judgment import Judgment, LanguageModel, LocalClassifier
from airlock.flow.flow import Proposal
from airlock.flow.status import Decider, Reason, Refusal, Stage
from airlock.flow.steps import Forward, Step, Stop
from airlock.proposer.hearing import Hearing
from airlock.proposer.inquiries import inquire
from airlock.proposer.investigations import look_up
from airlock.proposer.rounds import NO_ATTEMPT_LEFT, Finding
from airlock.proposer.stand_ins import stand_in
from airlock.proposer.valuing import appraise


async def hear(hearing: Hearing) -> Step:
    """Do what the flow was sent here for. If the contract no longer asks that of a model, send it back."""
    agent, proposal, so_far = hearing.agent, hearing.flow.proposal, hearing.deliberation
    if hearing.flow.course:
        return await stand_in(hearing, hearing.flow.course)
    if so_far.inquiry:
        signal = agent.signals.get(so_far.inquiry)
        if signal and signal.witness and proposal and not _misfits(proposal, agent):
            return await inquire(hearing, signal, proposal)
        hearing.update(inquiry=None)
        return Forward(hearing.flow, Stage.GATE)
    if so_far.question is None and agent.judgment and not agent.judgment.is_external:
        return await propose(hearing, agent.judgment)
    if so_far.question and agent.answerer and any(rule.ask == so_far.question for rule in agent.rules):
        return await answer(hearing, agent.answerer, so_far.question)
    hearing.update(question=None, violation=None)
    return Forward(hearing.flow, Stage.ROUTER)


def _misfits(proposal: Proposal, agent: Agent) -> bool:
    return proposal.action not in agent.actions or bool(agent.actions[proposal.action].params.fault(proposal.params))


async def propose(hearing: Hearing, judgment: Judgment) -> Step:
    """Ask each model in turn until one is sure. If none is, a person gets the last one's best guess."""
    leash = hearing.agent.leash
    while hearing.deliberation.attempts < leash.budget.attempts:
        model = judgment.model_at(hearing.deliberation)
        if isinstance(model, LocalClassifier):
            finding = await hearing.classify(model, judgment)
        elif hearing.agent.values:
            finding = await appraise(hearing, model, hearing.agent.values)
        else:
            finding = await hearing.hold_round(model)
        if finding.answer and finding.answer.action in hearing.agent.tools:
            return await look_up(hearing, model.name, finding.answer)
        hearing.update(rounds=hearing.deliberation.rounds + 1, violation=None)
        answer = finding.answer
        proposal = answer and Proposal(answer.action, answer.params, Decider.MODEL, hearing.now(), model.name)
        if finding.refusal is None:
            return Forward(replace(hearing.flow, proposal=proposal or None), Stage.GATE)
        onward = judgment.after(finding.refusal, hearing.deliberation, leash)
        if onward is None:
            return Stop(replace(hearing.flow, proposal=proposal or None), _reported(finding, hearing))
        hearing.flow = replace(hearing.flow, deliberation=onward)
    return Stop(hearing.flow, NO_ATTEMPT_LEFT)


async def answer(hearing: Hearing, model: LanguageModel, question: str) -> Step:
    """Answer a rule's `ask`. Anything but a unanimous yes or no goes to a person, and never counts as no."""
    while True:
        finding = await hearing.hold_round(model, question)
        if finding.refusal is None:
            assert finding.answer
            answers = (*hearing.deliberation.answers, (question, finding.answer.action == "yes"))
            hearing.update(answers=answers, question=None, violation=None)
            return Forward(hearing.flow, Stage.ROUTER)
        hearing.update(rounds=hearing.deliberation.rounds + 1, violation=finding.refusal.detail)
        is_spent = hearing.deliberation.attempts >= hearing.agent.leash.budget.attempts
        if is_spent or finding.refusal.reason is not Reason.CONTRACT_VIOLATION:
            return Stop(hearing.flow, _reported(finding, hearing))


def _reported(finding: Finding, hearing: Hearing) -> Refusal:
    assert finding.refusal
    if finding.refusal.reason is not Reason.CONTRACT_VIOLATION:
        return finding.refusal
    detail = f"No usable answer by attempt {hearing.deliberation.attempts}. {finding.refusal.detail}"
    return Refusal(Reason.REASONING_EXHAUSTION, detail)
