"""The rules that hold for every HTTP request."""

import gzip
import ssl
import subprocess
import sys

import pytest

from airlock.adapters import http, tls
from airlock.adapters.http import HttpRequest, environment_proxy, http_url, send_blocking
from airlock.domain.errors import UsageError
from tests.support.server import Api, Reply


def send(url, method="GET", **changes):
    return send_blocking(HttpRequest(method, url, {}, None, timeout=5, max_bytes=1000)._replace(**changes))


@pytest.mark.parametrize("method", ["GET", "PUT", "DELETE", "POST"])
def test_a_request_is_not_repeated_when_a_reused_connection_breaks(api, method):
    api.answers({}, Reply(hangs_up=True))
    send(api.url, method)

    with pytest.raises(http.ConnectionLost):
        send(api.url, method)

    assert len(api.requests) == 2


def test_no_redirect_is_followed_and_no_cookie_is_kept(api):
    api.answers(Reply(status=307, headers={"Location": "/other", "Set-Cookie": "session=1", "Retry-After": "3"}))
    url = api.url.replace("127.0.0.1", "localhost")  # cookies from an IP address are ignored in any case

    assert [send(url)[:3] for _ in range(2)] == [(307, b"{}", 3)] * 2
    assert [(request.path, request.headers.get("cookie")) for request in api.requests] == [("/", None)] * 2


def test_a_failure_says_whether_the_request_may_have_arrived_and_never_quotes_the_url(api):
    api.answers(Reply(after=5))
    with pytest.raises(http.ResponseTimeout, match=r"within 0\.5 s"):
        send(api.url, timeout=0.5)
    with pytest.raises(http.InvalidRequest):
        send(api.url, headers={"X-Key": "a\nb"})
    assert len(api.requests) == 1

    api.stop()
    with pytest.raises(http.RequestNotSent, match=r"^its server cannot be reached$"):
        send(f"{api.url}/s3cret")


def test_a_body_is_bounded_after_decompression(api):
    api.answers(Reply(b"x" * 1000), Reply(gzip.compress(b"x" * 100_000), headers={"Content-Encoding": "gzip"}))

    assert len(send(api.url).body) == 1000
    with pytest.raises(http.UnreadableResponse, match="larger than"):
        send(api.url)


def test_a_body_that_cannot_be_decompressed_is_no_response(api):
    api.answers(Reply(b"not compressed", headers={"Content-Encoding": "gzip"}))

    with pytest.raises(http.UnreadableResponse):
        send(api.url)


def test_a_caller_that_goes_by_the_status_gets_the_start_of_a_large_body(api):
    api.answers(Reply(b"x" * 2**24, status=201))

    response = send(api.url, allow_partial=True)

    assert (response.status, 1000 < len(response.body) < 2**22) == (201, True)
    assert send(api.url, max_bytes=0)[:2] == (201, b"")


def test_the_environments_proxy_is_used_only_by_a_caller_that_asks_for_it(api, monkeypatch):
    with Api() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.removeprefix("http://"))
        monkeypatch.setenv("no_proxy", "localhost")

        send(api.url)
        send(f"{api.url}/a", proxy=environment_proxy(api.url))

        assert (len(api.requests), [each.headers["host"] for each in proxy.requests]) == (1, [f"127.0.0.1:{api.port}"])
        assert environment_proxy(f"http://localhost:{api.port}") is None


def test_a_url_keeps_its_escapes_and_gains_those_that_it_lacks():
    written = " HTTPS://Bücher.example/a b/é?sp=%2Frun%2F&sig=a%3D+b#part\n"

    assert http_url(written) == "https://xn--bcher-kva.example/a%20b/%C3%A9?sp=%2Frun%2F&sig=a%3D+b"


@pytest.mark.parametrize("written", ["ftp://a.example", "a.example/b", "http://", "http://a.example:0", "http://a:b"])
def test_only_an_http_url_is_an_address(written):
    with pytest.raises(UsageError):
        http_url(written)


def test_certificates_are_verified_against_mozillas_authorities_where_the_system_has_none(monkeypatch):
    monkeypatch.setattr(ssl.SSLContext, "load_default_certs", lambda *_: None)
    for name in tls.VARIABLES:
        monkeypatch.delenv(name, raising=False)

    context = tls.tls_context().result()

    assert (context.verify_mode, context.check_hostname) == (ssl.CERT_REQUIRED, True)
    assert context.get_ca_certs()


PUBLISHER = """
import os, sys
from airlock.client import Client, Event

assert not {"aiohttp", "aiokafka", "fastapi", "pydantic", "sqlalchemy", "airlock.app"} & set(sys.modules)
client = Client(sys.argv[1], "key")
client.publish(Event("1", "m", {}))
is_parent = os.fork()
client.publish(Event("2", "m", {}))
if is_parent:
    assert os.wait()[1] == 0
"""


def test_the_client_imports_without_the_server_and_survives_a_fork_and_never_being_closed(api):
    api.answers({"results": []})

    done = subprocess.run([sys.executable, "-c", PUBLISHER, api.url], capture_output=True, text=True, timeout=60)

    assert (done.returncode, done.stderr, len(api.requests)) == (0, "", 3)


def test_a_response_may_have_a_long_header(api):
    api.answers(Reply(headers={"Content-Security-Policy": "x" * 9_000}))

    assert send_blocking(HttpRequest("GET", api.url, {}, None, 5, 100)).status == 200


@pytest.mark.parametrize("exempt", ["localhost,*", "http://a.internal", ".internal"])
def test_no_proxy_keeps_a_request_from_the_proxy(monkeypatch, exempt):
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:1")
    monkeypatch.setenv("no_proxy", "elsewhere")
    assert environment_proxy("http://a.internal/v1") == "http://127.0.0.1:1"

    monkeypatch.setenv("no_proxy", exempt)

    assert environment_proxy("http://a.internal/v1") is None


def test_a_thread_that_outlives_the_main_one_can_still_look_up_a_host(api):
    program = f"""
import threading
from airlock.adapters.http import HttpRequest, send_blocking

def later():
    threading.main_thread().join()
    print(send_blocking(HttpRequest("GET", "http://localhost:{api.port}", {{}}, None, 5, 100)).status)

threading.Thread(target=later).start()
"""

    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60).stdout == "200\n"
