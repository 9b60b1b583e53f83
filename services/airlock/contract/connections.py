"""A tenant's HTTP APIs, with their secrets still unresolved."""

from dataclasses import dataclass

from airlock.contract.secrets import Address
from airlock.contract.tenant_spec import ConnectionSpec


@dataclass(frozen=True)
class OAuthClient:
    token_url: Address
    client_id: Address
    client_secret: Address
    asks_for: tuple[tuple[str, Address], ...]


@dataclass(frozen=True)
class Connection:
    name: str
    base_url: Address
    headers: tuple[tuple[str, Address], ...]
    basic: tuple[Address, Address] | None
    bearer: Address | None
    oauth: OAuthClient | None

    def addresses(self) -> list[Address]:
        oauth = (self.oauth.token_url, self.oauth.client_id, self.oauth.client_secret) if self.oauth else ()
        return [self.base_url, *self.secrets(), *oauth]

    def secrets(self) -> list[Address]:
        """What its API is sent with each request."""
        return [*(value for _, value in self.headers), *(self.basic or ()), *([self.bearer] if self.bearer else ())]


def connection_of(name: str, spec: ConnectionSpec) -> Connection:
    oauth = None
    if client := spec.oauth:
        asks_for = tuple((key, Address(value)) for key in ("scope", "audience") if (value := getattr(client, key)))
        oauth = OAuthClient(
            Address(client.token_url), Address(client.client_id), Address(client.client_secret), asks_for
        )
    return Connection(
        name,
        Address(spec.base_url),
        tuple((header, Address(value)) for header, value in spec.headers.items()),
        (Address(spec.basic.username), Address(spec.basic.password)) if spec.basic else None,
        None if spec.bearer is None else Address(spec.bearer),
        oauth,
    )
