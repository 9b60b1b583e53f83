"""The result of one round. Doubt is measured as disagreement among samples; a model's stated confidence is ignored."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from airlock.adapters.models.answers import ModelAnswer
from airlock.adapters.models.opinion import Opinion
from airlock.contract.agent import Agent
from airlock.contract.agent_keys.judgment import Judgment
from airlock.contract.symbols import UNROUTED
from airlock.contract.tenant_keys.models import PythonModel
from airlock.domain.codec import canonical
from airlock.domain.deliberation import CallOutcome, Sample
from airlock.domain.status import Reason, Refusal

NO_ATTEMPT_LEFT = Refusal(Reason.REASONING_EXHAUSTION, "Its attempts are spent.")


class RoundResult(NamedTuple):
    answer: ModelAnswer | None
    """If there is a refusal, this is only the best guess."""
    refusal: Refusal | None


def of_samples(name: str, samples: Sequence[Sample], agent: Agent, never: Collection[str] = ()) -> RoundResult:
    """Count the votes. An action in `never` counts as a vote, but is never the best guess."""
    by_outcome = {outcome: [each for each in samples if each.outcome is outcome] for outcome in CallOutcome}
    answers = [(_vote_key(each, agent), each) for each in by_outcome[CallOutcome.ANSWER]]
    votes = Counter(key for key, _ in answers)
    usable = [(key, each) for key, each in answers if each.action not in (UNROUTED, *never)]
    best = max(usable, key=lambda pair: votes[pair[0]])[1] if usable else None
    guess = ModelAnswer(best.action or "", best.params or {}, best.reason) if best else None

    if violations := by_outcome[CallOutcome.VIOLATION]:
        detail = f"The answer was not usable: {violations[0].reason}."
        return RoundResult(guess, Refusal(Reason.CONTRACT_VIOLATION, detail))
    if refusals := by_outcome[CallOutcome.REFUSAL]:
        return RoundResult(guess, Refusal(Reason.MODEL_REFUSED, f"Model {name} refused: {refusals[0].reason}"))
    if len(votes) > 1:
        return RoundResult(guess, disagreement(name, votes))
    if guess is None:
        return RoundResult(None, Refusal(Reason.UNROUTED, f"Model {name} has no action for it: {samples[0].reason}"))
    return RoundResult(guess, None)


def disagreement(name: str, votes: Counter[str]) -> Refusal:
    split = "; ".join(f"{count} for {key:.120}" for key, count in votes.most_common())
    return Refusal(Reason.DISAGREEMENT, f"The samples of model {name} disagree: {split}.")


def of_opinion(name: str, opinion: Opinion, judgment: Judgment) -> RoundResult:
    if opinion.action not in judgment.plain_actions:
        detail = f"Model {name} has no action for it; its best guess is {opinion.action}."
        return RoundResult(None, Refusal(Reason.UNROUTED, detail))
    doubt = Refusal(Reason.DISAGREEMENT, f"Model {name} is in doubt: {opinion.doubt}.") if opinion.doubt else None
    return RoundResult(ModelAnswer(opinion.action, {}, ""), doubt)


def of_result(model: PythonModel, sample: Sample, agent: Agent) -> RoundResult:
    if sample.action == UNROUTED:
        why = f": {sample.reason}" if sample.reason else "."
        return RoundResult(None, Refusal(Reason.UNROUTED, f"Model {model.name} has no action for it{why}"))
    result = of_samples(model.name, [sample], agent)
    if result.refusal is None and (doubt := doubt_of(model, sample)):
        return RoundResult(result.answer, Refusal(Reason.DISAGREEMENT, f"Model {model.name} is in doubt: {doubt}."))
    return result


def doubt_of(model: PythonModel, sample: Sample) -> str | None:
    if (least := model.min_confidence) is None or (sample.confidence is not None and sample.confidence >= least):
        return None
    said = "it gave no confidence" if sample.confidence is None else f"its confidence is {sample.confidence}"
    return f"{said}, and it takes {least}"


def _vote_key(sample: Sample, agent: Agent) -> str:
    params, name = sample.params or {}, sample.action or ""
    action = agent.actions.get(name) or agent.tools.get(name)
    # A sample from before a hold may not fit the current contract. The gate will refuse it.
    if action and not action.asked.fault(params):
        params = action.asked.shape.without("free_text", params)
    return f"{sample.action} {canonical(params).decode()}" if params else f"{sample.action}"
