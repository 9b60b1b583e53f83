"""The part of a claim that takes credit from the monitors."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta

from airlock.adapters.store import alerts, credit, flows
from airlock.adapters.store.blocked import wait_unclaimed
from airlock.adapters.store.credit import account_of
from airlock.adapters.store.database import Transaction
from airlock.adapters.store.evaluations import AgentKey
from airlock.domain.alert import Alert
from airlock.domain.clock import from_micros, to_micros
from airlock.domain.flow import Flow
from airlock.domain.status import Reason, Refusal
from airlock.domain.steps import Step, Stop


def _takes_credit(flow: Flow) -> bool:
    return bool(flow.claim and flow.claim.allowance)


class CreditLedger:
    """The credit of these flows' agents, locked until the transaction ends."""

    def __init__(self, transaction: Transaction, batch: Sequence[Flow], now: datetime, timeout: timedelta) -> None:
        self._transaction, self._now, self._timeout = transaction, now, timeout
        terms = {(*account_of(f), f.revision): f.claim.allowance for f in batch if f.claim and f.claim.allowance}
        self._rows = credit.lock_or_add(transaction, (key[:2] for key in terms), now)
        for (tenant, agent, revision), allowance in terms.items():
            self._rows[tenant, agent] = self._rows[tenant, agent].under(revision, allowance)
        in_doubt = {key for key, row in self._rows.items() if row.admits_until}
        self._arrivals = flows.arrivals(transaction, (f.dfid for f in batch if in_doubt and account_of(f) in in_doubt))
        self._promised = Counter[AgentKey]()
        self._stalled: dict[AgentKey, str] = {}

    def refusal(self, flow: Flow) -> Step | None:
        """The step of a flow for which there is no credit. It gets a status only once its agent has stalled."""
        if not _takes_credit(flow):
            return None
        row = self._rows[key := account_of(flow)]
        is_too_far_ahead = row.admits_until and self._arrivals.get(flow.dfid, 0) > row.admits_until
        if self._promised[key] < row.left and not is_too_far_ahead:
            return None
        stalls_at = (self._now if self._promised[key] else from_micros(row.claimed_at)) + self._timeout
        if self._now < stalls_at:
            return wait_unclaimed(flow, stalls_at, credit.key_of(key))
        self._stalled[flow.tenant, flow.agent] = detail = (
            f"A monitor of {flow.agent} is past its threshold, and cannot be sure of it until earlier flows have ended."
            if is_too_far_ahead
            else f"The monitors of {flow.agent} have yet to evaluate {row.used:,} actions, and it may have no more."
        )
        return Stop(flow, Refusal(Reason.MONITOR_UNAVAILABLE, detail))

    def reserve(self, flow: Flow) -> None:
        if _takes_credit(flow):
            self._promised[account_of(flow)] += 1

    def charge(self, claimed: Sequence[Flow]) -> None:
        credit.use(self._transaction, self._rows, filter(_takes_credit, claimed), to_micros(self._now))
        for (tenant, agent), detail in sorted(self._stalled.items()):
            alert = Alert(kind="monitor.unavailable", at=self._now, tenant=tenant, agent=agent, detail=detail)
            alerts.emit_once(self._transaction, alert, agent)
