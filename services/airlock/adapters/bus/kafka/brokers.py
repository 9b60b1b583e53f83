"""Where Kafka is and how to sign in, as AIRLOCK_KAFKA says it."""

import asyncio
import os
import re
import ssl
from dataclasses import dataclass, field
from functools import partial
from importlib.util import find_spec
from typing import Any
from urllib.parse import parse_qsl, unquote

from aiokafka.conn import collect_hosts, create_conn
from aiokafka.errors import IllegalSaslStateError, KafkaError, SaslAuthenticationFailed, UnsupportedSaslMechanismError
from faststream.security import BaseSecurity, SASLOAuthBearer, SASLPlaintext, SASLScram256, SASLScram512
from msgspec import structs

from airlock.adapters.bus.kafka.tokens import FETCH_WITHIN, NoToken, Tokens, signed_by_aws
from airlock.adapters.http import http_url
from airlock.adapters.oauth import fetch_token
from airlock.adapters.tls import Renewing, refusal
from airlock.contract.problems import unknown
from airlock.domain.errors import UsageError, first_line
from airlock.domain.tls import TlsFiles

_PROTOCOLS = ("plaintext", "ssl", "sasl_plaintext", "sasl_ssl")
_MECHANISMS = {"PLAIN": SASLPlaintext, "SCRAM-SHA-256": SASLScram256, "SCRAM-SHA-512": SASLScram512}
_OAUTH, _IAM = "OAUTHBEARER", "AWS_MSK_IAM"
_FILES = ("ca", "cert", "key")
_EXTENSION = "extension_"
_OWN_OPTIONS = {"token_url": _OAUTH, "scope": _OAUTH, "audience": _OAUTH, f"{_EXTENSION}NAME": _OAUTH, "region": _IAM}
_ASK_WITHIN = 3
_IDLE_MS = 180_000
"""Azure drops a connection after four idle minutes without telling either side, and so do many load balancers."""


@dataclass(frozen=True)
class Brokers:
    hosts: list[str]
    protocol: str = "plaintext"
    mechanism: str = "PLAIN"
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    tls: ssl.SSLContext | None = None
    tokens: Tokens | None = None

    def __str__(self) -> str:
        return ",".join(self.hosts)

    def for_aiokafka(self) -> dict[str, Any]:
        return {
            "bootstrap_servers": self.hosts,
            "security_protocol": self.protocol.upper(),
            "ssl_context": self.tls,
            "sasl_mechanism": self.mechanism,
            "sasl_oauth_token_provider": self.tokens,
            "connections_max_idle_ms": _IDLE_MS,
            "sasl_plain_username": self.username,
            "sasl_plain_password": self.password,
        }

    def for_faststream(self) -> dict[str, Any]:
        security = BaseSecurity(self.tls) if self.tls else None
        if self.tokens:
            security = SASLOAuthBearer(self.tls, use_ssl=bool(self.tls))
        elif self.username and self.password:
            kind = _MECHANISMS[self.mechanism]
            security = kind(self.username, self.password, ssl_context=self.tls, use_ssl=bool(self.tls))
        return {"security": security, "sasl_oauth_token_provider": self.tokens, "connections_max_idle_ms": _IDLE_MS}

    async def explain(self, error: Exception) -> str:
        """aiokafka reports a wrong password or certificate as it does an outage, so a broker is asked again."""
        options = self.for_aiokafka()
        host, port, _ = collect_hosts(options.pop("bootstrap_servers"))[0]
        del options["connections_max_idle_ms"]
        try:
            if self.tokens:
                await self.tokens.token()
            async with asyncio.timeout(_ASK_WITHIN):
                (await create_conn(host, port, **options)).close()
        except ssl.SSLCertVerificationError as failure:
            return f"its certificate is not trusted ({failure.verify_message}); check the host and ca in AIRLOCK_KAFKA"
        except NoToken as failure:
            return f"no token could be had for AIRLOCK_KAFKA: {failure.args[0]}"
        except SaslAuthenticationFailed as failure:
            if self.tokens:
                return f"it refused the token for AIRLOCK_KAFKA ({str(failure.args[0])[:200]})"
            return "it refused the user or the password in AIRLOCK_KAFKA"
        except (UnsupportedSaslMechanismError, IllegalSaslStateError):
            return f"it does not offer {self.mechanism} on that port; check the mechanism in AIRLOCK_KAFKA"
        except (OSError, KafkaError) as failure:
            if refused := refusal(failure):
                return f"{refused.removesuffix(' (cert_file)')}; check cert and key in AIRLOCK_KAFKA"
        return first_line(error)


