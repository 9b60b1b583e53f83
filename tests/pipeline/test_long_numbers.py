"""A number that no float spells stays that number where people, models and other agents meet it."""

import csv
import html
import io
import json
from decimal import Decimal

import pytest

from airlock.domain.codec import dumps, encode
from tests.support.actions import desk
from tests.support.console import console_of
from tests.support.learning import messages, mine, rules
from tests.support.pipeline import outcomes
from tests.support.scripted import act
from tests.support.shop import write_tenant

NUMBER = {"type": "number"}
PAY = {"params": {"amount": NUMBER}}
AGENT = {
    "handles": ["message"],
    "event": {"amount": NUMBER},
    "actions": {"pay": PAY},
    "rules": [{"name": "all", "when": "true", "action": "pay", "params": {"amount": "event.amount"}}],
}
ONLY = {"facts": None, "evidence": None}
pytestmark = pytest.mark.parametrize("long", [Decimal("12345678901234567890.12"), Decimal(10**30 + 1)], ids=str)


def payment(amount, id="e", **more):
    return dumps({"id": id, "type": "message", "data": {"amount": amount} | more}).encode()


def exactly(value):
    return json.loads(value if isinstance(value, str | bytes) else encode(value), parse_float=Decimal)


def test_a_model_reads_it_and_answers_with_it(embedded, llm, long):
    llm.answers(dumps(act("pay", amount=long)))
    embedded.apply_models({"m": llm.model()}, **AGENT | ONLY | {"rules": None})

    (record,) = embedded.decide(payment(long))

    assert (record.status, exactly(record.params)) == ("executed", {"amount": long})
    assert f":{long}" in llm.requests[0].message.replace(" ", "")


def test_a_reviewer_sees_it_changes_it_and_exports_it(embedded, long):
    embedded.apply(**AGENT | ONLY | {"actions": {"pay": PAY | {"needs_approval": "params.amount > 1"}}})
    (record,), other = embedded.decide(payment(long)), Decimal(f"9{long}")
    with console_of(embedded) as console:
        client, form = console.signed_in(key := console.key("operator"))
        url = f"/t/acme/reviews/{record.dfid}"
        assert f'value="{long}"' in client.get(url).text
        assert str(long) in client.get("/t/acme/reviews").text

        client.post(f"{url}/change", data=form | {"action": "pay", "param.pay.amount": str(other)})
        assert outcomes(embedded.moved_on(record)) == ["executed"]

        page = html.unescape(client.get(f"/t/acme/decisions/{record.dfid}").text)
        *_, row = csv.DictReader(io.StringIO(client.get("/t/acme/decisions.csv?status=executed").text))
        listed = console.client(key).post("/v1/decisions/records?tenant=acme", json={"dfids": [record.dfid]})
    assert (str(other) in page, f'"{long}"' in page, "airlock.number" in page) == (True, False, False)
    assert exactly(row["params"]) == exactly(listed.content)[0]["params"] == {"amount": other}


def test_it_goes_through_a_child_a_workflow_and_an_apis_result(embedded, api, long):
    api.answers(lambda request: request.content)
    call = {"http": {"connection": "desk", "method": "POST", "path": "/{params.amount}"}}
    call["http"]["body"] = {"sent": ["params.amount"], "whole": "params"}
    steps = [
        {"name": "one", "action": "pay", "params": {"amount": "event.amount"}},
        {"name": "two", "action": "pay", "params": {"amount": "steps.one.sent[0] + 1"}},
    ]
    child = AGENT | {
        "handles": ["line"],
        "actions": {"all": {"run": {"workflow": "w"}}, "pay": PAY | {"run": call}},
        "workflows": {"w": {"steps": steps, "success": "steps.two.sent[0] > event.amount"}},
        "rules": [{"name": "all", "when": "true", "action": "all"}],
    }
    lines = {"type": "array", "maxItems": 2, "items": {"type": "object", "properties": {"amount": NUMBER}}}
    embedded.apply(
        settings=desk(api),
        files={"line.yaml": child},
        event={"lines": lines},
        actions={"split": {"run": {"agent": "line", "for_each": "event.lines"}}},
        rules=[{"name": "all", "when": "true", "action": "split"}],
        **ONLY,
    )

    (parent,) = embedded.decide(payment(0, lines=[{"amount": long}]))

    assert outcomes(embedded.records(list(parent.children), lambda record: record.status != "held")) == ["executed"]
    next_one = Decimal(str(long)[:-1] + "2" if long == int(long) else str(long).replace("90.", "91."))
    assert [(each.path.rpartition("/")[2], exactly(each.content)) for each in api.requests] == [
        (str(each), {"sent": [each], "whole": {"amount": each}}) for each in (long, next_one)
    ]


def test_commands_show_it_change_it_replay_it_and_erase_it(airlock, long):
    agent = AGENT | {"actions": {"pay": PAY | {"needs_approval": "params.amount > 1"}}}
    write_tenant(airlock.folder / "contracts/acme", {"a.yaml": agent})
    (airlock.folder / "in.jsonl").write_bytes(payment(long))
    (record,) = airlock.json("run", "in.jsonl", "--contracts", "contracts")

    change = ("review", "change", record["dfid"], "--action", "pay", "--params", f'{{"amount": 9{long}}}')
    changed = airlock(*change, "--as", "lead", "--json").stdout

    assert exactly(changed)["params"] == {"amount": Decimal(f"9{long}")}
    traced = airlock("trace", record["dfid"]).stdout.replace(" ", "")
    assert (f'"amount":{long}' in traced, f'"amount":9{long}' in traced) == (True, True)
    (replayed,) = airlock.json("replay", "--contracts", "contracts")
    assert (replayed["replayed"], replayed["changed"]) == (1, 0)
    assert airlock.json("erase", "amount", long, "--as", "ops", "--reason", "Asked to")[0]["flows"] == 1


def test_a_rule_is_mined_that_copies_it(embedded, llm, long):
    llm.answers(lambda request: dumps(act("pay", amount=long) if "invoice" in request.message else act("unrouted")))
    keys = AGENT | ONLY | {"rules": None, "event": {"amount": NUMBER, "text": {"type": "string"}}}
    embedded.apply_models({"m": llm.model()}, judgment={"samples": 1}, **keys)
    embedded.decide(*(payment(long, f"e{n}", text=text) for n, (text, _) in enumerate(messages(120))))

    mine(embedded, min_precision=0.9)

    assert f"event.amount <= {long}" in encode(rules(embedded)["pay"]).decode()


def test_a_case_tells_it_from_its_neighbour(airlock, long):
    cases = [
        {"name": str(each), "event": {"amount": long}, "expect": {"params": {"amount": each}}}
        for each in (long, Decimal(str(long)[:-1] + "3"))
    ]
    write_tenant(airlock.folder / "contracts/acme", {"a.yaml": AGENT, "a.cases.yaml": dumps({"cases": cases[:1]})})
    airlock("test")

    write_tenant(airlock.folder / "contracts/acme", {"a.cases.yaml": dumps({"cases": cases[1:]})})
    assert str(long) in airlock("test", status=1).stdout
