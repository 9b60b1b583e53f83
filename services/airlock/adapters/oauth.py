"""OAuth 2.0's client credentials grant."""

import json
from base64 import b64encode
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import urlencode

from airlock.adapters.http import HttpRequest, RequestFailed, http_url, send_blocking
from airlock.domain.errors import UsageError
from airlock.domain.tls import TlsFiles

_MAX_RESPONSE = 1024 * 1024
_DEFAULT_LIFETIME = 300


class Token(NamedTuple):
    value: str
    lifetime: float


def fetch_token(
    url: str, client: tuple[str, str], asks_for: Mapping[str, str], tls: TlsFiles | None, seconds: float
) -> Token:
    """`client` is its id and its secret. Blocks, and raises UsageError."""
    headers = {"Authorization": basic(*client), "Accept": "*/*", "Content-Type": "application/x-www-form-urlencoded"}
    body = urlencode({"grant_type": "client_credentials", **asks_for}).encode()
    request = HttpRequest("POST", http_url(url), headers, body, seconds, _MAX_RESPONSE, tls=tls)
    try:
        response = send_blocking(request)
        if not response.is_success:
            raise UsageError(f"its token_url answered {response.status}")
        answer = json.loads(response.body)
        return Token(str(answer["access_token"]), float(answer.get("expires_in") or _DEFAULT_LIFETIME))
    except RequestFailed as error:
        raise UsageError(f"its token_url gave no answer ({error})") from None
    except (ValueError, LookupError, TypeError, RecursionError):
        raise UsageError("its token_url answered with no access_token") from None


def basic(username: str, password: str) -> str:
    return f"Basic {b64encode(f'{username}:{password}'.encode()).decode()}"
