"""What a model makes of one text."""

from dataclasses import dataclass

from airlock.flow.flow import Json


@dataclass(frozen=True)
class Opinion:
    action: str
    doubt: str | None
    grounds: Json
    """The model's name and version, its scores and its thresholds, for the trail."""
