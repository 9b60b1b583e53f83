"""Finds the answer in a model's text, and checks it against the contract. A malformed answer is never repaired."""

import re
from contextlib import suppress
from typing import Any, NamedTuple

from airlock.contract.agent import Agent
from airlock.contract.fields import Field
from airlock.contract.problems import unknown
from airlock.contract.symbols import UNROUTED
from airlock.domain.codec import canonical
from airlock.domain.flow import Json
from airlock.domain.numbers import is_number
from airlock.domain.values import UnsafeValue, guarded, read_json, repeats_a_key

MAX_PARAMS_BYTES = 16 * 1024
_LONGEST_REASON = 1_000
_MAX_CANDIDATES = 20
_END_OF_THINKING = re.compile("</think>")
_FENCE = re.compile(r"```[A-Za-z]*")


class Violation(ValueError):
    """The answer is outside the contract. The message is for the model, so it holds nothing private."""


class ModelAnswer(NamedTuple):
    action: str
    params: Json
    reason: str


def read_proposal(text: str, agent: Agent, offered: tuple[str, ...]) -> ModelAnswer:
    """Any other key is ignored. In particular, a model's own statement of confidence is never read."""
    action, answer = _action_in(text, offered)
    if isinstance(params := answer.get("params"), str):  # as the loosest schema asks for them
        with suppress(ValueError, RecursionError):
            answer["params"] = read_json(params or "{}")
    return _proposal(action, answer, agent)


def read_result(result: Any, agent: Agent | None, offered: tuple[str, ...]) -> tuple[ModelAnswer, float | None]:
    """A Python model's answer and confidence. Text in place of a result says what was wrong with it.

    Without an agent, the parameters are left out.
    """
    if result is None:
        return ModelAnswer(UNROUTED, {}, ""), None
    if not isinstance(result, dict) or not isinstance(result.get("action"), str):
        raise Violation(result if isinstance(result, str) else 'it has no "action" that is text')
    if (confidence := result.get("confidence")) is not None and not (is_number(confidence) and 0 <= confidence <= 1):
        raise Violation(f"its confidence, {confidence!r:.40}, is not a number from 0 to 1")
    action = _offered(result["action"], offered)
    answer = _proposal(action, result, agent) if agent else ModelAnswer(action, {}, _reason(result))
    return answer, None if confidence is None else float(confidence)


def _proposal(action: str, answer: Json, agent: Agent) -> ModelAnswer:
    if action == UNROUTED:
        return ModelAnswer(action, {}, _reason(answer))
    try:
        params = guarded({} if answer.get("params") is None else answer["params"], "params")
    except UnsafeValue as unsafe:
        raise Violation(str(unsafe)) from None
    schema = (agent.tools.get(action) or agent.actions[action]).asked
    if action in agent.actions and isinstance(params, dict):
        params = agent.actions[action].without_computed(params)
    params = _without_stray_nulls(schema.shape, params)
    if fault := schema.fault(params):
        raise Violation(f"for {action}, {fault}")
    if len(canonical(params)) > MAX_PARAMS_BYTES:
        raise Violation(f"params is larger than {MAX_PARAMS_BYTES // 1024} KiB")
    # A strict schema makes the model write null for what it would have left out.
    return ModelAnswer(action, guarded(schema.view(params), "params"), _reason(answer))


def _without_stray_nulls(field: Field, value: Any) -> Any:
    """A schema that joins several actions' parameters makes the model write null for those of the others."""
    if field.properties is None or not isinstance(value, dict):
        return value
    return {
        name: _without_stray_nulls(field.properties[name], each) if name in field.properties else each
        for name, each in value.items()
        if each is not None or name in field.properties
    }


def read_action(text: str, offered: tuple[str, ...]) -> ModelAnswer:
    action, answer = _action_in(text, offered)
    return ModelAnswer(action, {}, _reason(answer))


def read_sentence(text: str) -> ModelAnswer:
    if not (sentence := " ".join(["", *_after_thinking(text)][-1].split()).strip('"')):
        raise Violation("it is empty")
    return ModelAnswer("", {}, storable(sentence))


def _action_in(text: str, offered: tuple[str, ...]) -> tuple[str, Json]:
    answer = json_in(text)
    if not isinstance(answer, dict) or not isinstance(action := answer.get("action"), str):
        raise Violation('it is not one JSON object with "action", "params" and "reason"')
    return _offered(action, offered), answer


def _offered(action: str, offered: tuple[str, ...]) -> str:
    if action not in (*offered, UNROUTED):
        raise Violation(unknown("action", storable(action, 80), [*offered, UNROUTED]))
    return action


def read_yes_or_no(text: str) -> ModelAnswer:
    answer = json_in(text)
    said = answer.get("answer") if isinstance(answer, dict) else ["", *_after_thinking(text)][-1].strip(' \n."')
    word = ("no", "yes")[said] if isinstance(said, bool) else said.lower() if isinstance(said, str) else None
    if word not in ("yes", "no"):
        raise Violation('it is not one JSON object whose "answer" is "yes" or "no"')
    return ModelAnswer(word, {}, _reason(answer) if isinstance(answer, dict) else "")


def storable(text: str, limit: int = _LONGEST_REASON) -> str:
    return text[:limit].replace("\0", "").encode(errors="replace").decode()


def _reason(answer: Json) -> str:
    return storable(reason) if isinstance(reason := answer.get("reason"), str) else ""


def _after_thinking(text: str) -> list[str]:
    """Where the answer may begin. The closing tag may be quoted, and some templates open the block themselves."""
    starts = [match.end() for match in _END_OF_THINKING.finditer(text)][-_MAX_CANDIDATES:]
    return [text[start:] for start in ([] if text.lstrip().startswith("<think>") else [0]) + starts]


def json_in(text: str) -> Any:
    """Parse the whole text, or else what follows the thinking, bare or in the last code fence. None if all fail."""
    for final in (text, *_after_thinking(text)):
        for candidate in (final, *(_fenced(final) if not final.lstrip().startswith("<think>") else ())):
            with suppress(ValueError, RecursionError):
                answer = read_json(candidate)
                return None if repeats_a_key(answer) else answer
    return None


def _fenced(text: str) -> list[str]:
    """A fence that is followed by more JSON or more thinking holds a draft, not the answer."""
    fences = list(_FENCE.finditer(text))[-_MAX_CANDIDATES:]
    if not fences or "{" in (rest := text[fences[-1].end() :]) or _END_OF_THINKING.search(rest):
        return []
    # Backticks inside the answer look like fences too, so each opening is tried against the last closing.
    return [text[opening.end() : fences[-1].start()] for opening in reversed(fences[:-1])]
