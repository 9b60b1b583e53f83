"""What is in deploy/observability, against real services, Prometheus and Alertmanager."""

import json
import re
import subprocess
from collections import defaultdict

import pytest
from ruamel.yaml import YAML

from airlock.domain.alert import RUNBOOKS
from tests.conftest import missing
from tests.support import shop
from tests.support.crm import Crm
from tests.support.scripted import act
from tests.testbed import ROOT, Missing, prometheus
from tests.testbed.prometheus import SHIPPED
from tests.testbed.waiting import wait_until

RULES = YAML(typ="safe").load(SHIPPED / "rules.yml")["groups"][0]["rules"]
PANELS = json.loads((SHIPPED / "dashboard.json").read_text())["panels"]


def test_each_rule_passes_its_promtool_test():
    try:
        promtool = prometheus.program("promtool")
    except Missing as error:
        missing(error)

    done = subprocess.run([promtool, "test", "rules", "rules.test.yml"], cwd=SHIPPED, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
    tested = set(re.findall(r"- alertname: (\w+)", (SHIPPED / "rules.test.yml").read_text()))
    assert tested == {rule["alert"] for rule in RULES}


def test_each_alert_links_to_a_runbook():
    headings = re.findall(r"^## (.*)", (ROOT / "docs" / "runbooks.md").read_text(), re.MULTILINE)
    linked = {rule["annotations"]["runbook_url"].removeprefix("docs/runbooks.md#") for rule in RULES}

    assert linked | set(RUNBOOKS.values()) == {heading.lower().replace(" ", "-") for heading in headings}


@pytest.mark.cluster
def test_a_trip_pages_through_prometheus_and_alertmanager_and_the_reset_resolves_it(
    airlock, cluster_settings, llm, api, start, tmp_path
):
    def paged(status):
        alerts = (alert for request in api.requests if request.path == "/pager" for alert in request.json["alerts"])
        return next(
            (a for a in alerts if (a["labels"]["alertname"], a["status"]) == ("AirlockBreakerOpen", status)), None
        )

    def answer(query):
        query = re.sub(r"\$__\w+", "1m", re.sub(r"\$(tenant|agent)", ".*", query))
        return watching.get("/api/v1/query", query=query).raise_for_status().json()["data"]["result"]

    llm.answers(act("thank"))
    crm = Crm(f"sqlite:///{tmp_path}/crm.db")
    tenant = {"databases": {"crm": crm.url}, "models": {"m": llm.model()}, "budget": {"usd_per_day": 1}}
    monitors = [shop.CREEP, shop.CREEP | {"name": "early", "then": "warn"}]
    monitors.append(shop.CREEP | {"name": "each", "by": "event.customer", "above": 5_000, "then": "trip_group"})
    agent = shop.AGENT | {"monitors": monitors, "judgment": {"models": ["m"]}}
    shop.write_tenant(tmp_path / "c/acme", {"tenant.yaml": tenant, "support.yaml": agent})
    airlock.use(cluster_settings | {"alert_slack": f"{api.url}/slack"})
    airlock("migrate")
    airlock("apply", "c")
    server = airlock.serve().wait_until_ready()
    watching = start(prometheus.prometheus(tmp_path, server.metrics_url.removeprefix("http://"), api.url))
    airlock("run", airlock.write_events([shop.event()]))
    wait_until(lambda: answer("airlock_breaker_open == 0"), "the first scrape", 60)

    airlock("run", airlock.write_events([shop.claim(900) for _ in range(3)]))

    firing = wait_until(lambda: paged("firing"), "the page", 60)
    assert firing["labels"] == {
        "alertname": "AirlockBreakerOpen",
        "tenant": "acme",
        "agent": "support",
        "severity": "critical",
    }
    assert firing["annotations"]["runbook_url"].endswith("#a-breaker-is-open")
    wait_until(lambda: any(request.path == "/slack" for request in api.requests), "Airlock's own alert")

    queries = [rule["expr"] for rule in RULES] + [
        target["expr"] for breaker_control in PANELS for target in breaker_control["targets"]
    ]
    series = defaultdict(set)
    for each in answer('{__name__=~"airlock_.*"}'):
        series[each["metric"]["__name__"]].update(each["metric"])
    for query in queries:
        answer(query)
        named = re.findall(r"airlock_\w+", query)
        assert set(named) <= series.keys(), query
        labels = re.findall(r"\w+", " ".join(re.findall(r"by \((.*?)\)", query))) + re.findall(r'(\w+)!?=~?"', query)
        assert set(labels) <= {label for name in named for label in series[name]}, query
    assert [each["value"][1] for each in answer("airlock_model_tokens_total")] == ["360"]

    airlock("breaker", "reset", "support", "--as", "ops", "--reason", "Looked into it.")

    wait_until(lambda: paged("resolved"), "the page to resolve", 60)
    watching.stop()
