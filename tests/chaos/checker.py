"""Judges a run from the outside: the log's rows, the effects at their targets, and what triggers in the store saw."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from tests.chaos.job_checker import JobEvidence, job_violations

PAYMENT, LIMIT = 300, 1_000
"""In cents: each payment, and the most that an account may pay in all."""
WITNESS = [
    "CREATE TABLE witnessed (what TEXT, tenant TEXT, at TIMESTAMPTZ DEFAULT clock_timestamp())",
    """CREATE FUNCTION witness() RETURNS trigger LANGUAGE plpgsql AS
        'BEGIN INSERT INTO witnessed SELECT TG_ARGV[0], NEW.tenant FROM store_state
        WHERE lost_since IS NULL OR TG_ARGV[0] = ''trip''; RETURN NULL; END'""",
    """CREATE TRIGGER trips AFTER UPDATE ON breakers FOR EACH ROW WHEN (NEW.state = 'open')
        EXECUTE FUNCTION witness('trip')""",
    # A once_per key is taken in the claim's own transaction. Those that a recovery puts back are no new claims.
    "CREATE TRIGGER claims AFTER INSERT ON once_keys FOR EACH ROW EXECUTE FUNCTION witness('claim')",
    # So is credit, which each flow of a job takes.
    "CREATE TABLE claims_of_jobs (job TEXT, at TIMESTAMPTZ DEFAULT clock_timestamp())",
    """CREATE FUNCTION witness_job() RETURNS trigger LANGUAGE plpgsql AS
        'BEGIN INSERT INTO claims_of_jobs SELECT job FROM flows WHERE dfid = NEW.dfid AND job IS NOT NULL;
        RETURN NULL; END'""",
    "CREATE TRIGGER claims AFTER INSERT ON unchecked FOR EACH ROW EXECUTE FUNCTION witness_job()",
]


class Logged(NamedTuple):
    tenant: str
    event: str
    seq: int
    status: str
    reason: str
    last_look: float
    """When the executor last checked it, which is before any claim."""
    job: str = ""
    cost: float = 0


class Evidence(NamedTuple):
    sent: set[str]
    logged: list[Logged]
    effects: Counter[str]
    trips: dict[str, float]
    last_claims: dict[str, float]
    drifting: set[str]
    invalid: frozenset[str] = frozenset()
    keys: Sequence[Sequence[str]] = ()
    """The events of each key, in the order in which they were sent."""
    landed: Mapping[str, tuple[float, str]] = {}
    """When each event took effect, and by what means."""
    accounts: Mapping[str, str] = {}
    """For each event that is a payment."""
    max_unchecked: int = 500
    leads: Mapping[str, int] = {}
    """For each tenant, the most effects that were seen to be ahead of the log."""
    drifted: Mapping[str, str] = {}
    """The tenant of each event whose amount alone crosses the threshold."""
    jobs: Sequence[JobEvidence] = ()
    miscounts: Sequence[tuple] = ()
    """Each time that a job's counts were not those of its flows in the store."""


def violations(evidence):
    for job in evidence.jobs:
        yield from job_violations(job)
    yield from (("counts that are not those of the job's flows", each) for each in evidence.miscounts)
    by_event = defaultdict(list)
    for row in sorted(evidence.logged, key=lambda row: row.seq):
        by_event[row.event].append(row)
    for event in (by_event.keys() | evidence.effects.keys()) - evidence.sent - evidence.invalid:
        yield "an event that nobody sent", event
    for event in evidence.invalid:
        if [row.status for row in by_event[event]] != ["dead"] or evidence.effects[event]:
            yield "an invalid event that is not one dead letter", event
    paid = Counter()
    for event, account in evidence.accounts.items():
        paid[account] += PAYMENT * evidence.effects[event]
    for event in evidence.sent:
        is_spent = paid[evidence.accounts.get(event)] + PAYMENT > LIMIT
        found = _of_one(by_event[event], evidence.effects[event], evidence.trips, may_be_refused=is_spent)
        yield from ((what, event) for what in found)
    means = {account: evidence.landed[e][1] for e, account in evidence.accounts.items() if e in evidence.landed}
    yield from ((f"a total over its limit, by {means[each]}", each) for each in paid if paid[each] > LIMIT)
    # A flow whose outcome is unknown waits for a person, and so does not stop its key.
    unknown = {row.event for row in evidence.logged if row.reason == "OUTCOME_UNKNOWN"}
    for events in evidence.keys:
        for earlier, later in pairwise(each for each in events if each in evidence.landed and each not in unknown):
            (first, one), (second, other) = evidence.landed[earlier], evidence.landed[later]
            if second < first:
                yield f"an effect by {other} before an earlier event's by {one}", f"{later} before {earlier}"
    for tenant in (tenant for tenant, lead in evidence.leads.items() if lead > evidence.max_unchecked):
        yield "more than max_unchecked effects ahead of the monitor", tenant
    too_late = Counter(tenant for event, tenant in evidence.drifted.items() if evidence.effects[event])
    for tenant in (tenant for tenant, count in too_late.items() if count > evidence.max_unchecked):
        yield "more than max_unchecked effects after the threshold", tenant
    for tenant in evidence.drifting ^ evidence.trips.keys():
        yield "a trip without drift, or drift without a trip", tenant
    for tenant, at in evidence.trips.items():
        if tenant not in evidence.last_claims:
            yield "no claim was seen", tenant
        elif evidence.last_claims[tenant] > at:
            yield "a claim after a trip", tenant


def _of_one(rows, effects, trips, may_be_refused):
    if effects > 1:
        yield "an effect twice"
    last = rows[-1] if rows else None
    if not last or (last.status == "held" and not (last.reason == "BREAKER_OPEN" and last.tenant in trips)):
        yield "no outcome"
        return
    if len({row.seq for row in rows}) < len(rows) or any(row.status != "held" for row in rows[:-1]):
        yield "more than one outcome"
    excused = ("OUTCOME_UNKNOWN", *(("FACT_VIOLATION", "STALE_CONTEXT") if may_be_refused else ()))
    if last.status not in ("executed", "held") and last.reason not in excused:
        yield f"a sound event that ended as {last.reason}"
    if last.status == "executed" and not effects:
        yield "executed, with no effect"
    if effects and last.status != "executed" and last.reason != "OUTCOME_UNKNOWN":
        yield "an effect that its record denies"
    if last.status == "executed" and not last.last_look:
        yield "executed, with no last look"
    if effects and last.last_look > trips.get(last.tenant, float("inf")):
        yield "an effect after a trip"
