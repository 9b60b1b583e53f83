"""Keys, verdicts, exports and erasure, from the command line."""

import csv

from tests.support import shop
from tests.support.crm import Crm


def test_each_role_does_its_part_through_a_server(airlock):
    Crm(url := f"sqlite:///{airlock.folder}/crm.db")
    agent = shop.AGENT | {"actions": {"refund": shop.REFUND | {"undo": "thank"}, "thank": {}}}
    tenant = {"databases": {"crm": url}, "reviews": {"per_day": 2, "spot_checks": 1}}
    shop.write_tenant(airlock.folder / "contracts" / "acme", {"tenant.yaml": tenant, "support.yaml": agent})
    publisher = (
        "--key",
        airlock("keys", "create", "--role", "publisher", "--name", "shop", "--tenant", "acme").stdout.strip(),
    )
    airlock.serve("--contracts", "contracts").wait_until_ready()
    reviewer = ("--key", airlock.json("keys", "create", "--role", "reviewer", "--name", "desk")[0]["key"])

    events = airlock.write_events([shop.claim(id="=1"), shop.event(customer="c2"), shop.event(customer="c2")])
    executed, *_ = airlock.json("run", events, *publisher)
    assert "takes the role viewer, reviewer or operator" in airlock("review", "list", *publisher, status=2).stderr

    assert "1 more, beyond its 2 reviews a day" in airlock("review", "list", *reviewer).stderr
    assert airlock.json("review", "list", "--spot-checks", *reviewer) == [executed]
    marked = airlock("review", "wrong", executed["dfid"], "--action", "thank", "--as", "lead", *reviewer)
    (reversal,) = airlock.json("review", "reverse", executed["dfid"], "--as", "lead", "--release", *reviewer)
    assert reversal["undoing"]["release"] is True
    assert ("as a spot check" in marked.stdout, reversal["action"]) == (True, "thank")
    assert f"desk reversed it in {reversal['dfid']}" in airlock("trace", executed["dfid"]).stdout
    assert "rule claim  0         -           1            100.0%" in airlock("review", "stats").stdout
    rows = csv.DictReader(airlock("decisions", "list", "--csv", "--text", "=1").stdout.splitlines())
    assert [row["event_id"] for row in rows] == ["'=1"] * 2

    assert airlock.json("erase", "customer", "c1", "--as", "ops", "--reason", "Asked to")[0]["flows"] == 2
    assert "2 flows still waiting" in airlock("erase", "customer", "c2", "--dry-run", status=1).stderr
    airlock("keys", "revoke", "desk")
    assert "not revoked" in airlock("review", "list", *reviewer, status=2).stderr
    assert [(each["kind"], each["key"]) for each in airlock.json("audit", "--limit", "3")] == [
        ("key.revoked", "operator"),
        ("subject.erased", "operator"),
        ("review.reverse", "desk"),
    ]
