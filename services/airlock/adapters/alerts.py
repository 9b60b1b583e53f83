"""One alert, posted to one destination."""

import html
from typing import NamedTuple

from airlock.adapters.facts.signatures import webhook_headers
from airlock.adapters.http import HttpRequest, RequestFailed, http_url, send_blocking
from airlock.contract.tenant_keys.alerts import Destination
from airlock.domain.alert import Alert
from airlock.domain.codec import encode
from airlock.domain.errors import UsageError

_TIME_LIMIT = 5
_MAX_BYTES_READ = 1
"""The start of a body tells a proxy's refusal of the client certificate from a rejection of the alert."""
_BODY_REJECTED = (400, 413, 422)


class DeliveryFailure(NamedTuple):
    cause: str
    """It never quotes the URL, which for Slack is the secret."""
    retry_after: float | None = None
    is_rejected: bool = False
    """The destination is up, and rejected this alert alone."""


def post(destination: Destination, alert: Alert) -> DeliveryFailure | None:
    body = encode(slack_message(alert) if destination.kind == "slack" else alert)
    try:
        headers = webhook_headers(alert.id, body, destination.secret.resolve())
        url = http_url(destination.url.resolve())
        response = send_blocking(
            HttpRequest(
                "POST", url, headers, body, _TIME_LIMIT, _MAX_BYTES_READ, allow_partial=True, tls=destination.tls
            )
        )
    except (UsageError, RequestFailed) as error:
        return DeliveryFailure(str(error))
    if response.is_success:
        return None
    return DeliveryFailure(f"it answered {response.status}", response.retry_after, response.status in _BODY_REJECTED)


def slack_message(alert: Alert) -> dict[str, object]:
    """A group's value comes from an event, so nothing in the text may be taken for markup, a mention or a link."""
    heading = f"{alert.kind}: {alert.subject}" + (f" (by {alert.by})" if alert.by else "")
    footer = [f"Trip {alert.id}"] if alert.kind == "breaker.tripped" else []
    footer += [f"Runbook: {alert.runbook}"] if alert.runbook else []
    text = html.escape("\n".join([heading, alert.detail, *alert.grounds(), *footer]), quote=False)
    return {"text": text, "mrkdwn": False, "parse": "none", "unfurl_links": False, "unfurl_media": False}
