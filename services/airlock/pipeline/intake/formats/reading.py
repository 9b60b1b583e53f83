"""What a format makes of a record."""

from collections.abc import Mapping
from typing import NamedTuple

from airlock.domain.flow import Json

Path = tuple[str, ...]


class Reading(NamedTuple):
    event: Json
    unknown: Mapping[Path, str] = {}
    """Values that were not sent or cannot be read, each with a sentence on why. They are not in the event's data."""
    digest: str | None = None
    """By which a copy is known, where that is not the digest of the event's data."""
