"""The keys of a fact's source and of an action's `run`, as they are written."""

import re
from datetime import timedelta
from typing import Any, Self

import pydantic
from pydantic import model_validator

from airlock.contract.keys import Cel, Duration, Keys, Url
from airlock.contract.secrets import VARIABLE


class SourceSpec(Keys):
    """What a fact and a `run` share."""

    database: str | None = None
    sql: str | None = None
    bind: dict[str, Cel] = pydantic.Field(default={}, alias="with")

    @model_validator(mode="after")
    def _sql_has_its_database(self) -> Self:
        if self.sql is not None and self.database is None:
            raise ValueError("missing key database")
        return self


class PathSpec(Keys):
    connection: str
    path: str


class MannerSpec(Keys):
    """How a slow action is sent."""

    idempotent: bool = False
    timeout: Duration = timedelta(seconds=10)
    concurrency: int = pydantic.Field(default=200, ge=1, le=500)


class CallSpec(PathSpec, MannerSpec):
    method: str = "POST"
    body: Any = None


class RunSpec(SourceSpec, MannerSpec):
    webhook: Url | None = None
    secret: str | None = pydantic.Field(default=None, repr=False)
    http: CallSpec | None = None
    topic: str | None = None
    python: str | None = None
    agent: str | None = None
    for_each: Cel | None = None
    workflow: str | None = None

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        self.one_of("sql", "webhook", "http", "topic", "python", "agent", "workflow")
        self.only_with("sql", "database", "with")
        self.only_with("webhook", "secret")
        self.only_with("webhook http python", *MannerSpec.model_fields)
        self.only_with("agent", "for_each")
        if self.http and (twice := self.model_fields_set & self.http.model_fields_set):
            raise ValueError(f"{min(twice)} is given both here and under http; keep one")
        if self.topic is not None and not is_topic(VARIABLE.sub("x", self.topic)):
            raise ValueError("a topic's name is up to 249 letters, digits, dots, - and _")
        if re.fullmatch(r"airlock\.(router|proposer|gate|executor|alerts|[^.]+\.(events|decisions))", self.topic or ""):
            raise ValueError(f"{self.topic} is one of Airlock's own topics; name another")
        if self.python is not None and not re.fullmatch(r"\w+(\.\w+)*:\w+(\.\w+)*", self.python):
            raise ValueError("write python as module:function")
        return self

    def manner(self, key: str) -> Any:
        """For `http`, it may stand beside that key or under it."""
        return getattr(self.http if self.http and key in self.http.model_fields_set else self, key)


def is_topic(name: str) -> bool:
    return re.fullmatch(r"[A-Za-z0-9_-][A-Za-z0-9._-]{0,248}", name) is not None
