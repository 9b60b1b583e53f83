"""The `anthropic` provider."""

from airlock.adapters.models.chat import Reply
from airlock.adapters.models.chat_client import ChatClient, at, custom_headers, is_mostly_thinking, text_at, tokens_of
from airlock.adapters.models.prompts import Prompt
from airlock.adapters.models.schema_limits import anthropic_takes
from airlock.contract.tenant_keys.models import LEAST_THINKING
from airlock.domain.flow import Json

_VERSION = {"anthropic-version": "2026-10-21"}
_DISPENSABLE = {"temperature": "temperature", "effort": "effort", "thinking": "thinking"}


class Anthropic(ChatClient):
    path = "/v1/messages"
    models_path = "/v1/models"
    dispensable = _DISPENSABLE

    def _own_headers(self) -> dict[str, str]:
        if self._spec.base_url:
            return _VERSION | {"x-api-key": self._key}
        return _VERSION | {"authorization": f"Bearer {self._key}"} | custom_headers("ANTHROPIC_CUSTOM_HEADERS")

    @property
    def thinks(self) -> bool:
        wanted = self._spec.wants_thinking
        return self._family.thinks if wanted is None else wanted or self._family.thinking_off is None

    def _takes(self, schema: Json) -> bool:
        return anthropic_takes(schema)

    def _settings(self) -> Json:
        spec, family, wanted = self._spec, self._family, self._spec.wants_thinking
        thinking = None if wanted is None else family.thinking_on if wanted else family.thinking_off
        if type(spec.thinking) is int and not family.is_known:
            thinking = "enabled"
        effort = None if spec.effort == "none" else spec.effort
        if wanted is False and thinking is None:  # it always thinks, so ask for as little as it allows
            effort = effort or "low"
        elif wanted is False and effort in ("xhigh", "max"):  # these are refused while thinking is off
            effort = "high"
        # This version of the API refuses a temperature for every model. Other makers' servers may still take one.
        takes_temperature = spec.base_url and not (family.is_known or self.thinks)
        return {
            "temperature": spec.temperature if takes_temperature else None,
            "effort": effort and family.nearest(effort),
            "thinking": thinking,
        }

    def _request(self, prompt: Prompt, max_tokens: int, schema: Json | None, settings: Json) -> Json:
        output = {"format": schema and {"type": "json_schema", "schema": schema}, "effort": settings.get("effort")}
        request = {
            "max_tokens": max_tokens,
            "system": [{"type": "text", "text": prompt.instructions.text, "cache_control": {"type": "ephemeral"}}],
            "messages": [{"role": "user", "content": prompt.message}],
            "output_config": {key: value for key, value in output.items() if value} or None,
            "thinking": self._thinking(settings.get("thinking"), max_tokens),
            "temperature": settings.get("temperature"),
        }
        return {key: value for key, value in request.items() if value is not None}

    def _thinking(self, kind: str | None, max_tokens: int) -> Json | None:
        if kind != "enabled":
            return {"type": kind} if kind else None
        budget = self._spec.thinking
        if type(budget) is not int or budget >= max_tokens:
            budget = max(LEAST_THINKING, max_tokens // 2)
        return {"type": kind, "budget_tokens": budget} if budget < max_tokens else None

    def _reply(self, body: Json) -> Reply:
        stop, served_by = at(body, "stop_reason"), text_at(body, "model") or None
        if not isinstance(blocks := at(body, "content"), list) and stop is None:
            return Reply("the response held no answer", "unusable", None, served_by)
        blocks = blocks if isinstance(blocks, list) else []
        # Here input_tokens leaves the cached parts out.
        fresh, read, written = (
            at(body, "usage", f"{kind}input_tokens") for kind in ("", "cache_read_", "cache_creation_")
        )
        whole = sum(count for count in (fresh, read, written) if type(count) is int) if type(fresh) is int else None
        tokens = tokens_of(whole, at(body, "usage", "output_tokens"), read, written)
        text = "".join(text_at(block, "text") for block in blocks if at(block, "type") == "text")
        if stop == "refusal":
            why = text_at(body, "stop_details", "explanation") or text or "it declined to answer"
            return Reply(why, "refused", tokens, served_by)
        if stop == "max_tokens":
            thoughts = "".join(text_at(block, "thinking") for block in blocks)
            counted = at(body, "usage", "output_tokens_details", "thinking_tokens")
            is_thinking = is_mostly_thinking(text, thoughts, counted, tokens)
            return Reply(text, "cut off thinking" if is_thinking else "cut off", tokens, served_by)
        # With any other stop reason, such as schema_enforcement_failed, the text must be discarded even if it parses.
        if stop not in ("end_turn", None):
            return Reply(f"its server ended it with {stop!s:.80}", "unusable", tokens, served_by)
        return Reply(text, "finished", tokens, served_by)
