"""Jobs that run beside one tenant's live events, and the operator who starts and steers them through the API."""

import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress

import httpx
from msgspec import to_builtins
from sqlalchemy.exc import OperationalError

from airlock.client import Client
from tests.chaos import workload
from tests.chaos.job_checker import JobEvidence
from tests.testbed.waiting import wait_until

STEADY, PAUSED, CANCELLED, LATE = NAMES = "steady", "paused", "cancelled", "late"
"""The last starts after the backup, so the restore loses its rows."""

KEY = "an-operators-key-for-tests-0123456789"

_SECONDS_FOR_A_FAULT = 15
_MISCOUNTED = """
    SELECT name, tally::jsonb -> 'rows' AS tallied, (
        SELECT jsonb_object_agg(outcome, n) FROM (
            SELECT concat_ws(' ', status, reason) AS outcome, count(*) AS n FROM flows
            WHERE flows.tenant = job_tallies.tenant AND job = name AND status IS NOT NULL GROUP BY 1
        ) AS each
    ) FROM job_tallies, store_state WHERE lost_since IS NULL
"""


class Operator:
    def __init__(self, fleet, store, rows, faults, luck):
        """Each job has `rows` rows, and is paced to last for about so many `faults`."""
        self._fleet, self._store, self._url = fleet, store, fleet.servers["console"][0].url
        self._client = Client(self._url, KEY, tenant=workload.WITH_JOBS, patience=300)
        self.rows = {name: list(workload.job_rows(name, rows, luck)) for name in NAMES}
        self._rate = f"{max(1, rows // (faults * _SECONDS_FOR_A_FAULT))}/s"
        self._started, self._stops, self._looks = [], {}, []

    def close(self):
        self._client.close()

    def start(self, name):
        """For one that has started, this resumes it. The two that are to be stopped never get past their middle."""
        is_to_be_stopped = name in (PAUSED, CANCELLED) and name not in self._stops
        first = len(self.rows[name]) // 2 if is_to_be_stopped else None
        self._client.start_job(name, (row.event for row in self.rows[name]), rate=self._rate, first=first)
        self._started += [name] * (name not in self._started)

    def stop(self, name):
        """At the worst moment: rows are on their way to the gate, and reach the executor after the call returns."""
        with self._fleet.suspended("gate"):
            self._client.resume_job(name)
            on_their_way = f"SELECT count(*) FROM flows WHERE job = '{name}' AND status IS NULL"
            wait_until(lambda: self._store.run(on_their_way) != [(0,)], "rows on their way", 120)
            (self._client.pause_job if name == PAUSED else self._client.cancel_job)(name)
            self._stops[name] = time.time(), float("inf")

    def resume(self):
        self._stops[PAUSED] = self._stops[PAUSED][0], time.time()
        self.start(PAUSED)

    def after_a_restore(self):
        for name in self._started:
            if name not in self._stops or self._stops[name][1] < time.time():
                self.start(name)

    def look(self):
        self._looks += map(to_builtins, self._client.jobs())

    @contextmanager
    def auditing(self):
        """Yields a list of the times at which a job's counts were not those of its flows in the same snapshot."""
        wrong, is_over = [], threading.Event()

        def audit():
            while not is_over.wait(1):
                with suppress(OperationalError):  # the store is down
                    wrong.extend(row for row in self._store.run(_MISCOUNTED) if row[1] != row[2])

        (thread := threading.Thread(target=audit)).start()
        try:
            yield wrong
        finally:
            is_over.set()
            thread.join()

    def finish(self, effects, patience):
        """Lift the rates, and settle each unknown outcome by what `effects` finds at the targets."""
        for name in (STEADY, PAUSED, LATE):
            self._client.resume_job(name, rate="none")

        def have_ended():
            self.look()
            for job in (each for each in self._looks[-len(NAMES) :] if "escalated" in each["counts"]):
                for record in self._reviews("GET", job=job["name"]).raise_for_status().json()["records"]:
                    self._answer(record, effects())
            return all(job["ended_at"] for job in self._looks[-len(NAMES) :])

        with suppress(TimeoutError):  # the checker reports it
            wait_until(have_ended, "the jobs to end", patience, 1)

    def evidence(self, logged, effects, paid, claims, alerts, ends):
        raised = Counter(job for _, job in {(each["id"], each["job"]) for each in alerts if each["kind"] == "job.done"})
        return [
            JobEvidence(
                rows=self.rows[name],
                shown=to_builtins(self._client.job(name)),
                results=list(map(to_builtins, self._client.job_results(name))),
                logged=[row for row in logged if row.job == name],
                effects=effects,
                paid=sum(paid.get(row.name, 0) for row in self.rows[name]),
                looks=[each for each in self._looks if each["name"] == name],
                claims=[at for job, at in claims if job == name],
                stopped=self._stops.get(name),
                is_cancelled=name == CANCELLED,
                done_alerts=raised[name],
                done_events=[executed for job, executed in ends if job == name],
            )
            for name in NAMES
        ]

    def _answer(self, record, effects):
        """An answer that is refused, because the flow has just moved on, is given again at the next look."""
        if record["reason"] == "OUTCOME_UNKNOWN":
            verdict = "acted" if record["event"]["name"] in effects else "not-acted"
        elif record["reason"] == "EXECUTION_FAILED" and record["job"] != CANCELLED:
            verdict = "approve"
        else:
            return
        self._reviews("POST", f"/{record['dfid']}/{verdict}", {"by": "ops", "seq": record["seq"]})

    def _reviews(self, method, path="", body=None, **query):
        url, query = f"{self._url}/v1/reviews{path}", query | {"tenant": workload.WITH_JOBS}
        headers = {"Authorization": f"Bearer {KEY}"}
        return httpx.request(method, url, json=body, params=query, headers=headers, trust_env=False, timeout=120)
