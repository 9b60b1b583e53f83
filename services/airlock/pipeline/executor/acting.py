"""Carries out the claims of inline actions, each through its kind."""

from collections.abc import Callable, Sequence

from airlock.actions.base import InlineKind, RecordOnly, action_name
from airlock.actions.table import KINDS
from airlock.adapters import spans
from airlock.adapters.facts.databases import Databases
from airlock.domain.clock import Clock
from airlock.domain.flow import Flow
from airlock.domain.steps import Done, Step, Stop
from airlock.runtime.contract_cache import ContractCache


class Actor:
    def __init__(self, contract_cache: ContractCache, databases: Databases, clock: Clock) -> None:
        kinds = (*(kind for kind in KINDS.values() if issubclass(kind, InlineKind)), RecordOnly)
        self._kinds = [kind(contract_cache, databases, clock) for kind in kinds]

    def act(self, flows: Sequence[Flow]) -> list[Step]:
        return self._by_kind(flows, lambda kind, own: kind.act(own))

    def resume(self, flows: Sequence[Flow], may_act: set[str]) -> list[Step]:
        """Finish the claims of an executor that stopped. Those that have acted only need their `verify`."""
        acted = [Done(f, f.claim.acted.detail, f.claim.acted.result) for f in flows if f.claim and f.claim.acted]
        unfinished = [flow for flow in flows if flow.claim and not flow.claim.acted]
        return [*acted, *self._by_kind(unfinished, lambda kind, own: kind.resume(own, may_act))]

    def _by_kind(self, flows: Sequence[Flow], run: Callable[[InlineKind, list[Flow]], list[Step]]) -> list[Step]:
        """The steps come back in the order of their flows."""
        steps: dict[str, Step] = {}
        for kind in self._kinds:
            if own := [flow for flow in flows if flow.claim and kind.owns(flow.claim) and flow.dfid not in steps]:
                began = spans.now()
                steps |= {step.flow.dfid: step for step in run(kind, own)}
                if spans.are_on():
                    _emit_spans([(flow, steps[flow.dfid]) for flow in own], began)
        return [steps[flow.dfid] for flow in flows]


def _emit_spans(acts: list[tuple[Flow, Step]], began: int) -> None:
    """They were done together, so each span lasts as long as all of them took."""
    ended = spans.now()
    for flow, step in acts:
        error = step.refusal.reason.value if isinstance(step, Stop) else None
        spans.emit(f"act {action_name(flow)}", flow, began, {"error.type": error}, ended)
