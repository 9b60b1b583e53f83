"""Where alerts are sent, beside Kafka."""

from dataclasses import dataclass
from typing import Literal

from airlock.contract.secrets import Address
from airlock.contract.tenant_spec import DestinationSpec
from airlock.flow.alert import Alert
from airlock.flow.identity import canonical, digest


@dataclass(frozen=True)
class Destination:
    kind: Literal["webhook", "slack"]
    url: Address
    secret: Address
    owners: frozenset[str] = frozenset()
    kinds: frozenset[str] = frozenset()

    @property
    def key(self) -> str:
        """Names it in the outbox, without giving its address away."""
        return digest(canonical([self.kind, self.url.written]))

    def wants(self, alert: Alert) -> bool:
        """An alert about the whole tenant concerns every owner."""
        is_theirs = not self.owners or alert.agent is None or alert.owner in self.owners
        return is_theirs and (not self.kinds or alert.kind in self.kinds)


def destination_of(spec: DestinationSpec) -> Destination:
    url, secret = Address(spec.webhook or spec.slack or ""), Address(spec.secret or "")
    return Destination("slack" if spec.slack else "webhook", url, secret, frozenset(spec.owner), frozenset(spec.kinds))
