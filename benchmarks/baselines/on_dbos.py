"""DBOS on PostgreSQL: one workflow of one step for each event.

The insert is a plain step, DBOS's cheapest form, which a crash can repeat. The rules are deterministic, so they need
no step of their own. Workflows are called one at a time: a queue adds writes, and threads save time but no CPU.
"""

import sys

import psycopg
from dbos import DBOS, SetWorkflowID
from unit import Event, LateOrder, decide_files, refund_due

DBOS(
    config={
        "name": "airlock-baseline",
        "system_database_url": sys.argv[1],
        "db_engine_kwargs": {"pool_pre_ping": False},  # saves a round trip at each use of the pool
        "enable_otlp": False,
        "log_level": "ERROR",
    }
)
shop = psycopg.connect(sys.argv[1], autocommit=True)


@DBOS.step()
def refund(order_id: str, cents: int) -> None:
    shop.execute("INSERT INTO refunds (order_id, cents) VALUES (%s, %s)", (order_id, cents))


@DBOS.workflow()
def workflow(order: LateOrder) -> int | None:
    if cents := refund_due(order):
        refund(order.order_id, cents)
    return cents


def decide(event: Event) -> None:
    with SetWorkflowID(event.id):
        workflow(event.data)


DBOS.launch()
decide_files(decide)
DBOS.destroy()
