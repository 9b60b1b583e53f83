"""`provider: python`. The functions are made up, and each runs in a real process."""

import asyncio
import json
import os
from pathlib import Path

import pytest

from airlock.adapters.models.function_process import FunctionFailed
from airlock.contract.problems import ContractError
from airlock.contract.tenant_keys.models import PythonModel
from airlock.pipeline.proposer.functions import ModelFunction
from tests.support import shop
from tests.support.pipeline import outcomes
from tests.support.scripted import act
from tests.support.shop import AGENT, event
from tests.testbed.waiting import wait_until

RISK = """
import json, os, re
from decimal import Decimal
from pathlib import Path

HERE = Path(__file__).parent

def decide(events):
    "Each event's text is the Python expression of its result."
    print("scoring")
    with open(HERE / "calls", "a") as calls:
        print(json.dumps([os.getpid(), events]), file=calls)
    return [eval(each["text"]) for each in events]

def thank(confidence=None):
    return {"action": "thank", "confidence": confidence}

def once_mended():
    return thank(len((HERE / "mended").read_text()))

def hang():
    re.match("(a+)+$", "a" * 99 + "b")  # it keeps the GIL

def too_many(events):
    return [thank(1)] * (len(events) + 1)

def dropping(events):
    return [thank(1) for each in events if each["text"]]

async def later(events):
    return [thank(1) for _ in events]
"""


@pytest.fixture
def calls(tmp_path, monkeypatch):
    """Puts the module on the path, and gives the process id and the events of each call so far."""
    (tmp_path / "risk.py").write_text(RISK)
    (file := tmp_path / "calls").touch()
    monkeypatch.syspath_prepend(tmp_path)
    return lambda: [json.loads(line) for line in file.read_text().splitlines()]


def risk(function="decide", **keys):
    return {"risk": {"provider": "python", "model": f"risk:{function}"} | keys}


def saying(*results, **data):
    return [event(text=str(result), **data) for result in results]


def refund(cents, **more):
    return {"action": "refund", "params": {"cents": cents}} | more


def test_it_is_asked_once_and_its_proposals_pass_the_gate(embedded, calls):
    embedded.apply_models(risk(min_confidence=0.8))
    sure = refund(100, confidence=0.8, reason="A low score.")

    paid, over, unsure, silent, none = embedded.decide(
        *saying(sure, order="a"), *saying(refund(1500, confidence=1), "thank(0.79)", "thank()", None, order="b")
    )

    assert outcomes([paid, over, unsure, silent, none]) == [
        *("executed", "FACT_VIOLATION", "DISAGREEMENT", "DISAGREEMENT", "UNROUTED")
    ]
    assert embedded.crm.run("SELECT order_id, cents FROM refunds") == [("a", 100)]
    assert sum(len(events) for _, events in calls()) == 5
    assert (paid.decided_by, paid.model, paid.model_calls, paid.cost_usd) == ("model", "risk", 1, 0)
    assert [(s.model_id, s.confidence, s.reason) for s in paid.samples] == [("risk:decide", 0.8, "A low score.")]
    assert (unsure.action, "confidence is 0.79, and it takes 0.8" in unsure.detail) == ("thank", True)
    assert "it gave no confidence" in silent.detail


def test_a_malformed_result_goes_to_a_person_and_is_not_asked_for_again(embedded, calls):
    tip = {"params": {"usd": {"type": "number", "default": 5}}}
    embedded.apply_models(risk(), actions=AGENT["actions"] | {"tip": tip})
    faults = {
        "thank(float('nan'))": "confidence is not a finite number",
        "thank(87)": "87, is not a number from 0 to 1",
        "thank(True)": "True, is not a number",
        "'thank'": "it is str, and not a dict or None",
        "{}": 'no "action"',
        "{'action': 'thnak'}": "did you mean thank?",
        "{'action': 'tip', 'params': {'usd': float('nan')}}": "params.usd is not a finite number",
        "{'action': 'tip', 'params': {'usd': {1}}}": "params holds a set",
        str(refund(9000)): "greater than the maximum",
    }
    exact = "{'action': 'tip', 'params': {'usd': Decimal('0.12345678901234567891')}}"

    *records, good = embedded.decide(*saying(*faults, exact))

    assert [(r.reason, said in r.detail) for r, said in zip(records, faults.values(), strict=True)] == [
        ("REASONING_EXHAUSTION", True)
    ] * len(faults)
    assert (good.status, str(good.params["usd"])) == ("executed", "0.12345678901234567891")
    assert sum(len(events) for _, events in calls()) == len(faults) + 1


def test_it_sees_only_what_any_model_sees_and_its_doubt_goes_to_the_next(embedded, calls, llm):
    llm.answers(act("thank"))
    fields = AGENT["event"] | {"card": {"type": "string", "private": True}}
    embedded.apply_models(risk(min_confidence=0.5) | {"large": llm.model()}, event=fields)

    (record,) = embedded.decide(event(text="thank(0.1)", card="4111", undeclared="x"))

    assert (record.status, record.model, record.model_calls) == ("executed", "large", 4)
    assert calls()[0][1] == [{"text": "thank(0.1)", "customer": "c1"}]


