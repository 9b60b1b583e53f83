"""The past decisions that rules are mined from."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from airlock.contract.agent import Agent
from airlock.contract.examples import example_rows
from airlock.contract.learned import has_public_text
from airlock.contract.spec import UNROUTED
from airlock.flow.errors import UsageError
from airlock.flow.flow import Json
from airlock.flow.status import Decider, Reason, Status
from airlock.log.usage import Past
from airlock.store.verdicts import Said

_A_PERSON = 3
_A_DOUBT = 0.25
"""An unanswered escalation counts a little against every rule. Leaving it out would hide the hard cases."""
_A_RULE_WOULD_SPARE = (
    Reason.UNROUTED,
    Reason.DISAGREEMENT,
    Reason.MODEL_REFUSED,
    Reason.REASONING_EXHAUSTION,
    Reason.BUDGET_EXHAUSTED,
)


class Lesson(NamedTuple):
    source: str
    data: Json
    action: str
    params: Json | None
    """None where only the action is known."""
    weight: float = 1
    usd: float = 0
    """What a rule would have saved on it."""
    may_be_taken: bool = False
    """Whether it is unknown if the contract's own rules would take it."""


def from_log(
    past: Iterable[Past], said: Sequence[Said], agent: Agent, learned: Collection[str], usd_a_review: float
) -> Iterator[Lesson]:
    """A later verdict stands in place of what was done. `learned` names the learned rules, in any state."""
    later = {each.dfid: each for each in sorted(said, key=_says_most) if each.occasion != "escalation"}
    overruled = {
        s.dfid: s.proposer.removeprefix("rule ") for s in said if s.proposer and s.proposer.startswith("rule ")
    }
    reversals = {each.reversal for each in said}
    for each in past:
        rule, verdict = each.rule or overruled.get(each.dfid), later.get(each.dfid)
        # A copy of the contract's own rule would lack whatever facts guard it, and fire just where they had said no.
        if each.dfid in reversals or each.doubt == Reason.RULE_ERROR or (rule and rule not in learned):
            continue
        is_lapsed = each.decided_by == Decider.RULE and not verdict and rule not in agent.rules.named
        if not is_lapsed and not agent.event.fault(data := msgspec.json.decode(each.event)):
            action, params, weight = _taught(each, verdict)
            yield Lesson(
                each.dfid,
                data,
                action,
                params,
                weight,
                each.cost_usd + usd_a_review * (each.doubt in _A_RULE_WOULD_SPARE),
            )


def _says_most(said: Said) -> int:
    return {"right": 0, "reverse": 1}.get(said.verdict, 2)


def _taught(past: Past, verdict: Said | None) -> tuple[str, Json | None, float]:
    if verdict and verdict.verdict == "wrong":
        return verdict.action or UNROUTED, verdict.params, _A_PERSON
    if past.status == Status.ESCALATED:
        return UNROUTED, None, _A_DOUBT
    if past.status == Status.REJECTED or (verdict and verdict.reversal):
        return UNROUTED, None, _A_PERSON
    return (
        past.action,
        msgspec.json.decode(past.params),
        _A_PERSON if verdict or past.decided_by == Decider.PERSON else 1,
    )


def from_csv(path: Path, agent: Agent, usd_each: float) -> Iterator[Lesson]:
    if not has_public_text(agent):
        raise UsageError(f"{agent.name} has no text_field that is not private, so no rule can be mined from text")
    if path.exists() and not path.is_file():
        raise UsageError(f"{path} is not a regular file; it is read twice, so save it first")
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            for line, text, action in example_rows(str(path), file, [*agent.actions, UNROUTED]):
                yield Lesson(
                    f"line {line}", _nested(agent.text_paths[0], text), action, None, usd=usd_each, may_be_taken=True
                )
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text; save it as UTF-8 (in a spreadsheet, as CSV UTF-8)") from None
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None


def _nested(path: tuple[str, ...], text: str) -> Json:
    return {path[0]: _nested(path[1:], text) if path[1:] else text}
