"""Takes a workflow as far as it can go: through its tools, up to an action, a question for a model, or an end."""

from datetime import datetime
from typing import Any

from msgspec.structs import replace

from airlock.contract.cel.scope import Scope, Unknown, Unreachable
from airlock.contract.fields import ANYTHING
from airlock.contract.judgment import LanguageModel
from airlock.contract.workflow_spec import END
from airlock.contract.workflows import Node, Workflow
from airlock.facts.reader import Facts
from airlock.flow.claim import Claim
from airlock.flow.courses import begun
from airlock.flow.flow import FORMAT, Entry, Errand, Flow, Json, Proposal
from airlock.flow.identity import step_dfid_of
from airlock.flow.status import Decider, Reason, Refusal, Stage, Status
from airlock.flow.steps import Done, Forward, Queue, Step, Stop, Wait
from airlock.flow.tries import Trier, Try
from airlock.router.params import params_of
from airlock.runner.catalog import Case

_MAX_PARAMS_BYTES = 16 * 1024


def advance(case: Case, facts: Facts, now: datetime) -> Step:
    course = case.flow.course
    assert course
    workflow, action = case.agent.workflows.get(course.workflow), case.agent.actions.get(course.proposal.action)
    if not (workflow and workflow.version == course.version and action) or action.params.fault(course.proposal.params):
        return Stop(case.flow, _changed(course.workflow))
    return Run(case, workflow, facts, now).advance()


def run_again(case: Case, errand: Errand, now: datetime) -> Step:
    """A step that is sent back to the rules is proposed again, unless what stood behind it no longer does."""
    workflow = case.agent.workflows.get(errand.workflow)
    if workflow is None or workflow.version != errand.version:
        return Stop(case.flow, _changed(errand.workflow))
    if errand.proposal.by is Decider.MODEL:
        return Stop(case.flow, Refusal(Reason.STALE_CONTEXT, "What a model proposed for this step has been discarded."))
    return Forward(replace(case.flow, proposal=replace(errand.proposal, at=now)), Stage.GATE)


def as_if_begun(case: Case, workflow: Workflow, now: datetime, params: Json | None = None) -> Case:
    """For a dry run."""
    proposal = Proposal(workflow.name, params or {}, Decider.RULE, now, workflow.name)
    flow = replace(case.flow, proposal=proposal, claim=Claim(workflow=(workflow.name, workflow.version)), steps=())
    return replace(case, flow=begun(flow).flow)


def _changed(workflow: str) -> Refusal:
    return Refusal(Reason.STALE_CONTEXT, f"Workflow {workflow} has been changed or withdrawn since this began.")


