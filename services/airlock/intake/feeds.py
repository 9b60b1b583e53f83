"""The upstream topics that intake is to read just now."""

from collections.abc import Iterator
from datetime import datetime

from airlock.bus.base import Feed
from airlock.runner.catalog import Catalog
from airlock.store import sources
from airlock.store.database import Store


def feeds(store: Store, catalog: Catalog) -> Iterator[Feed]:
    if not (tenants := [tenant for tenant in catalog.tenants() if tenant.sources]):
        return
    with store.reading() as transaction:
        attached = sources.attached(transaction)
    for tenant in tenants:
        for name, spec in ((name, each.spec) for name, each in tenant.sources.items()):
            if now := attached.get((tenant.name, name, spec.topic)):
                start = (
                    None
                    if spec.start == "earliest"
                    else now
                    if spec.start == "now"
                    else datetime.fromisoformat(spec.start)
                )
                yield Feed(tenant.name, name, spec.topic, start, spec.tenant_header)
