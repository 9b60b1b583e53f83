"""The audit trail."""

from collections.abc import AsyncIterator

from airlock.adapters.store import audit
from airlock.adapters.store.audit import AuditFilter, AuditPage
from airlock.operations.api import Api, LocalApi
from airlock.operations.operation import Cursor, operation
from airlock.operations.roles import OPERATORS


@operation("GET /audit", OPERATORS)
def list_audit(api: LocalApi, tenant: str | None, filters: AuditFilter, before: Cursor = 0) -> AuditPage:
    """Who did what, the newest first."""
    with api.reading(tenant) as transaction:
        return audit.page(transaction, tenant, filters, before)


async def audit_pages(api: Api, tenant: str | None, filters: AuditFilter) -> AsyncIterator[AuditPage]:
    """There is always a first page."""
    before: int | None = 0
    while before is not None:
        yield (page := await list_audit(api, tenant, filters, before))
        before = page.next