class Run:
    """One visit to the router. It changes nothing but its own copy of the flow."""

    def __init__(self, case: Case, workflow: Workflow, facts: Facts, now: datetime) -> None:
        assert case.flow.course
        self._case, self._workflow, self._facts, self._now = case, workflow, facts, now
        self._flow, self._course = case.flow, case.flow.course
        action, params = case.agent.actions.get(self._course.proposal.action), self._course.proposal.params
        self._scope = facts.scope(case.flow, case.tenant, case.agent, action.params.view(params) if action else params)

    def advance(self) -> Step:
        nodes, name = self._workflow.nodes, self._workflow.name
        if not self._course.at:
            self._move(at=next(iter(nodes)))
        try:
            while self._course.at in nodes:
                if step := self._take(nodes[self._course.at]):
                    return step
            if self._course.at != END:
                return self._stop(f"Workflow {name} sends it to a person.")
            if not self._workflow.success.holds(self._seen()):
                return self._stop(f"Its success does not hold: {self._workflow.success.given(self._scope)}.")
        except Unknown as unknown:
            return Stop(self._flow, unknown.refusal(Reason.RULE_ERROR, f"Workflow {name}"))
        path = ", ".join(each.step for each in self._tries() if each.outcome == "done")
        return Done(self._flow, f"Ran workflow {name}: {path}.")

    def _take(self, node: Node) -> Step | None:
        """Do the next thing at this step. None means that there is more to do at once."""
        tries = [each for each in self._tries() if each.step == node.name]
        if not tries:
            return self._try(node, "step")
        last = tries[-1]
        if last.outcome == "rejected":
            detail = f"Its step {node.name} was not run. {last.detail}"
            is_theirs = last.reason is None and not self._flow.has_taken_a_step
            return Done(self._flow, detail, status=Status.REJECTED) if is_theirs else self._stop(detail)
        if last.outcome == "done":
            if last.call not in node.calls:
                return self._stop(f"A person changed its step {node.name} to {last.call}.")
            to = next(edge.to for edge in node.edges if not edge.when or edge.when.holds(self._seen()))
            self._flow = replace(self._flow, steps=(*self._flow.steps[:-1], replace(last, to=to)))
            self._move(at=to)
            return None
        if last.by == "step" and last.reason is Reason.EXECUTION_FAILED and len(tries) <= node.retries:
            return self._try(node, "step")
        if last.by == "step" and node.fallback:
            return self._try(node, "fallback")
        if last.by != "model" and (asking := self._for_a_model(node)):
            if answer := self._course.answer:
                return self._call(node, "model", answer)
            self._move(asking=asking)
            return Forward(self._flow, Stage.PROPOSER)
        return self._stop(f"Its step {node.name} failed. {last.detail}")

    def _try(self, node: Node, by: Trier) -> Step | None:
        rule = node.fallback if node.fallback and by == "fallback" else node.call
        try:
            params = params_of(rule, self._seen(), _MAX_PARAMS_BYTES)
        except Unreachable:
            raise
        except Unknown as unknown:
            self._failed(Try(self._workflow.name, node.name, by, rule.action, {}, "failed"), unknown)
            return None
        return self._call(node, by, Proposal(rule.action, params, Decider.RULE, self._now, rule.name))

    def _call(self, node: Node, by: Trier, proposal: Proposal) -> Step | None:
        self._move(asking=(), answer=None)
        this = Try(self._workflow.name, node.name, by, proposal.action, proposal.params, "waiting")
        if node.is_action:
            return self._send(node, this, proposal)
        case, tool = self._case, self._case.agent.tools[proposal.action]
        try:
            if fault := tool.asked.fault(proposal.params):
                raise Unknown(fault)
            this = replace(this, result=self._facts.look_up(case.flow, case.tenant, case.agent, tool, proposal.params))
            if node.expect and not node.expect.holds(self._seen(replace(this, outcome="done"))):
                raise Unknown(f"it is not as expected: {node.expect.given(self._scope)}")
        except Unreachable:
            raise
        except Unknown as unknown:
            self._failed(this, unknown)
        else:
            self._add(replace(this, outcome="done"), "answered" if this.result else "found nothing")
        return None

    def _send(self, node: Node, this: Try, proposal: Proposal) -> Wait:
        """The child's DFID follows from the tries so far, so a copy of the parent would make the same child."""
        why, parent = None, self._flow
        if node.needs_approval and node.needs_approval.holds(self._seen()):
            why = (
                "this step always does"
                if node.needs_approval.text == "true"
                else node.needs_approval.given(self._scope)
            )
        dfid, name = step_dfid_of(parent.dfid, len(parent.steps)), self._workflow.name
        child = Flow(
            FORMAT,
            dfid,
            parent.tenant,
            parent.agent,
            parent.revision,
            replace(parent.event, id=f"{parent.event.id}/{node.name}", time=parent.born),
            proposal=replace(proposal, at=self._now),
            trail=(Entry(Stage.ROUTER, self._now, f"Step {node.name} of workflow {name}, in {parent.dfid}."),),
            rule=node.call.name if proposal.by is Decider.MODEL else None,
            parent=parent.dfid,
            errand=Errand(name, self._workflow.version, proposal, why),
        )
        self._add(replace(this, child=dfid), f"goes to the gate, as {dfid}")
        return Wait(self._flow, Queue.STEP, None, (child,))

    def _for_a_model(self, node: Node) -> tuple[str, ...]:
        """It may only give other parameters. After any other action, the steps below might be wrong."""
        judgment = self._case.agent.judgment
        if not (judgment and any(isinstance(model, LanguageModel) for model in judgment.models)):
            return ()
        return tuple(name for name in node.calls if not node.is_action or name in judgment.actions)

    def _tries(self) -> tuple[Try, ...]:
        return self._flow.steps[self._course.first :]

    def _seen(self, *more: Try) -> Scope:
        """A tool that found no row is absent from `steps`, as an optional fact would be from `facts`."""
        done = (each for each in (*self._tries(), *more) if each.outcome == "done")
        gave = {t.step: t.result or {} if self._workflow.nodes[t.step].is_action else t.result for t in done}
        self._scope.bind("steps", ANYTHING.view(gave))
        return self._scope

    def _failed(self, this: Try, cause: Unknown) -> None:
        failed = replace(this, outcome="failed", reason=Reason.RULE_ERROR, detail=f"{this.call}: {cause}.")
        self._add(failed, f"failed: {cause}")

    def _add(self, this: Try, what: str) -> None:
        by = {"step": "", "fallback": "its fallback ", "model": "a model's "}[this.by]
        entry = Entry(
            Stage.ROUTER, self._now, f"Step {this.step}: {by}{this.call} {what}.", facts=dict(self._scope.facts) or None
        )
        self._flow = self._flow.noting(entry, steps=(*self._flow.steps, this), hold=None)

    def _move(self, **changes: Any) -> None:
        self._course = replace(self._course, **changes)
        self._flow = replace(self._flow, course=self._course)

    def _stop(self, detail: str) -> Stop:
        return Stop(self._flow, Refusal(Reason.UNROUTED, detail))