def test_as_evidence_it_must_agree_and_sees_no_prohibited_field(embedded, calls, llm):
    values = {
        "objective": "Be kind.",
        "criteria": {"polite": {}},
        "prohibited": ["event.order"],
        "then": [{"min_score": 0, "action": "thank"}],
    }
    embedded.apply_models(
        risk(min_confidence=0.5) | {"large": llm.model()},
        judgment={"models": ["large"]},
        values=values,
        actions={"thank": {}, "block": {}},
        rules=[{"name": "all", "when": "true", "action": "thank"}],
        evidence=[{"name": "fraud", "agrees_with": {"model": "risk"}, "proposed_by": ["rule"]}],
    )

    records = embedded.decide(*saying("thank(0.9)", "thank(0.1)", {"action": "block"}, 7, order="o"))

    assert outcomes(records) == ["executed", "EVIDENCE_UNKNOWN", "EVIDENCE_CONFLICT", "EVIDENCE_UNKNOWN"]
    assert {key for _, events in calls() for each in events for key in each} == {"text", "customer"}


def test_an_exception_holds_only_its_own_flow_until_it_is_mended(embedded, calls, tmp_path):
    embedded.apply_models(risk())
    embedded.stop_the_clock()

    records = embedded.decide(*saying("thank()", "once_mended()", "thank()"))

    assert outcomes(records) == ["executed", "MODEL_UNAVAILABLE", "executed"]
    assert "risk:decide raised FileNotFoundError at risk.py:" in records[1].detail
    assert [(each.kind, "mended" in each.detail) for each in embedded.sounded()] == [("model.unavailable", False)]

    (tmp_path / "mended").write_text("x")
    embedded.pass_time(minutes=10)
    assert outcomes(embedded.moved_on(records[1])) == ["executed"]


@pytest.mark.parametrize(
    ("function", "cause"),
    [("too_many", "returned a list of 2 for a list of 1"), ("absent", "cannot be imported from PYTHONPATH")],
)
def test_a_function_that_cannot_be_used_holds_the_flow(embedded, calls, function, cause):
    embedded.apply_models(risk(function))

    (record,) = embedded.decide(event())

    assert (record.status, record.reason, cause in record.detail) == ("held", "MODEL_UNAVAILABLE", True)


def model(function="decide", timeout=600):
    return ModelFunction(PythonModel("risk", f"risk:{function}", None, timeout))


async def ask(function, *texts):
    asked = (function.ask(text, {"text": text}) for text in texts)
    found = await asyncio.gather(*asked, return_exceptions=True)
    return [str(each) if isinstance(each, FunctionFailed) else each.result for each in found]


def is_alive(pid):
    return Path(f"/proc/{pid}").exists()


def test_a_function_that_hangs_holds_up_no_other_and_ends_with_its_model(calls):
    async def run():
        stuck, other = model(), model("later")
        hanging = asyncio.create_task(ask(stuck, "hang()"))
        await asyncio.to_thread(wait_until, calls, "the call")
        assert await ask(other, "") == [{"action": "thank", "confidence": 1}]
        assert not hanging.done()
        await asyncio.gather(stuck.close(), other.close(), hanging)

    asyncio.run(run())

    assert not is_alive(calls()[0][0])


def test_at_the_time_out_its_process_is_ended(calls):
    assert asyncio.run(ask(model(timeout=0.2), "hang()")) == ["risk:decide had not returned after 0.2 s"]
    assert not any(is_alive(pid) for pid, _ in calls())


def test_events_go_in_one_batch_and_one_that_crashes_the_process_is_singled_out_on_retries(calls):
    async def run():
        function, texts = model(), ["None", "os._exit(3)", "(None)"]
        tries = [await ask(function, *texts), await ask(function, *texts), await ask(function, *texts[1:])]
        await function.close()
        return tries

    crash = "the process of risk:decide ended with status 3"
    assert asyncio.run(run()) == [[crash] * 3, [None, crash, crash], [crash, None]]
    assert len(calls()[0][1]) == 3


def test_an_event_that_the_function_leaves_out_holds_no_other(calls):
    async def run():
        function = model("dropping")
        results = await ask(function, "a", "", "b")
        await function.close()
        return results

    thanks = {"action": "thank", "confidence": 1}
    assert asyncio.run(run()) == [thanks, "risk:dropping returned a list of 0 for a list of 1", thanks]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"model": "risk.decide"}, "write a python model as module:function"),
        ({"temperature": 1}, "temperature has no meaning for the provider python"),
        ({"provider": "openai", "min_confidence": 0.5}, "min_confidence has no meaning for the provider openai"),
    ],
)
def test_a_wrong_entry_is_a_contract_error(embedded, keys, message):
    with pytest.raises(ContractError, match=message):
        embedded.apply_models(risk(**keys))


@pytest.mark.long
def test_check_eval_and_replay_take_it(airlock, calls, tmp_path):
    def contract(**keys):
        agent = {"handles": ["message"], "event": {"text": {"type": "string"}}, "actions": {"thank": {}}}
        case = {"name": "unsure", "event": {"text": "x"}, "expect": {"reason": "DISAGREEMENT"}}
        files = {
            "tenant.yaml": {"models": risk(**keys)},
            "a.yaml": agent | {"judgment": {"models": ["risk"]}},
            "a.cases.yaml": {"cases": [case | {"answers": {"action": "thank", "confidence": 0.1}}]},
        }
        shop.write_tenant(airlock.folder / "contracts" / "acme", files)

    airlock.env["PYTHONPATH"] = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    (airlock.folder / "events.csv").write_text("id,text,expected\n1,thank(0.9),thank\n2,thank(0.6),thank\n")
    contract(min_confidence=0.5)

    assert "risk:decide was imported, and not called" in airlock("check", "--connect").stdout
    assert not calls()
    airlock("test")
    assert json.loads(airlock("eval", "events.csv", "--contracts", "contracts", "--json").stdout)["automated"] == 1
    airlock("run", "events.csv", "--contracts", "contracts")
    asked = len(calls())
    contract(min_confidence=0.7)
    assert airlock("replay", "--contracts", "contracts").stdout.count("DISAGREEMENT")
    assert len(calls()) == asked
