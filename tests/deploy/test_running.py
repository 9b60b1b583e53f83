"""Each service, started with the command and the variables that its manifest gives it.

Only the host and the ports are overridden, since tests listen on loopback; see containers.py. The Kubernetes services
get their Secrets filled in, and reach Kafka by SASL over TLS with no more ACLs than the operator's guide lists.
"""

import asyncio
import json
import re
import time
from collections import Counter
from contextlib import ExitStack, contextmanager

import httpx
import pytest
from aiokafka.errors import KafkaConnectionError

from airlock.adapters.bus.kafka.access import access_to
from airlock.adapters.bus.kafka.admin import admin_of, replica_counts
from airlock.adapters.bus.kafka.brokers import brokers_at
from airlock.adapters.bus.kafka.bus import KafkaBus
from airlock.adapters.oauth import basic
from airlock.app import SERVICES
from airlock.domain.errors import Unavailable
from airlock.domain.message import Channel, Message
from airlock.settings import Settings
from tests.conftest import missing
from tests.deploy.containers import from_compose, from_pod
from tests.deploy.manifests import GUIDE, container_of, named, pods, table
from tests.support import topics
from tests.support.server import Reply
from tests.testbed import Missing
from tests.testbed.certificates import certificate
from tests.testbed.program import run
from tests.testbed.secured_kafka import PASSWORD, secured_kafka
from tests.testbed.waiting import wait_until

pytestmark = pytest.mark.cluster

KEY = "an-operator-key-for-tests"
EVENT = {"id": "e1", "type": "support.message", "data": {"order_id": "o1", "text": "Please cancel my order."}}


@pytest.fixture(scope="module")
def broker():
    try:
        with secured_kafka(["airlock", "acme"]) as broker:
            for user, operations, resource, name, _ in table("Kafka ACLs"):
                for operation in operations.split(", "):
                    broker.allow(user, operation, resource, name)
            yield broker
    except Missing as error:
        missing(error)


@contextmanager
def running(containers):
    containers.pop("migrate").run()
    with ExitStack() as started:
        for container in containers.values():
            started.enter_context(container)
        for container in containers.values():
            container.server.wait_until_ready()
        yield containers


class TestOnKubernetes:
    @pytest.fixture(scope="class")
    @staticmethod
    def services(example, broker, postgres_server, clickhouse_server, tmp_path_factory):
        secrets = {
            "cluster": {"AIRLOCK_KAFKA": broker.url("airlock"), "AIRLOCK_DATABASE_URL": postgres_server.new_database()},
            "log": {"AIRLOCK_CLICKHOUSE_URL": clickhouse_server.new_database()},
            "grants": {"AIRLOCK_GRANT_KEYS": "a-secret-for-tests"},
            "console": {"AIRLOCK_KEY": KEY},
        }
        config_maps = {name: each["data"] for name, each in named(example, "ConfigMap").items()}
        containers = {
            name: from_pod(tmp_path_factory.mktemp(name), pod, config_maps, secrets)
            for name, pod in pods(example).items()
        }
        with running(containers) as services:
            yield services

    def test_every_probe_is_answered(self, services, example):
        for name in SERVICES:
            for kind in ("startupProbe", "livenessProbe", "readinessProbe"):
                probe = container_of(pods(example)[name])[kind]["httpGet"]

                assert (probe["port"], services[name].server.get(probe["path"]).status_code) == ("http", 200)

    def test_each_pod_runs_its_own_stage_and_no_other(self, services):
        for name in SERVICES:
            stages = re.findall(r'airlock_stage_running{stage="(\w+)"} 1', services[name].server.metrics())

            assert stages == ([] if name == "console" else [name])

    def test_the_consoles_own_port_keeps_its_metrics_and_the_scrapers_has_no_console(self, services):
        console = services["console"].server
        paths = ("/metrics", "/sign-in", "/v1/setup")

        assert [console.get(path).status_code for path in paths] == [401, 200, 401]
        assert [httpx.get(console.metrics_url + path, trust_env=False).status_code for path in paths] == [200, 404, 404]

    def test_an_event_that_a_tenant_publishes_by_sasl_over_tls_is_decided(self, services, broker, airlock):
        airlock.use({"kafka": broker.url("acme", mechanism="PLAIN"), "tenant": "acme"})

        [sent] = airlock.json("publish", airlock.write_events([EVENT]))

        record = decided(services["console"], sent["dfid"], KEY)
        assert (record["status"], record["action"]) == ("executed", "cancel_order")
        assert not any("s3cret" in each.server.log.read_text() for each in services.values())

    def test_the_acls_let_a_tenant_ask_for_more_partitions(self, broker):
        async def counts():
            bus = KafkaBus(Settings(kafka=broker.url("airlock")))
            await bus.provide(["growing"])
            await bus.provide(["growing"], {"growing": 3})
            async with admin_of(brokers_at(broker.url("airlock"))) as admin:
                return Counter(each.topic for each in await replica_counts(admin) if ".growing." in each.topic)

        wait_until(lambda: list(asyncio.run(counts()).values()) == [3] * 6, "three partitions in six topics", every=0.5)

    def test_a_tenant_cannot_publish_with_no_acl_for_the_topic(self, services, broker, airlock):
        airlock.use({"kafka": broker.url("acme"), "tenant": "other"})

        assert "TopicAuthorizationFailed" in airlock("publish", airlock.write_events([EVENT]), status=1).stderr

    def test_behind_a_tls_proxy_the_session_cookie_is_secure(self, services):
        # From a second loopback address, since the first is trusted in any case.
        with httpx.Client(transport=httpx.HTTPTransport(local_address="127.0.0.2"), trust_env=False) as proxy:
            form, headers = {"key": KEY}, {"X-Forwarded-Proto": "https"}
            answer = proxy.post(f"{services['console'].server.url}/sign-in", data=form, headers=headers)

        assert "; Secure" in answer.headers["set-cookie"]

    def test_each_of_kedas_queries_gives_one_number(self, services, with_components, promtool, tmp_path):
        def scraped():
            lines = [
                (name, *sample)
                for name, each in services.items()
                for sample in re.findall(r"^(airlock_\w+){(.*)} ", each.server.metrics(), re.MULTILINE)
            ]
            has_partitions = {name for name, metric, _ in lines if metric == "airlock_consumer_lag"}
            return lines if has_partitions == set(SERVICES) - {"console"} else None

        samples = wait_until(scraped, "every consumer to have partitions", every=0.5)
        series = [{"series": f'{metric}{{{labels},pod="{pod}"}}', "values": "0"} for pod, metric, labels in samples]
        checks = [
            {"expr": trigger["metadata"]["query"], "exp_samples": [{"labels": "{}", "value": 0}]}
            for scaler in named(with_components, "ScaledObject").values()
            for trigger in scaler["spec"]["triggers"]
        ]
        cases = {"tests": [{"interval": "1m", "input_series": series, "promql_expr_test": checks}]}
        (tmp_path / "queries.yml").write_text(json.dumps(cases))

        assert len(checks) == 8
        run([promtool, "test", "rules", tmp_path / "queries.yml"])


