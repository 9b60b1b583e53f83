"""A model server that says what a test tells it to, in OpenAI's and Anthropic's dialects."""

import json
import time
from dataclasses import dataclass, field

from aiohttp import web

from tests.support.provider_rules import anthropic_refusal, openai_refusal
from tests.support.server import Server

_ANTHROPIC_STOPS = {"stop": "end_turn", "length": "max_tokens", "refusal": "refusal"}


@dataclass
class Say:
    content: object = ""
    stop: str = "stop"
    model: str = "scripted-1"
    usage: tuple | None = (100, 20)
    more_usage: dict = field(default_factory=dict)
    after: float = 0
    status: int = 200
    body: object = None
    """Sent in place of a completion."""
    hangs_up: bool = False
    headers: dict = field(default_factory=dict)


def act(action, reason="It fits.", **params):
    return {"action": action, "params": params, "reason": reason}


def error(status, message="Something is wrong.", code=None, **options):
    return Say(status=status, body={"error": {"message": message, "code": code}}, **options)


@dataclass
class Request:
    body: dict
    headers: dict
    at: float

    @property
    def instructions(self):
        return self.body["system"][0]["text"] if "system" in self.body else self.body["messages"][0]["content"]

    @property
    def schema(self):
        holder = self.body.get("response_format", {}).get("json_schema") or self.body.get("output_config", {}).get(
            "format"
        )
        return holder and holder["schema"]

    @property
    def max_tokens(self):
        return self.body.get("max_tokens") or self.body["max_completion_tokens"]

    @property
    def message(self):
        return self.body["messages"][-1]["content"]


class ScriptedModel(Server):
    def __init__(self, tls=None):
        super().__init__(act("unrouted"), tls=tls)
        self.refusals = []
        """What the real provider would have refused. Those requests are not among `requests`."""

    def model(self, provider="openai", **keys):
        """Its entry in tenant.yaml. A token in costs a millionth of a dollar, and a token out two."""
        url = self.url + ("/v1" if provider == "openai" else "")
        price = {"input": 1, "output": 2}
        entry = {
            "provider": provider,
            "model": "scripted",
            "base_url": url,
            "api_key": "sk-test",
            "usd_per_million": price,
        }
        return {key: value for key, value in (entry | keys).items() if value is not None}

    async def respond(self, http):
        assert (http.method, http.path) in (("POST", "/v1/chat/completions"), ("POST", "/v1/messages"))
        request = Request(await http.json(), {k.lower(): v for k, v in http.headers.items()}, time.monotonic())
        if refusal := (anthropic_refusal if http.path.endswith("messages") else openai_refusal)(request.body):
            self.refusals.append(refusal)
            return web.json_response({"error": {"type": "invalid_request_error", "message": refusal}}, status=400)
        say = said if isinstance(said := self.next_for(request), Say) else Say(said)
        await self.delay(http, say)
        text = say.content if isinstance(say.content, str) else json.dumps(say.content)
        completion = _anthropic(say, text) if http.path.endswith("messages") else _openai(say, text)
        return web.json_response(completion if say.body is None else say.body, status=say.status, headers=say.headers)


def _openai(say, text):
    message = {"content": None, "refusal": text} if say.stop == "refusal" else {"content": text}
    choice = {
        "index": 0,
        "message": {"role": "assistant"} | message,
        "finish_reason": say.stop.replace("refusal", "stop"),
    }
    usage = say.usage and {"prompt_tokens": say.usage[0], "completion_tokens": say.usage[1]} | say.more_usage
    return {"id": "c", "object": "chat.completion", "model": say.model, "choices": [choice], "usage": usage}


def _anthropic(say, text):
    usage = say.usage and {"input_tokens": say.usage[0], "output_tokens": say.usage[1]} | say.more_usage
    content = [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": text}]
    return {
        "type": "message",
        "model": say.model,
        "content": content,
        "stop_reason": _ANTHROPIC_STOPS.get(say.stop, say.stop),
        "usage": usage,
    }
