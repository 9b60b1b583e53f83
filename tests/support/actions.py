"""The shop's refund with other ways to run, and functions for `python` actions to call."""

import os
import time
from pathlib import Path
from unittest.mock import patch

import pytest

from airlock import NoEffect
from tests.support.shop import REFUND

SECRET = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"
CALL = {"connection": "desk", "path": "/orders/{event.order}/refunds", "body": {"cents": "params.cents"}}


def running(run, **keys):
    return {"refund": REFUND | {"run": run} | keys, "thank": {}}


def hook(api, **keys):
    return {"webhook": f"{api.url}/hook", "secret": SECRET} | keys


def desk(api, **keys):
    return {"connections": {"desk": {"base_url": f"{api.url}/v2"} | keys}}


def die_in_the_claim(pipeline, granted):
    """After all of its writes, and before its commit."""
    with (
        patch("airlock.adapters.store.waiting.keep_each", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        pipeline.handle("executor", granted)


def note(decision):
    with Path(os.environ["NOTES"]).open("a") as notes:
        notes.write(f"{decision['dfid']}\n")


def as_told(decision):
    match decision["event"]["text"]:
        case "refuse":
            raise NoEffect("the account is closed")
        case "raise":
            raise RuntimeError("half done")
        case "exit":
            raise SystemExit(1)
        case "hang":
            time.sleep(5)
        case "object":
            return object()
    return {"paid": decision["params"].pop("cents")}


async def later(decision):
    return [decision["action"]]
