"""Authorities and client certificates, against servers that speak TLS."""

import shutil
import ssl
from contextlib import ExitStack

import pytest

from airlock.adapters import http, tls
from airlock.adapters.http import ConnectionLost, HttpRequest, RequestNotSent, send_blocking
from airlock.client import Client, Refused
from airlock.domain.tls import TlsFiles
from tests.support.server import Api, Reply
from tests.testbed.certificates import Authority
from tests.testbed.program import run


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("ours"), "ours")


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("theirs"), "theirs")


@pytest.fixture
def serve(ours):
    with ExitStack() as servers:

        def serve(clients=None, host="IP:127.0.0.1", **settings):
            context = ours.server_context(clients=clients, host=host)
            for name, value in settings.items():
                setattr(context, name, value)
            return servers.enter_context(Api(context))

        yield serve


@pytest.fixture
def no_variables(monkeypatch):
    for name in tls.VARIABLES:
        monkeypatch.delenv(name, raising=False)


def files(*paths, **more):
    return TlsFiles(*map(str, paths), **more)


def post(api, tls=None):
    return send_blocking(HttpRequest("POST", api.url, {}, b"x" * 100_000, 30, 1_000, tls=tls)).status


@pytest.mark.parametrize("variable", tls.VARIABLES)
def test_each_standard_variable_names_an_authority(serve, ours, no_variables, monkeypatch, tmp_path, variable):
    api = serve()
    with pytest.raises(RequestNotSent, match=r"not trusted .* name its authority in ca_file or SSL_CERT_FILE"):
        post(api)
    shutil.copy(ours.file, tmp_path)
    run(["openssl", "rehash", tmp_path])

    monkeypatch.setenv(variable, str(tmp_path if variable == "SSL_CERT_DIR" else ours.file))

    assert post(api) == 200


def test_a_variable_that_leads_nowhere_hides_no_other_and_is_named(serve, ours, no_variables, monkeypatch):
    api = serve()
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", "/gone.pem")
    with pytest.raises(RequestNotSent, match=r"REQUESTS_CA_BUNDLE names /gone\.pem, which cannot be read"):
        post(api)

    monkeypatch.setenv("CURL_CA_BUNDLE", str(ours.file))

    assert post(api) == 200


def test_ca_file_replaces_the_default_authorities_and_the_host_is_still_checked(serve, ours, theirs, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(ours.file))

    with pytest.raises(RequestNotSent, match=r"not trusted .* check ca_file"):
        post(serve(), files(theirs.file))
    with pytest.raises(RequestNotSent, match="it is for another host"):
        post(serve(host="DNS:other.example"), files(ours.file))


def test_an_open_connection_serves_only_those_with_the_same_files(serve, ours, theirs):
    api = serve(clients=ours)
    acme, other = (files(ours.file, *ours.issue(name)) for name in ("acme", "other"))

    assert [post(api, each) for each in (acme, other, acme, other)] == [200] * 4
    for stranger in (files(ours.file), files(theirs.file, acme.cert_file, acme.key_file), None):
        with pytest.raises(RequestNotSent):
            post(api, stranger)

    assert [each.client for each in api.requests] == ["acme", "other"] * 2


