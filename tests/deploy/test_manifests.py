"""deploy/k8s, before a real API server. It has no node, so no pod runs: test_running.py starts their commands."""

import json
from copy import deepcopy

import pytest
from ruamel.yaml import YAML

from airlock.app import SERVICES
from airlock.domain.status import Stage
from tests.deploy.containers import IMAGE_ENV, instruction
from tests.deploy.manifests import K8S, container_of, named, pods, table
from tests.testbed import kubernetes, prometheus

EVERY_POD = {*SERVICES, "migrate"}


@pytest.fixture(scope="module")
def apply(example):
    with kubernetes.api_server() as server:

        def apply(resources, *flags):
            # Without the last flag, a breach of Pod Security is a warning and the status is 0.
            listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": list(resources)})
            return server.kubectl("apply", "-f-", *flags, "--validate=strict", "--warnings-as-errors", text=listed)

        assert apply(named(example, "Namespace").values()).returncode == 0
        yield apply


def test_the_api_server_accepts_the_example_without_a_warning(apply, example):
    done = apply(example, "--dry-run=server")

    assert done.returncode == 0, done.stderr
    assert len(done.stdout.splitlines()) == len(example)
    assert pods(example).keys() == EVERY_POD


def test_the_namespace_objects_to_a_pod_that_may_run_as_root(apply, example):
    gate = deepcopy(named(example, "Deployment")["gate"])
    del gate["spec"]["template"]["spec"]["securityContext"]["runAsNonRoot"]

    done = apply([gate], "--dry-run=server")

    assert done.returncode == 1
    assert 'PodSecurity "restricted' in done.stderr


def test_each_secret_goes_only_where_it_is_needed_and_as_the_guide_says(example):
    holders = {}
    for name, pod in pods(example).items():
        references = [each["secretRef"] for each in container_of(pod)["envFrom"] if "secretRef" in each]
        assert json.dumps(pod).count('"secret') == len(references), f"{name} gets a Secret in another way"
        assert pod["spec"]["automountServiceAccountToken"] is False
        for reference in references:
            holders.setdefault(reference["name"], set()).add(name)

    assert {secret for secret in holders if "proposer" in holders[secret]} == {"cluster", "facts", "models"}
    assert (holders["grants"], holders["actions"]) == ({"gate", "executor"}, {"executor"})
    assert holders == {
        secret: EVERY_POD if who == "all" else set(who.split(", ")) for secret, who, _ in table("Secrets")
    }


def test_every_pods_process_may_use_its_volumes(with_components):
    for pod in pods(with_components).values():
        context = pod["spec"]["securityContext"]

        assert pod["spec"]["volumes"]
        assert context["fsGroup"] == context["runAsGroup"]


def test_a_key_is_mounted_only_beside_the_secret_of_its_name(apply, with_components):
    done = apply(named(with_components, "Deployment", "Job", "NetworkPolicy").values(), "--dry-run=server")

    assert done.returncode == 0, done.stderr
    for pod in pods(with_components).values():
        held = {each["secretRef"]["name"] for each in container_of(pod)["envFrom"] if "secretRef" in each}
        secrets = {each["name"]: each["secret"] for each in pod["spec"]["volumes"] if "secret" in each}
        mounted = {
            each["mountPath"]: (secret["secretName"], secret["defaultMode"])
            for each in container_of(pod)["volumeMounts"]
            if (secret := secrets.get(each["name"]))
        }
        assert mounted == {f"/tls/{name}": (f"{name}-tls", 0o440) for name in held - {"log", "grants", "console"}}


def test_each_service_has_resources_and_a_disruption_budget_of_its_own(example):
    budgets = named(example, "PodDisruptionBudget")
    for name in SERVICES:
        resources = container_of(pods(example)[name])["resources"]

        assert selected(budgets[name]["spec"]["selector"], example) == {name}
        assert (resources["requests"].keys(), resources["limits"].keys()) == ({"cpu", "memory"}, {"memory"})


