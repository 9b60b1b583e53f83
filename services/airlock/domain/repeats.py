"""What a person says of rows that have no ids, and whose data was decided before."""

from enum import StrEnum


class OnRepeats(StrEnum):
    SKIP = "skip"
    NEW = "new"
