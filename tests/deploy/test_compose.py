"""docker-compose.yml and the Dockerfile. The `compose` fixture has passed Compose's own validator."""

import re
import shutil
from importlib.metadata import distribution
from pathlib import Path
from urllib.parse import urlsplit

from ruamel.yaml import YAML

from airlock.app import SERVICES
from tests.deploy.containers import LEFT_OUT
from tests.testbed import ROOT, clickhouse, kafka, postgres
from tests.testbed.program import run


def test_every_published_port_is_on_loopback(compose):
    assert {port.get("host_ip") for service in compose.values() for port in service.get("ports", [])} == {"127.0.0.1"}


def test_all_that_keeps_running_has_a_health_check_and_the_services_wait_for_the_migration(compose):
    assert {name for name, service in compose.items() if "healthcheck" not in service} == {"migrate"}
    assert {compose[name]["depends_on"]["migrate"]["condition"] for name in SERVICES} == {
        "service_completed_successfully"
    }


def test_only_the_gate_and_the_executor_hold_the_grant_key(compose):
    holders = {name for name, service in compose.items() if "AIRLOCK_GRANT_KEYS" in service.get("environment", {})}

    assert holders == {"gate", "executor"}


def test_airlock_is_given_the_addresses_and_passwords_that_the_servers_have(compose):
    env = compose["migrate"]["environment"]

    assert f"INSIDE://{env['AIRLOCK_KAFKA']}," in compose["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    for url in map(urlsplit, (env["AIRLOCK_DATABASE_URL"], env["AIRLOCK_CLICKHOUSE_URL"])):
        own = [
            compose[url.hostname]["environment"][f"{url.hostname.upper()}_{key}"] for key in ("USER", "PASSWORD", "DB")
        ]
        assert [url.username, url.password, url.path[1:]] == own


def test_the_servers_are_the_releases_that_the_test_bed_names(compose):
    images = [compose[name]["image"] for name in ("kafka", "postgres", "clickhouse")]

    assert images == [kafka.IMAGE, postgres.IMAGE, clickhouse.IMAGE]


def test_every_mounted_file_exists(compose):
    sources = [each["source"] for s in compose.values() for each in s.get("volumes", []) if each["type"] == "bind"]

    assert sources
    assert [source for source in sources if not Path(source).exists()] == []


def test_prometheus_accepts_its_files_and_scrapes_every_service(compose, promtool, tmp_path):
    for volume in compose["prometheus"]["volumes"]:
        if volume["type"] == "bind":
            shutil.copyfile(volume["source"], tmp_path / Path(volume["target"]).name)

    run([promtool, "check", "config", tmp_path / "prometheus.yml"])

    (found,) = YAML(typ="safe").load(tmp_path / "prometheus.yml")["scrape_configs"][0]["dns_sd_configs"]
    assert found["names"] == list(SERVICES)
    assert {compose[name]["environment"]["AIRLOCK_METRICS_PORT"] for name in SERVICES} == {str(found["port"])}


def test_the_image_leaves_out_the_embedded_engine_and_nothing_that_another_package_needs():
    pinned = set(re.findall(r"^([\w-]+)==[^;\n]*$", (ROOT / "requirements.txt").read_text(), re.MULTILINE))
    needed = {
        re.match(r"[\w-]+", requirement)[0].lower()
        for name in pinned - set(LEFT_OUT)
        for requirement in distribution(name).requires or []
        if "extra" not in requirement
    }

    assert "chdb-core" in LEFT_OUT
    assert set(LEFT_OUT) <= pinned - needed
