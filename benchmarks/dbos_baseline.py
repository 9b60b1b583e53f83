"""The benchmark's decision on DBOS: one workflow of one step per event.

Run it in an environment made from requirements-dbos.txt, on a database that has the refunds table:

    python benchmarks/dbos_baseline.py POSTGRES_URL EVENTS.jsonl [--transaction]

The insert is a plain step, DBOS's cheapest form, which a crash can repeat. With --transaction it is a
datasource transaction, which happens exactly once and costs more.

So that the caller can leave start-up out of what it measures, this warms up, prints `ready`, waits for a
line on stdin, decides the file, prints `done`, and exits when stdin closes.
"""

import argparse
import sys
import uuid
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal

import psycopg
from dbos import DBOS, SetWorkflowID, SQLAlchemyDatasource
from pydantic import BaseModel

WARM_UP_EVENTS = 50
INSERT_REFUND = "INSERT INTO refunds (order_id, cents) VALUES (%s, %s)"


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


def propose_refund(order: LateOrder) -> int | None:
    """The three rules, in order. Returns the cents to refund, if any."""
    words = order.text.lower()
    if "chargeback" in words or "my lawyer" in words:
        return None
    if order.days_late > 60:
        return None
    return order.fee_cents if order.days_late >= 3 else None


def refund_as_step(connection: psycopg.Connection) -> Callable[[str, int], None]:
    @DBOS.step()
    def refund(order_id: str, cents: int) -> None:
        connection.execute(INSERT_REFUND, (order_id, cents))

    return refund


def refund_as_transaction(url: str) -> Callable[[str, int], None]:
    database = SQLAlchemyDatasource.create(url)

    # A lone insert needs no more isolation than this; the default is SERIALIZABLE.
    @database.transaction(isolation_level="READ COMMITTED")
    def refund(order_id: str, cents: int) -> None:
        database.sql_session().connection().exec_driver_sql(INSERT_REFUND, (order_id, cents))

    return refund


def define_workflow(refund: Callable[[str, int], None]) -> Callable[[LateOrder], str]:
    # The rules are deterministic, so they need no step of their own and no checkpoint.
    @DBOS.workflow()
    def decide(order: LateOrder) -> str:
        cents = propose_refund(order)
        if cents is None:
            return "no action"
        if not (1 <= cents <= 1500 and cents <= order.fee_cents):
            return "refused"
        refund(order.order_id, cents)
        return "refunded"

    return decide


def decide_all(decide: Callable[[LateOrder], str], lines: Iterable[str | bytes]) -> None:
    # Called directly, one at a time: a queue adds writes, and threads save time but no CPU.
    for line in lines:
        event = Event.model_validate_json(line)
        with SetWorkflowID(event.id):
            decide(event.data)


def warm_up(decide: Callable[[LateOrder], str], connection: psycopg.Connection) -> None:
    name = f"warm-up-{uuid.uuid4().hex}"
    orders = [
        LateOrder(order_id=f"{name}-{n}", customer_id=name, text="Late.", days_late=4, fee_cents=499)
        for n in range(WARM_UP_EVENTS)
    ]
    decide_all(decide, (Event(id=o.order_id, type="order.late", data=o).model_dump_json() for o in orders))
    connection.execute("DELETE FROM refunds WHERE order_id LIKE %s", (f"{name}-%",))


def main() -> None:
    parser = argparse.ArgumentParser(description="Decide a file of events with DBOS.")
    parser.add_argument("postgres_url")
    parser.add_argument("events", type=Path)
    parser.add_argument("--transaction", action="store_true", help="insert exactly once")
    arguments = parser.parse_args()
    url = arguments.postgres_url
    lines = [line for line in arguments.events.read_bytes().splitlines() if line.strip()]

    DBOS(
        config={
            "name": "airlock-baseline",
            "system_database_url": url,
            "db_engine_kwargs": {"pool_pre_ping": False},  # saves a round trip at each use of the pool
            "enable_otlp": False,
            "log_level": "ERROR",
        }
    )
    connection = psycopg.connect(url, autocommit=True)
    refund = refund_as_transaction(url) if arguments.transaction else refund_as_step(connection)
    decide = define_workflow(refund)
    DBOS.launch()
    try:
        warm_up(decide, connection)
        print("ready", flush=True)
        if sys.stdin.readline():
            decide_all(decide, lines)
            print("done", flush=True)
            sys.stdin.read()
    finally:
        DBOS.destroy()
        connection.close()


if __name__ == "__main__":
    main()
