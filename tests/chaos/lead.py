"""Watches, from the outside, how far each tenant's effects get ahead of the log."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from clickhouse_connect.driver.exceptions import ClickHouseError
from sqlalchemy.exc import OperationalError

_LOGGED = """
    SELECT tenant, uniqExact(dfid) FROM decisions
    WHERE status = 'executed' OR reason = 'OUTCOME_UNKNOWN' GROUP BY tenant
"""


@contextmanager
def watching(effects, log):
    """Yields each tenant's greatest lead so far. `effects` counts them by tenant, and `log` makes a client.

    The effects are counted first, so a lead is never overstated.
    """
    leads, is_over = Counter(), threading.Event()

    def watch():
        client = log()
        while not is_over.wait(0.5):
            with suppress(ClickHouseError, OperationalError):  # one of the two is down
                leads.update(effects() - Counter(dict(client.query(_LOGGED).result_rows)) - leads)

    with ThreadPoolExecutor(1) as thread:
        watcher = thread.submit(watch)
        try:
            yield leads
        finally:
            is_over.set()
    watcher.result()  # a watcher that had failed would have seen no lead
