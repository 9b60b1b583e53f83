"""What the providers share: the one request of a call, and the reading of a response that may hold anything."""

import json
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import structlog
from cachetools import LRUCache

from airlock.adapters import http
from airlock.adapters.models.answers import storable
from airlock.adapters.models.chat import NoReply, Reply
from airlock.adapters.models.prompts import Instructions, Prompt
from airlock.adapters.models.truncation import why_cut
from airlock.contract.model_families import family_of
from airlock.contract.prices import Tokens
from airlock.contract.tenant_keys.models import LanguageModel
from airlock.domain.codec import encode
from airlock.domain.deliberation import CallOutcome
from airlock.domain.errors import UsageError
from airlock.domain.flow import Json

log = structlog.get_logger()

_CONNECT_TIMEOUT = 10
_MAX_RESPONSE = 4 * 1024 * 1024
_MAX_TOKEN_COUNT = 10_000_000
_ABOUT_THIS_INPUT = re.compile(r"content.(filter|policy)|context.(length|size|window)|too long", re.IGNORECASE)
_OUT_OF_CREDIT = re.compile(r"insufficient_quota|credit balance|billing_|usage (limit|threshold)", re.IGNORECASE)
_ABOUT_THE_SCHEMA = re.compile(
    r"invalid schema|schema is too complex|grammar is too large|too many (optional )?parameters", re.IGNORECASE
)
_NOT_TAKEN = re.compile(r"unsupported|not support|unrecognized|deprecated|not (permitted|allowed)|only", re.IGNORECASE)
_SCHEMAS_REMEMBERED = 1_000


class ChatClient(ABC):
    """One model's connections. A provider's subclass knows the path, the headers and the two bodies."""

    path: str
    models_path: str
    """Where the server lists its models."""
    dispensable: Mapping[str, str]
    """The parameters that a call can do without, each with a pattern for how a refusal names it."""

    def __init__(self, model: LanguageModel) -> None:
        """Raises UsageError."""
        self._spec, self._model, self._key = model.spec, model.model.resolve(), model.api_key.resolve()
        if not (self._key.isascii() and self._key.isprintable()):
            raise UsageError("its api_key holds characters that no key has")
        written = model.base_url.resolve()
        try:
            base, mark, query = http.http_url(written).partition("?")
        except UsageError as error:
            raise UsageError(f"{error}; check base_url") from None
        self._url = f"{base.removesuffix('/')}{self.path}{mark}{query}"
        self._root = base.removesuffix("/").removesuffix("/v1")
        self._family = family_of(self._spec.provider, self._model)
        self._refused: set[str] = set()
        self._schemas: LRUCache[str, list[Json]] = LRUCache(_SCHEMAS_REMEMBERED)
        """By the instructions' version, those that the server may take, best first."""
        self._models_url = f"{base.removesuffix('/')}{self.models_path}", f"{mark}{query}"
        headers = {"accept": "application/json", "content-type": "application/json"} | self._own_headers()
        self._post = http.HttpRequest(
            "POST",
            self._url,
            headers,
            body=None,
            timeout=None,  # Endpoint cancels the call, at a deadline that depends on the flow's budget
            max_bytes=_MAX_RESPONSE,
            connect_timeout=_CONNECT_TIMEOUT,
            proxy=http.environment_proxy(self._url),
            tls=model.tls,
        )
        self._http = http.HttpClient(keep_alive=4)

    @abstractmethod
    def _own_headers(self) -> dict[str, str]:
        """In lower case. A server that a contract names must get its `api_key`, and nothing from the environment."""

    @property
    @abstractmethod
    def thinks(self) -> bool:
        """Whether the model is expected to think, by its name and its settings."""

    @abstractmethod
    def _takes(self, schema: Json) -> bool: ...

    @abstractmethod
    def _settings(self) -> Json:
        """The dispensable parameters that this model is known to take."""

    @abstractmethod
    def _request(self, prompt: Prompt, max_tokens: int, schema: Json | None, settings: Json) -> Json: ...

    @abstractmethod
    def _reply(self, body: Json) -> Reply: ...

    async def complete(self, prompt: Prompt) -> Reply | NoReply:
        schema = next(iter(self._schemas_for(prompt.instructions)), None)
        settings = {key: value for key, value in self._settings().items() if value is not None}
        settings = {key: value for key, value in settings.items() if key not in self._refused}
        max_tokens = prompt.max_tokens or self._spec.max_tokens
        request = {"model": self._model} | self._request(prompt, max_tokens, schema, settings)
        try:
            response = await self._http.send(self._post._replace(body=encode(request)))
        except http.RequestFailed as error:
            return NoReply(
                CallOutcome.UNSENT if isinstance(error, http.RequestNotSent) else CallOutcome.LOST, str(error)
            )
        if not response.is_success:
            rejection = _rejection(response, self._key)
            is_invalid = isinstance(rejection, NoReply) and rejection.may_be_the_input
            if is_invalid and (part := self._adapt(_message_in(response), prompt.instructions, schema, settings)):
                log.warning("The model's server refused a parameter, so it is not sent again", parameter=part)
                return NoReply(CallOutcome.FAILED, f"its server refused {part}", is_adapted=True)
            return rejection
        if not isinstance(body := _body_of(response.body), dict) or body.get("error"):
            # Gateways report an outage with status 200. Nothing says that the call was free, so it is charged.
            return NoReply(CallOutcome.LOST, "its server answered 200, but with an error or with no JSON")
        reply = self._reply(body)
        if self._spec.base_url and (why := await why_cut(self._native, self._model, prompt, body, reply.tokens)):
            return Reply(why, "refused", reply.tokens, reply.served_by)
        return reply

    def _schemas_for(self, instructions: Instructions) -> list[Json]:
        """With none left, only the prompt says what an answer looks like. It is checked all the same."""
        if not (self._spec.structured_output and instructions.schema):
            return []
        if instructions.version not in self._schemas:
            self._schemas[instructions.version] = list(filter(self._takes, (instructions.schema, *instructions.looser)))
        return self._schemas[instructions.version]

    def _adapt(self, message: str, instructions: Instructions, schema: Json | None, settings: Json) -> str | None:
        """If the server's message refuses a part of the request that can be left out, remember that, and name it."""
        if schema and _ABOUT_THE_SCHEMA.search(message):
            self._schemas[instructions.version] = [each for each in self._schemas_for(instructions) if each != schema]
            return "the schema"
        for key, pattern in self.dispensable.items() if _NOT_TAKEN.search(message) else ():
            if key in settings and re.search(pattern, message):
                self._refused.add(key)
                return key
        return None

    async def _native(self, path: str, body: Json | None) -> Any:
        method, content = ("POST", encode(body)) if body else ("GET", None)
        with suppress(http.RequestFailed):
            response = await self._http.send(self._post._replace(method=method, url=self._root + path, body=content))
            return _body_of(response.body) if response.is_success else None
        return None

    def look_up(self, seconds: float, *, by_name: bool) -> tuple[int, list[str]]:
        """Ask for the server's models, or for this one, which is free. Returns the status and the names in the answer.

        It blocks. Raises RequestFailed.
        """
        url = (f"/{quote(self._model, safe='/:')}" if by_name else "").join(self._models_url)
        response = http.send_blocking(self._post._replace(method="GET", url=url, timeout=seconds, connect_timeout=None))
        body = _body_of(response.body)
        listed = [body] if by_name else at(body, "data")
        names = [text_at(each, "id") for each in listed] if isinstance(listed, list) else []
        return response.status, list(filter(None, names))

    async def close(self) -> None:
        await self._http.close()


