"""SASL OAUTHBEARER: tokens from an OAuth server or from AWS's signer, shared by all of a bus's connections.

A token is needed only to open a connection. A broker may end its session when the token expires (KIP-368), and aiokafka
cannot sign in again, so such a connection is replaced shortly before.
"""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, NamedTuple

import aiokafka.conn
from aiokafka.abc import AbstractTokenProvider
from aiokafka.errors import KafkaConnectionError
from aiokafka.protocol.admin import SaslAuthenticateRequest

from airlock.adapters.oauth import Token
from airlock.adapters.threads import on_own_thread
from airlock.domain.errors import UsageError

FETCH_WITHIN = 10

_WAIT_WITH_A_SPARE = 1
_PAUSE_AFTER_FAILURE = 2
_SESSION_USED = 0.8


class NoToken(KafkaConnectionError):  # type: ignore[misc]
    """Of this kind so that the client tries again later. Any other error would end its background tasks."""


class _Kept(NamedTuple):
    value: str = ""
    renew_at: float = 0
    expires_at: float = 0


class Tokens(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(
        self, fetch: Callable[[], Token], extensions: Mapping[str, str], clock: Callable[[], float] = time.monotonic
    ) -> None:
        """`fetch` may block, and raises UsageError."""
        aiokafka.conn.AIOKafkaConnection = _Connection
        self._fetch, self._extensions, self._clock = fetch, extensions, clock
        self._kept = _Kept()
        self._fetching: Future[None] | None = None
        self._failure = ""

    async def token(self) -> str:
        """It is renewed at half of its life. While that fails, the old one serves until it expires."""
        if self._clock() >= self._kept.renew_at:
            if not self._fetching or self._fetching.done():
                self._fetching = on_own_thread("kafka-token", self._renew)
            with suppress(TimeoutError):
                seconds = _WAIT_WITH_A_SPARE if self._clock() < self._kept.expires_at else FETCH_WITHIN + 1
                await asyncio.wait_for(asyncio.wrap_future(self._fetching), seconds)
        if self._clock() >= (kept := self._kept).expires_at:
            raise NoToken(self._failure or "no token came in time")
        return kept.value

    def extensions(self) -> Mapping[str, str]:
        return self._extensions

    def refused(self) -> None:
        """It may have been revoked, or signed with a key that is gone, so another is fetched soon."""
        self._kept = self._kept._replace(renew_at=min(self._kept.renew_at, self._clock() + _PAUSE_AFTER_FAILURE))

    def _renew(self) -> None:
        asked_at = self._clock()
        try:
            value, lifetime = self._fetch()
            if not (re.fullmatch(r"[!-~]+", value) and lifetime > 0):
                raise UsageError("its token has expired, or holds characters that no token can")
            self._kept, self._failure = _Kept(value, asked_at + lifetime / 2, asked_at + lifetime), ""
        except Exception as error:  # a library's text may quote a secret
            self._failure = str(error) if isinstance(error, UsageError) else f"it raised {type(error).__name__}"
            self._kept = self._kept._replace(renew_at=self._clock() + _PAUSE_AFTER_FAILURE)


class _Connection(aiokafka.conn.AIOKafkaConnection):  # type: ignore[misc]
    _replace_at: float | None = None

    def authenticator_oauth(self) -> "_Authenticator":
        return _Authenticator(sasl_oauth_token_provider=self._sasl_oauth_token_provider)

    def send(self, request: Any, expect_response: bool = True) -> Any:
        response = super().send(request, expect_response)
        return self._note_session(response) if isinstance(request, SaslAuthenticateRequest) else response

    def connected(self) -> bool:
        """The client asks before each request, and opens another connection if this one is closed."""
        if self._replace_at and not self._requests and time.monotonic() >= self._replace_at:
            self._replace_at = None
            self.close(aiokafka.conn.CloseReason.IDLE_DROP)
        return bool(super().connected())

    async def _note_session(self, pending: Awaitable[Any]) -> Any:
        response = await pending
        if millis := getattr(response, "session_lifetime_ms", 0):
            self._replace_at = time.monotonic() + max(1, _SESSION_USED * millis / 1_000)
        return response


class _Authenticator(aiokafka.conn.OAuthAuthenticator):  # type: ignore[misc]
    """A broker refuses a token with a challenge (RFC 7628, 3.2.2), which aiokafka would take for a success."""

    async def step(self, payload: bytes | None) -> tuple[bytes, bool] | None:
        if not (self._token_sent and payload):
            return await super().step(payload)  # type: ignore[no-any-return]
        if isinstance(tokens := self._sasl_oauth_token_provider, Tokens):
            tokens.refused()
        return b"\x01", True  # to which the broker answers with its error


def signed_by_aws(region: str) -> Token:
    """For MSK's IAM sign-in, with the credentials that AWS's own libraries find."""
    from aws_msk_iam_sasl_signer import MSKAuthTokenProvider

    try:
        value, expires_ms = MSKAuthTokenProvider.generate_auth_token(region)
    except AttributeError:  # how the signer fails when it finds no credentials
        raise UsageError("no AWS credentials were found") from None
    except Exception as error:
        raise UsageError(f"AWS's credentials cannot be used ({type(error).__name__})") from None
    # Temporary credentials may end before the token does, and signing costs little.
    return Token(value, min(expires_ms / 1_000 - time.time(), 240))
