"""Turns a monitor's keys into a Monitor."""

from airlock.contract.document import Place
from airlock.contract.monitor_spec import MonitorSpec, ShareSpec
from airlock.contract.monitor_sql import confined
from airlock.contract.monitors import (
    Average,
    Cost,
    Measure,
    MixShift,
    Monitor,
    Overridden,
    Quantile,
    Query,
    Share,
    Total,
)
from airlock.contract.statements import BadStatement
from airlock.contract.vocabulary import Vocabulary
from airlock.flow.status import Reason, Status

_OVERRIDDEN = "overridden"


def compile_monitor(words: Vocabulary, place: Place, spec: MonitorSpec) -> Monitor:
    measure = _measure(words, place, spec)
    actions: tuple[str, ...] | None
    if isinstance(measure, Average | Total | Quantile) and measure.param is not None:
        key = "average" if isinstance(measure, Average) else "sum" if isinstance(measure, Total) else "quantile"
        actions = words.measured((*place, key), measure.param, spec.actions)
    else:
        actions = words.chosen_actions(place, spec.actions) if spec.actions else None
    if (
        isinstance(measure, Share)
        and measure.column == "action"
        and set(actions or words.spec.actions) <= set(measure.names)
    ):
        words.refuse((*place, "share"), "no other action counts, so the share is always 1; see its `actions`")
    where = spec.where and words.shared_by((*place, "where"), spec.name, spec.where, actions or (), "boolean")
    by = tuple(words.shared_by((*place, "by"), spec.name, text, actions or ()) for text in spec.by)
    if isinstance(measure, Share) and measure.column != "action" and any(e.facts for e in (where, *by) if e):
        words.refuse(place, "flows that never reach the gate have no facts, which would skew this share; use `event`")
    # A total of no decisions is zero, and can be too low.
    is_lenient = isinstance(measure, Total) and "min_decisions" not in spec.model_fields_set
    least = 0 if is_lenient else spec.min_decisions
    trips = spec.then == "trip"
    return Monitor(spec.name, measure, actions, where or None, by, spec.above, spec.below, spec.window, least, trips)


def _measure(words: Vocabulary, place: Place, spec: MonitorSpec) -> Measure:
    if spec.average is not None:
        return Average(spec.average)
    if spec.quantile:
        return Quantile(spec.quantile.of, spec.quantile.at)
    if spec.share:
        return _share(words, (*place, "share"), spec.share)
    if spec.cost_per_decision:
        return Cost()
    if spec.mix_shift:
        return MixShift(spec.mix_shift)
    if spec.sql is not None:
        try:
            return Query(confined(spec.sql))
        except BadStatement as error:
            words.refuse((*place, "sql"), str(error))
    return Total(spec.sum)


def _share(words: Vocabulary, place: Place, spec: ShareSpec) -> Measure:
    """A bare name will do, unless it could be of two kinds."""
    written = spec.of or spec.action or spec.status or spec.reason or []
    known: dict[str, dict[str, str]] = {
        "action": {name: name for name in words.spec.actions},
        "status": {status.value: status.value for status in Status},
        "reason": {form: reason.value for reason in Reason for form in (reason.value, reason.lower())},
        _OVERRIDDEN: {_OVERRIDDEN: _OVERRIDDEN},
    }
    if given := spec.model_fields_set - {"of"}:
        known = {kind: known[kind] for kind in given}
    everything = [name for names in known.values() for name in names]
    if not all(words.known(place, "action, status or reason", name, everything) for name in written):
        return Cost()
    match [kind for kind, names in known.items() if names.keys() >= set(written)]:
        case ["action" | "status" | "reason" as kind]:
            return Share(kind, tuple(known[kind][name] for name in written))
        case []:
            words.refuse(place, "a share is of actions, of statuses or of reasons; give each kind its own monitor")
        case [one, other, *_]:
            words.refuse(place, f"{written[0]} names an {one} and a {other}; write it as {{{one}: {written[0]}}}")
    return Overridden()
