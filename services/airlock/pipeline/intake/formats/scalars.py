"""How dates, times and decimals are written in an event, whichever format counted or packed them.

Each function raises ValueError or OverflowError for what is out of range.
"""

from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

from airlock.domain.numbers import UNROUNDED, Number, plain_number_of

NANOS = 10**9
"""In a second."""
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LONGEST_DECIMAL = 64
_LARGEST_SCALE = 1_000


def date_text(days: int) -> str:
    return date.fromordinal(EPOCH.toordinal() + days).isoformat()


def time_text(nanos: int) -> str:
    """Since midnight. PostgreSQL's day ends with 24:00:00."""
    if not 0 <= nanos <= 86_400 * NANOS:
        raise ValueError("it is not within a day")
    minutes, second = divmod(nanos // NANOS, 60)
    return f"{minutes // 60:02}:{minutes % 60:02}:{second:02}{_fraction(nanos % NANOS)}"


def instant_text(nanos: int) -> str:
    """Since 1970, in UTC."""
    return f"{date_text(nanos // (86_400 * NANOS))}T{time_text(nanos % (86_400 * NANOS))}+00:00"


def offset_text(seconds: int) -> str:
    return EPOCH.replace(tzinfo=timezone(timedelta(seconds=seconds))).isoformat()[19:]


def seconds_text(nanos: int) -> str:
    return format(Decimal(nanos).scaleb(-9, UNROUNDED).normalize(UNROUNDED), "f")


def duration_text(nanos: int) -> str:
    return f"{'-' * (nanos < 0)}PT{seconds_text(abs(nanos))}S"


def decimal_of(unscaled: bytes, scale: int) -> Number:
    """From the two's complement of its digits, the highest byte first."""
    if not 0 < len(unscaled) <= _LONGEST_DECIMAL or abs(scale) >= _LARGEST_SCALE:
        raise ValueError("it has no digits, or too many")
    return plain_number_of(f"{int.from_bytes(unscaled, signed=True)}e{-scale}")


def _fraction(nanos: int) -> str:
    return f".{nanos:09}".removesuffix("000") if nanos else ""
