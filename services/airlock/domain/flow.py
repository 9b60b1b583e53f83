"""The flow: one event on its way to an outcome.

Flows are immutable, so a batch that is tried again starts from what it was given. A field may be added
with a default; any other change needs a new FORMAT and a reader for the old one.
"""

from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from airlock.domain.claim import Claim, Inherited, Undoing
from airlock.domain.deliberation import Deliberation
from airlock.domain.status import TO_SETTLE, Decider, Reason, Stage, Status
from airlock.domain.tracing import Traceparent
from airlock.domain.tries import Try

FORMAT = 1

NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_-]{0,62}"
"""Tenants and agents. Their names become parts of topic names, metric labels and URLs."""

Json = dict[str, Any]
Name = Annotated[str, Meta(pattern=rf"\A(?:{NAME_PATTERN})?\Z")]
Digest = Annotated[str, Meta(pattern=r"\A[0-9a-f]{32}\Z")]
Count = Annotated[int, Meta(ge=0, lt=2**31 - 1)]
Moment = Annotated[datetime, Meta(tz=True)]


class Event(Struct, frozen=True, omit_defaults=True, gc=False):
    id: str
    type: str
    data: Json
    digest: Digest
    source: str = ""
    time: Moment | None = None
    """When it happened. Kept only where `max_age` needs it."""
    traceparent: Traceparent | None = None
    key: Digest | None = None
    """A digest of its Kafka key or its `partitionkey`."""


class Order(Struct, frozen=True, omit_defaults=True, gc=False):
    """A flow's place among the flows that must take effect in order."""

    key: Digest
    position: int = 0
    """Lower goes first. It is given when the flow is first stored."""
    waits_for_review: bool = False
    """The flows behind it wait even while it waits for a person."""
    workflow: Digest | None = None
    """For a workflow's step, which stands in the place of the flow that runs the workflow: that flow's DFID."""
    was_overtaken: bool = False
    """It has gone back to a person once already, because a later flow had acted."""


class Proposal(Struct, frozen=True, omit_defaults=True, gc=False):
    """What a rule, a model or a person wants done. It carries no authority."""

    action: str
    params: Json
    by: Decider
    at: Moment
    """When `valid_for` starts to run. A hold moves it on by the time spent held."""
    author: str
    """The name of the rule, the model or the person."""
    also_approved_by: tuple[str, ...] = ()
    """The other people who approved this very action and these parameters before its author did."""

    @property
    def approvers(self) -> tuple[str, ...]:
        return (*self.also_approved_by, self.author) if self.by is Decider.PERSON else ()


OTHER_APPROVALS = "other approvals"
"""The name of the check that counts a proposal's approvers."""

Verdict = Literal["approve", "change", "reject", "acted", "not-acted"]


class Review(Struct, frozen=True, omit_defaults=True, gc=False):
    """A person's answer to an escalation."""

    verdict: Verdict
    by: str
    key: str
    """The name of the API key that the answer came with."""
    at: Moment
    waited: float
    """Seconds since the escalation."""
    reason: Reason
    proposal: Proposal | None
    """The proposal that they were shown."""
    note: str = ""
    relied_on: tuple[str, ...] = ()
    """The checks that they were shown as passed. Their approval does not overrule a later failure of these."""
    seconds: float | None = None
    """How long they took over it, where that is known."""


class Grant(Struct, frozen=True, omit_defaults=True, gc=False):
    """The gate's signed permission to carry out the flow's proposal."""

    revision: int
    expires_at: Moment
    key_id: str
    signature: str
    approver: str | None = None
    version: int | None = None
    """The flow's version that was signed, once the flow has waited in the store with this grant."""
    contracts: str | None = None
    """The digest of the revision. After a restore its number may stand for other contracts."""


class Hold(Struct, frozen=True, omit_defaults=True, gc=False):
    since: Moment
    resume_at: Stage
    count: int
    """Holds so far, for the back-off."""
    trail_length: int
    """The trail's length at the first hold. Retries cut it back to this, so that it does not grow."""
    group: str | None = None
    """The key of the group whose breaker holds it."""


