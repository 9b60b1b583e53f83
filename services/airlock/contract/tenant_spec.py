"""The keys of tenant.yaml, as they are written."""

import re
from datetime import timedelta
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import AfterValidator, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from airlock.contract.keys import Dollars, Duration, Keys, Label, OneOrMore, Url
from airlock.contract.source_spec import RateLimitSpec, TopicName, UpstreamSpec
from airlock.flow.alert import AlertKind

DEFAULT_EMBEDDER = "Xenova/all-MiniLM-L6-v2"


class PriceSpec(Keys):
    input: NonNegativeFloat
    output: NonNegativeFloat
    cache_read: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None


class ModelSpec(Keys):
    provider: Literal["openai", "anthropic", "classifier"]
    model: str = DEFAULT_EMBEDDER
    base_url: str | None = None
    api_key: str | None = pydantic.Field(default=None, repr=False)
    max_tokens: PositiveInt = 512
    max_tokens_as: Literal["max_tokens", "max_completion_tokens"] | None = None
    usd_per_million: PriceSpec | None = None
    temperature: NonNegativeFloat | None = None
    structured_output: bool = True
    timeout: Duration = timedelta(minutes=2)
    concurrency: int = pydantic.Field(default=200, ge=1, le=1_000)
    requests_per_minute: PositiveInt | None = None

    @model_validator(mode="after")
    def _keys_fit_the_provider(self) -> Self:
        given = self.model_fields_set
        stray = {"classifier": given - {"provider", "model"}, "anthropic": given & {"max_tokens_as"}}
        if unusable := stray.get(self.provider):
            raise ValueError(f"{min(unusable)} has no meaning for the provider {self.provider}")
        if self.provider != "classifier" and "model" not in given:
            raise ValueError("missing key model")
        if self.base_url is not None and not self.base_url.startswith(("http://", "https://", "${")):
            raise ValueError("base_url must start with http:// or https://")
        return self


class DayBudgetSpec(Keys):
    usd_per_day: Dollars


class ReviewsSpec(Keys):
    per_day: NonNegativeInt | None = None
    usd_each: Dollars | None = None
    spot_checks: float | None = pydantic.Field(default=None, ge=0, le=1)

    @property
    def sampled(self) -> float:
        """The share of automatic decisions that may be drawn for a spot check. They start with a budget."""
        return self.spot_checks if self.spot_checks is not None else 0.01 if self.per_day else 0


class RetentionSpec(Keys):
    log: Duration | None = None
    store: Duration | None = None


class DatabaseSpec(Keys):
    read: str | None = None
    write: str | None = None

    short_forms = ("string",)

    @model_validator(mode="before")
    @classmethod
    def _one_url_serves_both(cls, written: Any) -> Any:
        return {"read": written, "write": written} if isinstance(written, str) else written


class BasicSpec(Keys):
    username: str
    password: str = pydantic.Field(repr=False)


class OAuthSpec(Keys):
    token_url: Url
    client_id: str
    client_secret: str = pydantic.Field(repr=False)
    scope: str | None = None
    audience: str | None = None


def _header_name(written: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]+", written):
        raise ValueError(f"{written!r} cannot name a header")
    if written.lower() in ("host", "content-length", "transfer-encoding", "idempotency-key"):
        raise ValueError("Airlock sets this header itself")
    return written


class ConnectionSpec(Keys):
    base_url: Url
    bearer: str | None = pydantic.Field(default=None, repr=False)
    basic: BasicSpec | None = None
    oauth: OAuthSpec | None = None
    headers: dict[Annotated[str, AfterValidator(_header_name)], str] = pydantic.Field(default={}, repr=False)

    @model_validator(mode="after")
    def _signs_in_one_way(self) -> Self:
        self.one_of("bearer", "basic", "oauth", or_none=True)
        if re.search("[?#]", self.base_url):
            raise ValueError("paths are added to base_url, so it takes no ? or #")
        return self


class DestinationSpec(Keys):
    webhook: Url | None = pydantic.Field(default=None, repr=False)
    secret: str | None = pydantic.Field(default=None, repr=False)
    slack: Url | None = pydantic.Field(default=None, repr=False)
    owner: OneOrMore = []
    kinds: list[AlertKind] = []

    @model_validator(mode="after")
    def _keys_fit(self) -> Self:
        self.one_of("webhook", "slack")
        self.only_with("webhook", "secret")
        if self.webhook and not self.secret:
            raise ValueError("missing key secret, with which alerts to a webhook are signed")
        return self


class TenantSpec(Keys):
    extends: str | None = None
    models: dict[Label, ModelSpec] = {}
    databases: dict[Label, DatabaseSpec] = {}
    connections: dict[Label, ConnectionSpec] = {}
    sources: dict[TopicName, UpstreamSpec] = {}
    rate_limit: RateLimitSpec | None = None
    reviews: ReviewsSpec = ReviewsSpec()
    retention: RetentionSpec = RetentionSpec()
    budget: DayBudgetSpec | None = None
    alerts: list[DestinationSpec] = []
