"""The `anthropic` provider."""

from typing import Any

import anthropic

from airlock.contract.judgment import LanguageModel
from airlock.models import wire
from airlock.models.chat import NoReply, Reply
from airlock.models.prompts import Prompt
from airlock.models.wire import at, text_at

_CUT_OFF = ("max_tokens", "model_context_window_exceeded", "pause_turn")


class Anthropic:
    def __init__(self, model: LanguageModel) -> None:
        spec = model.spec
        self._key = key = model.api_key.resolve()
        self._structured = spec.structured_output
        self._client = anthropic.AsyncAnthropic(
            api_key=key,
            base_url=model.base_url.resolve(),
            max_retries=0,
            timeout=anthropic.Timeout(None, connect=wire.CONNECT_WITHIN),
            http_client=anthropic.DefaultAioHttpClient(
                **wire.connections(spec.concurrency, {"X-Api-Key": key} if spec.base_url else None)
            ),
        )
        self._settings: dict[str, Any] = {"model": model.model.resolve(), "max_tokens": spec.max_tokens}
        if spec.temperature is not None:
            self._settings["temperature"] = spec.temperature

    async def complete(self, prompt: Prompt) -> Reply | NoReply:
        instructions = prompt.instructions
        request: dict[str, Any] = self._settings | {
            "system": [{"type": "text", "text": instructions.text, "cache_control": {"type": "ephemeral"}}],
            "messages": [{"role": "user", "content": prompt.message}],
        }
        if self._structured and instructions.schema:
            request["output_config"] = {"format": {"type": "json_schema", "schema": instructions.schema}}
        return await wire.post(anthropic, self._client, self._key, "/v1/messages", request, _reply)

    async def close(self) -> None:
        await self._client.close()


def _reply(body: Any) -> Reply:
    blocks, stop, served_by = at(body, "content"), at(body, "stop_reason"), text_at(body, "model") or None
    if not isinstance(blocks, list):
        return Reply("", "empty", None, served_by)
    # Here input_tokens leaves the cached parts out.
    fresh, read, written = (at(body, "usage", f"{kind}input_tokens") for kind in ("", "cache_read_", "cache_creation_"))
    whole = sum(count for count in (fresh, read, written) if type(count) is int) if type(fresh) is int else None
    tokens = wire.tokens_of(whole, at(body, "usage", "output_tokens"), read, written)
    text = "".join(text_at(block, "text") for block in blocks if at(block, "type") == "text")
    if stop == "refusal":
        return Reply(text or "it declined to answer", "refused", tokens, served_by)
    return Reply(text, "cut off" if stop in _CUT_OFF else "finished", tokens, served_by)
