"""The gate's questions. A witness never sees the proposer's reason, and the proposer never sees a witness's."""

from dataclasses import replace

from airlock.contract.evidence import Reconstructor, Sceptic, SecondModel, Signal
from airlock.flow.deliberation import Outcome, Sample, Testimony
from airlock.flow.flow import Json, Proposal
from airlock.flow.status import Reason, Stage
from airlock.flow.steps import Forward, Step
from airlock.models import prompts
from airlock.models.opinion import Opinion
from airlock.proposer.briefs import event_of
from airlock.proposer.hearing import Hearing

_Said = tuple[Reason | None, str, Json]
"""Why the proposal may not run, if it may not; what the witness said; and its scores, for the trail."""


async def inquire(hearing: Hearing, signal: Signal, proposal: Proposal) -> Step:
    witness, subject = signal.witness, hearing.agent.subject(signal, proposal)
    assert witness
    if isinstance(witness, Sceptic):
        said = await _ask_sceptic(hearing, witness, proposal, (signal.name, subject))
    elif isinstance(witness, SecondModel):
        said = await _ask_second_model(hearing, witness, proposal, (signal.name, subject))
    elif not hearing.text.strip():
        said = Reason.EVIDENCE_UNKNOWN, "the event has no text", {}
    elif isinstance(witness, Reconstructor):
        said = await _reconstruct(hearing, witness, proposal, (signal.name, subject))
    else:
        opinion = await hearing.opinion(signal.name, witness)
        said = _compare(replace(opinion, grounds={"guess": opinion.action} | opinion.grounds), proposal)
    reason, account, grounds = said
    verb = {None: "allows", Reason.EVIDENCE_UNKNOWN: "cannot vouch for"}.get(reason, "rules out")
    detail = f"The check {signal.name} {verb} {proposal.action}: {account}"
    detail += "" if detail.endswith((".", "?", "!")) else "."
    hearing.note(detail, grounds)
    testimony = Testimony(signal.name, subject, reason, detail)
    hearing.update(inquiry=None, testimony=(*hearing.deliberation.testimony, testimony))
    return Forward(hearing.flow, Stage.GATE)


async def _ask_sceptic(hearing: Hearing, sceptic: Sceptic, proposal: Proposal, about: tuple[str, str]) -> _Said:
    agent, name = hearing.agent, sceptic.model.name
    data = event_of(hearing.flow, agent) | {
        "proposal": prompts.described(agent, proposal.action, agent.shown(proposal))
    }
    prompt = prompts.Prompt(prompts.for_a_sceptic(sceptic.question), prompts.message(data))
    samples = await hearing.samples(sceptic.model, prompt, agent.leash.samples, about=about)
    if unclear := _unclear(name, samples):
        return unclear
    reason = Reason.EVIDENCE_CONFLICT if samples[0].action == "yes" else None
    return reason, f'asked "{sceptic.question}", model {name} says {samples[0].action}. {samples[0].reason}'.strip(), {}


async def _ask_second_model(hearing: Hearing, second: SecondModel, proposal: Proposal, about: tuple[str, str]) -> _Said:
    agent, name = hearing.agent, second.model.name
    prompt = prompts.Prompt(prompts.for_an_action(agent), prompts.message(hearing.brief().data))
    samples = await hearing.samples(second.model, prompt, agent.leash.samples, about=about)
    if unclear := _unclear(name, samples):
        return unclear
    reason = None if samples[0].action == proposal.action else Reason.EVIDENCE_CONFLICT
    return reason, f"on its own, model {name} chooses {samples[0].action}. {samples[0].reason}".strip(), {}


async def _reconstruct(hearing: Hearing, witness: Reconstructor, proposal: Proposal, about: tuple[str, str]) -> _Said:
    agent, name = hearing.agent, witness.model.name
    # Free text could repeat the message, and the proposer would then be speaking to its own witness.
    params = agent.actions[proposal.action].params.shape.without("free_text", agent.shown(proposal))
    prompt = prompts.to_reconstruct(prompts.described(agent, proposal.action, params))
    samples = await hearing.samples(witness.model, prompt, 1, about=about)
    if unclear := _unclear(name, samples):
        return unclear
    similarity, least = await hearing.similarity(witness, samples[0].reason), witness.min_similarity
    is_near = similarity >= least
    account = (
        f'it would answer "{samples[0].reason:.300}", which is {"near" if is_near else "far from"} the real message '
        f"(similarity {similarity:.2f}, and it takes {least:g})"
    )
    grounds = {"embedder": witness.embedder.written, "similarity": round(similarity, 4), "min_similarity": least}
    return None if is_near else Reason.COMPRESSION_DRIFT, account, grounds


def _compare(opinion: Opinion, proposal: Proposal) -> _Said:
    if opinion.action != proposal.action and opinion.action:
        return Reason.EVIDENCE_CONFLICT, f"on its own, the classifier chooses {opinion.action}", opinion.grounds
    if opinion.doubt:
        return Reason.EVIDENCE_UNKNOWN, f"the classifier is in doubt: {opinion.doubt}", opinion.grounds
    return None, "on its own, the classifier chooses the same", opinion.grounds


def _unclear(name: str, samples: list[Sample]) -> _Said | None:
    if unusable := next((each for each in samples if each.outcome is not Outcome.ANSWER), None):
        return Reason.EVIDENCE_UNKNOWN, f"model {name} gave no usable answer: {unusable.reason}", {}
    if len(said := sorted({each.action or "" for each in samples})) > 1:
        return Reason.EVIDENCE_UNKNOWN, f"the samples of model {name} are split between {' and '.join(said)}", {}
    return None
