"""Advances a workflow through its tools, until it reaches an action, needs a model, or ends."""

from datetime import datetime
from typing import Any

from msgspec.structs import replace

from airlock.adapters.facts.reader import Facts
from airlock.contract.agent_keys.workflows import END, Node, Workflow
from airlock.contract.cel.scope import Scope, Unknown, Unreachable
from airlock.contract.fields import ANYTHING
from airlock.contract.symbols import UNROUTED
from airlock.contract.tenant_keys.models import LanguageModel
from airlock.domain.claim import Claim
from airlock.domain.flow import FORMAT, Entry, Flow, Json, Proposal, StepRequest
from airlock.domain.identity import step_dfid_of
from airlock.domain.status import Decider, Reason, Refusal, Stage, Status
from airlock.domain.steps import Done, Forward, Queue, Step, Stop, Wait
from airlock.domain.tries import Trier, Try
from airlock.domain.workflow_runs import begin_workflow
from airlock.pipeline.key_params import as_keys, scope_for_keys
from airlock.pipeline.router.params import params_of
from airlock.runtime.contract_cache import FlowContext

_MAX_PARAMS_BYTES = 16 * 1024


def route_workflow(context: FlowContext, facts: Facts, now: datetime) -> Step | None:
    """The next step of a flow that runs a workflow or is a step of one. None for any other flow."""
    flow, agent = context.flow, context.agent
    if not (run := flow.workflow_run):
        return _propose_again(context, flow.step_request, now) if flow.step_request else None
    workflow, action = agent.workflows.get(run.workflow), agent.actions.get(run.proposal.action)
    if not (workflow and workflow.version == run.version and action) or action.params.fault(run.proposal.params):
        return Stop(flow, _changed(run.workflow))
    return WorkflowRunner(context, workflow, facts, now).advance()


def first_action(context: FlowContext, workflow: Workflow, facts: Facts, now: datetime) -> Json | None:
    """What a workflow in shadow would do first. It really calls the tools, and gives None if one is unreachable."""
    step = WorkflowRunner(as_if_begun(context, workflow, now), workflow, facts, now).advance()
    if isinstance(step, Wait):
        return {"action": step.flow.steps[-1].call, "params": step.flow.steps[-1].params}
    is_held = isinstance(step, Stop) and step.refusal.reason.status is Status.HELD
    return None if is_held else {"action": UNROUTED, "params": {}}


def _propose_again(context: FlowContext, step_request: StepRequest, now: datetime) -> Step:
    """A step that comes back to the router keeps its proposal, unless a model made it or the workflow has changed."""
    workflow = context.agent.workflows.get(step_request.workflow)
    if workflow is None or workflow.version != step_request.version:
        return Stop(context.flow, _changed(step_request.workflow))
    if step_request.proposal.by is Decider.MODEL:
        detail = "What a model proposed for this step has been discarded."
        return Stop(context.flow, Refusal(Reason.STALE_CONTEXT, detail))
    return Forward(replace(context.flow, proposal=replace(step_request.proposal, at=now)), Stage.GATE)


def as_if_begun(context: FlowContext, workflow: Workflow, now: datetime, params: Json | None = None) -> FlowContext:
    """The flow as it would be at the start of this workflow, for shadow runs and replays."""
    proposal = Proposal(workflow.name, params or {}, Decider.RULE, now, workflow.name)
    flow = replace(context.flow, proposal=proposal, claim=Claim(workflow=(workflow.name, workflow.version)), steps=())
    return replace(context, flow=begin_workflow(flow).flow)


def _changed(workflow: str) -> Refusal:
    return Refusal(Reason.STALE_CONTEXT, f"Workflow {workflow} has been changed or withdrawn since this began.")


