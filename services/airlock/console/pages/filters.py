"""Reads the filters of a list from its page's address."""

from typing import TypeVar

from fastapi.datastructures import QueryParams
from msgspec import Struct

from airlock.console.pages.visit import Visit
from airlock.console.requests import struct_in

_S = TypeVar("_S", bound=Struct)
_NOT_FILTERS = ("tenant", "after", "before", "limit", "done", "count", "only_decided", "as_of")


def filters_of(visit: Visit, kind: type[_S]) -> _S:
    """A browser sends a time with neither seconds nor an offset, and the form says that it is in UTC."""
    query = {name: value.strip() for name, value in visit.request.query_params.items()}
    query |= {name: f"{query[name]}:00Z" for name in ("since", "until") if query.get(name)}
    return struct_in(QueryParams(query), kind, ignoring=_NOT_FILTERS)
