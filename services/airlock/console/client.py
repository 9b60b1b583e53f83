"""The console's API over HTTP."""

import math
from collections.abc import Sequence
from datetime import datetime
from typing import Any, TypeVar
from urllib.parse import quote

import httpx
import msgspec

from airlock.console.api import PAGE, Progress, Setup
from airlock.console.wire import JSON_LINES, STATUS_CODES, Accepted, Dfids, KeyOrder, Reset, Revocation, Signature
from airlock.contract.bundle import Bundle
from airlock.control.access import NewKey
from airlock.control.bulk import Deed, Order, Tally
from airlock.control.dead import DeadPage, Redrive, Redriven
from airlock.control.erasure import Erased, Erasure
from airlock.control.revisions import Comparison, InForce
from airlock.flow.clock import retry_after
from airlock.flow.errors import AirlockError, Overloaded, Unavailable, UsageError, first_line
from airlock.flow.flow import Verdict
from airlock.flow.message import encode
from airlock.flow.record import Record
from airlock.flow.selection import Selection
from airlock.flow.status import Reason
from airlock.intake.cells import EventTypes
from airlock.intake.stage import Receipt
from airlock.learning.ledger import Ledger
from airlock.learning.life import Unused
from airlock.learning.orders import Choice, Mined, Mining, Move
from airlock.learning.report import Report
from airlock.learning.standing import Standing
from airlock.log.search import Found
from airlock.review.desk import Answered
from airlock.review.hindsight import Look
from airlock.review.queue import ANYONES, Page, Whose
from airlock.review.statistics import Statistics
from airlock.review.verdicts import Answer
from airlock.store.alerts import AlertPage
from airlock.store.audit import Trail
from airlock.store.breakers import Breaker
from airlock.store.keys import Key, Role
from airlock.store.registry import Applied, Revision
from airlock.store.rules import Learned
from airlock.store.verdicts import Said

_T = TypeVar("_T")
_ERRORS = {code: kind for kind, code in STATUS_CODES.items()}


