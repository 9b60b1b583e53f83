"""Which automatic decisions are drawn for a spot check."""

from airlock.flow.clock import to_micros
from airlock.flow.identity import digest
from airlock.flow.record import Record
from airlock.flow.status import Reason, Status

_RANGE = 16**12


def draw(record: Record, share: float) -> int | None:
    """A random number, if it is drawn. A redelivered record gets the same, and its publisher cannot foresee it."""
    if not (share and record.proposer and (record.status is Status.EXECUTED or record.reason is Reason.SHADOW)):
        return None
    number = int(digest(f"{record.dfid}{to_micros(record.at)}".encode())[:12], 16)
    return number if number < share * _RANGE else None