class WorkflowRunner:
    """Advances one workflow during one visit to the router. It changes only its own copy of the flow."""

    def __init__(self, context: FlowContext, workflow: Workflow, facts: Facts, now: datetime) -> None:
        assert context.flow.workflow_run
        self._context, self._workflow, self._facts, self._now = context, workflow, facts, now
        self._flow, self._run = context.flow, context.flow.workflow_run
        proposal = self._run.proposal
        action = context.agent.actions.get(proposal.action)
        params = action.params.view(proposal.params) if action else proposal.params
        self._scope = facts.scope(context.flow, context.tenant, context.agent, params)

    def advance(self) -> Step:
        nodes, name = self._workflow.nodes, self._workflow.name
        if not self._run.at:
            self._update_run(at=next(iter(nodes)))
        try:
            while self._run.at in nodes:
                if step := self._take(nodes[self._run.at]):
                    return step
            if self._run.at != END:
                return self._stop(f"Workflow {name} sends it to a person.")
            if not self._workflow.success.holds(self._scope_with_steps()):
                return self._stop(f"Its success does not hold: {self._workflow.success.given(self._scope)}.")
        except Unknown as unknown:
            return Stop(self._flow, unknown.refusal(Reason.RULE_ERROR, f"Workflow {name}"))
        path = ", ".join(each.step for each in self._tries() if each.outcome == "done")
        return Done(self._flow, f"Ran workflow {name}: {path}.")

    def _take(self, node: Node) -> Step | None:
        """Try this step, or act on its last try. Returns None if the workflow can go on without leaving the router."""
        tries = [each for each in self._tries() if each.step == node.name]
        if not tries:
            return self._try(node, "step")
        last = tries[-1]
        if last.outcome == "rejected":
            detail = f"Its step {node.name} was not run. {last.detail}"
            if last.reason is None and not self._flow.has_taken_a_step:  # a person rejected it before any effect
                return Done(self._flow, detail, status=Status.REJECTED)
            return self._stop(detail)
        if last.outcome == "done":
            if last.call not in node.calls:
                return self._stop(f"A person changed its step {node.name} to {last.call}.")
            to = next(edge.to for edge in node.edges if not edge.when or edge.when.holds(self._scope_with_steps()))
            self._flow = replace(self._flow, steps=(*self._flow.steps[:-1], replace(last, to=to)))
            self._update_run(at=to)
            return None
        if last.by == "step" and last.reason is Reason.EXECUTION_FAILED and len(tries) <= node.retries:
            return self._try(node, "step")
        if last.by == "step" and node.fallback:
            return self._try(node, "fallback")
        if last.by != "model" and (asking := self._open_to_a_model(node)):
            if answer := self._run.answer:
                return self._call(node, "model", answer)
            self._update_run(asking=asking)
            return Forward(self._flow, Stage.PROPOSER)
        return self._stop(f"Its step {node.name} failed. {last.detail}")

    def _try(self, node: Node, by: Trier) -> Step | None:
        rule = node.fallback if node.fallback and by == "fallback" else node.call
        try:
            params = params_of(rule, self._scope_with_steps(), _MAX_PARAMS_BYTES)
        except Unreachable:
            raise
        except Unknown as unknown:
            self._record_failure(Try(self._workflow.name, node.name, by, rule.action, {}, "failed"), unknown)
            return None
        return self._call(node, by, Proposal(rule.action, params, Decider.RULE, self._now, rule.name))

    def _call(self, node: Node, by: Trier, proposal: Proposal) -> Step | None:
        self._update_run(asking=(), answer=None)
        tried = Try(self._workflow.name, node.name, by, proposal.action, proposal.params, "waiting")
        if node.is_action:
            return self._start_child(node, tried, proposal)
        context, tool = self._context, self._context.agent.tools[proposal.action]
        try:
            if fault := tool.asked.fault(proposal.params):
                raise Unknown(fault)
            result = self._facts.look_up(context.flow, context.tenant, context.agent, tool, proposal.params)
            tried = replace(tried, result=result)
            if node.expect and not node.expect.holds(self._scope_with_steps(replace(tried, outcome="done"))):
                raise Unknown(f"it is not as expected: {node.expect.given(self._scope)}")
        except Unreachable:
            raise
        except Unknown as unknown:
            self._record_failure(tried, unknown)
        else:
            self._record(replace(tried, outcome="done"), "answered" if tried.result else "found nothing")
        return None

    def _start_child(self, node: Node, tried: Try, proposal: Proposal) -> Wait:
        """The child's DFID is derived from the tries so far, so a redelivered parent makes the same child."""
        why, parent, condition = None, self._flow, node.needs_approval
        if condition and condition.holds(self._scope_with_steps()):
            why = "this step always does" if condition.text == "true" else condition.given(self._scope)
        why = why or self._doubt_about_its_keys(proposal)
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
            step_request=StepRequest(
                name, self._workflow.version, proposal, why, parent.arrived, self._run.claim.is_reversal
            ),
            inherited=parent.locks_to_pass_on(),
            job=parent.job,
            reversed_job=None if parent.job else parent.job_in_expressions,
        )
        self._record(replace(tried, child=dfid), f"goes to the gate, as {dfid}")
        return Wait(self._flow, Queue.STEP, None, (child,))

    def _doubt_about_its_keys(self, proposal: Proposal) -> str | None:
        """The executor lacks the workflow's results, so it cannot compare both forms of a step's parameters."""
        agent = self._context.agent
        rule = agent.rules.named.get(proposal.author) if proposal.by is Decider.RULE else None
        if not (rule and agent.symbols.as_keys and (action := agent.actions[rule.action]).keyed_params):
            return None
        scope = self._scope_with_steps()
        if runner := agent.actions.get(self._run.proposal.action):
            scope = scope_for_keys(self._flow, agent, runner, scope, runner.params.fields)
        for name, value in as_keys(agent, rule.params, action.keyed_params, scope).items():
            if value != proposal.params.get(name):
                return (
                    f"a once_per or a cap reads params.{name}, which a stored key may hold as {value!r:.80}, so this "
                    "may be a repeat; work it out with int(a / b) or double(a) / b, and without string()"
                )
        return None

    def _open_to_a_model(self, node: Node) -> tuple[str, ...]:
        """The calls that a model may retry with other parameters. Later steps might not fit any other action."""
        judgment = self._context.agent.judgment
        if not (judgment and any(isinstance(model, LanguageModel) for model in judgment.models)):
            return ()
        return tuple(name for name in node.calls if not node.is_action or name in judgment.actions)

    def _tries(self) -> tuple[Try, ...]:
        return self._flow.steps[self._run.first :]

    def _scope_with_steps(self, *more: Try) -> Scope:
        """A tool that found no row is absent from `steps`, as an optional fact would be from `facts`."""
        done = (each for each in (*self._tries(), *more) if each.outcome == "done")
        results = {t.step: t.result or {} if self._workflow.nodes[t.step].is_action else t.result for t in done}
        self._scope.bind("steps", ANYTHING.view(results))
        return self._scope

    def _record_failure(self, tried: Try, cause: Unknown) -> None:
        failed = replace(tried, outcome="failed", reason=Reason.RULE_ERROR, detail=f"{tried.call}: {cause}.")
        self._record(failed, f"failed: {cause}")

    def _record(self, tried: Try, what: str) -> None:
        by = {"step": "", "fallback": "its fallback ", "model": "a model's "}[tried.by]
        note = f"Step {tried.step}: {by}{tried.call} {what}."
        entry = Entry(Stage.ROUTER, self._now, note, facts=dict(self._scope.facts) or None)
        self._flow = self._flow.noting(entry, steps=(*self._flow.steps, tried), hold=None)

    def _update_run(self, **changes: Any) -> None:
        self._run = replace(self._run, **changes)
        self._flow = replace(self._flow, workflow_run=self._run)

    def _stop(self, detail: str) -> Stop:
        return Stop(self._flow, Refusal(Reason.UNROUTED, detail))
