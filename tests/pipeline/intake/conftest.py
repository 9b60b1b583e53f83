import pytest

from airlock.adapters.bus.base import Source
from airlock.domain.flow import Origin
from airlock.domain.identity import digest
from airlock.domain.message import Channel, Message
from airlock.pipeline.intake.stage import arrive
from tests.support.shop import as_bytes

AGENT = {
    "handles": ["message", "orders.created", "orders.updated"],
    "event": {"amount": {"type": "number"}},
    "actions": {"thank": {}},
    **dict.fromkeys(("facts", "rules", "evidence")),
}


@pytest.fixture
def translate(embedded, api):
    """Records as a source gives them to intake, with None for those that it passes over. `api` is the registry."""

    def translate(source, *records, headers=None, timestamp=None, key=None, registry=None, **agent):
        settings = {
            "sources": {"s": {"topic": "t", "start": "now"} | source},
            "connections": {"registry": registry or {"base_url": api.url}},
        }
        embedded.apply(settings=settings, **AGENT | agent)
        origin, key = Origin("s", headers or {}), digest(key) if key else ""
        sent = (Message(Channel.EVENTS, "acme", key, as_bytes(each), timestamp, origin=origin) for each in records)
        feed = Source("acme", "s", "t", embedded.now(), source.get("tenant_header"))
        return [next(iter(embedded.app.intake.translator.of_a_source(feed, [each])), None) for each in sent]

    return translate


@pytest.fixture
def read(embedded, translate):
    def read(*arguments, **options):
        translated = translate(*arguments, **options)
        tenant = embedded.app.contract_cache.tenant("acme")
        return [each and arrive(tenant, each, embedded.now()) for each in translated]

    return read
