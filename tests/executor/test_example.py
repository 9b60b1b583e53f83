"""A whole tenant, with the decisions that its made-up events must give."""

import json
from itertools import cycle
from pathlib import Path

import msgspec

from airlock.contract.loader import load_folder

EXAMPLE = Path(__file__).with_name("example")


def lines(name):
    return [json.loads(line) for line in (EXAMPLE / name).read_text(encoding="utf-8").splitlines()]


def test_the_example_gives_every_expected_result_and_a_second_run_changes_nothing(pipeline, llm, monkeypatch):
    events, expected = lines("events.jsonl"), lines("expected.jsonl")
    scripts = {e["data"]["text"]: cycle(x["model_answers"] or []) for e, x in zip(events, expected, strict=True)}
    llm.answers(lambda request: next(next(script for text, script in scripts.items() if text in request.message)))
    for statement in f"DROP TABLE customers; DROP TABLE refunds; {(EXAMPLE / 'crm.sql').read_text()}".split(";")[:-1]:
        pipeline.crm.run(statement)
    for name, value in {
        "LLM_URL": f"{llm.url}/v1",
        "LLM_KEY": "k",
        "LLM_MODEL": "m",
        "CRM_URL": pipeline.crm.url,
    }.items():
        monkeypatch.setenv(name, value)
    pipeline.apply_bundle(load_folder(EXAMPLE / "contracts")[0].bundle)

    # The second and third name one order, and on Kafka either could win.
    records = pipeline.decide(*events[:2]) + pipeline.decide(*events[2:])
    calls = len(llm.requests)

    for record, each in zip(msgspec.to_builtins(records), expected, strict=True):
        assert {key: record[key] for key in each["expect"]} == each["expect"], each["id"]
        assert each["model_answers"] or record["model_calls"] == 0
    assert (pipeline.decide(*events), len(llm.requests)) == (records, calls)
    assert pipeline.crm.run("SELECT id FROM customers WHERE cancelled = 1") == [("c3",)]
    assert pipeline.crm.run("SELECT * FROM refunds") == [("o1", 499)]
    assert pipeline.crm.run("SELECT customer_id, pct FROM discounts") == [("c1", 10)]
