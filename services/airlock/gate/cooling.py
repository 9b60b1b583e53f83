"""`cooling_off`: when its signal fires an action waits, and then a person confirms it."""

from datetime import datetime

from msgspec.structs import replace

from airlock.contract.agent import Agent, CoolingOff
from airlock.contract.cel.scope import Scope, Unknown, Unreachable
from airlock.flow.clock import format_duration
from airlock.flow.deliberation import Cooling
from airlock.flow.flow import Flow, Proposal
from airlock.flow.identity import canonical, digest
from airlock.flow.status import Reason, Refusal
from airlock.flow.steps import Stop
from airlock.flow.valuation import Appraisal


def cool_off(flow: Flow, agent: Agent, scope: Scope, approval: Proposal | None, now: datetime) -> Stop | None:
    """It binds people too: only an approval from after the period counts. Once begun, it is seen through."""
    assert flow.proposal
    action, cooling = agent.actions[flow.proposal.action], flow.deliberation.cooling
    if (terms := action.cooling_off) is None:
        return None
    subject = digest(canonical([action.name, action.without_computed(flow.proposal.params)]))
    if cooling is None or cooling.subject != subject:
        try:
            if not (why := _signal(terms, flow, agent, scope)):
                return None
        except Unreachable as outage:
            return Stop(flow, outage.refusal(Reason.FACTS_UNAVAILABLE, "The check cooling_off"))
        cooling = Cooling(subject, now, why)
        flow = replace(flow, deliberation=replace(flow.deliberation, cooling=cooling))
    period, over = format_duration(terms.period), cooling.since + terms.period
    if now < over:
        return Stop(flow, Refusal(Reason.COOLING_OFF, f"{action.name} waits for {period}: {cooling.why}."), until=over)
    if approval and approval.at >= over:
        return None
    detail = f"{action.name} has waited for {period} ({cooling.why}), and needs confirming. {_against(flow, agent)}"
    return Stop(flow, Refusal(Reason.APPROVAL_REQUIRED, detail.strip()))


def _signal(terms: CoolingOff, flow: Flow, agent: Agent, scope: Scope) -> str | None:
    """One that cannot be evaluated fires."""
    valuation, appraisal = flow.deliberation.valuation, _appraisal(flow, agent)
    scope.bind("valuation", valuation.view(appraisal) if valuation and appraisal else {})
    try:
        if not terms.when.holds(scope):
            return None
    except Unreachable:
        raise
    except Unknown as unknown:
        return f"its signal cannot be evaluated, as {unknown}"
    return "this action always does" if terms.when.text == "true" else terms.when.given(scope)


def _appraisal(flow: Flow, agent: Agent) -> Appraisal | None:
    """Of the option that is proposed, which a person may have changed."""
    valuation, options = flow.deliberation.valuation, agent.values.options if agent.values else None
    chosen = flow.proposal.params.get(options.param) if options and flow.proposal else None
    return valuation.of(chosen) if valuation else None


def _against(flow: Flow, agent: Agent) -> str:
    marks = appraisal.marks if (appraisal := _appraisal(flow, agent)) else {}
    quotes = [f'{name}: "{quote:.300}"' for name, mark in marks.items() for quote in mark.counter_evidence]
    return f"Against it: {'; '.join(quotes):.2000}." if quotes else ""