class Usage(Struct, frozen=True, omit_defaults=True, gc=False):
    model_calls: int = 0
    tokens: int = 0
    cost_usd: float = 0.0


class Entry(Struct, frozen=True, omit_defaults=True, gc=False):
    """One line of the trail: what a stage did, and on what grounds."""

    stage: str
    at: Moment
    note: str
    revision: int | None = None
    facts: Json | None = None
    checks: dict[str, str] | None = None
    model: Json | None = None
    shadow: dict[str, Json] | None = None
    """Each rule in shadow that matched, with the action and the params that it would have proposed."""


def awaits_other_approvals(reason: Reason | None, trail: tuple[Entry, ...]) -> bool:
    """Whether a person has approved, and nothing stops the action but that it takes more people."""
    checks = next((entry.checks for entry in reversed(trail) if entry.checks), {})
    return reason is Reason.APPROVAL_REQUIRED and checks.get(OTHER_APPROVALS) == reason


class Origin(Struct, frozen=True, omit_defaults=True, gc=False):
    """The source and headers that are needed to read a record that is not in Airlock's own format."""

    source: str = ""
    headers: dict[str, str] = {}


class WorkflowRun(Struct, frozen=True, omit_defaults=True, gc=False):
    """A workflow under way. Its flow carries no claim meanwhile, since no executor has anything to finish."""

    workflow: str
    version: str
    proposal: Proposal
    claim: Claim
    first: int
    """The index in `Flow.steps` of this run's first try."""
    at: str = ""
    """The step that it is at. Empty before the first."""
    asking: tuple[str, ...] = ()
    """The tools or actions among which a model is to choose for that step."""
    answer: Proposal | None = None


class StepRequest(Struct, frozen=True, omit_defaults=True, gc=False):
    """What a workflow wants of the child flow that is one of its steps."""

    workflow: str
    version: str
    proposal: Proposal
    needs_approval: str | None = None
    """Why the step needs approval, if it does."""
    arrived: Moment | None = None
    """When the workflow's event did."""
    is_reversal: bool = False
    """The workflow is a person's reversal."""


class InJob(Struct, frozen=True, array_like=True, gc=False):
    """The job, and the row of its input, that a flow comes from. A child flow has its parent's."""

    name: Name
    row: Count


_STORED_AS = {"version": "turn", "workflow_run": "course", "step_request": "errand"}


