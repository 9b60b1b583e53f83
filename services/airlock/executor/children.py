"""`agent` actions: the event, or each item of one of its lists, becomes a flow of another agent."""

from datetime import datetime

from msgspec.structs import replace

from airlock.contract.cel.scope import Scope, Unknown
from airlock.contract.runs import MAX_CHILDREN, HandOver
from airlock.flow.claim import Children
from airlock.flow.flow import FORMAT, Entry, Flow, Json
from airlock.flow.identity import canonical, child_dfid_of, digest
from airlock.flow.status import Stage
from airlock.runner.catalog import Case

ITEM = "item"
_MAX_BYTES = 16 * 1024 * 1024


def planned(case: Case, run: HandOver, scope: Scope) -> Children:
    """Raises Unknown."""
    data = case.flow.event.data
    if run.for_each is None:
        return Children(run.agent, data, [{}])
    items = run.for_each.value(scope)
    if not isinstance(items, list) or len(items) > MAX_CHILDREN:
        raise Unknown(f"for_each `{run.for_each.text}` is not a list of up to {MAX_CHILDREN:,} items")
    declared = (run.for_each.shape.items.properties if run.for_each.shape.items else None) or {}
    # A field that an item may have must not fall back on the parent's: a line with no amount is not the whole invoice.
    lists = {path[1] for path in run.for_each.wholes if path[0] == "event" and len(path) == 2}
    shared = {k: v for k, v in data.items() if k not in declared and not (k in lists and isinstance(v, list))}
    wants_item = ITEM in case.tenant.agents[run.agent].event.fields

    def own(item: object) -> Json:
        # An item whose fields are not declared cannot replace what the parent's checks have seen.
        fields = (
            {k: v for k, v in item.items() if declared or k not in case.agent.event.fields}
            if isinstance(item, dict)
            else {}
        )
        return fields if isinstance(item, dict) and (ITEM in fields or not wants_item) else fields | {ITEM: item}

    if len(items) * len(canonical(shared)) > _MAX_BYTES:
        raise Unknown(f"its {len(items):,} children would come to more than {_MAX_BYTES // 2**20} MiB")
    return Children(run.agent, shared, list(map(own, items)))


def born_of(parent: Flow, children: Children, now: datetime) -> tuple[Flow, ...]:
    """Revision 0 makes the router check that each fits its agent."""
    trail = (Entry(Stage.EXECUTOR, now, f"Handed over by {parent.agent}, in {parent.dfid}."),)
    flows = []
    for position, own in enumerate(children.own):
        data = children.shared | own
        event = replace(
            parent.event,
            id=f"{parent.event.id}/{position}",
            data=data,
            digest=digest(canonical(data)),
            time=parent.born,
        )
        dfid = child_dfid_of(parent.dfid, position)
        flows.append(Flow(FORMAT, dfid, parent.tenant, children.agent, 0, event, trail=trail, parent=parent.dfid))
    return tuple(flows)
