"""Keeps what this release stores, for later ones to open: `python -m tests.releases.keep NAME`."""

import json
import os
import sqlite3
import sys
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from airlock.cli import logs
from airlock.flow.message import encode
from airlock.settings import Settings
from tests.releases import busy
from tests.support.pipeline import Pipeline
from tests.support.scripted import ScriptedModel
from tests.support.server import Api
from tests.support.shop import CREEP, claim, event

GRANT_KEY = "a-key-for-kept-data"
REPEATED = claim(500, id="executed", order="taken")


def fill(pipeline):
    """A flow with each status, and one on its way to each stage of the rule path."""
    pipeline.apply(monitors=[CREEP], files={"tenant.yaml": {"databases": {"crm": "${CRM}"}}})
    records = pipeline.decide(
        REPEATED, claim(3_000, id="escalated", customer="c2"), event("dead") | {"type": "complaint"}
    )
    stages = {"router": pipeline.admitted, "gate": pipeline.proposed, "executor": pipeline.granted}
    in_flight = {stage: take(claim(100, id=stage))[0] for stage, take in stages.items()}
    pipeline.trip()
    return records + pipeline.decide(claim(200, id="held")), in_flight


@contextmanager
def pipeline_in_scratch():
    with TemporaryDirectory() as scratch:
        folder, os.environ["CRM"] = Path(scratch), f"sqlite:///{scratch}/crm.db"
        settings = Settings(state=folder / "state", grant_keys=GRANT_KEY)
        with Pipeline(settings, folder / "contracts", os.environ["CRM"]) as pipeline:
            yield pipeline


def store_of(pipeline):
    with closing(sqlite3.connect(pipeline.settings.state / "store.db")) as store:
        store.execute("BEGIN")  # one snapshot, whatever the services do meanwhile
        return "\n".join(store.iterdump())


def log_of(pipeline):
    log, statements = pipeline.app.log.open(), []
    for (table,) in log.query("SHOW TABLES").result_rows:
        rows = log.raw_query(f"SELECT * FROM {table}", fmt="Values").decode()
        statements.append(log.query(f"SHOW CREATE TABLE {table}").first_row[0].replace("airlock.", "", 1))
        statements.append(f"INSERT INTO {table} VALUES {rows}")
    return ";\n".join(statements) + ";"


def main(name):
    logs.for_a_command()
    (kept := Path(__file__).with_name(name)).mkdir()
    with pipeline_in_scratch() as pipeline:
        records, in_flight = fill(pipeline)
        messages = json.dumps(json.loads(encode({"decisions": records, **in_flight})), indent=1)
        files = {"messages.json": messages, "log.sql": log_of(pipeline), "store.sql": store_of(pipeline)}
    with ScriptedModel() as llm, Api() as api:
        os.environ.update(busy.variables(llm, api))
        with pipeline_in_scratch() as pipeline:
            files |= {"busy.json": json.dumps(busy.fill(pipeline, llm, api), indent=1), "busy.sql": store_of(pipeline)}
    for file, text in files.items():
        (kept / file).write_text(text + "\n")


if __name__ == "__main__":
    main(sys.argv[1])