class Flow(Struct, frozen=True, omit_defaults=True, gc=False, rename=_STORED_AS):
    v: int
    dfid: Digest
    tenant: Name
    agent: Name
    revision: Count
    """The latest revision of the tenant's contracts that the event was found to fit."""
    event: Event
    version: Count = 0
    """Counts the flow's stored changes. A copy that carries an earlier version changes nothing."""
    seq: Count = 0
    status: Status | None = None
    reason: Reason | None = None
    proposal: Proposal | None = None
    grant: Grant | None = None
    claim: Claim | None = None
    hold: Hold | None = None
    usage: Usage = Usage()
    deliberation: Deliberation = Deliberation()
    trail: tuple[Entry, ...] = ()
    raw: bytes | None = None
    """A dead letter's bytes, as they arrived."""
    reviews: tuple[Review, ...] = ()
    rule: str | None = None
    """The rule that stopped it without proposing anything, or whose proposal a person approved."""
    reroutes: int = 0
    parent: Digest | None = None
    reverses: Digest | None = None
    """The decision that it undoes. It carries that decision's event, which must never be routed again."""
    origin: Origin | None = None
    """Kept on a dead letter, for its redrive."""
    sent_at: int | None = None
    """A dead letter's Kafka timestamp, kept so that `max_age` still counts from it after a redrive."""
    cascade: str | None = None
    """The cascade of models that it was sent to, whether or not each was asked."""
    workflow_run: WorkflowRun | None = None
    steps: tuple[Try, ...] = ()
    step_request: StepRequest | None = None
    undoing: Undoing | None = None
    order: Order | None = None
    inherited: Inherited | None = None
    job: InJob | None = None
    recorded_usd: float = 0
    """For a job's flow, the cost that its last record gave, which the job has counted."""
    is_awaited: bool = False
    """Its parent has handed over to it with `wait`."""
    reversed_job: Name | None = None
    """For a child of a reversal, the job of the decision that is reversed."""

    @property
    def awaited_children(self) -> list[str] | None:
        """Their DFIDs, once it has handed over with `wait`."""
        if (claim := self.claim) and claim.children and claim.children.waits and claim.acted and claim.acted.result:
            return list(claim.acted.result["children"])
        return None

    @property
    def job_name(self) -> str | None:
        return self.job.name if self.job else None

    @property
    def job_in_expressions(self) -> str | None:
        """A reversal and its children read the job of what it reverses, as they do its event."""
        return self.undoing.job if self.undoing else self.reversed_job or self.job_name

    @property
    def job_row(self) -> int | None:
        """None for a child flow, so that each row has one flow."""
        return self.job.row if self.job and not self.parent else None

    @property
    def born(self) -> datetime:
        return min(self.event.time, self.trail[0].at) if self.event.time else self.trail[0].at

    @property
    def arrived(self) -> datetime:
        """Its place in its agent's input. A workflow's step has its workflow's."""
        return (self.step_request and self.step_request.arrived) or self.trail[0].at

    @property
    def asks_as_a_reversal(self) -> bool:
        """Whether it says that it is a reversal, or an unchanged step of one. Only the store can confirm that."""
        step, action = self.step_request, self.proposal and self.proposal.action
        return bool(self.reverses or (step and step.is_reversal and step.proposal.action == action))

    @property
    def has_had_an_effect(self) -> bool:
        """Whether its status says that the action took effect, or may have."""
        return self.status is Status.EXECUTED or self.reason in TO_SETTLE

    @property
    def held_claim(self) -> Claim | None:
        """The claim whose `once_per` key and shares of caps it holds. A workflow holds them from its start."""
        return None if self.status is Status.REJECTED else self.workflow_run.claim if self.workflow_run else self.claim

    @property
    def decided_by(self) -> Decider | None:
        return Decider.PERSON if self.status is Status.REJECTED else self.proposal.by if self.proposal else None

    @property
    def deciding_rule(self) -> str | None:
        return self.proposal.author if self.proposal and self.proposal.by is Decider.RULE else self.rule

    @property
    def model(self) -> str | None:
        """The model whose proposal this is or was, or else the last one that was asked for a proposal."""
        for proposal in (self.proposal, *(review.proposal for review in reversed(self.reviews))):
            if proposal and proposal.by is not Decider.PERSON:
                return proposal.author if proposal.by is Decider.MODEL else None
        asked = (each.model for each in reversed(self.deliberation.samples) if not (each.question or each.check))
        return next(asked, None)

    @property
    def is_running_a_workflow(self) -> bool:
        return self.workflow_run is not None

    @property
    def is_a_workflow_step(self) -> bool:
        return self.step_request is not None

    @property
    def has_taken_a_step(self) -> bool:
        """Whether an action of a workflow has, or may have, taken effect for it."""
        return any(each.may_have_acted for each in self.steps)

    def locks_to_pass_on(self) -> Inherited | None:
        """What its children, or the steps of its workflow, inherit."""
        on_facts = tuple(lock for lock in self.held_claim.locks if lock.name) if self.held_claim else ()
        return Inherited(self.dfid, on_facts, self.inherited) if on_facts else self.inherited

    def noting(self, entry: Entry, **changes: Any) -> "Flow":
        """The flow with `changes` made, and explained on its trail."""
        return replace(self, trail=(*self.trail, entry), **changes)


def latest_copies(flows: Iterable[Flow]) -> dict[str, Flow]:
    """One flow for each DFID, in order of arrival: the first copy of its latest version."""
    latest: dict[str, Flow] = {}
    for flow in flows:
        if flow.version > latest.setdefault(flow.dfid, flow).version:
            latest[flow.dfid] = flow
    return latest
