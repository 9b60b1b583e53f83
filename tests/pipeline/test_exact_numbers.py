"""Decimals of up to 38 digits keep every one, on each path from a source to an effect. Expected values are Decimals."""

import base64
import io
import json
import random
from decimal import Decimal, localcontext
from hashlib import sha256

import fastavro
import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from airlock.adapters.bus.base import Source
from airlock.client import Event, _batches
from airlock.contract.cel.expression import Expression
from airlock.contract.cel.scope import Scope
from airlock.contract.fields import ANYTHING, Field, object_of
from airlock.domain.codec import encode
from airlock.domain.flow import Origin
from airlock.domain.message import Channel, Message
from airlock.domain.values import guarded, read_json
from airlock.pipeline.intake.envelope import read_event
from airlock.pipeline.intake.stage import arrive
from tests.support.actions import desk, hook
from tests.support.pipeline import outcomes
from tests.support.shop import write_tenant

CENT = Decimal("0.01")
NUMBER = {"type": "number"}


@pytest.fixture(autouse=True, scope="module")
def _unrounded():
    with localcontext(prec=200):
        yield


def amounts(count, seed=1):
    """Positive, of every length, with up to 18 places."""
    draw = random.Random(seed)
    lengths = [38, 16, 17, 18, 19, 20, *(draw.randint(1, 38) for _ in range(count - 6))]
    return [Decimal(f"{draw.randrange(10 ** (n - 1), 10**n)}e-{draw.randint(0, min(n, 18))}") for n in lengths]


def exactly(text):
    return json.loads(text, parse_float=Decimal)


def payment(number, amount, **more):
    data = json.dumps({"n": number} | more)[:-1] + f', "amount": {amount:f}}}'
    return f'{{"id": "e{number}", "type": "message", "data": {data}}}'.encode()


def paying(run=None, amount="event.amount", bounds=None, facts=None, **keys):
    action = {"params": {"amount": NUMBER | (bounds or {})}} | ({"run": run} if run else {})
    return {
        "event": {"n": {"type": "integer"}, "amount": NUMBER},
        "facts": facts,
        "actions": {"pay": action},
        "rules": [{"name": "all", "when": "true", "action": "pay", "params": {"amount": amount}}],
        "evidence": None,
    } | keys


decimals = st.builds(
    lambda n, places: Decimal(f"{n}e-{places}"), st.integers(-(10**38) + 1, 10**38 - 1), st.integers(0, 38)
)
SUMS = {
    "A + B": lambda a, b: a + b,
    "A - B": lambda a, b: a - b,
    "A * B": lambda a, b: a * b,
    "-A / 8": lambda a, _: -a / 8,
    "round(A, 2)": lambda a, _: a.quantize(CENT, "ROUND_HALF_UP"),
    "math.abs(A)": lambda a, _: abs(a),
    "math.greatest(A, B)": max,
    "math.least([A, B])": min,
    "[A, B].sum()": lambda a, b: a + b,
    "[A, B].map(x, x * 2)[1]": lambda _, b: b * 2,
    "double(string(A))": lambda a, _: a,
    "size('x') > 0 ? A : B": lambda a, _: a,
    "A < B": lambda a, b: a < b,
    "size('x') > 0 && A >= B": lambda a, b: a >= b,
    "size('x') > 0 && A != B": lambda a, b: a != b,
    "A in [B, 1]": lambda a, b: a in (b, 1),
}


@pytest.mark.parametrize("field", [Field(type="number"), ANYTHING], ids=["declared", "of any type"])
def test_expressions_work_on_every_digit(field):
    shape = object_of({"a": field, "b": field})
    compiled = {
        Expression(text.replace("A", "event.a").replace("B", "event.b"), {"event": shape}): expected
        for text, expected in SUMS.items()
    }

    @given(decimals, decimals, st.booleans())
    def check(a, b, is_close):
        b = a + Decimal(1).scaleb(a.as_tuple().exponent) if is_close else b
        event = shape.view(guarded(read_json(f'{{"a": {a:f}, "b": {b:f}}}'), "event"))
        for expression, expected in compiled.items():
            assert exactly(encode(expression.value(Scope("", event, {}, None)))) == expected(a, b), expression.text

    check()


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("0.10000000000000000001 > 0.1", True),
        ("12345678901234567890123 + 1", 12345678901234567890124),
        (
            "'12345678901234567890123' + r'x' + \"1.00000000000000000001\"",
            "12345678901234567890123x1.00000000000000000001",
        ),
        ("int(123456789012345678.9)", 123456789012345678),
        ("100000000000000000000.01 / 3 > 33333333333333333333.336", True),
    ],
)
def test_a_literal_keeps_its_digits(text, value):
    assert Expression(text, {}).value(Scope("", {}, {}, None)) == value


