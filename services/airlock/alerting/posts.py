"""One alert, posted to one destination."""

import html
from typing import NamedTuple

import httpx

from airlock.contract.destinations import Destination
from airlock.facts.credentials import http_url
from airlock.facts.signatures import webhook_headers
from airlock.flow.alert import Alert
from airlock.flow.clock import retry_after
from airlock.flow.errors import UsageError
from airlock.flow.message import encode

_TIME_LIMIT = 5
_OF_THE_BODY = (400, 413, 422)


class Failure(NamedTuple):
    cause: str
    """It never quotes the URL, which is Slack's secret."""
    retry_after: float | None = None
    is_the_alerts: bool = False
    """The destination may well take others."""


def post(destination: Destination, alert: Alert) -> Failure | None:
    body = encode(slack_message(alert) if destination.kind == "slack" else alert)
    try:
        headers = webhook_headers(alert.id, body, destination.secret.resolve())
        url = http_url(destination.url)
        with httpx.stream("POST", url, content=body, headers=headers, timeout=_TIME_LIMIT, trust_env=False) as response:
            status, pause = response.status_code, retry_after(response.headers.get("Retry-After"))
    except UsageError as error:
        return Failure(str(error))
    except httpx.HTTPError as error:
        return Failure(f"it gave no answer ({type(error).__name__})")
    return None if 200 <= status < 300 else Failure(f"it answered {status}", pause, status in _OF_THE_BODY)


def slack_message(alert: Alert) -> dict[str, object]:
    """A group's value comes from an event, so nothing in the text may be taken for markup, a mention or a link."""
    heading = f"{alert.kind}: {alert.subject}" + (f" (by {alert.by})" if alert.by else "")
    footer = [f"Trip {alert.id}"] if alert.kind == "breaker.tripped" else []
    footer += [f"Runbook: {alert.runbook}"] if alert.runbook else []
    text = html.escape("\n".join([heading, alert.detail, *alert.grounds(), *footer]), quote=False)
    return {"text": text, "mrkdwn": False, "parse": "none", "unfurl_links": False, "unfurl_media": False}
