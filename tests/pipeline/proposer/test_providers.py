"""What real servers send back, through both providers."""

import json

import pytest

from tests.support.pipeline import outcomes
from tests.support.scripted import Say, ScriptedModel, act, error
from tests.support.shop import AGENT, event
from tests.testbed.certificates import Authority

THANK = json.dumps(act("thank", reason="They wrote ```hi``` and </think>."))


@pytest.fixture(params=["openai", "anthropic"])
def ask(request, embedded, llm):
    """Decide one event with one call, unless the judgment says otherwise."""

    def ask(*script, model=None, actions=AGENT["actions"], **judgment):
        llm.answers(*script)
        models = {"small": llm.model(request.param, **model or {})}
        embedded.apply_models(models, judgment={"samples": 1, "budget": {"attempts": 1}} | judgment, actions=actions)
        return embedded.decide(event())[0]

    return ask


def test_each_sample_is_a_separate_call_with_only_the_configured_parameters(ask, llm):
    record = ask(THANK, samples=3)

    assert (record.status, record.decided_by, record.model_calls, len(llm.requests)) == ("executed", "model", 3, 3)
    assert (record.tokens, record.cost_usd) == (360, 0.00042)
    assert [(each.reason, each.served_by) for each in record.samples] == [
        (json.loads(THANK)["reason"], "scripted-1")
    ] * 3
    assert llm.requests[0].body["max_tokens"] == 512
    assert set(llm.requests[0].body) - {"system", "response_format", "output_config"} == {
        "model",
        "messages",
        "max_tokens",
    }

    ask(THANK, model={"temperature": 0.7, "structured_output": False})
    assert set(llm.requests[-1].body) - {"system"} == {"model", "messages", "max_tokens", "temperature"}


def test_the_schema_is_closed_and_has_no_bounds_which_airlock_enforces_itself(ask, llm):
    record = ask(act("refund", cents=9000))

    schema = llm.requests[0].schema
    closed = {"type": "object", "additionalProperties": False}
    shapes = [
        closed | {"properties": {"cents": {"type": "integer"}}, "required": ["cents"]},
        closed | {"properties": {}, "required": []},
    ]
    assert schema == closed | {
        "properties": {
            "action": {"type": "string", "enum": ["refund", "thank", "unrouted"]},
            "params": {"anyOf": shapes},
            "reason": {"type": "string"},
        },
        "required": ["action", "params", "reason"],
    }
    assert record.reason == "REASONING_EXHAUSTION"
    assert "9000 is greater than the maximum of 5000" in record.detail


def test_the_final_answer_is_read_past_thinking_and_fences(ask):
    draft = json.dumps(act("refund", cents=1))
    wrapped = [
        THANK,
        f"<think>```json\n{draft}\n```</think>\n{THANK}",
        f"Here:\n```json\n{THANK}\n```\nDone.",
    ]

    record = ask(*wrapped, samples=3)

    assert (record.status, record.action) == ("executed", "thank")


def test_a_draft_is_never_taken_for_the_answer(ask):
    fenced = f"```json\n{json.dumps(act('thank'))}\n```"
    drafts = [
        f'{fenced}\nBut no. Final answer: {{"action": "unrouted"}}',
        f"<think>I will end with </think> soon. {fenced} No.</think>I cannot say.",
        f"<think>{fenced}",
        '{"action": "unrouted", "action": "thank"}',
    ]

    assert [each.outcome for each in ask(*drafts, samples=4).samples] == ["violation"] * 4


def test_a_refusal_and_a_cut_off_answer_are_paid_for_and_never_repaired(ask):
    refused, cut = ask(Say("I cannot help with that.", stop="refusal")), ask(Say(THANK, stop="length"))

    assert outcomes([refused, cut]) == ["MODEL_REFUSED", "REASONING_EXHAUSTION"]
    assert [(each.tokens, each.action) for each in (refused, cut)] == [(120, None)] * 2
    assert "cut off at max_tokens" in cut.detail


def test_with_no_usage_or_no_choices_the_whole_reservation_is_charged(ask, llm):
    usage = {"prompt_tokens": 1, "completion_tokens": 1, "input_tokens": 1, "output_tokens": 1}

    silent, empty = ask(Say(THANK, usage=None)), ask(Say(body={"choices": [], "usage": usage}))

    assert outcomes([silent, empty]) == ["executed", "REASONING_EXHAUSTION"]
    assert silent.tokens == empty.tokens > len(llm.requests[0].instructions + llm.requests[0].message) + 512
    assert silent.cost_usd >= (silent.tokens + 512) / 1e6