def brokers_at(written: str) -> Brokers:
    """`[PROTOCOL://[USER:PASSWORD@]]HOST:PORT[,HOST:PORT...][?OPTION=VALUE&...]`. No error quotes it."""
    protocol, _, rest = written.partition("://") if "://" in written else ("plaintext", "", written)
    user, _, rest = rest.rpartition("@")
    hosts, _, query = rest.partition("?")
    protocol, options = protocol.lower(), dict(parse_qsl(query, keep_blank_values=True))
    username, _, password = map(unquote, user.partition(":"))
    mechanism = options.get("mechanism", "SCRAM-SHA-512").upper()
    named = [f"{_EXTENSION}NAME" if name.startswith(_EXTENSION) else name for name in options]
    for kind, name, known in (
        ("protocol", protocol, _PROTOCOLS),
        ("mechanism", mechanism, (*_MECHANISMS, _OAUTH, _IAM)),
        *(("option", each, ("mechanism", *_FILES, *_OWN_OPTIONS)) for each in named),
    ):
        if name not in known:
            raise _wrong(unknown(kind, name[:20], known))
    if stray := [name for name in named if _OWN_OPTIONS.get(name, mechanism) != mechanism]:
        raise _wrong(f"{stray[0]} goes with mechanism={_OWN_OPTIONS[stray[0]]}")
    if mechanism == _IAM:
        if protocol != "sasl_ssl" or user:
            raise _wrong(f"{_IAM} takes TLS and no user, as in sasl_ssl://HOST:9098?mechanism={_IAM}")
    elif protocol.startswith("sasl") != bool(username and password) or (
        (user or "mechanism" in options) and not protocol.startswith("sasl")
    ):
        if mechanism == _OAUTH:
            raise _wrong(f"{_OAUTH} takes a client, as in sasl_ssl://CLIENT_ID:CLIENT_SECRET@HOST:PORT")
        raise _wrong("a user and a password go with SASL, as in sasl_ssl://USER:PASSWORD@HOST:PORT")
    if not protocol.endswith("ssl") and options.keys() & _FILES:
        raise _wrong("certificates go with ssl:// or sasl_ssl://")
    files = TlsFiles(options.get("ca"), options.get("cert"), options.get("key"))
    tls = _tls(files) if protocol.endswith("ssl") else None
    listed = [each.strip() for each in hosts.rstrip("/").split(",")]
    if mechanism in _MECHANISMS:
        return Brokers(listed, protocol, mechanism, username or None, password or None, tls)
    tokens = (
        _iam_tokens(options, listed[0]) if mechanism == _IAM else _oauth_tokens(options, (username, password), files)
    )
    return Brokers(listed, protocol, _OAUTH, tls=tls, tokens=tokens)


def _tls(files: TlsFiles) -> ssl.SSLContext:
    try:
        if files.key_file and not files.cert_file:
            raise UsageError("a key needs a cert")
        return Renewing(files)
    except UsageError as error:
        raise _wrong(f"its ca, cert or key cannot be read as PEM: {str(error).replace('_file', '')}") from None


def _oauth_tokens(options: dict[str, str], client: tuple[str, str], files: TlsFiles) -> Tokens:
    try:
        url = http_url(options.get("token_url", ""))
    except UsageError:
        raise _wrong(f"{_OAUTH} needs a token_url that starts with https:// or http://") from None
    extensions = {name.removeprefix(_EXTENSION): each for name, each in options.items() if name.startswith(_EXTENSION)}
    for name, value in extensions.items():
        if name == "auth" or not (re.fullmatch("[A-Za-z]+", name) and re.fullmatch("[ -~]+", value)):
            raise _wrong("an extension has a name of letters other than auth, and a value of printable ASCII")
    asks_for = {name: options[name] for name in ("scope", "audience") if options.get(name)}
    tls = structs.replace(files, also_trusts_defaults=True)  # the token server of private brokers is often a public one
    return Tokens(partial(fetch_token, url, client, asks_for, tls, FETCH_WITHIN), extensions)


def _iam_tokens(options: dict[str, str], host: str) -> Tokens:
    if not find_spec("aws_msk_iam_sasl_signer"):
        raise _wrong(f"{_IAM} needs AWS's signer; install airlock[msk]")
    in_host = re.search(r"\.kafka(?:-serverless)?\.([a-z0-9-]+)\.amazonaws\.com", host)
    regions = options.get("region"), in_host and in_host[1], os.getenv("AWS_REGION"), os.getenv("AWS_DEFAULT_REGION")
    if not re.fullmatch("[a-z0-9-]+", region := next(filter(None, regions), "")):
        raise _wrong(f"{_IAM} needs the cluster's region, as in &region=eu-west-1")
    return Tokens(partial(signed_by_aws, region), {})


def _wrong(why: str) -> UsageError:
    return UsageError(f"AIRLOCK_KAFKA: {why}")
