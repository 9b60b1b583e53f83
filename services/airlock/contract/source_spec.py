"""The keys of a tenant's `sources`: topics that other systems write as they always have."""

import re
from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from airlock.contract.keys import Cel, Keys, OneOrMore


def _start(written: str) -> str:
    try:
        if written in ("now", "earliest") or datetime.fromisoformat(written).tzinfo:
            return written
    except ValueError:
        pass
    raise ValueError("write now, earliest, or a time with its offset, such as 2026-01-31T09:30:00Z")


def _topic(written: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", written):
        raise ValueError(f"{written!r} cannot name a topic or a source; use letters, digits, dots, - and _")
    return written


TopicName = Annotated[str, AfterValidator(_topic)]


class UpstreamSpec(Keys):
    topic: TopicName
    format: Literal["airlock", "json", "cloudevents", "debezium"]
    start: Annotated[str, AfterValidator(_start)]
    registry: str | None = None
    """The connection to a schema registry. Values are then Confluent-framed JSON or Avro."""
    tenant_header: str | None = None
    types: OneOrMore = []
    when: Cel | None = None
    type: str | None = None
    type_at: str | None = None
    id: OneOrMore = []
    data: str | None = None
    time: str | None = None
    snapshots: bool = False
    decimals: Literal["string"] | dict[str, Annotated[int, Field(ge=0, le=38)]] = {}

    @model_validator(mode="after")
    def _keys_fit_the_format(self) -> Self:
        own = {"json": {"type", "type_at", "id", "data", "time"}, "debezium": {"type", "id", "snapshots", "decimals"}}
        if stray := self.model_fields_set & ((own["json"] | own["debezium"]) - own.get(self.format, set())):
            raise ValueError(f"{min(stray)} has no meaning for the format {self.format}")
        if self.format == "json":
            self.one_of("type", "type_at")
            if not self.id:
                raise ValueError("missing key id: the path, or paths, that tell one event from another")
        return self


class RateLimitSpec(Keys):
    per_second: float = Field(gt=0, le=1e9)
    burst: int | None = Field(default=None, ge=1, le=10**12)