def test_a_request_whose_connection_broke_is_counted_and_charged_in_full(ask, llm):
    record = ask(Say(hangs_up=True), THANK)

    assert (record.status, record.model_calls, len(llm.requests)) == ("executed", 2, 2)
    assert (record.samples[0].outcome, record.samples[0].tokens > 1000) == ("lost", True)


def test_a_rate_limit_is_waited_out_and_the_ledger_matches_the_requests(ask, llm, embedded):
    record = ask(error(429, headers={"Retry-After": "1"}), THANK)

    assert (record.status, record.seq, record.model_calls, record.tokens) == ("executed", 1, 2, 120)
    assert llm.requests[1].at - llm.requests[0].at >= 1
    assert (len(llm.requests), embedded.alerts()) == (2, [])


@pytest.mark.parametrize(
    "failure",
    [
        error(429, "You exceeded your quota.", "insufficient_quota"),
        error(401, "Incorrect key sk-test."),
        error(400, "temperature is not supported."),
        Say(status=307, body={}, headers={"Location": "/v1/messages"}),
    ],
    ids=lambda failure: str(failure.status),
)
def test_what_only_a_person_can_mend_holds_the_flow_and_alerts(ask, llm, embedded, failure):
    record = ask(failure)

    assert (record.status, record.reason, record.cost_usd) == ("held", "MODEL_UNAVAILABLE", 0)
    assert (len(llm.requests), embedded.alerts()) == (1, ["model.unavailable"])
    assert "sk-test" not in record.detail


def test_a_prompt_that_the_server_will_not_take_is_that_flows_problem_alone(ask):
    record = ask(error(400, "prompt is too long", "context_length_exceeded"))

    assert (record.reason, record.cost_usd) == ("MODEL_REFUSED", 0)


def test_a_request_that_is_turned_down_while_others_work_goes_to_a_person_and_stops_nobody(ask):
    records = [ask(THANK), ask(error(422, "Odd input.")), ask(THANK)]

    assert outcomes(records) == ["executed", "MODEL_REFUSED", "executed"]


def test_a_server_that_ignores_max_tokens_is_charged_in_full_and_reported(ask, embedded):
    assert ask(Say(THANK, usage=(100, 90_000))).tokens == 90_100
    assert embedded.alerts() == ["budget.overrun"]


def test_a_providers_own_key_is_never_sent_to_a_server_that_a_contract_names(ask, llm, monkeypatch):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.setenv(name, "the-company-key")
    monkeypatch.setenv("OPENAI_ORG_ID", "the-company-key")
    for name in ("OPENAI_CUSTOM_HEADERS", "ANTHROPIC_CUSTOM_HEADERS"):
        monkeypatch.setenv(name, "Authorization: the-company-key\nX-Gateway: the-company-key")

    assert ask(THANK, model={"api_key": None}).status == "executed"
    assert "the-company-key" not in str(llm.requests[0].headers)


def test_a_reply_of_more_than_4_mib_is_not_read_and_is_charged_in_full(ask):
    record = ask(Say(" " * 2**22 + THANK), THANK)

    assert [each.outcome == "lost" for each in record.samples] == [True, False]
    assert (record.status, record.samples[0].tokens > 1000) == ("executed", True)


def test_the_key_goes_in_the_header_that_the_provider_reads(ask, llm):
    ask(THANK)

    ((body, headers),) = [(each.body, each.headers) for each in llm.requests]
    sent = [headers.get(name) for name in ("authorization", "x-api-key", "anthropic-version")]
    assert sent == ([None, "sk-test", "2026-10-21"] if "system" in body else ["Bearer sk-test", None, None])


def many_actions(params):
    return AGENT["actions"] | {f"topic_{n}": {"params": params(n)} for n in range(75)}


def with_optional_params(n):
    return {"order": {"type": "string"}, f"note_{n % 40}": {"type": "string", "optional": True}}


def test_77_actions_fit_each_providers_strict_mode(ask, llm):
    plain = ask(act("topic_7"), actions=many_actions(lambda n: {}))
    as_text = act("topic_7") | {"params": '{"order": "o", "note_7": "n"}'}
    joined = act("topic_7", order="o", note_7="n", note_8=None)
    records = [ask(each, actions=many_actions(with_optional_params)) for each in (as_text, joined)]

    assert (plain.status, llm.refusals) == ("executed", [])
    assert [(each.status, each.params) for each in records] == [("executed", {"order": "o", "note_7": "n"})] * 2
    assert [len(each.schema["properties"]["action"]["enum"]) for each in llm.requests] == [78] * 3


