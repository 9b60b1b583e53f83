"""Works out every value of an act before it is claimed, so that a successor would do the very same."""

from typing import Any

from airlock.contract.agent import Action
from airlock.contract.cel.expression import Expression
from airlock.contract.cel.scope import Scope, Unknown
from airlock.contract.runs import METHODS, Cap, Conduct, HandOver, HttpCall, Send, Sql
from airlock.executor import children
from airlock.facts.reader import bound_values
from airlock.flow.claim import Charge, Claim, Request, Statement
from airlock.flow.flow import Flow
from airlock.flow.identity import canonical, digest
from airlock.runner.catalog import Case


def claim_for(case: Case, action: Action, scope: Scope) -> Claim:
    """Raises Unknown."""
    flow, run, once_key = case.flow, action.run, None
    if action.once_per:
        once_key = digest(
            canonical([flow.tenant, flow.agent, action.name, _present("once_per", action.once_per, scope)])
        )
    return Claim(
        effect=Statement(run.database, run.text, bound_values(run, scope)) if isinstance(run, Sql) else None,
        once_key=once_key,
        once_within=int(action.within.total_seconds()) if action.within else None,
        target=run.target if isinstance(run, Send) else None,
        request=_request(run.call, scope) if isinstance(run, Send) and run.call else None,
        children=children.planned(case, run, scope) if isinstance(run, HandOver) else None,
        charges=tuple(_charge(flow, cap, scope) for cap in action.caps),
        is_verified=action.verify is not None,
        workflow=(run.workflow, case.agent.workflows[run.workflow].version) if isinstance(run, Conduct) else None,
    )


def _present(key: str, expression: Expression, scope: Scope) -> Any:
    if (value := expression.value(scope)) is None:
        raise Unknown(f"{key} `{expression.text}` has no value")
    return value


def _charge(flow: Flow, cap: Cap, scope: Scope) -> Charge:
    assert flow.proposal
    if (amount := cap.share_of(flow.proposal.params)) is None:
        raise Unknown(f"the cap {cap.name} needs params.{cap.sum}, which has no value")
    group = [_present("by", each, scope) for each in cap.by]
    key = digest(canonical(["cap", flow.tenant, flow.agent, cap.name, cap.sum, group]))
    return Charge(cap.name, key, amount, cap.at_most, int(cap.per.total_seconds()))


def _request(call: HttpCall, scope: Scope) -> Request:
    if (method := call.method.value(scope)) not in METHODS:
        raise Unknown(f"its method is {method!r:.20}, and not one of {', '.join(METHODS)}")
    return Request(method, call.path.value(scope), _filled(call.body, scope))


def _filled(body: Any, scope: Scope) -> Any:
    if isinstance(body, dict):
        return {key: _filled(part, scope) for key, part in body.items()}
    if isinstance(body, list):
        return [_filled(part, scope) for part in body]
    return body and body.value(scope)
