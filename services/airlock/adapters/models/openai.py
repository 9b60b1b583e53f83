"""The `openai` provider: OpenAI, Azure, vLLM, Ollama, llama.cpp and whatever else speaks chat completions."""

import os
from typing import Any
from urllib.parse import urlsplit

from airlock.adapters.models.chat import Reply
from airlock.adapters.models.chat_client import ChatClient, at, custom_headers, is_mostly_thinking, text_at, tokens_of
from airlock.adapters.models.prompts import Prompt
from airlock.adapters.models.schema_limits import openai_takes
from airlock.contract.model_families import Effort
from airlock.contract.prices import Tokens
from airlock.domain.flow import Json

_TAKE_MAX_COMPLETION_TOKENS = (".openai.com", ".azure.com")
_UNFINISHED = ("error", "abort", "model_length", "tool_calls", "function_call")
_DISPENSABLE = {
    "max_tokens": "max_tokens.*max_completion_tokens",  # which is then sent in its place
    "temperature": "temperature",
    "reasoning_effort": "reasoning.effort|support thinking",
}
_ACCOUNT_HEADERS = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}


class OpenAI(ChatClient):
    path = "/chat/completions"
    models_path = "/models"
    dispensable = _DISPENSABLE

    def _own_headers(self) -> dict[str, str]:
        headers = {"authorization": f"Bearer {self._key}"}
        if self._spec.base_url:
            return headers
        account = {name: os.environ[variable] for name, variable in _ACCOUNT_HEADERS.items() if variable in os.environ}
        return headers | account | custom_headers("OPENAI_CUSTOM_HEADERS")

    @property
    def _effort(self) -> Effort | None:
        wanted = self._spec.wants_thinking
        effort = "none" if wanted is False else self._spec.effort or ("medium" if wanted else None)
        return self._family.nearest(effort) if effort else None

    @property
    def thinks(self) -> bool:
        return self._effort != "none" if self._effort else self._family.thinks

    def _takes(self, schema: Json) -> bool:
        return openai_takes(schema)

    def _settings(self) -> Json:
        spec, family = self._spec, self._family
        # OpenAI's reasoning models refuse max_tokens, and some other servers ignore its successor.
        is_own = (urlsplit(self._url).hostname or "").endswith(_TAKE_MAX_COMPLETION_TOKENS)
        is_newer = is_own or (family.is_known and family.efforts)
        return {
            "max_tokens": None if is_newer or spec.max_tokens_as else True,
            "reasoning_effort": self._effort,
            "temperature": None if family.is_known and self.thinks else spec.temperature,
        }

    def _request(self, prompt: Prompt, max_tokens: int, schema: Json | None, settings: Json) -> Json:
        limit = self._spec.max_tokens_as or ("max_tokens" if "max_tokens" in settings else "max_completion_tokens")
        request = settings | {limit: max_tokens, "messages": prompt.messages()}
        if schema:
            strict = {"name": "answer", "strict": True, "schema": schema}
            request["response_format"] = {"type": "json_schema", "json_schema": strict}
        return request

    def _reply(self, body: Json) -> Reply:
        choice, usage, served_by = at(body, "choices", 0), at(body, "usage"), text_at(body, "model") or None
        if not isinstance(choice, dict):
            return Reply("the response held no answer", "unusable", None, served_by)
        tokens, message, finish = _tokens_in(usage), choice.get("message"), choice.get("finish_reason")
        text, refusal = text_at(message, "content"), text_at(message, "refusal")
        if refusal or finish == "content_filter":
            return Reply(refusal or "a content filter stopped it", "refused", tokens, served_by)
        if finish == "length":
            thoughts = text_at(message, "reasoning") or text_at(message, "reasoning_content")
            counted = at(usage, "completion_tokens_details", "reasoning_tokens")
            is_thinking = is_mostly_thinking(text, thoughts, counted, tokens)
            return Reply(text, "cut off thinking" if is_thinking else "cut off", tokens, served_by)
        if finish in _UNFINISHED:
            return Reply(f"its server ended it with {finish}", "unusable", tokens, served_by)
        return Reply(text, "finished", tokens, served_by)


def _tokens_in(usage: Any) -> Tokens | None:
    details = at(usage, "prompt_tokens_details")
    tokens = tokens_of(at(usage, "prompt_tokens"), at(usage, "completion_tokens"), at(details, "cached_tokens"), 0)
    if tokens is None:
        return None
    # Some servers count reasoning in the total alone.
    answer = (
        max(tokens.output, total - tokens.input) if type(total := at(usage, "total_tokens")) is int else tokens.output
    )
    # Gateways in front of Anthropic use its name. OpenAI's count may overlap with the tokens that were read.
    written = at(details, "cache_write_tokens") or at(usage, "cache_creation_input_tokens")
    written = min(written, tokens.input - tokens.cache_read) if type(written) is int else 0
    return tokens_of(tokens.input, answer, tokens.cache_read, written)
