"""`agent` actions: the event, or each item of one of its lists, becomes a flow of another agent."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from msgspec.structs import replace

from airlock.actions.base import InlineKind
from airlock.contract.agent_keys.runs import MAX_CHILDREN, CompiledRun, HandOver, RunKeys
from airlock.contract.cel.scope import Scope, Unknown
from airlock.contract.files.document import Place
from airlock.contract.keys import Cel
from airlock.contract.symbols import Params, Symbols
from airlock.contract.tenant import Tenant
from airlock.domain.claim import Acted, Children, Claim
from airlock.domain.codec import canonical
from airlock.domain.flow import FORMAT, Entry, Event, Flow, Json, Order
from airlock.domain.identity import child_dfid_of, event_digest
from airlock.domain.status import Stage
from airlock.domain.steps import Done, Queue, Step, Wait
from airlock.runtime.contract_cache import FlowContext

ITEM = "item"
_MAX_BYTES = 16 * 1024 * 1024


class HandOverKeys(RunKeys):
    agent: str
    """Another of the tenant's agents, which gets the event as a child flow."""
    for_each: Cel | None = None
    """For `agent`: a list of up to 1,000 items, each of which makes one child."""
    wait: bool = False
    """For `agent`: whether the parent ends only when its children have."""

    @property
    def can_be_verified(self) -> bool:
        return self.wait

    def compile(self, symbols: Symbols, place: Place, params: Params) -> CompiledRun:
        if self.for_each is None:
            return HandOver(self.agent, None, self.wait)
        items = symbols.expression((*place, "for_each"), self.for_each, params, "array")
        if (items.shape.max_items or 0) > MAX_CHILDREN:
            symbols.refuse((*place, "for_each"), f"a flow may have up to {MAX_CHILDREN:,} children; lower maxItems")
        return HandOver(self.agent, items, self.wait)


class AgentAction(InlineKind):
    keys = HandOverKeys

    @staticmethod
    def bind(context: FlowContext, run: HandOver, scope: Scope) -> Claim:
        return Claim(children=_plan_children(context, run, scope))

    def owns(self, claim: Claim) -> bool:
        return claim.children is not None

    def act(self, flows: Sequence[Flow]) -> list[Step]:
        return [_hand_over(flow, self.contract_cache.tenant(flow.tenant), self.clock()) for flow in flows]


def _plan_children(context: FlowContext, run: HandOver, scope: Scope) -> Children:
    """Raises Unknown."""
    data = context.agent.event.with_defaults(context.flow.event.data)
    if run.for_each is None:
        return Children(run.agent, data, [{}], run.waits)
    items = run.for_each.value(scope)
    if not isinstance(items, list) or len(items) > MAX_CHILDREN:
        raise Unknown(f"for_each `{run.for_each.text}` is not a list of up to {MAX_CHILDREN:,} items")
    declared = (run.for_each.shape.items.properties if run.for_each.shape.items else None) or {}
    # A field that an item may have must not fall back on the parent's: a line with no amount is not the whole invoice.
    lists = {path[1] for path in run.for_each.wholes if path[0] == "event" and len(path) == 2}
    shared = {k: v for k, v in data.items() if k not in declared and not (k in lists and isinstance(v, list))}
    wants_item = ITEM in context.tenant.agents[run.agent].event.fields

    def own(item: object) -> Json:
        # An item whose fields are not declared must not overwrite fields that the parent's checks have read.
        fields = (
            {k: v for k, v in item.items() if declared or k not in context.agent.event.fields}
            if isinstance(item, dict)
            else {}
        )
        return fields if isinstance(item, dict) and (ITEM in fields or not wants_item) else fields | {ITEM: item}

    if len(items) * len(canonical(shared)) > _MAX_BYTES:
        raise Unknown(f"its {len(items):,} children would come to more than {_MAX_BYTES // 2**20} MiB")
    return Children(run.agent, shared, list(map(own, items)), run.waits)


def lines_of(context: FlowContext, children: Children) -> tuple[str, ...]:
    """The order keys of the children of a flow that passes locks on, unless their agent never waits for a lock."""
    if all(fact.is_stable for fact in context.tenant.agents[children.agent].facts.values()):
        return ()
    return tuple(sorted({order.key for _, order in _events(context.flow, children, context.tenant) if order}))


def _events(parent: Flow, children: Children, tenant: Tenant) -> Iterator[tuple[Event, Order | None]]:
    agent = tenant.agents.get(children.agent)
    for position, own in enumerate(children.own):
        data, event_id = children.shared | own, f"{parent.event.id}/{position}"
        event = replace(parent.event, id=event_id, data=data, digest=event_digest(data), time=parent.born)
        # The items of one list are not updates of each other, so only a sole child keeps the record's key.
        event = event if children.own == [{}] else replace(event, key=None)
        if agent and agent.order and not agent.event.fault(data):
            yield event, agent.order.of(event, parent.job_in_expressions)
        else:
            yield event, None


def _hand_over(parent: Flow, tenant: Tenant, now: datetime) -> Done | Wait:
    assert parent.claim
    assert parent.claim.children
    children, inherited, flows = parent.claim.children, parent.locks_to_pass_on(), []
    trail = (Entry(Stage.EXECUTOR, now, f"Handed over by {parent.agent}, in {parent.dfid}."),)
    for position, (event, order) in enumerate(_events(parent, children, tenant)):
        dfid = child_dfid_of(parent.dfid, position)
        # Revision 0 makes the router check that the child's event fits its agent.
        flows.append(
            Flow(
                FORMAT,
                dfid,
                parent.tenant,
                children.agent,
                0,
                event,
                trail=trail,
                parent=parent.dfid,
                order=order,
                inherited=inherited,
                job=parent.job,
                reversed_job=None if parent.job else parent.job_in_expressions,
                is_awaited=children.waits,
            )
        )
    detail = f"Handed over to {children.agent}, as {len(flows):,} child flow{'' if len(flows) == 1 else 's'}."
    result = {"children": [child.dfid for child in flows]}
    if not children.waits:
        return Done(parent, detail, result, children=tuple(flows))
    claim = replace(parent.claim, children=replace(children, shared={}, own=[]), acted=Acted(detail, result))
    return Wait(replace(parent, claim=claim), Queue.STEP, None, tuple(flows))