@pytest.mark.parametrize(("tenants", "pods_each", "replicas"), [(1, 2, 3), (1, 4, 6), (3, 2, 9)])
def test_a_backlog_asks_keda_only_for_replicas_that_its_partitions_could_use(
    with_components, promtool, tmp_path, tenants, pods_each, replicas
):
    (trigger,) = (each["metadata"] for each in named(with_components, "ScaledObject")["gate"]["spec"]["triggers"])
    series = [
        {"series": f'airlock_consumer_lag{{stage="gate",tenant="t{tenant}",pod="p{pod}"}}', "values": "1000000"}
        for tenant in range(tenants)
        for pod in range(pods_each)
    ]
    check = {
        "expr": f"{trigger['query']} / {trigger['threshold']}",
        "exp_samples": [{"labels": "{}", "value": replicas}],
    }
    cases = {"tests": [{"interval": "1m", "input_series": series, "promql_expr_test": [check]}]}
    (tmp_path / "queries.yml").write_text(json.dumps(cases))

    run([promtool, "test", "rules", tmp_path / "queries.yml"])


@pytest.mark.long
def test_the_services_of_compose_pass_their_health_checks_and_decide_the_guides_events(
    compose, kafka_server, postgres_server, clickhouse_server, tmp_path_factory
):
    addresses = {
        "AIRLOCK_KAFKA": kafka_server.bootstrap,
        "AIRLOCK_DATABASE_URL": postgres_server.new_database(),
        "AIRLOCK_CLICKHOUSE_URL": clickhouse_server.new_database(),
    }
    containers = {
        name: from_compose(tmp_path_factory.mktemp(name), compose[name], addresses) for name in ("migrate", *SERVICES)
    }
    publish, create_key = map(str.split, re.findall(r"docker compose exec console ([^#\n]*)", GUIDE.read_text()))

    with running(containers) as services:
        for name, container in services.items():
            form, check = compose[name]["healthcheck"]["test"]
            assert form == "CMD-SHELL"
            container.run("sh", "-c", check)
        console = services["console"]
        sent = [json.loads(line)["dfid"] for line in console.run(*publish, "--json").splitlines()]

        key = json.loads(console.run(*create_key, "--json"))["key"]
        assert decided(console, sent[3], key)["status"] == "executed"


