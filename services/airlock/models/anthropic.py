"""The `anthropic` provider."""

from typing import Any

import anthropic

from airlock.contract.judgment import LanguageModel
from airlock.models import chat
from airlock.models.chat import NoReply, Reply, at, text_at
from airlock.models.prompts import Prompt

_CUT_OFF = ("max_tokens", "model_context_window_exceeded", "pause_turn")


class Anthropic:
    def __init__(self, model: LanguageModel) -> None:
        spec = model.spec
        self._key = model.api_key.resolve()
        self._structured = spec.structured_output
        self._client = anthropic.AsyncAnthropic(
            api_key=self._key,
            base_url=model.base_url.resolve(),
            max_retries=0,
            timeout=anthropic.Timeout(None, connect=chat.CONNECT_WITHIN),
            http_client=anthropic.DefaultAsyncHttpxClient(**chat.connections()),
        )
        self._settings: dict[str, Any] = {"model": model.model.resolve(), "max_tokens": spec.max_tokens}
        if spec.temperature is not None:
            # The SDK has no argument for it. Models that still take it read it from the body.
            self._settings["extra_body"] = {"temperature": spec.temperature}
        self._create = self._client.messages.with_raw_response.create

    async def complete(self, prompt: Prompt) -> Reply | NoReply:
        instructions = prompt.instructions
        request: dict[str, Any] = self._settings | {
            "system": [{"type": "text", "text": instructions.text, "cache_control": {"type": "ephemeral"}}],
            "messages": [{"role": "user", "content": prompt.message}],
        }
        if self._structured:
            request["output_config"] = {"format": {"type": "json_schema", "schema": instructions.schema}}
        try:
            response = await self._create(**request)
        except anthropic.APIStatusError as error:
            return chat.rejection(error.response, self._key)
        except anthropic.APIConnectionError as error:
            return chat.no_connection(error)
        return _reply(chat.body_of(await response.http_response.aread()))

    async def close(self) -> None:
        await self._client.close()


def _reply(body: Any) -> Reply:
    blocks, stop, served_by = at(body, "content"), at(body, "stop_reason"), text_at(body, "model") or None
    if not isinstance(blocks, list):
        return Reply("", "empty", None, served_by)
    # Here input_tokens leaves the cached parts out.
    fresh, read, written = (at(body, "usage", f"{kind}input_tokens") for kind in ("", "cache_read_", "cache_creation_"))
    whole = sum(count for count in (fresh, read, written) if type(count) is int) if type(fresh) is int else None
    tokens = chat.tokens_of(whole, at(body, "usage", "output_tokens"), read, written)
    text = "".join(text_at(block, "text") for block in blocks if at(block, "type") == "text")
    if stop == "refusal":
        return Reply(text or "it declined to answer", "refused", tokens, served_by)
    return Reply(text, "cut off" if stop in _CUT_OFF else "finished", tokens, served_by)
