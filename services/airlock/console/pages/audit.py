"""The audit trail, and its export."""

from collections.abc import AsyncIterator

from fastapi import Response

from airlock.adapters.store.audit import AuditFilter, AuditPage
from airlock.console.pages.downloads import streamed
from airlock.console.pages.filters import filters_of
from airlock.console.pages.submissions import pages
from airlock.console.pages.visit import ByOperator
from airlock.console.spreadsheet import AUDIT_HEADING, audit_rows
from airlock.domain.errors import UsageError
from airlock.operations.audit import audit_pages, list_audit
from airlock.operations.operation import Cursor

router = pages("/t/{tenant}")


@router.get("/audit")
async def audit(visit: ByOperator, before: Cursor = 0) -> Response:
    try:
        trail = await list_audit(visit.api, visit.tenant, filters_of(visit, AuditFilter), before)
    except UsageError as error:
        visit, trail = visit.refused(error), AuditPage([], None)
    query = {name: visit.request.query_params.get(name, "") for name in AuditFilter.__struct_fields__}
    return visit.show("audit.html", trail=trail, query=query, before=before)


@router.get("/audit.csv")
async def export(visit: ByOperator) -> Response:
    async def chunks() -> AsyncIterator[bytes]:
        heading = AUDIT_HEADING
        async for page in audit_pages(visit.api, visit.tenant, filters_of(visit, AuditFilter)):
            yield heading + audit_rows(page.entries)
            heading = b""

    try:
        return await streamed(chunks(), "audit.csv", "text/csv")
    except UsageError:
        return await audit(visit)