def test_a_schema_that_the_server_finds_too_complex_gives_way_to_a_looser_one(ask, llm, embedded):
    def answer(request):
        is_complex = "anyOf" in str(request.schema)
        return (
            error(400, "The compiled grammar is too large.")
            if is_complex
            else act("refund") | {"params": '{"cents": 9000}'}
        )

    assert "greater than the maximum" in ask(answer).detail
    asked = len(llm.requests)
    ask(answer)
    assert (len(llm.requests), embedded.alerts()) == (asked + 1, [])


def thinking(needed):
    def answer(request):
        return THANK if request.max_tokens >= needed else Say("", stop="length", usage=(100, request.max_tokens))

    return answer


def test_a_model_that_turns_out_to_think_is_given_room_and_spends_no_attempt(ask, llm):
    first, second = ask(thinking(3000)), ask(thinking(3000))

    assert outcomes([first, second]) == ["executed"] * 2
    assert [each.max_tokens for each in llm.requests] == [512, 8192, 8192]
    assert (first.model_calls, first.tokens, second.tokens) == (2, 612 + 120, 120)


def test_room_to_think_stays_within_max_tokens_and_the_budget_and_the_cause_is_named(ask, llm):
    stated = ask(thinking(3000), model={"max_tokens": 600})
    bounded = ask(thinking(3000), model={"thinking": True}, budget={"attempts": 1, "tokens": 5000})

    assert [each.max_tokens for each in llm.requests] == [600, 2048]
    assert outcomes([stated, bounded]) == ["REASONING_EXHAUSTION"] * 2
    assert "max_tokens (600), which it spent on thinking; raise max_tokens or lower effort" in stated.detail


def test_a_parameter_that_an_unknown_model_refuses_is_not_sent_again(ask, llm, embedded):
    def answer(request):
        return error(400, "`temperature` is deprecated for this model.") if "temperature" in request.body else THANK

    assert outcomes([ask(answer, model={"temperature": 0.7}) for _ in range(2)]) == ["executed"] * 2
    assert (["temperature" in each.body for each in llm.requests], embedded.alerts()) == ([True, False, False], [])


def test_a_usage_limit_that_comes_as_a_400_holds_and_alerts_even_after_a_success(ask, embedded):
    limit = error(400, "You have reached your specified workspace API usage limits. You will regain access soon.")

    assert outcomes([ask(THANK), ask(limit)]) == ["executed", "MODEL_UNAVAILABLE"]
    assert embedded.alerts() == ["model.unavailable"]


def test_tokens_that_are_written_to_the_cache_have_their_own_price(ask, llm):
    def answer(request):
        if "system" in request.body:
            return Say(THANK, usage=(100, 0), more_usage={"cache_creation_input_tokens": 200})
        return Say(THANK, usage=(300, 0), more_usage={"prompt_tokens_details": {"cache_write_tokens": 200}})

    record = ask(answer, model={"usd_per_million": {"input": 1, "output": 0, "cache_write": 3}})

    assert (record.tokens, record.cost_usd) == (300, 0.0007)


def test_an_answer_whose_schema_was_not_enforced_is_paid_for_and_discarded_though_it_parses(ask):
    record = ask(lambda request: Say(THANK, stop="schema_enforcement_failed" if "system" in request.body else "error"))

    assert (record.reason, record.action, record.tokens) == ("REASONING_EXHAUSTION", None, 120)
    assert "its server ended it with" in record.detail


def test_a_model_is_reached_with_the_companys_authority_and_a_client_certificate(embedded, tmp_path):
    ours = Authority(tmp_path, "ours")
    cert, key = ours.issue("proposer")
    trusting, records = {"ca_file": str(ours.file)}, []
    with ScriptedModel(ours.server_context(clients=ours)) as server:
        server.answers(THANK)
        for keys in (trusting | {"cert_file": str(cert), "key_file": str(key)}, {}):
            embedded.apply_models({"small": server.model(**keys)}, judgment={"samples": 1})
            records += embedded.decide(event())

    assert (outcomes(records), len(server.requests)) == (["executed", "MODEL_UNAVAILABLE"], 1)
    assert "not trusted" in records[1].detail
