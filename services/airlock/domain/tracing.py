"""W3C Trace Context. Airlock hands on the `traceparent` that an event came with, and puts its own spans under it."""

import re
from typing import Annotated

from msgspec import Meta

TRACEPARENT = "traceparent"

_PATTERN = r"\A(?!ff)[0-9a-f]{2}-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}\Z"

Traceparent = Annotated[str, Meta(pattern=_PATTERN)]


def traceparent_in(given: object) -> str | None:
    """One that is malformed is dropped, as the standard asks. It never stops an event."""
    if given is None:
        return None
    text = given.decode("ascii", errors="replace") if isinstance(given, bytes) else given
    return text.strip() if isinstance(text, str) and re.match(_PATTERN, text.strip()) else None
