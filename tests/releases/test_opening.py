"""What an earlier release stored opens whole, and its flows go on."""

import json
import time
from datetime import datetime
from pathlib import Path

import pytest

from airlock.domain.message import Channel, Message
from airlock.domain.selection import Selection
from airlock.operations.dead import Redrive, redrive
from airlock.operations.decisions import search
from airlock.settings import Settings
from tests.releases import busy
from tests.releases.dumps import restore_log, restore_store
from tests.releases.loading import GRANT_KEY
from tests.support.pipeline import Pipeline, outcomes
from tests.support.scripted import act
from tests.support.shop import claim, event

KEPT = sorted(each.parent for each in Path(__file__).parent.glob("*/store.sql"))


@pytest.fixture
def settings(tmp_path, clickhouse_server):
    return Settings(state=tmp_path / "state", clickhouse_url=clickhouse_server.new_database(), grant_keys=GRANT_KEY)


def message(channel, kept):
    return Message(channel, "acme", "", json.dumps(kept).encode())


def restore(kept, settings):
    restore_store(kept / "store.sql", settings)
    restore_log(kept / "log.sql", settings)
    return json.loads((kept / "messages.json").read_text())


@pytest.mark.parametrize("kept", KEPT, ids=lambda folder: folder.name)
def test_its_store_its_log_and_its_messages_in_flight(kept, settings, tmp_path, monkeypatch):
    messages = restore(kept, settings)
    monkeypatch.setenv("CRM", crm := f"sqlite:///{tmp_path}/crm.db")
    published = [message(Channel.DECISIONS, each).record() for each in messages.pop("decisions")]
    executed, escalated, dead, held = published

    with Pipeline(settings, tmp_path / "contracts", crm) as pipeline:
        pipeline.pass_time(seconds=(held.at - datetime.now(held.at.tzinfo)).total_seconds())
        pipeline.restart()
        assert pipeline.records([each.dfid for each in published]) == published
        assert (pipeline.waiting(), pipeline.breaker().state) == ([escalated], "open")
        assert pipeline.ask(search, "acme", Selection(text="taken")).records == [executed]
        assert pipeline.decide(claim(500, id="executed", order="taken")) == [executed]

        pipeline.reset()
        going_on = pipeline.moved_on(held) + pipeline.decide(claim(order="taken"))
        for stage, sent in messages.items():
            going_on += pipeline.finish(stage, [message(Channel(stage), sent).flow()])
        going_on.append(pipeline.answer(escalated, "approve"))
        assert outcomes(going_on) == ["executed", "ALREADY_DONE", *["executed"] * 4]
        assert sorted(cents for _, cents in pipeline.crm.refunds()) == [100, 100, 100, 200, 3_000]
        assert pipeline.ask(redrive, "acme", Redrive()).still_dead == {dead.reason: 1}


@pytest.mark.parametrize("kept", [each for each in KEPT if (each / "busy.sql").exists()], ids=lambda each: each.name)
def test_the_work_that_it_was_killed_in(kept, settings, tmp_path, llm, api, monkeypatch):
    restore_store(kept / "busy.sql", settings)
    left = json.loads((kept / "busy.json").read_text())
    for name, value in busy.variables(llm, api).items():
        monkeypatch.setenv(name, value)
    llm.answers(act("track"))

    with Pipeline(settings, tmp_path / "contracts", f"sqlite:///{tmp_path}/crm.db") as pipeline:
        pipeline.pass_time(seconds=left["at"] - time.time() + 1)
        pipeline.restart()
        on_its_way = message(Channel.PROPOSER, left["proposer"]).flow()

        records = pipeline.records(left["dfids"]) + pipeline.finish("proposer", [on_its_way])
        learned, capped = pipeline.decide(event("n1", text="Where is my parcel?"), event("n2", text="A locker too"))

        assert outcomes(records) == ["OUTCOME_UNKNOWN", "executed", "executed", "executed"]
        assert (len(api.requests), len(llm.requests)) == (0, 2)
        assert (learned.action, learned.decided_by, capped.reason) == ("track", "rule", "CAP_REACHED")
        assert pipeline.app.operations.access.key(left["key"]).tenant == "acme"