class Client:
    def __init__(self, url: str, key: str, *, is_local: bool) -> None:
        if not (key.isascii() and key.isprintable()):
            raise UsageError("AIRLOCK_KEY holds characters that no key has")
        self._url = url
        headers = {"Authorization": f"Bearer {key}"}
        patience = httpx.Timeout(120, read=1_800)  # mining and erasure can take minutes
        # A proxy from the environment has no business with this machine's own server.
        self._http = httpx.AsyncClient(base_url=url, headers=headers, timeout=patience, trust_env=not is_local)

    async def close(self) -> None:
        await self._http.aclose()

    async def setup(self) -> Setup:
        return await self._ask(Setup, "setup")

    async def apply(self, bundles: Sequence[Bundle], by: str | None = None) -> list[Applied]:
        return await self._ask(list[Applied], "revisions", body=encode(bundles), by=by)

    async def revisions(self, tenant: str, before: int | None = None) -> list[Revision]:
        return await self._ask(list[Revision], "revisions", tenant, before=before)

    async def compare(self, tenant: str, old: int | None, new: int | None) -> Comparison:
        return await self._ask(Comparison, "revisions/diff", tenant, old=old, new=new)

    async def roll_back(self, tenant: str, to: int, by: str, reason: str) -> Applied:
        return await self._ask(Applied, f"revisions/{to}/rollback", tenant, encode(Signature(by, reason)))

    async def event_types(self, tenant: str) -> EventTypes:
        return await self._ask(EventTypes, "event-types", tenant)

    async def submit(self, tenant: str, events: Sequence[bytes]) -> list[Receipt]:
        accepted = await self._ask(Accepted, "events", tenant, b"\n".join(events), JSON_LINES)
        return list(map(Receipt, accepted.dfids, accepted.repeats))

    async def progress(self, tenant: str, dfids: Sequence[str]) -> list[Progress]:
        return await self._ask(list[Progress], "decisions/progress", tenant, encode(Dfids(list(dfids))))

    async def decisions(self, tenant: str, dfids: Sequence[str]) -> list[Record | None]:
        return await self._ask(list[Record | None], "decisions/records", tenant, encode(Dfids(list(dfids))))

    async def history(self, tenant: str | None, dfid: str) -> list[Record]:
        return await self._ask(list[Record], f"decisions/{_segment(dfid)}/history", tenant)

    async def search(self, tenant: str, selection: Selection, after: str | None = None, limit: int = PAGE) -> Found:
        return await self._ask(Found, "decisions", tenant, after=after, limit=limit, **msgspec.to_builtins(selection))

    async def in_bulk(self, tenant: str, deed: Deed, order: Order) -> Tally:
        return await self._ask(Tally, f"decisions/{deed}", tenant, encode(order))

    async def reviews(
        self, tenant: str | None, whose: Whose = ANYONES, *, backlog: bool = False, after: str | None = None
    ) -> Page:
        return await self._ask(Page, "reviews", tenant, backlog=backlog, after=after, **msgspec.to_builtins(whose))

    async def spot_checks(self, tenant: str | None, whose: Whose = ANYONES) -> list[Record]:
        return await self._ask(list[Record], "reviews/spot-checks", tenant, **msgspec.to_builtins(whose))

    async def look_back(self, tenant: str | None, dfid: str, look: Look, answer: Answer) -> Said:
        return await self._ask(Said, f"decisions/{_segment(dfid)}/{look}", tenant, encode(answer))

    async def verdicts(self, tenant: str | None, dfid: str) -> list[Said]:
        return await self._ask(list[Said], f"decisions/{_segment(dfid)}/verdicts", tenant)

    async def statistics(self, tenant: str, since: datetime) -> Statistics:
        return await self._ask(Statistics, "reviews/statistics", tenant, since=since.isoformat())

    async def answer(self, tenant: str | None, dfid: str, verdict: Verdict, answer: Answer) -> Answered:
        return await self._ask(Answered, f"reviews/{_segment(dfid)}/{verdict}", tenant, encode(answer))

    async def breakers(self, tenant: str | None) -> list[Breaker]:
        return await self._ask(list[Breaker], "breakers", tenant)

    async def set_breaker(
        self, tenant: str, agent: str, *, is_open: bool, by: str, reason: str, to_review: bool = False
    ) -> Breaker:
        path = f"breakers/{_segment(agent)}/{'trip' if is_open else 'reset'}"
        return await self._ask(Breaker, path, tenant, encode(Reset(by, reason, to_review)))

    async def alerts(self, tenant: str | None, since: datetime, after: int = 0) -> AlertPage:
        return await self._ask(AlertPage, "alerts", tenant, since=since.isoformat(), after=after)

    async def create_key(self, tenant: str | None, name: str, role: Role, by: str = "") -> NewKey:
        return await self._ask(NewKey, "keys", tenant, encode(KeyOrder(name, role, by)))

    async def keys(self, tenant: str | None) -> list[Key]:
        return await self._ask(list[Key], "keys", tenant)

    async def revoke_key(self, tenant: str | None, key: str, by: str = "") -> Key:
        return await self._ask(Key, "keys/revoke", tenant, encode(Revocation(key, by)))

    async def audit(self, tenant: str | None, kind: str | None = None, before: int | None = None) -> Trail:
        return await self._ask(Trail, "audit", tenant, kind=kind, before=before)

    async def erase(self, tenant: str, order: Erasure) -> Erased:
        return await self._ask(Erased, "erasures", tenant, encode(order))

    async def in_force(self, tenant: str) -> InForce:
        return await self._ask(InForce, "revisions/current", tenant)

    async def reviewed(self, tenant: str, agent: str, since: datetime) -> list[Said]:
        return await self._ask(list[Said], "reviews/verdicts", tenant, agent=agent, since=since.isoformat())

    async def mine(self, tenant: str, agent: str, order: Mining) -> Mined:
        return await self._ask(Mined, f"rules/{_segment(agent)}/mine", tenant, encode(order))

    async def propose(self, tenant: str, agent: str, mined: Mined) -> Mined:
        return await self._ask(Mined, f"rules/{_segment(agent)}/candidates", tenant, encode(mined))

    async def rules(self, tenant: str, agent: str | None = None) -> list[Standing]:
        return await self._ask(list[Standing], "rules", tenant, agent=agent)

    async def unused_rules(self, tenant: str, agent: str | None, since: datetime) -> list[Unused]:
        return await self._ask(list[Unused], "rules/unused", tenant, agent=agent, since=since.isoformat())

    async def move_rules(self, tenant: str, agent: str, move: Move, choice: Choice) -> list[Learned]:
        return await self._ask(list[Learned], f"rules/{_segment(agent)}/{move}", tenant, encode(choice))

    async def report(self, tenant: str, agent: str | None, since: datetime) -> list[Report]:
        return await self._ask(list[Report], "report", tenant, agent=agent, since=since.isoformat())

    async def ledger(self, tenant: str, agent: str | None, since: datetime) -> list[Ledger]:
        return await self._ask(list[Ledger], "ledger", tenant, agent=agent, since=since.isoformat())

    async def dead(self, tenant: str, reason: Reason | None = None, after: int = 0) -> DeadPage:
        return await self._ask(DeadPage, "dead", tenant, reason=reason, after=after)

    async def redrive(self, tenant: str, order: Redrive) -> Redriven:
        return await self._ask(Redriven, "dead/redrive", tenant, encode(order))

    async def carry(self) -> None:
        """The server's own workers do this."""

    async def _ask(
        self,
        kind: type[_T],
        path: str,
        /,
        tenant: str | None = None,
        body: bytes | None = None,
        content_type: str = "application/json",
        **query: Any,
    ) -> _T:
        try:
            response = await self._http.request(
                "GET" if body is None else "POST",
                f"/v1/{path}",
                params={name: value for name, value in (query | {"tenant": tenant}).items() if value is not None},
                content=body,
                headers={"Content-Type": content_type},
            )
        except httpx.HTTPError as error:
            raise Unavailable(f"no answer from {self._url}: {first_line(error)}") from None
        try:
            if response.is_success:
                return msgspec.json.decode(response.content, type=kind)
            detail = response.json()["detail"]
        except (ValueError, LookupError, TypeError):
            raise AirlockError(f"{self._url} answered {response.status_code}, but not as Airlock would") from None
        if response.status_code == STATUS_CODES[Overloaded]:
            raise Overloaded(detail, math.ceil(retry_after(response.headers.get("retry-after")) or 1))
        raise _ERRORS.get(response.status_code, AirlockError)(detail)


def _segment(text: str) -> str:
    return quote(text, safe="", errors="replace").replace(".", "%2E")