def test_a_missing_acl_on_a_topic_is_seen_without_using_the_topic(broker):
    topics.create(broker.bootstrap, ["orders", "refunds", "payroll"], 1)

    def faults():
        found = asyncio.run(access_to(brokers_at(broker.url("airlock")), ["orders", "refunds", "payroll"], 30))
        return {(name, use) for name, each in found.items() for use in ("Read", "Write") if each.fault(use)}

    forbidden = {("orders", "Write"), ("refunds", "Read"), ("payroll", "Read"), ("payroll", "Write")}
    wait_until(lambda: faults() == forbidden, "the broker to know the topics")


def test_a_wrong_password_fails_a_command_and_is_not_shown(broker, postgres_server, airlock):
    airlock.use({"kafka": broker.url("airlock", "wr0ng"), "tenant": "acme"})
    events = airlock.write_events([EVENT])

    for command in (["migrate", "--database-url", postgres_server.new_database()], ["publish", events]):
        done = airlock(*command, status=1)

        assert "it refused the user or the password in AIRLOCK_KAFKA" in done.stderr
        assert "wr0ng" not in done.stdout + done.stderr


def test_a_failure_to_connect_is_explained_without_the_password(broker, tmp_path):
    def explained(**changes):
        return asyncio.run(brokers_at(broker.url("airlock", **changes)).explain(KafkaConnectionError("no answer")))

    stranger, _ = certificate(tmp_path, "stranger")

    assert explained(password=PASSWORD + "!") == "it refused the user or the password in AIRLOCK_KAFKA"
    assert re.fullmatch(r"its certificate is not trusted \(self.signed certificate\); .* ca .*", explained(ca=stranger))
    assert "not valid for 'localhost'" in explained(host="localhost")
    assert explained(mechanism="SCRAM-SHA-256").startswith("it does not offer SCRAM-SHA-256")
    assert explained() == "KafkaConnectionError: no answer"


def topics_seen(url):
    async def listed():
        async with admin_of(brokers_at(url)) as admin:
            return await admin.list_topics()

    return asyncio.run(listed())


@pytest.mark.long
def test_a_connection_is_replaced_before_the_broker_ends_its_session_with_the_token(broker, api, caplog):
    api.answers(lambda _: broker.issuer.answer("airlock", 3_600 if api.requests[1:] else 10))
    url = broker.url("client", mechanism="OAUTHBEARER", token_url=api.url, scope="kafka", extension_logicalCluster="c")
    topics.create(broker.bootstrap, ["airlock.tokens.events"], 1)

    async def send_across_the_expiry():
        bus, message = KafkaBus(Settings(kafka=url)), Message(Channel.EVENTS, "tokens", "key", b"{}")
        try:
            await bus.send([message])
            await asyncio.sleep(max(0, api.requests[0].at + 10.5 - time.monotonic()))
            await bus.send([message])
        finally:
            await bus.stop()

    asyncio.run(send_across_the_expiry())

    assert [each.content for each in api.requests] == [b"grant_type=client_credentials&scope=kafka"] * 2
    assert "KafkaConnectionError" not in caplog.text
    assert api.requests[0].headers["authorization"] == basic("client", PASSWORD)
    assert len(topics.consume(broker.bootstrap, "airlock.tokens.events", lambda read: read[1:])) == 2


def test_a_token_signs_in_and_one_that_is_refused_or_not_issued_is_explained(broker, api):
    url = broker.url("client", mechanism="OAUTHBEARER", token_url=api.url)

    topics.create(broker.bootstrap, ["airlock.seen.events"], 1)

    api.answers(broker.issuer.answer("airlock"))
    wait_until(lambda: "airlock.seen.events" in topics_seen(url), "the topic, which only its user may see")
    api.answers(broker.issuer.answer("airlock", audience="another"))
    with pytest.raises(Unavailable, match=r"it refused the token for AIRLOCK_KAFKA \(.*invalid_token"):
        topics_seen(url)
    api.answers(Reply(status=401))
    with pytest.raises(Unavailable, match="no token could be had for AIRLOCK_KAFKA: its token_url answered 401"):
        topics_seen(url)


def test_a_client_certificate_for_kafka_is_renewed_without_a_restart(broker, tmp_path):
    cert, key = certificate(tmp_path, "stranger")
    brokers = brokers_at(f"ssl://127.0.0.1:{broker.mutual_port}?ca={broker.authority}&cert={cert}&key={key}")

    async def count():
        async with admin_of(brokers) as admin:
            return len((await admin.describe_cluster())["brokers"])

    with pytest.raises(Unavailable):
        asyncio.run(count())
    for new, old in zip(broker.clients.issue("airlock"), (cert, key), strict=True):
        old.write_bytes(new.read_bytes())

    assert asyncio.run(count()) == 1


def decided(console, dfid, key):
    def record():
        headers = {"Authorization": f"Bearer {key}"}
        answer = httpx.get(f"{console.server.url}/v1/decisions/{dfid}", headers=headers, trust_env=False)
        assert answer.status_code in (200, 404), answer.text
        return answer.is_success and answer.json()

    return wait_until(record, "the decision", 60, every=0.2)
