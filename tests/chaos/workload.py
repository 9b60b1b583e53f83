"""The tenants and their events. Rules write a row of SQL, and the model calls a webhook that is not idempotent.

Those events have keys. One more tenant's have none, and pay from accounts that a `require` limits.
"""

import json
from collections import Counter
from typing import NamedTuple

from tests.chaos.checker import LIMIT, PAYMENT
from tests.chaos.job_checker import JobRow
from tests.support import raw_kafka, shop
from tests.support.actions import desk, hook
from tests.support.server import Reply

EFFECTS = [
    "CREATE TABLE effects (event TEXT, account TEXT, cents INTEGER, at TIMESTAMPTZ DEFAULT clock_timestamp())",
    "CREATE INDEX ON effects (account)",
    "CREATE TABLE ends (job TEXT, executed INTEGER)",
]
ODD_KEY = b"\xff"
INVALID = {f"invalid{number}": data for number, data in enumerate([None, {}, {"name": 1}, {"name": "\0"}])}
"""Events that must each become one dead letter."""
WITH_JOBS = "t0"
_ROW = {
    "database": "crm",
    "sql": "INSERT INTO effects (event, cents) VALUES (:event, :cents)",
    "with": {"event": "event.name", "cents": "params.cents"},
}
_END = {
    "database": "crm",
    "sql": "INSERT INTO ends VALUES (:job, :executed)",
    "with": {"job": "event.name", "executed": "event.counts.executed"},
}
_CLOSER = {
    "handles": ["job.done"],
    "event": {
        "name": {"type": "string"},
        "counts": {"type": "object", "properties": {"executed": {"type": "integer"}}},
    },
    "actions": {"note": {"run": _END}},
    "rules": [{"name": "all", "action": "note"}],
}
DRIFTED = 10**7
"""One such amount takes the average past its threshold."""
_KEYS = 25
_PAYMENTS_FROM_AN_ACCOUNT = 8


class Sent(NamedTuple):
    tenant: str
    name: str
    value: bytes
    key: bytes | None = None
    account: str | None = None
    is_drifted: bool = False


def drifts(tenant):
    """Every fourth tenant's amounts jump half-way through, and its monitor trips."""
    return tenant % 4 == 3


def write_contracts(folder, tenants, crm, model, receiver, bank, without, max_unchecked):
    _write_payers(folder, crm, bank, is_stable="locks" in without)
    for tenant in range(tenants):
        # Elsewhere there is no once_per to fall back on: only claims and markers stand before a second effect.
        once = {"once_per": "event.name"} if drifts(tenant) else {}
        agent = {
            "handles": ["m"],
            "event": {"name": {"type": "string"}, "cents": {"type": "integer", "optional": True}},
            # So that the last look is on the trail.
            "facts": {"one": {"database": "crm", "sql": "SELECT 1 AS n", "stable": True}},
            "evidence": [{"name": "looked", "require": "facts.one.n == 1"}],
            "actions": {
                "pay": {"params": {"cents": {"type": "integer"}}, "run": _ROW} | once,
                "call": {"run": hook(receiver)} | once,
            },
            "rules": [{"name": "all", "when": "has(event.cents)", "action": "pay", "params": {"cents": "event.cents"}}],
            "judgment": {"models": ["m"], "actions": ["call"], "samples": 1},
            "monitors": [{"name": "drift", "average": "cents", "above": 1_000, "window": "1d"}],
            "max_unchecked": "none" if "credit" in without else max_unchecked,
        } | ({"order": "none"} if "order" in without else {})
        settings = {"databases": {"crm": crm.url}, "models": {"m": model.model(concurrency=10)}}
        closer = {"closer.yaml": _CLOSER} if f"t{tenant}" == WITH_JOBS else {}
        shop.write_tenant(folder / f"t{tenant}", {"tenant.yaml": settings, "a.yaml": agent} | closer)


def _write_payers(folder, crm, bank, is_stable):
    """One agent pays by SQL and reads its total there. The other pays by webhook, and asks the receiver."""
    account = {"account": "event.account"}
    total = f"SELECT {PAYMENT} * count(*) AS total FROM effects WHERE account = :account"
    row = _ROW | {"sql": "INSERT INTO effects VALUES (:event, :account, :cents)", "with": _ROW["with"] | account}
    ways = {
        "sql": ({"database": "crm", "sql": total, "with": account}, row),
        "webhook": ({"http": {"connection": "desk", "path": "/{event.account}"}}, hook(bank, timeout="3s")),
    }
    files = {"tenant.yaml": {"databases": {"crm": crm.url}} | desk(bank)}
    for way, (spent, run) in ways.items():
        files[f"by_{way}.yaml"] = {
            "handles": [way],
            "event": {"name": {"type": "string"}, "account": {"type": "string"}},
            "facts": {"spent": spent | {"stable": is_stable}},
            "evidence": [{"name": "limit", "require": f"facts.spent.total + params.cents <= {LIMIT}"}],
            "actions": {"pay": {"params": {"cents": {"type": "integer"}}, "run": run}},
            "rules": [{"name": "all", "action": "pay", "params": {"cents": str(PAYMENT)}}],
        }
    shop.write_tenant(folder / "payers", files)


def banking():
    """Answers for the receiver of payments, which also gives each account's total."""
    totals = Counter()

    def answer(request):
        if request.method == "GET":
            return Reply({"total": totals[request.path.rpartition("/")[2]]})
        totals[request.json["event"]["account"]] += request.json["params"]["cents"]
        return Reply(after=0.3)

    return answer


def events(count, tenants, luck):
    """One in ten is a payment. Of the others, one in ten needs the model. One in twenty of all is sent twice."""
    payments = 0
    for number in range(count):
        tenant, name = number % tenants, f"e{number}"
        if luck.random() < 0.1:
            way = ("sql", "webhook")[(nth := payments // _PAYMENTS_FROM_AN_ACCOUNT) % 2]
            account, payments = f"{way}-{nth}", payments + 1
            sent = Sent("payers", name, _event(name, {"name": name, "account": account}, way), account=account)
        else:
            cents = DRIFTED if drifts(tenant) and number > count // 2 else 100
            data = {"name": name} | ({"cents": cents} if luck.random() > 0.1 else {})
            key, is_drifted = b"k%d" % luck.randrange(_KEYS), data.get("cents") == DRIFTED
            sent = Sent(f"t{tenant}", name, _event(name, data), key, is_drifted=is_drifted)
        yield from [sent] * (1 + (luck.random() < 0.05))


def job_rows(job, count, luck):
    """All jobs use the same ids. One row in ten needs the model, and one in twenty is wrong."""
    for number in range(1, count + 1):
        name, is_wrong = f"{job}-{number}", number % 20 == 7
        cents = {"cents": "many"} if is_wrong else {"cents": luck.randint(1, 900)} if luck.random() > 0.1 else {}
        yield JobRow(name, {"id": f"r{number}", "type": "m", "data": {"name": name} | cents}, is_wrong)


def malformed(sound, luck):
    """Record batches that hold these events and the invalid ones, with bad header names, keys and timestamps."""
    values = [each.value for each in sound]
    for name, data in INVALID.items():
        values.insert(luck.randint(0, len(values)), _event(name, data))
    for start in range(0, len(values), 5):
        odd = {"key": ODD_KEY, "timestamp": luck.choice([None, -1]), "codec": luck.choice(list(raw_kafka.CODECS))}
        yield raw_kafka.batch(values[start : start + 5], raw_kafka.BAD_NAME, **odd)


def _event(name, data, kind="m"):
    return json.dumps({"id": name, "type": kind, "data": data}).encode()