def test_the_pods_agree_with_the_image_on_its_user_and_its_port(example):
    assert IMAGE_ENV["AIRLOCK_HOST"] == "0.0.0.0"
    for name in SERVICES:
        pod = pods(example)[name]

        assert pod["spec"]["securityContext"]["runAsUser"] == int(instruction("USER"))
        env = IMAGE_ENV | {each["name"]: each["value"] for each in container_of(pod)["env"]}
        ports = {each["name"]: str(each["containerPort"]) for each in container_of(pod)["ports"]}
        assert ports == {"http": env["AIRLOCK_PORT"], "metrics": env["AIRLOCK_METRICS_PORT"]}
        assert instruction("WORKDIR") in [mount["mountPath"] for mount in container_of(pod)["volumeMounts"]]


def test_the_network_lets_a_pod_reach_only_what_it_needs(example):
    policies = [each["spec"] for each in named(example, "NetworkPolicy").values()]

    def who(direction, wanted):
        allowing = [each for each in policies if any(map(wanted, each.get(direction, [])))]
        return {name for each in allowing for name in selected(each["podSelector"], example)}

    def reach(port):
        def covers(rule):
            return "ports" not in rule or any(p["port"] <= port <= p.get("endPort", p["port"]) for p in rule["ports"])

        return who("egress", covers)

    assert any(each["podSelector"] == {} and each["policyTypes"] == ["Ingress", "Egress"] for each in policies)
    assert reach(53) == reach(9093) == reach(9098) == reach(5432) == EVERY_POD
    assert reach(8123) == reach(8443) == {"monitor", "console", "migrate"}
    assert reach(443) == set(Stage) - {"monitor"}
    assert reach(80) == reach(8700) == set()
    assert who("ingress", lambda rule: "airlock-scraper" not in json.dumps(rule)) == {"console"}
    assert who("ingress", lambda rule: rule["ports"] == [{"port": "metrics"}]) == EVERY_POD
    assert who("ingress", lambda rule: ("scraper" in json.dumps(rule)) != ("metrics" in json.dumps(rule))) == set()


def test_with_the_component_for_traces_every_service_can_reach_a_collector(with_components):
    policy = named(with_components, "NetworkPolicy")["traces"]["spec"]
    (rule,) = policy["egress"]

    assert set(selected(policy["podSelector"], with_components)) >= set(SERVICES)
    assert ([each["port"] for each in rule["ports"]], bool(rule["to"])) == ([4317, 4318], True)


def test_keda_alone_sets_the_replicas_of_what_it_scales(with_components):
    scalers = [each["spec"] for each in named(with_components, "ScaledObject").values()]
    unset = {name for name, each in named(with_components, "Deployment").items() if "replicas" not in each["spec"]}

    assert {each["scaleTargetRef"]["name"] for each in scalers} == unset == set(Stage)
    assert all(0 < each["minReplicaCount"] < each["maxReplicaCount"] for each in scalers)
    assert all(trigger["metadata"]["serverAddress"] for each in scalers for trigger in each["triggers"])


def test_the_prometheus_operator_gets_every_service_and_the_shipped_rules(with_components):
    monitor, rules = (named(with_components, kind)["airlock"]["spec"] for kind in ("PodMonitor", "PrometheusRule"))

    assert selected(monitor["selector"], with_components) >= set(SERVICES)
    assert [each["port"] for each in monitor["podMetricsEndpoints"]] == ["metrics"]
    assert rules == YAML(typ="safe").load(prometheus.SHIPPED / "rules.yml"), (
        f"run {K8S}/components/prometheus/write-rules"
    )


def selected(selector, resources):
    wanted = {key: [value] for key, value in selector.get("matchLabels", {}).items()}
    for expression in selector.get("matchExpressions", []):
        assert expression["operator"] == "In"
        wanted[expression["key"]] = expression["values"]
    labels = {name: pod["metadata"]["labels"] for name, pod in pods(resources).items()}
    return {name for name in labels if all(labels[name].get(key) in values for key, values in wanted.items())}
