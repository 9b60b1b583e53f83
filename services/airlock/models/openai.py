"""The `openai` provider: OpenAI, Azure, vLLM, Ollama, llama.cpp and whatever else speaks chat completions."""

from typing import Any
from urllib.parse import urlsplit

import openai

from airlock.contract.judgment import LanguageModel
from airlock.models import wire
from airlock.models.chat import NoReply, Reply
from airlock.models.prompts import Prompt
from airlock.models.wire import at, text_at

_NEWER_NAME_AT = (".openai.com", ".azure.com")


class OpenAI:
    def __init__(self, model: LanguageModel) -> None:
        spec, base_url = model.spec, model.base_url.resolve()
        self._key = key = model.api_key.resolve()
        self._structured = spec.structured_output
        self._client = openai.AsyncOpenAI(
            api_key=key,
            base_url=base_url,
            max_retries=0,
            timeout=openai.Timeout(None, connect=wire.CONNECT_WITHIN),
            http_client=openai.DefaultAioHttpClient(
                **wire.connections(spec.concurrency, {"Authorization": f"Bearer {key}"} if spec.base_url else None)
            ),
        )
        # OpenAI's reasoning models refuse max_tokens, and some other servers ignore its successor.
        is_newer = (urlsplit(base_url).hostname or "").endswith(_NEWER_NAME_AT)
        limit = spec.max_tokens_as or ("max_completion_tokens" if is_newer else "max_tokens")
        self._settings: dict[str, Any] = {"model": model.model.resolve(), limit: spec.max_tokens}
        if spec.temperature is not None:
            self._settings["temperature"] = spec.temperature

    async def complete(self, prompt: Prompt) -> Reply | NoReply:
        instructions = prompt.instructions
        messages = [{"role": "system", "content": instructions.text}, {"role": "user", "content": prompt.message}]
        request: dict[str, Any] = self._settings | {"messages": messages}
        if self._structured and instructions.schema:
            schema = {"name": "answer", "strict": True, "schema": instructions.schema}
            request["response_format"] = {"type": "json_schema", "json_schema": schema}
        return await wire.post(openai, self._client, self._key, "/chat/completions", request, _reply)

    async def close(self) -> None:
        await self._client.close()


def _reply(body: Any) -> Reply:
    choice, usage, served_by = at(body, "choices", 0), at(body, "usage"), text_at(body, "model") or None
    if not isinstance(choice, dict):
        return Reply("", "empty", None, served_by)
    cached = at(usage, "prompt_tokens_details", "cached_tokens")
    tokens = wire.tokens_of(at(usage, "prompt_tokens"), at(usage, "completion_tokens"), cached, 0)
    # Some servers count reasoning in the total alone.
    if tokens and type(total := at(usage, "total_tokens")) is int and total > tokens.total:
        tokens = wire.tokens_of(tokens.input, total - tokens.input, cached, 0)
    finish, refusal = choice.get("finish_reason"), text_at(choice, "message", "refusal")
    if refusal or finish == "content_filter":
        return Reply(refusal or "a content filter stopped it", "refused", tokens, served_by)
    return Reply(
        text_at(choice, "message", "content"), "cut off" if finish == "length" else "finished", tokens, served_by
    )
