"""SIGKILL at each boundary, for each kind of slow action."""

import json
import signal
import sys

import pytest

from tests.support import shop
from tests.support.actions import desk, hook
from tests.support.pipeline import outcomes
from tests.testbed import ROOT

# The tries that reach its target, and the end: for an action that is idempotent, and for one that is not.
EXPECTED = {
    "before the claim": ((1, "executed"), (1, "executed")),
    "after the claim": ((1, "executed"), (0, "OUTCOME_UNKNOWN")),
    "after the effect": ((2, "executed"), (1, "OUTCOME_UNKNOWN")),
    "before publishing": ((1, "executed"), (1, "executed")),
}


@pytest.mark.parametrize("boundary", EXPECTED)
def test_an_idempotent_action_is_finished_and_no_other_is_ever_sent_twice(
    embedded, airlock, api, monkeypatch, boundary
):
    notes, topic = airlock.folder / "notes", embedded.settings.state / "topics" / "out.jsonl"
    monkeypatch.setenv("NOTES", str(notes))
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    kinds = [hook(api), {"http": {"connection": "desk", "path": "/x"}}, {"python": "tests.support.actions:note"}]
    runs = [{"topic": "out"}, *(run | {"idempotent": True} for run in kinds), *kinds]
    rules = [{"name": f"r{n}", "when": f"event.cents == {n}", "action": f"a{n}"} for n in range(len(runs))]
    embedded.apply(
        settings=desk(api), actions={f"a{n}": {"run": run} for n, run in enumerate(runs)}, rules=rules, evidence=[]
    )
    events = [shop.claim(n) for n in range(len(runs))]
    embedded.stop()
    airlock.use({"state": embedded.settings.state, "clickhouse_url": embedded.settings.clickhouse_url})

    dying = ["-m", "tests.support.dying", boundary, len(runs), "run", airlock.write_events(events)]
    airlock(*dying, program=sys.executable, status=-signal.SIGKILL)
    embedded.restart()
    records = embedded.decide(*events)

    tries = [request.headers["idempotency-key"] for request in api.requests] + notes.read_text().split()
    tries += [json.loads(line)["dfid"] for line in topic.read_text().splitlines()]
    idempotent, other = EXPECTED[boundary]
    ends = [(tries.count(record.dfid), end) for record, end in zip(records, outcomes(records), strict=True)]
    assert ends == [idempotent] * 4 + [other] * 3
    assert len(embedded.logged()) == len(runs)