def test_files_that_are_replaced_are_used_at_once(serve, ours, theirs, tmp_path):
    """Kubernetes renews a Secret by pointing a link at another folder."""
    api, link = serve(clients=ours), tmp_path / "current"

    def mount(name, authority):
        (folder := tmp_path / name).mkdir()
        for file, to in zip((authority.file, *ours.issue(name)), ("ca.crt", "tls.crt", "tls.key"), strict=True):
            shutil.copy(file, folder / to)
        link.unlink(missing_ok=True)
        link.symlink_to(folder)

    mounted = files(link / "ca.crt", link / "tls.crt", link / "tls.key")
    with pytest.raises(RequestNotSent, match="No such file"):
        post(api, mounted)
    for name in ("first", "second"):
        mount(name, ours)
        post(api, mounted)
    mount("third", theirs)
    with pytest.raises(RequestNotSent, match="not trusted"):
        post(api, mounted)

    assert [each.client for each in api.requests] == ["first", "second"]


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_a_refused_client_certificate_is_known_to_have_sent_nothing(serve, ours, theirs, monkeypatch, version):
    """This server hangs up without an alert. With TLS 1.3 it does so after the client's handshake has ended."""
    monkeypatch.setattr(http, "_VERDICT_WITHIN", 30)
    api = serve(clients=ours, maximum_version=version)

    for refused in (files(ours.file), files(ours.file, *theirs.issue("stranger"))):
        with pytest.raises(RequestNotSent, match="cert_file"):
            post(api, refused)
        with pytest.raises(RequestNotSent, match="cert_file"):
            http.reach(api.url, refused)

    assert not api.requests


@pytest.mark.parametrize("tickets", [0, 2])
def test_a_connection_that_is_lost_after_the_request_may_have_had_an_effect(serve, ours, monkeypatch, tickets):
    monkeypatch.setattr(http, "_VERDICT_WITHIN", 0.05)
    api, acme = serve(clients=ours, num_tickets=tickets), files(ours.file, *ours.issue("acme"))
    api.answers(Reply(hangs_up=True), Reply())

    with pytest.raises(ConnectionLost):
        post(api, acme)

    assert (post(api, acme), len(api.requests)) == (200, 2)


def test_nginxs_page_for_a_refused_certificate_is_no_answer_of_the_api(api):
    page = b"<html>\r\n<head><title>400 %b</title></head>"
    api.answers(*(Reply(page % title, 400) for title in (b"The SSL certificate error", b"Bad Request")))

    with pytest.raises(RequestNotSent, match="refused the client certificate"):
        post(api)
    assert post(api) == 400


def test_a_file_that_cannot_be_used_is_named_as_it_is_written(serve, ours, tmp_path, monkeypatch):
    api, (cert, key), (_, other_key) = serve(clients=ours), ours.issue("acme"), ours.issue("other")
    run(["openssl", "pkey", "-in", key, "-aes256", "-passout", "pass:s3cret", "-out", locked := tmp_path / "locked"])
    monkeypatch.setenv("KEY", key.read_text())
    monkeypatch.setenv("PASSWORD", "s3cret")
    faults = {
        files("${UNSET}"): r"\$\{UNSET\}, which is not set",
        files(tmp_path): "ca_file, .* is not a file",
        files(key): "ca_file, .* holds no certificate",
        files(ours.file, cert): "the same file its key",
        files(ours.file, cert, "${KEY}"): r"^its key_file, \$\{KEY\}, cannot be read: [\w ]+$",
        files(ours.file, cert, other_key): "its key is not that of its cert_file",
        files(ours.file, cert, locked): "encrypted, and it has no key_password",
        files(ours.file, cert, locked, "wrong"): "key_password must open the key",
    }

    for wrong, cause in faults.items():
        with pytest.raises(RequestNotSent, match=cause):
            post(api, wrong)
    assert post(api, files(ours.file, cert, locked, "${PASSWORD}")) == 200


def test_the_python_client_and_the_commands_take_the_same_files(serve, ours, airlock):
    api, (cert, key) = serve(clients=ours), ours.issue("publisher")
    api.answers([None], Reply({"detail": "it was reached"}, 403))

    with pytest.raises(Refused, match="not trusted"):
        Client(api.url, "k", patience=0).decision("d")
    assert Client(api.url, "k", ca_file=ours.file, cert_file=cert, key_file=key).decision("d") is None
    airlock.use({"url": api.url, "key": "k", "ca_file": ours.file, "cert_file": cert, "key_file": key})

    assert "it was reached" in airlock("revisions", "list", status=2).stderr