def custom_headers(variable: str) -> dict[str, str]:
    """From an environment variable with one `Name: value` a line, as the providers' own SDKs read it."""
    lines = (line.partition(":") for line in os.environ.get(variable, "").split("\n"))
    return {name.strip().lower(): value.strip() for name, colon, value in lines if colon}


def _body_of(content: bytes) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError):
        return None


def at(value: Any, *path: str | int) -> Any:
    """The value at a path, or None. A compatible server may leave out any part of a response."""
    for step in path:
        try:
            value = None if isinstance(value, str) else value[step]
        except (LookupError, TypeError):
            return None
    return value


def text_at(value: Any, *path: str | int) -> str:
    return found if isinstance(found := at(value, *path), str) else ""


def tokens_of(prompt: Any, answer: Any, cache_read: Any, cache_write: Any) -> Tokens | None:
    """None unless the counts are plausible. A count of zero for the prompt means that the server did not count."""
    counts = (prompt, answer, cache_read or 0, cache_write or 0)
    if not all(type(count) is int and 0 <= count <= _MAX_TOKEN_COUNT for count in counts):
        return None
    tokens = Tokens(*counts)
    return tokens if tokens.input and tokens.cache_read + tokens.cache_write <= tokens.input else None


def is_mostly_thinking(text: str, thoughts: str, thinking_tokens: Any, tokens: Tokens | None) -> bool:
    """For a reply that was cut off. Some servers neither show nor count the thinking, and then there is no text."""
    is_counted = type(thinking_tokens) is int and tokens is not None and 2 * thinking_tokens > tokens.output
    return is_counted or len(thoughts) >= len(text.strip()) or text.lstrip().startswith("<think>")


def _message_in(response: http.HttpResponse) -> str:
    body = _body_of(response.body)
    return (text_at(body, "error", "message") or response.body.decode(errors="replace"))[:10_000]


def _rejection(response: http.HttpResponse, api_key: str) -> Reply | NoReply:
    status, said = response.status, response.body.decode(errors="replace")[:10_000]
    message, is_out_of_credit = _message_in(response), bool(_OUT_OF_CREDIT.search(said))
    cause = storable(f"its server answered {status}: {' '.join(message.replace(api_key, '***').split())}", 300)
    if status == 413 or (status in (400, 422) and _ABOUT_THIS_INPUT.search(said) and not is_out_of_credit):
        return Reply(cause, "refused", Tokens(0, 0))
    is_transient = (status in (408, 409, 429) or status >= 500) and not is_out_of_credit
    may_be_the_input = status in (400, 422) and not is_out_of_credit
    return NoReply(CallOutcome.FAILED, cause, response.retry_after, not is_transient, may_be_the_input)
