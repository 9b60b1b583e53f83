"""What one round comes to. Doubt is disagreement among samples, never a model's own word for it."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from airlock.contract.agent import Agent
from airlock.contract.judgment import Judgment
from airlock.contract.spec import UNROUTED
from airlock.flow.deliberation import Outcome, Sample
from airlock.flow.identity import canonical
from airlock.flow.status import Reason, Refusal
from airlock.models.answers import Answer
from airlock.models.opinion import Opinion

NO_ATTEMPT_LEFT = Refusal(Reason.REASONING_EXHAUSTION, "Its attempts are spent.")


class Finding(NamedTuple):
    answer: Answer | None
    """With a refusal, the best guess."""
    refusal: Refusal | None


def of_samples(name: str, samples: Sequence[Sample], agent: Agent, never: Collection[str] = ()) -> Finding:
    """An answer among `never` is a vote like any other, and is not the guess."""
    said = {outcome: [each for each in samples if each.outcome is outcome] for outcome in Outcome}
    answers = [(_compared(each, agent), each) for each in said[Outcome.ANSWER]]
    votes = Counter(key for key, _ in answers)
    actable = [(key, each) for key, each in answers if each.action not in (UNROUTED, *never)]
    best = max(actable, key=lambda pair: votes[pair[0]])[1] if actable else None
    guess = Answer(best.action or "", best.params or {}, best.reason) if best else None

    if violations := said[Outcome.VIOLATION]:
        return Finding(guess, Refusal(Reason.CONTRACT_VIOLATION, f"The answer was not usable: {violations[0].reason}."))
    if refusals := said[Outcome.REFUSAL]:
        return Finding(guess, Refusal(Reason.MODEL_REFUSED, f"Model {name} refused: {refusals[0].reason}"))
    if len(votes) > 1:
        return Finding(guess, disagreement(name, votes))
    if guess is None:
        return Finding(None, Refusal(Reason.UNROUTED, f"Model {name} has no action for it: {samples[0].reason}"))
    return Finding(guess, None)


def disagreement(name: str, votes: Counter[str]) -> Refusal:
    split = "; ".join(f"{count} for {key:.120}" for key, count in votes.most_common())
    return Refusal(Reason.DISAGREEMENT, f"The samples of model {name} disagree: {split}.")


def of_opinion(name: str, opinion: Opinion, judgment: Judgment) -> Finding:
    if opinion.action not in judgment.plain_actions:
        detail = f"Model {name} has no action for it; its best guess is {opinion.action}."
        return Finding(None, Refusal(Reason.UNROUTED, detail))
    doubt = Refusal(Reason.DISAGREEMENT, f"Model {name} is in doubt: {opinion.doubt}.") if opinion.doubt else None
    return Finding(Answer(opinion.action, {}, ""), doubt)


def _compared(sample: Sample, agent: Agent) -> str:
    params, name = sample.params or {}, sample.action or ""
    action = agent.actions.get(name) or agent.tools.get(name)
    # A sample from before a hold may not fit a newer contract. The gate will say so.
    if action and not action.asked.fault(params):
        params = action.asked.shape.without("free_text", params)
    return f"{sample.action} {canonical(params).decode()}" if params else f"{sample.action}"
