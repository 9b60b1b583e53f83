"""A contract's `ca_file` and client certificate reach every request that it makes."""

from datetime import UTC, datetime

import pytest

from airlock.adapters import alerts
from airlock.contract.problems import ContractError
from airlock.domain.alert import Alert
from airlock.domain.backoff import Backoff
from airlock.loading import load_folder
from airlock.preflight.run import try_everything
from airlock.settings import Settings
from tests.support import shop
from tests.support.actions import CALL, desk, hook, running
from tests.support.pipeline import outcomes
from tests.support.server import Api
from tests.support.shop import claim
from tests.testbed.certificates import Authority


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("ours"), "ours")


@pytest.fixture
def api(ours):
    with Api(ours.server_context(clients=ours)) as server:
        yield server


def keys(authority, name):
    return dict(
        zip(("ca_file", "cert_file", "key_file"), map(str, (authority.file, *authority.issue(name))), strict=True)
    )


def loaded(tmp_path, tenant, run=None):
    agent = {"handles": ["m"], "actions": {"thank": {"run": run} if run else {}}}
    return load_folder(shop.write_tenant(tmp_path / "acme", {"tenant.yaml": tenant, "a.yaml": agent}))


def test_a_webhook_whose_certificate_is_refused_holds_its_flow_until_the_file_is_replaced(
    embedded, api, ours, tmp_path, monkeypatch
):
    monkeypatch.setattr("airlock.adapters.outages._AFTER_FAILURES", Backoff(0.02, 30))
    monkeypatch.setattr("airlock.adapters.http._VERDICT_WITHIN", 30)
    own = keys(Authority(tmp_path, "theirs"), "stranger")
    monkeypatch.setenv("AUTHORITY", str(ours.file))
    embedded.apply(actions=running(hook(api, timeout="2m", **own | {"ca_file": "${AUTHORITY}"})))

    (held,) = embedded.decide(claim())
    assert (held.status, held.reason, api.requests) == ("held", "TARGET_UNAVAILABLE", [])
    assert "cert_file" in held.detail
    for new, old in zip(ours.issue("acme"), (own["cert_file"], own["key_file"]), strict=True):
        new.replace(old)
    embedded.pass_time(minutes=2)

    assert (outcomes(embedded.moved_on(held)), [each.client for each in api.requests]) == (["executed"], ["acme"])


def test_each_tenant_shows_its_own_certificate_for_tokens_facts_and_calls(embedded, api, ours):
    api.answers({"access_token": "t0ken"})
    oauth = {"token_url": f"{api.url}/token", "client_id": "same", "client_secret": "same"}
    agent = {"facts": {"f": {"http": {"connection": "desk", "path": "/fact"}}}, "evidence": []}
    actions = running({"http": CALL}, once_per="size(facts.f)")

    for tenant in ("acme", "other"):
        embedded.apply(tenant, settings=desk(api, oauth=oauth, **keys(ours, tenant)), actions=actions, **agent)
        api.requests.clear()

        assert outcomes(embedded.decide(claim(order="o"), tenant=tenant)) == ["executed"]
        assert {(each.path, each.client) for each in api.requests} == {
            (path, tenant) for path in ("/token", "/v2/fact", "/v2/orders/o/refunds")
        }


def test_a_token_server_may_have_a_default_authority_or_one_of_its_own(api, ours, tmp_path, monkeypatch):
    public = Authority(tmp_path, "public")

    def tried(**own):
        oauth = {"token_url": issuer.url, "client_id": "a", "client_secret": "b"} | own
        (result,) = try_everything(loaded(tmp_path, desk(api, oauth=oauth, **keys(ours, "acme"))), Settings())
        return result.status

    with Api(public.server_context()) as issuer:
        issuer.answers({"access_token": "t0ken"})
        assert (tried(), tried(ca_file=str(public.file))) == ("failed", "ok")
        monkeypatch.setenv("SSL_CERT_FILE", str(public.file))
        assert (tried(), tried(ca_file=str(ours.file))) == ("ok", "failed")


def test_an_alert_uses_its_destinations_files_and_a_relative_path_starts_at_the_tenants_folder(api, ours, tmp_path):
    (tenant,) = loaded(tmp_path, {"alerts": [hook(api, **keys(ours, "acme") | {"ca_file": "ca.pem"})]})
    (destination,), alert = (
        tenant.tenant.destinations,
        Alert(kind="topic.refused", at=datetime.now(UTC), tenant="acme", detail=""),
    )

    failure = alerts.post(destination, alert)
    assert (failure.is_rejected, "ca.pem, cannot be read" in failure.cause) == (False, True)
    (tmp_path / "acme" / "ca.pem").write_bytes(ours.file.read_bytes())

    assert (alerts.post(destination, alert), api.requests[0].client) == (None, "acme")
    assert (tenant.bundle.folder, list(tenant.bundle.files)) == (str(tmp_path / "acme"), ["tenant.yaml", "a.yaml"])


def test_check_connect_tries_the_files_and_sends_no_request(api, ours, tmp_path):
    tenant = {"alerts": [hook(api, **keys(ours, "acme"))]} | desk(api, ca_file="${UNSET}")

    results = try_everything(loaded(tmp_path, tenant, hook(api)), Settings())

    said = {each.subject: f"{each.status}: {each.message}" for each in results}
    assert said["alerts to webhook"].startswith("ok")
    assert said["connection desk"] == "failed: ${UNSET} is not set in the environment"
    assert said["action thank"].startswith("failed: its server's certificate is not trusted")
    assert not api.requests


@pytest.mark.parametrize(
    ("run", "fault"),
    [
        ({"webhook": "https://a.example", "key_file": "/k"}, "key_file has no meaning without cert_file"),
        ({"webhook": "https://a.example", "ca_file": "-----BEGIN CERTIFICATE-----"}, "takes the path of a file"),
        ({"topic": "refunds", "ca_file": "/ca.pem"}, "ca_file has no meaning without webhook"),
    ],
)
def test_keys_that_cannot_work_are_refused(tmp_path, run, fault):
    with pytest.raises(ContractError, match=fault):
        loaded(tmp_path, {}, run)
