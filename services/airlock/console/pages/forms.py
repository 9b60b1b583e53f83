"""Forms made from an action's schema, and what forms send."""

import math
import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from airlock.contract.agent import Agent
from airlock.contract.cel.arithmetic import double
from airlock.contract.fields import Field
from airlock.domain.codec import encode
from airlock.domain.errors import UsageError
from airlock.domain.flow import Json
from airlock.domain.job import MAX_ROWS
from airlock.domain.values import read_json
from airlock.operations.review.verdicts import Answer

_LONGEST_SECONDS = 1e6
_HIDDEN = ("seq", "opened", "trip", "confirmed")


def choices(field: Field) -> list[object] | None:
    return (
        [field.const] if field.const is not None else field.enum or ([True, False] if field.type == "boolean" else None)
    )


def typed(field: Field, value: object) -> str:
    """A value as its form input shows it: text as it is, and anything else as JSON."""
    return (
        "" if value is None else value if field.type == "string" and isinstance(value, str) else encode(value).decode()
    )


def answer_in(form: Mapping[str, str], by: str, agent: Agent | None, now: datetime) -> Answer:
    action = agent.actions.get(form.get("action", "")) if agent else None
    try:
        seq, seconds = int(form["seq"]), now.timestamp() - float(form["opened"])
    except (KeyError, ValueError):
        raise UsageError("the form is incomplete; open its page again") from None
    return Answer(
        by=by,
        note=form.get("note", ""),
        action=form.get("action"),
        params=_params(form, action.asked.fields) if action else None,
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


def _params(form: Mapping[str, str], fields: Mapping[str, Field]) -> Json:
    """An empty input is an absent parameter. The contract validates the rest later."""
    given = {name: text for name in fields if (text := form.get(f"param.{name}"))}
    return {name: _value(name, fields[name], text) for name, text in given.items()}


def _value(name: str, field: Field, text: str) -> object:
    try:
        if field.type in ("integer", "number"):
            return int(text) if text.removeprefix("-").isdecimal() else double(text)
        return text if field.type == "string" else read_json(text)
    except (ValueError, TypeError, RecursionError):
        raise UsageError(f"{name} takes {'a number' if field.type in ('integer', 'number') else 'JSON'}") from None
