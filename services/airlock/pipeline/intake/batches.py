"""Cuts a stream of events into batches of a bounded size."""

from collections.abc import Iterable, Iterator

from airlock.adapters.bus.base import MAX_BATCH

BATCH_BYTES = 1024 * 1024
"""A batch is in memory while it is decided, where JSON can take many times its size."""


def batches(events: Iterable[bytes], first: int = MAX_BATCH) -> Iterator[list[bytes]]:
    """They start with `first` events, and double."""
    limit, size = first, 0
    batch: list[bytes] = []
    for event in events:
        batch.append(event)
        size += len(event)
        if len(batch) == limit or size >= BATCH_BYTES:
            yield batch
            batch, limit, size = [], min(2 * limit, MAX_BATCH), 0
    if batch:
        yield batch
