"""Requests to the providers' own APIs. The transport is replaced, so none is sent."""

import asyncio
import json

import pytest

from airlock.adapters import http
from airlock.adapters.models.anthropic import Anthropic
from airlock.adapters.models.endpoint import Endpoint
from airlock.adapters.models.openai import OpenAI
from airlock.adapters.models.prompts import Instructions, Prompt
from airlock.contract.tenant_keys.models import ModelSpec, model_of
from tests.support.provider_rules import anthropic_refusal, openai_refusal


@pytest.fixture
def request_of(monkeypatch):
    sent = []

    async def send(_, request):
        sent.append(request)
        raise http.RequestNotSent

    def request_of(client, **keys):
        model = model_of("m", ModelSpec(provider=client.__name__.lower(), **{"model": "m"} | keys), None)
        asyncio.run(client(model).complete(Prompt(Instructions("Decide.", None, None), "Hello")))
        return sent[-1]

    monkeypatch.setattr(http.HttpClient, "send", send)
    return request_of


def test_openais_own_api_gets_the_account_from_the_environment(request_of, monkeypatch):
    for name, value in {"API_KEY": "k", "ORG_ID": "o", "PROJECT_ID": "p", "CUSTOM_HEADERS": "X-A: b:c\n"}.items():
        monkeypatch.setenv(f"OPENAI_{name}", value)

    request = request_of(OpenAI)

    expected = {"authorization": "Bearer k", "openai-organization": "o", "openai-project": "p", "x-a": "b:c"}
    assert (request.url, expected.items() <= request.headers.items()) == (
        "https://api.openai.com/v1/chat/completions",
        True,
    )


def test_anthropics_own_api_gets_its_key_and_goes_through_the_environments_proxy(request_of, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "k")
    monkeypatch.setenv("https_proxy", "http://proxy.example:3128")
    monkeypatch.setenv("no_proxy", "localhost")

    request = request_of(Anthropic)

    assert (request.url, request.headers["authorization"]) == ("https://api.anthropic.com/v1/messages", "Bearer k")
    assert request.proxy == "http://proxy.example:3128"


def test_azure_gets_the_newer_name_for_max_tokens(request_of):
    request = request_of(OpenAI, base_url="https://shop.openai.azure.com/openai/v1/", api_key="k")

    assert request.url == "https://shop.openai.azure.com/openai/v1/chat/completions"
    assert json.loads(request.body)["max_completion_tokens"] == 512


@pytest.mark.parametrize(
    ("model", "keys", "sent"),
    [
        ("gpt-6-luna", {}, {}),
        ("gpt-6-luna", {"thinking": False}, {"reasoning_effort": "none", "temperature": 0.7}),
        ("gpt-6.2-sol", {"thinking": False}, {"reasoning_effort": "low"}),
        ("o4-mini", {"effort": "max"}, {"reasoning_effort": "high"}),
        ("gpt-4.1", {"effort": "low"}, {"temperature": 0.7}),
        ("claude-sonnet-5-5", {}, {}),
        ("claude-sonnet-5-5", {"thinking": False}, {"thinking": {"type": "between_tools"}}),
        ("claude-opus-5-6", {"thinking": False}, {"output_config": {"effort": "low"}}),
        (
            "claude-opus-5-6",
            {"thinking": 2000, "effort": "minimal"},
            {"thinking": {"type": "adaptive"}, "output_config": {"effort": "low"}},
        ),
        (
            "claude-haiku-4-5",
            {"thinking": 2000, "effort": "low", "max_tokens": 3000},
            {"thinking": {"type": "enabled", "budget_tokens": 2000}},
        ),
    ],
)
def test_a_model_is_sent_its_settings_in_a_form_that_it_takes(request_of, model, keys, sent):
    client, refusal = (Anthropic, anthropic_refusal) if "claude" in model else (OpenAI, openai_refusal)

    body = json.loads(request_of(client, model=model, temperature=0.7, base_url="https://gateway.example", **keys).body)

    assert refusal(body) is None
    assert {key: body[key] for key in body.keys() - {"model", "messages", "system"} if "tokens" not in key} == sent


@pytest.mark.parametrize(
    ("keys", "most"),
    [({"model": "gpt-6-luna"}, 8192), ({"model": "gpt-6-luna", "effort": "none"}, 512), ({"effort": "high"}, 16384)],
)
def test_a_model_that_is_known_to_think_has_room_from_its_first_call(keys, most):
    spec = ModelSpec(**{"provider": "openai", "model": "m", "api_key": "k"} | keys)

    assert Endpoint(model_of("m", spec, None)).max_tokens()[0] == most
