"""Any JSON, with paths to its type, id, data and time."""

from typing import Any

from airlock.contract.source_spec import UpstreamSpec
from airlock.flow.flow import Json
from airlock.flow.values import UnsafeValue, repeats_a_key
from airlock.intake.envelope import FAULT, spell


def event_of(record: Any, spec: UpstreamSpec) -> Json:
    return {
        "type": spec.type or at(record, spec.type_at or ""),
        "data": at(record, spec.data) if spec.data else record,
        "time": at(record, spec.time) if spec.time else None,
    } | id_in(record, spec.id)


def id_in(record: Any, paths: list[str]) -> Json:
    """Several parts are kept apart, so that 1 and 23 are not 12 and 3.

    A missing one is no fault yet, since the record may be of a kind that its source passes over.
    """
    parts = [at(record, path) for path in paths]
    for path, part in zip(paths, parts, strict=True):
        if type(part) not in (str, int) or part == "":
            return {FAULT: f"its {path}, which makes its id, is neither text nor a whole number"}
    return {"id": parts[0] if len(parts) == 1 else spell(list(map(str, parts))).decode()}


def at(record: Any, path: str) -> Any:
    for key in path.split("."):
        if repeats_a_key(record):
            raise UnsafeValue("it has one of its keys twice")
        record = record.get(key) if isinstance(record, dict) else None
    return record
