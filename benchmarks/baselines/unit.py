"""The benchmark's decision in plain Python, for the engines that Airlock is compared with.

They run in an environment of their own, made from requirements.txt, as `python ENGINE.py DATABASE WARM_UP EVENTS`.
"""

import gc
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from pydantic import BaseModel


class LateOrder(BaseModel):
    order_id: str
    customer_id: str
    text: str
    days_late: int
    fee_cents: int


class Event(BaseModel):
    id: str
    type: Literal["order.late"]
    data: LateOrder


def refund_due(order: LateOrder) -> int | None:
    """The three rules in order, then the bound and the require."""
    words = order.text.lower()
    if "chargeback" in words or "my lawyer" in words or order.days_late > 60 or order.days_late < 3:
        return None
    cents = order.fee_cents
    return cents if 1 <= cents <= 1500 and cents <= order.fee_cents else None


def decide_files(decide: Callable[[Event], object]) -> None:
    """Pause after each file, so that the caller can leave start-up out of its measure."""
    gc.set_threshold(100_000)  # as Airlock does
    for file, then in zip(sys.argv[2:], ("ready", "done"), strict=True):
        for line in Path(file).read_bytes().splitlines():
            decide(Event.model_validate_json(line))
        print(then, flush=True)
        sys.stdin.readline()