@given(decimals)
def test_an_event_is_known_by_the_digest_of_its_doubles_as_stored_flows_have_it(amount):
    raw = payment(1, amount)
    near = json.loads(raw)["data"]["amount"]
    near = int(near) if near == int(near) and abs(near) <= 2**53 else near

    assert read_event(raw)[0].digest == sha256(msgspec.json.encode({"amount": near, "n": 1})).hexdigest()[:32]


@pytest.mark.parametrize("written", ["1e-999999999", "1e999", "0." + "1" * 500, "1e-" + "9" * 30])
def test_a_number_past_the_limits_is_refused(written):
    _, refusal = read_event(b'{"id": "e", "type": "m", "data": {"amount": %b}}' % written.encode())

    assert "data.amount is not a finite number of up to 400 digits" in refusal.detail


def test_the_client_sends_a_decimal_with_all_its_digits():
    ((body,),) = _batches([Event("e", "m", {"amounts": amounts(20)})])

    assert exactly(body)["data"]["amounts"] == amounts(20)


def test_digits_go_from_an_event_and_a_fact_through_a_grant_to_a_statement_and_a_record(pipeline):
    column = "TEXT" if pipeline.crm.url.startswith("sqlite") else "NUMERIC"
    sent, fees = amounts(30), amounts(30, seed=2)
    pipeline.crm.run(f"CREATE TABLE fees (n INTEGER, fee {column})")
    pipeline.crm.run(f"CREATE TABLE paid (n INTEGER, amount {column})")
    pipeline.crm.run("INSERT INTO fees VALUES " + ", ".join(f"({n}, '{fee:f}')" for n, fee in enumerate(fees)))
    fact = {"database": "crm", "sql": "SELECT fee FROM fees WHERE n = :n", "with": {"n": "event.n"}}
    run = {"database": "crm", "sql": "INSERT INTO paid VALUES (:n, :amount)"}
    run["with"] = {"n": "event.n", "amount": "params.amount"}
    pipeline.apply(**paying(run, "event.amount + double(facts.f.fee)", facts={"f": fact}))

    records = pipeline.decide(*(payment(n, amount) for n, amount in enumerate(sent)))

    due = [amount + fee for amount, fee in zip(sent, fees, strict=True)]
    assert [Decimal(amount) for (amount,) in pipeline.crm.run("SELECT amount FROM paid ORDER BY n")] == due
    published = [exactly(encode(record)) for record in records]
    assert [(each["event"]["amount"], each["params"]["amount"]) for each in published] == list(
        zip(sent, due, strict=True)
    )


def test_digits_go_from_an_api_through_a_persons_approval_to_a_webhook(pipeline, api):
    sent = amounts(8)
    api.answers(lambda request: b'{"fee": 0.000000000000000000001}')
    keys = paying(
        hook(api), "event.amount + facts.f.fee", facts={"f": {"http": {"connection": "desk", "path": "/fee"}}}
    )
    keys["actions"]["pay"]["needs_approval"] = "true"
    pipeline.apply(settings=desk(api), **keys)

    for record in pipeline.decide(*(payment(n, amount) for n, amount in enumerate(sent))):
        assert pipeline.answer(record, "approve").status == "executed"

    bodies = [exactly(each.content) for each in api.requests if each.method == "POST"]
    assert [(each["event"]["amount"], each["params"]["amount"]) for each in bodies] == [
        (amount, amount + Decimal("1e-21")) for amount in sent
    ]


@pytest.mark.parametrize("form", ["{:f}", '"{:f}"'])
@pytest.mark.parametrize("name", ["in.csv", "in.jsonl", "in.json"])
def test_digits_go_from_a_file_to_the_commands_output(airlock, tmp_path, name, form):
    sent = amounts(40)
    flat = [f'{{"id": "e{n}", "n": {n}, "amount": {form.format(amount)}}}' for n, amount in enumerate(sent)]
    rows = [f"e{n},{n},{form.format(amount)}" for n, amount in enumerate(sent)]
    texts = {"in.csv": "\n".join(["id,n,amount", *rows]), "in.jsonl": "\n".join(flat), "in.json": f"[{','.join(flat)}]"}
    (tmp_path / name).write_text(texts[name])
    agent = {key: value for key, value in paying(amount="event.amount + 0.01").items() if value}
    write_tenant(tmp_path / "contracts/acme", {"a.yaml": agent | {"handles": ["message"]}})

    printed = airlock("run", name, "--contracts", "contracts", "--json").stdout

    assert [exactly(line)["params"]["amount"] for line in printed.splitlines()] == [each + CENT for each in sent]


