"""A round for an agent that has `values`: the model scores, and code proposes."""

from collections import Counter
from functools import partial
from typing import Any, NamedTuple

from airlock.contract.cel.expression import Expression
from airlock.contract.cel.scope import Scope, Unknown, Unreachable
from airlock.contract.judgment import LanguageModel
from airlock.contract.values import Band, Options, Values
from airlock.facts.reader import Facts
from airlock.flow.deliberation import Outcome
from airlock.flow.flow import Json
from airlock.flow.status import Reason, Refusal
from airlock.flow.valuation import Valuation
from airlock.models import prompts, scoring
from airlock.models.answers import Answer
from airlock.proposer import rounds
from airlock.proposer.hearing import Hearing
from airlock.proposer.purse import Interrupted
from airlock.proposer.rounds import Finding
from airlock.proposer.weighing import Terms, conclude, weigh


class _Option(NamedTuple):
    id: object
    data: Json
    """What may be quoted about it: all that the model is shown, but for its rivals."""


async def appraise(hearing: Hearing, model: LanguageModel, values: Values) -> Finding:
    """Raises Interrupted."""
    try:
        return await _appraise(hearing, model, values)
    except Unknown as unknown:
        raise Interrupted(unknown.refusal(Reason.EVIDENCE_UNKNOWN, "The value function")) from None


async def _appraise(hearing: Hearing, model: LanguageModel, values: Values) -> Finding:
    agent, data = hearing.agent, hearing.brief().data
    options = _options(values.options, data) if values.options else {"": _Option("", data)}
    terms, read = await hearing.reading(partial(_terms, hearing, values, options))
    instructions = scoring.for_scores(agent, values.spec, {name: each.data for name, each in options.items()})
    prompt = prompts.Prompt(instructions, prompts.message(data, violation=hearing.deliberation.violation))
    samples = await hearing.ask(model, prompt, call := hearing.next_call(model, prompt), agent.leash.samples)
    if unusable := [each for each in samples if each.outcome is not Outcome.ANSWER]:
        return hearing.concluded(rounds.of_samples(model.name, unusable, agent), call)
    sheets = [scoring.sheets_in(values.spec, each.params) for each in samples]
    if any(each.keys() != options.keys() for each in sheets):  # an answer from before a hold, or in a replay
        stale = Refusal(Reason.CONTRACT_VIOLATION, "The answer was not usable: the options have changed since.")
        return hearing.concluded(Finding(None, stale), call)
    hearing.update(valuation=(valuation := weigh(values, terms, sheets)))
    hearing.note(_in_short(valuation), {}, read)
    band, refusal = conclude(values, valuation)
    votes = Counter(_vote(values, weigh(values, terms, [each])) for each in sheets)
    is_ruled_out = refusal is not None and refusal.reason in (Reason.EVIDENCE_CONFLICT, Reason.FACT_VIOLATION)
    if len(votes) > 1 and not is_ruled_out:
        refusal = rounds.disagreement(model.name, votes)
    answer = await hearing.reading(partial(_answer, hearing, band, valuation, options)) if band else None
    return hearing.concluded(Finding(answer, refusal), call)


def _options(options: Options, data: Json) -> dict[str, _Option]:
    items: Any = data
    for key in options.path:
        items = items.get(key) if isinstance(items, dict) else None
    if not isinstance(items, list) or not items:
        raise Unknown(f"{'.'.join(options.path)} has no option")
    ids = [item.get(options.id) if isinstance(item, dict) else None for item in items]
    if any(type(each) not in (str, int) or each == "" for each in ids) or len(set(map(str, ids))) < len(ids):
        raise Unknown(f"each of {'.'.join(options.path)} needs a {options.id} of its own, as text or a whole number")
    return {str(id): _Option(id, _with(data, options.path, [item])) for id, item in zip(ids, items, strict=True)}


def _with(data: Json, path: tuple[str, ...], value: object) -> Json:
    return data | {path[0]: _with(data[path[0]], path[1:], value) if path[1:] else value}


def _terms(hearing: Hearing, values: Values, options: dict[str, _Option], facts: Facts) -> tuple[Terms, Json | None]:
    """With the facts that were read for the weights."""
    scope_with = partial(facts.scope, hearing.flow, hearing.tenant, hearing.agent)
    scope, broken = scope_with(), {}
    weights = {name: weight.value(scope) for name, weight in values.weights.items()}
    if any(type(each) not in (int, float) or not 0 <= each <= 1e9 for each in weights.values()):
        raise Unknown(f"its weights must be numbers from 0 to a billion, and are {weights!r:.300}")
    if not any(weights[name] for name in values.reasons):
        raise Unknown("every criterion that may be a reason has the weight 0")
    for name, option in options.items():
        own = scope_with({values.options.param: option.id} if values.options else {})
        broken[name] = tuple(key for key, condition in values.constraints.items() if not _is_met(condition, own))
    return Terms(weights, broken), scope.facts or None


def _is_met(constraint: Expression, scope: Scope) -> bool:
    try:
        return constraint.holds(scope)
    except Unreachable:
        raise
    except Unknown:
        return False


def _vote(values: Values, valuation: Valuation) -> str:
    """Samples may differ in their scores, but not in what follows from them."""
    band, refusal = conclude(values, valuation)
    chosen = valuation.ranking if band and band.ranks else [valuation.appraisals[0].option] * bool(band and band.picks)
    return " ".join(filter(None, (refusal.reason if refusal else "", band.action if band else "", *chosen)))


def _answer(hearing: Hearing, band: Band, valuation: Valuation, options: dict[str, _Option], facts: Facts) -> Answer:
    best, values = valuation.appraisals[0], hearing.agent.values
    scope = facts.scope(hearing.flow, hearing.tenant, hearing.agent)
    scope.bind("valuation", valuation.view(best))
    params = {name: value for name, each in band.params.items() if (value := each.value(scope)) is not None}
    if band.picks and values and values.options:
        params[values.options.param] = options[best.option].id
    return Answer(band.action, params, valuation.reason)


def _in_short(valuation: Valuation) -> str:
    scores = ", ".join(f"{each.option} {each.score:.3g}".strip() for each in valuation.appraisals)
    missing = f" Missing: {'; '.join(valuation.missing):.1000}." if valuation.missing else ""
    return f"Weighted scores: {scores}. Reason: {valuation.reason}.{missing}"
