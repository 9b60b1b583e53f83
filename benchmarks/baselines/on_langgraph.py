"""LangGraph with its SQLite checkpointer: a graph of one node, a thread for each event, saved only at exit.

That is its cheapest durable form. A crash before the exit repeats the insert.
"""

import sqlite3
import sys
from typing import TypedDict

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph
from unit import Event, LateOrder, decide_files, refund_due

shop = sqlite3.connect(file := sys.argv[1].removeprefix("sqlite:///"), isolation_level=None)
shop.execute("PRAGMA journal_mode=WAL")


class State(TypedDict, total=False):
    order: LateOrder
    cents: int | None


def refund(state: State) -> State:
    if cents := refund_due(order := state["order"]):
        shop.execute("INSERT INTO refunds (order_id, cents) VALUES (?, ?)", (order.order_id, cents))
    return {"cents": cents}


def decide(event: Event) -> None:
    graph.invoke({"order": event.data}, {"configurable": {"thread_id": event.id}}, durability="exit")


with SqliteSaver.from_conn_string(f"{file}.checkpoints") as checkpoints:
    graph = StateGraph(State).add_node(refund).add_edge(START, "refund").compile(checkpoints)
    decide_files(decide)
