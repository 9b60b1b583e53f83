"""From a page to a reset, with the commands of the runbook."""

import json
import subprocess

from tests.support import shop
from tests.support.command import AIRLOCK
from tests.support.crm import Crm
from tests.testbed.waiting import wait_until

SIGNED = ("--as", "ops", "--reason", "The rule was wrong.")


def test_an_operator_finds_the_change_rolls_it_back_cancels_some_and_resets(airlock):
    def write(cents):
        rules = [shop.AGENT["rules"][0] | {"params": {"cents": cents}}]
        agent = shop.AGENT | {"rules": rules, "monitors": [shop.CREEP]}
        shop.write_tenant(
            airlock.folder / "c/acme", {"tenant.yaml": {"databases": {"crm": crm.url}}, "support.yaml": agent}
        )

    crm, watched = Crm(f"sqlite:///{airlock.folder}/crm.db"), airlock.folder / "watched"
    write("event.cents")
    server = airlock.serve("--contracts", "c").wait_until_ready()
    with (
        watched.open("w") as output,
        subprocess.Popen([AIRLOCK, "breaker", "watch", "--json"], cwd=airlock.folder, stdout=output) as watch,
    ):
        try:
            write("event.cents * 10")
            airlock("apply", "c", "--as", "release-bot")
            airlock("run", airlock.write_events([shop.claim(90) for _ in range(3)]))
            wait_until(lambda: "breaker.tripped" in watched.read_text(), "the alert")
            held = airlock.json("run", airlock.write_events([shop.claim(90) for _ in range(3)]))
            trip = json.loads(watched.read_text())["id"]

            shown = airlock("breaker", "show", "support").stdout
            for part in ("rule claim: 900 over 3", "revision 2: support.yaml: rule claim changed", f"--trip {trip}"):
                assert part in shown
            assert "release-bot" in airlock("revisions", "list").stdout
            assert "event.cents * 10" in airlock("revisions", "diff").stdout
            assert airlock.json("revisions", "rollback", 1, *SIGNED)[0]["revision"] == 3
            assert {r["dfid"] for r in airlock.json("decisions", "list", "--trip", trip, "--since", "1h")} == {
                r["dfid"] for r in held
            }
            assert (
                "Would cancel 3 flows" in airlock("decisions", "cancel", "--reason", "breaker_open", "--dry-run").stdout
            )
            assert (
                airlock.json("decisions", "cancel", held[0]["dfid"], "--as", "ops", "--note", "Paid.")[0]["count"] == 1
            )
            airlock("breaker", "reset", "support", *SIGNED)

            wait_until(lambda: sorted(cents for _, cents in crm.refunds()) == [90, 90, 900, 900, 900], "the held flows")
            wait_until(lambda: "breaker.reset" in watched.read_text(), "the alert")
        finally:
            watch.terminate()
    assert len(watched.read_text().splitlines()) == 2
    server.kill()
    assert [alert["key"] for alert in airlock.json("breaker", "history")] == [None, "operator"]


def test_a_flag_that_is_empty_or_wrong_never_widens_an_order(airlock):
    signed = ("--as", "ops", "--note", "Why.")

    assert "--agent" in airlock("decisions", "cancel", "--agent", "", "--status", "held", *signed, status=2).stderr
    assert "--note says why" in airlock("decisions", "cancel", "--reason", "Tidying up", *signed, status=2).stderr
