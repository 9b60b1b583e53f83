"""`airlock`, with a bug in each stage. While the file `bug-STAGE` exists, its first call fails, and one in five."""

import random
from functools import wraps
from itertools import count
from pathlib import Path

from airlock.actions import sql
from airlock.cli import main
from airlock.pipeline.executor import stage as executor
from airlock.pipeline.gate import stage as gate
from airlock.pipeline.intake import stage as intake
from airlock.pipeline.intake.jobs import admission
from airlock.pipeline.monitor import stage as monitor
from airlock.pipeline.proposer import cascade
from airlock.pipeline.router import stage as router

PLACES = [
    ("intake", intake, "arrive"),
    ("intake", admission, "arrive"),
    ("router", router, "route"),
    ("proposer", cascade, "consult"),
    ("gate", gate, "judge"),
    ("executor", executor, "prepare"),
    ("executor", sql, "_conclude"),  # after the effect
    ("monitor", monitor, "LogRow"),
]


def with_a_bug(stage, sound):
    calls = count()

    @wraps(sound, updated=())
    def faulty(*arguments, **keywords):
        if Path(f"bug-{stage}").exists() and (next(calls) == 0 or random.random() < 0.2):
            raise RuntimeError("an injected bug")
        return sound(*arguments, **keywords)

    return faulty


def run():
    for stage, module, name in PLACES:
        setattr(module, name, with_a_bug(stage, getattr(module, name)))
    main()


if __name__ == "__main__":
    run()
