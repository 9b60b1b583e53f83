"""What an executor's batch asks the journal to claim."""

from collections.abc import Callable, Collection, Sequence
from datetime import datetime
from typing import NamedTuple

from airlock.adapters.store.database import Transaction
from airlock.adapters.store.locks import Versions
from airlock.domain.flow import Flow
from airlock.domain.steps import Step


class BatchClaim(NamedTuple):
    claim: Callable[..., tuple[list[Flow], list[Step]]]
    """`claims.claim`. The executor brings it, so that the stages that share the journal cannot reach it."""
    granted: Sequence[Flow]
    seen: Versions
    ended: Collection[str]

    def take(self, transaction: Transaction, now: datetime) -> tuple[list[Flow], list[Step]]:
        return self.claim(transaction, now, self.granted, seen=self.seen, ended=self.ended)


def joined(requests: Sequence[BatchClaim]) -> BatchClaim:
    """Of different tenants. The earliest read stands for all, which at worst has a fact read again."""
    versions = {flow.tenant: each.seen.of.get(flow.tenant, 0) for each in requests for flow in each.granted}
    return BatchClaim(
        requests[0].claim,
        [flow for each in requests for flow in each.granted],
        Versions(versions, min(each.seen.at for each in requests)),
        {dfid for each in requests for dfid in each.ended},
    )
