"""What a service that speaks Kafka's protocol takes from a producer."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, NamedTuple

from aiokafka.errors import (
    BrokerResponseError,
    MessageSizeTooLargeError,
    UnsupportedForMessageFormatError,
    kafka_errors,
)

_EVENT_HUBS_HOST = re.compile(
    r"\.servicebus\.(windows\.net|usgovcloudapi\.net|chinacloudapi\.cn)(:\d+)?$", re.IGNORECASE
)
_PER_BATCH = 512
"""More than a request needs to say where a batch goes, and than compression can add to it."""


class ProducerLimits(NamedTuple):
    compression: str = "zstd"
    request_timeout: int = 15
    request_bytes: int | None = None


EVENT_HUBS = ProducerLimits("none", request_timeout=25, request_bytes=1_040_000)
"""Only its dearer tiers take gzip. It may need 20 s to answer, and hangs up on a request of over 1,046,528 bytes."""


def limits_of(hosts: Iterable[str], compression: str | None) -> ProducerLimits:
    limits = EVENT_HUBS if any(map(_EVENT_HUBS_HOST.search, hosts)) else ProducerLimits()
    return limits._replace(compression=compression or limits.compression)


class UnsupportedCompressionTypeError(BrokerResponseError):  # type: ignore[misc]
    """aiokafka has no class for it, and would report an unknown error without its code."""

    errno = 76


kafka_errors.setdefault(UnsupportedCompressionTypeError.errno, UnsupportedCompressionTypeError)


def refuses_codec(error: BaseException | None) -> bool:
    """Kafka has an error for this. Event Hubs gives the one for a message format."""
    return getattr(error, "errno", None) in (
        UnsupportedCompressionTypeError.errno,
        UnsupportedForMessageFormatError.errno,
    )


class RequestBound:
    """The client puts a batch of every partition in one request, so a request is bounded by what it has been given."""

    def __init__(self, most: int | None) -> None:
        self._most = most
        self._undelivered: dict[asyncio.Future[Any], int] = {}
        self._turn = asyncio.Lock()

    async def send(self, size: int, enqueue: Callable[[], Awaitable[asyncio.Future[Any]]]) -> asyncio.Future[Any]:
        """Wait until a batch of this size fits beside those that are on their way, and return its delivery."""
        if self._most is None:
            return await enqueue()
        if (size := size + _PER_BATCH) > self._most:
            raise MessageSizeTooLargeError
        async with self._turn:
            while sum(self._undelivered.values()) + size > self._most:
                await asyncio.wait(self._undelivered, return_when=asyncio.FIRST_COMPLETED)
            self._undelivered[delivery := await enqueue()] = size
            delivery.add_done_callback(self._undelivered.pop)
            return delivery