def test_digits_come_from_debezium_and_avro(embedded, api):
    sent = [amount.quantize(Decimal("1e-18")) for amount in amounts(20)]
    column = {"type": "bytes", "logicalType": "decimal", "precision": 60, "scale": 18}
    schema = {
        "type": "record",
        "name": "P",
        "fields": [{"name": "n", "type": "long"}, {"name": "amount", "type": column}],
    }
    api.answers(lambda _: {"schema": json.dumps(schema)})
    common = {"topic": "t", "start": "now", "type": "message"}
    sources = {"avro": common | {"format": "json", "id": "n", "registry": "desk"}}
    sources["cdc"] = common | {"topic": "u", "format": "debezium", "decimals": {"amount": 18}}
    embedded.apply(settings=desk(api) | {"sources": sources}, **paying(handles=["message", "message.created"]))

    def read(source, raw):
        message = Message(Channel.EVENTS, "acme", "", raw, origin=Origin(source))
        feed = Source("acme", source, sources[source]["topic"], embedded.now(), None)
        (translated,) = embedded.app.intake.translator.of_a_source(feed, [message])
        return exactly(
            encode(arrive(embedded.app.contract_cache.tenant("acme"), translated, embedded.now()).flow.event.data)
        )

    for amount in sent:
        fastavro.schemaless_writer(body := io.BytesIO(), schema, {"n": 1, "amount": amount})
        packed = base64.b64encode(int(amount.scaleb(18)).to_bytes(32, signed=True)).decode()
        change = json.dumps({"op": "c", "after": {"n": 1, "amount": packed}}).encode()
        assert read("avro", b"\0\0\0\0\1" + body.getvalue())["amount"] == read("cdc", change)["amount"] == amount


LIMIT = Decimal("12345678901234567890123456789012345.67")


def with_limit(pipeline, **keys):
    """The contract is written as text, since the tests' own YAML writer has only floats."""
    agent = {key: value for key, value in paying(**keys).items() if value} | {"handles": ["message"]}
    pipeline.apply(files={"support.yaml": json.dumps(agent).replace('"LIMIT"', str(LIMIT))})


def test_a_bound_holds_to_the_last_digit(embedded):
    with_limit(embedded, bounds={"maximum": "LIMIT"})

    assert outcomes(embedded.decide(payment(1, LIMIT), payment(2, LIMIT + CENT))) == ["executed", "CONTRACT_VIOLATION"]


def test_a_cap_holds_to_the_last_digit(bench):
    with_limit(bench, caps=[{"name": "all", "sum": "amount", "at_most": "LIMIT", "per": "1h"}])

    decided = [bench.decide(payment(n, amount))[0] for n, amount in enumerate([LIMIT - CENT, CENT, CENT])]

    assert outcomes(decided) == ["executed", "executed", "CAP_REACHED"]


def test_a_monitors_sum_trips_on_the_last_digit(embedded):
    with_limit(embedded, monitors=[{"name": "all", "sum": "amount", "above": "LIMIT", "window": "1h"}])

    embedded.decide(payment(1, LIMIT - CENT), payment(2, CENT))
    assert embedded.breaker().state == "closed"

    embedded.decide(payment(3, CENT))
    assert (embedded.breaker().value, embedded.breaker().threshold) == (LIMIT + CENT, LIMIT)
    assert f"{LIMIT + CENT:,}" in embedded.breaker().detail
    assert [alert.value for alert in embedded.sounded()] == [LIMIT + CENT]


@pytest.mark.parametrize("sql", ["INSERT INTO paid (amount) VALUES (:amount)", "UPDATE paid SET note = :amount + 1"])
def test_sqlite_is_never_given_a_number_that_it_would_round(embedded, sql):
    embedded.crm.run("CREATE TABLE paid (note TEXT, amount DECIMAL(38, 2))")
    embedded.apply(**paying({"database": "crm", "sql": sql, "with": {"amount": "params.amount"}}))

    (record,) = embedded.decide(payment(1, LIMIT))

    assert (record.reason, embedded.crm.run("SELECT * FROM paid")) == ("EXECUTION_FAILED", [])
    assert "SQLite would round :amount" in record.detail
