"""Keeps what this release stores, for later ones to open: `python -m tests.releases.keep NAME`."""

import json
import os
import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from airlock.cli import logs
from airlock.flow.message import encode
from airlock.settings import Settings
from tests.support.pipeline import Pipeline
from tests.support.shop import CREEP, claim, event

GRANT_KEY = "a-key-for-kept-data"
REPEATED = claim(500, id="executed", order="taken")


def fill(pipeline):
    """A flow in each state that outlasts a process, and one on its way to each stage."""
    pipeline.apply(monitors=[CREEP], files={"tenant.yaml": {"databases": {"crm": "${CRM}"}}})
    records = pipeline.decide(
        REPEATED, claim(3_000, id="escalated", customer="c2"), event("dead") | {"type": "complaint"}
    )
    stages = {"router": pipeline.admitted, "gate": pipeline.proposed, "executor": pipeline.granted}
    in_flight = {stage: take(claim(100, id=stage))[0] for stage, take in stages.items()}
    pipeline.trip()
    return records + pipeline.decide(claim(200, id="held")), in_flight


def main(name):
    logs.for_a_command()
    (kept := Path(__file__).with_name(name)).mkdir()
    with TemporaryDirectory() as scratch:
        folder, os.environ["CRM"] = Path(scratch), f"sqlite:///{scratch}/crm.db"
        settings = Settings(state=folder / "state", grant_keys=GRANT_KEY)
        with Pipeline(settings, folder / "contracts", os.environ["CRM"]) as pipeline:
            records, in_flight = fill(pipeline)
            log, statements = pipeline.app.log.open(), []
            for (table,) in log.query("SHOW TABLES").result_rows:
                statements.append(log.query(f"SHOW CREATE TABLE {table}").first_row[0].replace("airlock.", "", 1))
                statements.append(
                    f"INSERT INTO {table} VALUES {log.raw_query(f'SELECT * FROM {table}', fmt='Values').decode()}"
                )
        with closing(sqlite3.connect(folder / "state" / "store.db")) as store:
            (kept / "store.sql").write_text("\n".join(store.iterdump()) + "\n")
    (kept / "log.sql").write_text(";\n".join(statements) + ";\n")
    (kept / "messages.json").write_text(
        json.dumps(json.loads(encode({"decisions": records, **in_flight})), indent=1) + "\n"
    )


if __name__ == "__main__":
    main(sys.argv[1])
