"""Connections, webhooks and alerts' addresses.

Some receivers act on a request of any method. So an address that only actions or alerts use is sent none.
"""

from collections.abc import Iterator
from functools import partial

from airlock.adapters import http
from airlock.adapters.facts.credentials import Credentials
from airlock.adapters.facts.databases import TIME_LIMIT
from airlock.adapters.facts.signatures import signer
from airlock.contract.agent_keys.facts import Http
from airlock.contract.loader import Loaded
from airlock.contract.secrets import Address
from airlock.contract.tenant import TENANT_FILE
from airlock.contract.tenant_keys.connections import Connection
from airlock.contract.tls import tls_addresses
from airlock.domain.errors import Unavailable
from airlock.domain.tls import TlsFiles
from airlock.preflight.actions import targets
from airlock.preflight.trial import Subject, Trial, Unverified, single

_OUTAGES = (502, 503, 504)


def trials(loaded: Loaded) -> Iterator[Trial]:
    tenant, document = loaded.tenant, loaded.documents[TENANT_FILE]
    sources = (source for agent in tenant.agents.values() for source in agent.sources)
    read = {source.connection for source in sources if isinstance(source, Http)}
    read |= {source.spec.registry for source in tenant.sources.values() if source.spec.registry}
    for name, connection in tenant.connections.items():
        needs = connection.addresses() + [value for _, value in (connection.oauth.asks_for if connection.oauth else ())]
        subject = Subject(f"connection {name}", document, ("connections", name))
        yield single(subject, partial(_connection, connection, is_read=name in read), needs)
    hooks = [
        (subject, Address(to.address), Address(to.secret or ""), to.tls) for subject, to in targets(loaded, "webhook")
    ]
    for position, each in enumerate(tenant.destinations):
        hooks.append(
            (Subject(f"alerts to {each.kind}", document, ("alerts", position)), each.url, each.secret, each.tls)
        )
    for subject, url, secret, tls in hooks:
        yield single(subject, partial(_webhook, url, secret, tls), [url, secret, *tls_addresses(tls)])


def _webhook(url: Address, secret: Address, tls: TlsFiles | None) -> str:
    if secret.written:
        signer(secret.resolve())
    _reach(http.http_url(url.resolve()), tls)
    return "its server takes connections; no request was sent"


def _reach(url: str, tls: TlsFiles | None) -> None:
    if http.reach(url, tls) and not (tls and tls.cert_file):
        raise Unverified("its server asks for a client certificate, and may refuse requests without a cert_file")


def _connection(connection: Connection, *, is_read: bool) -> str:
    access = Credentials().access(connection)
    if not is_read:
        _reach(access.base_url, access.tls)
        if connection.secrets():
            raise Unverified("its server takes connections; no request was sent, so its credentials were not tried")
        return f"its server takes connections{', and a token was issued' * bool(connection.oauth)}"
    request = http.HttpRequest(
        "GET", access.url(""), access.headers, None, TIME_LIMIT, 1, allow_partial=True, tls=access.tls
    )
    status = http.send_blocking(request).status
    if status == 401:
        raise Unavailable("its server refused the credentials (401)")
    if status in _OUTAGES:
        raise Unavailable(f"its server answered {status}")
    if status == 403 or status >= 500:
        raise Unverified(f"its server answered {status} for the base_url itself")
    return "its server answers"
