"""Forms made from an action's schema, and what forms send."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

from airlock.contract.agent import Agent
from airlock.contract.agent_keys.actions import Action
from airlock.contract.cel.arithmetic import double
from airlock.contract.fields import Field
from airlock.domain.codec import encode
from airlock.domain.errors import UsageError
from airlock.domain.flow import Json
from airlock.domain.job import MAX_ROWS
from airlock.domain.record import Record
from airlock.domain.values import read_json
from airlock.operations.review.verdicts import Answer

_LONGEST_SECONDS = 1e6
_NUMBERS = {
    "integer": (r"-?[0-9]+", "a whole number, such as 1000"),
    "number": (r"-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?", "a number, such as 1000 or 12.50"),
}
_HIDDEN = ("seq", "opened", "trip", "confirmed")


def choices(field: Field) -> list[object] | None:
    return (
        [field.const] if field.const is not None else field.enum or ([True, False] if field.type == "boolean" else None)
    )


def typed(field: Field, value: object) -> str:
    """A value as its form input shows it: text as it is, and anything else as JSON."""
    if field.type == "string" and isinstance(value, str):
        return re.sub(r"\r\n?", "\n", value)  # as a browser does, or untouched text would look changed
    return "" if value is None else encode(value).decode()


def proposed(record: Record, action: Action) -> dict[str, str]:
    """What the inputs of an action hold at first."""
    params = (record.params or {}) if action.name == record.action else {}
    return {name: typed(field, params.get(name)) for name, field in action.asked.fields.items()}


def is_as_proposed(form: Mapping[str, str], record: Record, agent: Agent) -> bool:
    """Whether the form shows the whole proposal, and nothing else."""
    if form.get("action") != record.action or not (action := agent.actions.get(record.action or "")):
        return False
    shown = proposed(record, action)
    is_whole = action.without_computed(record.params or {}).keys() <= shown.keys()
    return is_whole and all(form.get(input_name(action, name), "") == text for name, text in shown.items())


def input_name(action: Action, parameter: str) -> str:
    return f"param.{action.name}.{parameter}"


def answer_in(form: Mapping[str, str], by: str, agent: Agent | None, now: datetime, *, with_action: bool) -> Answer:
    chosen = form.get("action") if with_action else None
    action = agent.actions.get(chosen or "") if agent else None
    try:
        seq, seconds = int(form["seq"]), now.timestamp() - float(form["opened"])
    except (KeyError, ValueError):
        raise UsageError("the form is incomplete; open its page again") from None
    return Answer(
        by=by,
        note=form.get("note", ""),
        action=chosen,
        params=_params(form, action) if action else None,
        seq=seq,
        release="release" in form,
        seconds=min(max(seconds, 0), _LONGEST_SECONDS) if math.isfinite(seconds) else None,
    )


def typed_by_hand(form: Mapping[str, str]) -> dict[str, str]:
    """What is worth showing to someone whose form was refused."""
    return {name.rpartition(".")[2]: value for name, value in form.items() if value and name not in _HIDDEN}


def limits_in(form: Mapping[str, str]) -> dict[str, Any]:
    """A job's limits. An empty input is one that is not given."""
    first, rate, max_failed = (form.get(name, "").strip() or None for name in ("first", "rate", "max_failed"))
    if first and not (re.fullmatch(r"[0-9]{1,9}", first) and 0 < int(first) <= MAX_ROWS):
        raise UsageError(f"--first: {first!r:.80} is not a number of rows from 1 to {MAX_ROWS}")
    return {"first": first and int(first), "rate": rate, "max_failed": max_failed}


def _params(form: Mapping[str, str], action: Action) -> Json:
    """An empty input is an absent parameter. The contract validates the rest later."""
    given = {name: text for name in action.asked.fields if (text := form.get(input_name(action, name)))}
    return {name: _value(name, action.asked.fields[name], text) for name, text in given.items()}


def _value(name: str, field: Field, text: str) -> object:
    # 1,000 and 1.000 each mean a thousand to some people, and one to others.
    if field.type == "number" and re.fullmatch(r"-?[1-9][0-9]{0,2}\.[0-9]{3}", written := text.strip()):
        raise UsageError(f"{name}: {written} could be two numbers; write {written.replace('.', '')} or {written}0")
    pattern, example = _NUMBERS.get(field.type or "", (None, "JSON"))
    with suppress(ValueError, TypeError, RecursionError):
        if not pattern:
            return text if field.type == "string" else read_json(text)
        if re.fullmatch(pattern, text := text.strip()):
            return int(text) if text.removeprefix("-").isdecimal() else double(text)
    raise UsageError(f"{name} takes {example}, and not {text!r:.80}")
