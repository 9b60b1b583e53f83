"""DFIDs and digests. Stored rows depend on these exact derivations, so they never change."""

from hashlib import sha256

import orjson

from airlock.domain.codec import canonical
from airlock.domain.numbers import with_long_numbers
from airlock.domain.values import guarded


def digest(content: bytes) -> str:
    return sha256(content).hexdigest()[:32]


def event_digest(data: object) -> str:
    """By which a copy of an event is known. It goes by the float that is nearest to each LongNumber."""
    return digest(canonical(guarded(with_long_numbers(data, float), "data")))


def dfid_of(tenant: str, event_type: str, source: str, event_id: str) -> str:
    """The same event gets the same DFID, however and whenever it arrives."""
    return digest(orjson.dumps(["event", tenant, event_type, source, event_id]))


def dead_dfid_of(dfid: str, data_digest: str) -> str:
    """A dead letter's own DFID. The event's DFID stays free for the first valid event with that id."""
    return digest(orjson.dumps(["dead", dfid, data_digest]))


def child_dfid_of(parent: str, position: int) -> str:
    return digest(orjson.dumps(["child", parent, position]))


def reversal_dfid_of(original: str, attempt: int) -> str:
    return digest(orjson.dumps(["reversal", original, attempt]))


def step_dfid_of(parent: str, position: int) -> str:
    return digest(orjson.dumps(["step", parent, position]))


def row_dfid_of(tenant: str, job: str, row: int, redriven: str = "") -> str:
    """For a job's row that does not become its event's flow: a dead letter, a repeat, or one that was cancelled."""
    return digest(orjson.dumps(["row", tenant, job, row, redriven]))
