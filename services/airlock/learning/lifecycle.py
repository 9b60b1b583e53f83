"""Moves learned rules between candidate, shadow, active and retired. Each change to what runs is a new revision."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from msgspec import Struct
from msgspec.structs import asdict, replace

from airlock.adapters.decision_log.decisions import DecisionLog
from airlock.adapters.decision_log.shadow import ShadowQueries
from airlock.adapters.decision_log.usage import UsageQueries
from airlock.adapters.store import agent_verdicts, alerts, audit, erasures, registry, rules, verdicts
from airlock.adapters.store.audit import Author
from airlock.adapters.store.database import Store, Transaction
from airlock.adapters.store.rules import Learned
from airlock.contract.agent import Agent
from airlock.contract.extras import require_classifier
from airlock.contract.learned import Misfit, State, compile_learned
from airlock.contract.problems import unknown
from airlock.domain.alert import Alert
from airlock.domain.clock import Clock
from airlock.domain.errors import AirlockError, UsageError
from airlock.learning.orders import Choice, Mined, Mining, Move
from airlock.learning.shadow_record import ShadowRecord, starts_for, trial_start
from airlock.learning.track_record import (
    LATEST,
    RuleEvidence,
    TrackRecord,
    evidence_in,
    floor,
    is_selected_by_all,
    require_a_shadow_test,
    track_record_of,
)
from airlock.learning.training_examples import from_log
from airlock.runtime.contract_cache import ContractCache

LOOKING_BACK = timedelta(days=30)
MINED_FROM = timedelta(days=90)
_LEADS_TO: dict[Move, State] = {"shadow": "shadow", "approve": "active", "retire": "retired"}
_VERSIONS_KEPT = 15
"""At one a week, enough to reach back as far as mining does."""
AIRLOCK = Author("Airlock", "")


class Unused(Struct, frozen=True):
    tenant: str
    agent: str
    name: str
    is_learned: bool


@dataclass(frozen=True)
class RuleLifecycle:
    store: Store
    log: DecisionLog
    contract_cache: ContractCache
    clock: Clock

    def mine(self, tenant: str, name: str, request: Mining, by: Author) -> Mined:
        """Mine the log, and store the rules as the agent's candidates."""
        require_classifier("mining")
        from airlock.learning.mining.miner import mine  # scikit-learn takes seconds to import

        agent, now = self.agent(tenant, name), self.clock()
        usage = UsageQueries(self.log, tenant, name, request.since or now - MINED_FROM)
        with self.store.reading() as transaction:
            said, erasure = verdicts.since(transaction, tenant, usage.since), erasures.latest(transaction, tenant, now)
        known = [each for each in self._stored(tenant, name) if each.workflow is None]
        earlier = [each for each in known if each.stands]
        usd_a_review = self.contract_cache.tenant(tenant).reviews.usd_each or 0
        mined = mine(lambda: from_log(usage.past(now), said, agent, known, usd_a_review), agent, request, earlier)
        return self.propose(tenant, name, mined, by, lambda t: erasures.latest(t, tenant, now) != erasure)

    def propose(
        self, tenant: str, name: str, mined: Mined, by: Author, is_erased: Callable[[Transaction], bool] | None = None
    ) -> Mined:
        """Store mined rules as the agent's candidates, replacing the earlier ones."""
        agent, now = self.agent(tenant, name), self.clock()
        for rule in mined.rules:
            compile_learned(rule, agent)
        with self.store.transaction() as transaction:
            revision = registry.lock(transaction, tenant)[0]
            if is_erased and is_erased(transaction):
                raise AirlockError("data was erased while these rules were mined from it, so none is kept; mine again")
            listed = rules.listing(transaction, tenant, name)
            known = {each.name for each in listed if each.stands}
            new = list({each.name: each for each in mined.rules if each.name not in known}.values())
            stored = (
                Learned(
                    **asdict(r), tenant=tenant, agent=name, state="candidate", changed_at=now, by=by.name, by_key=by.key
                )
                for r in new
            )
            rules.replace_candidates(transaction, tenant, name, list(stored))
            if {each.name for each in listed if each.state == "shadow"} & {each.name for each in new}:
                registry.revise(transaction, tenant, revision + 1, now, by, "Mined again, as candidates.")
            entry = {"by": by.name, "key": by.key, "agent": name, "rules": len(new)}
            audit.note(transaction, tenant, "rules.mined", now, entry)
        return replace(mined, rules=new)

    def listing(self, tenant: str, agent: str | None) -> list[TrackRecord]:
        self.agent(tenant, agent) if agent else self.contract_cache.tenant(tenant)
        with self.store.reading() as transaction:
            listed = rules.listing(transaction, tenant, agent)
            evidence = evidence_in(verdicts.on_active_rules(transaction, tenant))
        in_shadow = {
            name: self.shadow_record([each for each in listed if each.agent == name])[0]
            for name in {each.agent for each in listed if each.state == "shadow"}
        }
        evidence |= {(name, rule): own.evidence for name, seen in in_shadow.items() for rule, own in seen.own.items()}
        for rule in (each for each in listed if each.workflow is not None and each.state == "active"):
            by_people, runs = evidence.get((rule.agent, rule.name)), self._runs(rule)
            is_worse = by_people and by_people.confidence(rule.min_precision) < runs.confidence(rule.min_precision)
            evidence[rule.agent, rule.name] = by_people if by_people and is_worse else runs
        has_run = any(each.revision for each in listed)
        fired = UsageQueries(self.log, tenant, agent, self.clock() - LOOKING_BACK).fired() if has_run else {}
        records = (
            track_record_of(r, evidence.get((r.agent, r.name), RuleEvidence()), fired.get((r.agent, r.name), 0))
            for r in listed
        )
        return [_with_readiness(each, in_shadow[each.agent]) if each.state == "shadow" else each for each in records]

    def shadow_record(self, listed: Sequence[Learned]) -> tuple[ShadowRecord, ShadowQueries]:
        """`listed` has all of one agent's rules."""
        tenant, agent, now = listed[0].tenant, listed[0].agent, self.clock()
        starts = starts_for(listed, now)
        with self.store.reading() as transaction:
            wrong = agent_verdicts.marked_wrong(transaction, tenant, agent, starts[0])
        queries = ShadowQueries(self.log, tenant, agent, starts, wrong)
        has_versions = any(each.is_scheduled and each.state == "active" for each in listed)
        since = trial_start(listed, now) if has_versions else None
        fired = UsageQueries(self.log, tenant, agent, since).fired() if since else {}
        decided = {name: number for (_, name), number in fired.items()}
        return ShadowRecord.of(listed, list(queries.matches()), now, decided), queries

    def unused(self, tenant: str, agent: str | None, since: datetime) -> list[Unused]:
        """The rules that have not fired since then. A learned rule that was approved after that is left out."""
        agents = [self.agent(tenant, agent)] if agent else self.contract_cache.tenant(tenant).agents.values()
        recent = {(each.agent, each.name) for each in self._stored(tenant) if each.changed_at > since}
        fired = UsageQueries(self.log, tenant, agent, since).fired()
        idle = ((each.name, rule) for each in agents for rule in each.rules if (each.name, rule.name) not in fired)
        return [
            Unused(tenant, name, r.name, r.is_learned)
            for name, r in idle
            if not (r.is_learned and (name, r.name) in recent)
        ]

    def move(self, tenant: str, name: str, move: Move, choice: Choice, by: Author) -> list[Learned]:
        if choice.all == bool(choice.names):
            raise UsageError("name the rules, or take all; not both")
        names = choice.names or [each.name for each in self.listing(tenant, name) if is_selected_by_all(each, move)]
        tested = self._shadow_tests(tenant, name, names) if move == "approve" else {}
        listed = self._stored(tenant, name) if move == "approve" else []
        error = self.shadow_record(listed)[0].error if any(r.is_automatic and r.name in names for r in listed) else None
        with self.store.transaction() as transaction:
            revision = registry.lock(transaction, tenant)[0]
            agent = self.agent(tenant, name, revision)
            known = {r.name: r for r in rules.listing(transaction, tenant, name)}
            named = _named(names, known, agent, move)
            moved = [rule for rule in named if rule.state != _LEADS_TO[move] or rule.is_automatic]
            for rule in (each for each in moved if move == "approve" and each.workflow is not None):
                require_a_shadow_test(rule, tested.get(rule.name))
            if move == "approve":
                moved = _in_place_of_earlier(transaction, moved, known.values(), error)
            moved = self._change(transaction, moved, _LEADS_TO[move], revision, by, choice.note or None)
        self.contract_cache.revisions(fresh=True)
        return moved

    def reconsider(self, tenant: str, dfid: str | None = None) -> None:
        """Demote rules whose confidence is too low. With a DFID, check only the rule that decided that flow."""
        agents = self.contract_cache.tenant(tenant).agents.values()
        if not any(rule.is_learned for agent in agents for rule in agent.rules):
            return
        with self.store.reading() as transaction:
            proposer = next((each.proposer for each in verdicts.on(transaction, dfid)), None) if dfid else None
            if (dfid and not proposer) or not _below_floor(transaction, tenant, proposer):
                return
        with self.store.transaction() as transaction:
            revision = registry.lock(transaction, tenant)[0]
            for revision_before, (rule, seen) in enumerate(_below_floor(transaction, tenant, proposer), revision):
                wrong = seen.checked - seen.right
                why = f"people overruled {wrong} of the last {seen.checked} decisions of it that they saw"
                self._demote(transaction, rule, why, revision_before, seen)
        self.contract_cache.revisions(fresh=True)

    def reconsider_all(self) -> None:
        """Catches a demotion that was missed because a process died just after storing a verdict."""
        for tenant in self.contract_cache.tenants():
            self.reconsider(tenant.name)

    def reconsider_workflows(self) -> None:
        """Demote learned workflows that keep failing. Their events then go to the models again."""
        for tenant in self.contract_cache.tenants():
            if any(agent.workflows.keys() - agent.spec.workflows for agent in tenant.agents.values()):
                for rule in self._stored(tenant.name, None, ["active"]):
                    if rule.workflow is not None:
                        self._reconsider_workflow(rule)

    def _reconsider_workflow(self, rule: Learned) -> None:
        if not (seen := self._runs(rule)).is_below_floor(rule.min_precision):
            return
        why = f"{seen.checked - seen.right} of its last {seen.checked} runs failed, or needed a fallback or a model"
        self.demote(rule, why, seen)

    def demote(self, rule: Learned, why: str, seen: RuleEvidence | None = None) -> None:
        with self.store.transaction() as transaction:
            revision = registry.lock(transaction, rule.tenant)[0]
            # Another replica may have demoted it already, or a person may have moved it.
            for stored in rules.listing(transaction, rule.tenant, rule.agent, ["active"]):
                if (stored.name, stored.changed_at) == (rule.name, rule.changed_at):
                    self._demote(transaction, stored, why, revision, seen)
        self.contract_cache.revisions(fresh=True)

    def _runs(self, rule: Learned) -> RuleEvidence:
        return RuleEvidence(*UsageQueries(self.log, rule.tenant, rule.agent, rule.changed_at).runs(rule.name, LATEST))

    def _shadow_tests(self, tenant: str, agent: str, names: Collection[str]) -> dict[str, TrackRecord]:
        """The agent's track records by name. Only workflows need one, so the log is not read for plain rules."""
        has_any = any(rule.workflow is not None and rule.name in names for rule in self._stored(tenant, agent))
        return {each.name: each for each in self.listing(tenant, agent)} if has_any else {}

    def _stored(self, tenant: str, agent: str | None = None, states: Collection[State] = ()) -> list[Learned]:
        with self.store.reading() as transaction:
            return rules.listing(transaction, tenant, agent, states)

    def _demote(
        self, transaction: Transaction, rule: Learned, why: str, revision: int, seen: RuleEvidence | None
    ) -> None:
        detail = f"The {'rule' if rule.workflow is None else 'workflow'} {rule.name} is back in shadow: {why}."
        alert = Alert(kind="rule.demoted", at=self.clock(), tenant=rule.tenant, agent=rule.agent, detail=detail)
        if seen:
            confidence, least = seen.confidence(rule.min_precision), floor(rule.min_precision)
            detail += f" Its confidence is {confidence:.3f}, and it takes {least:.3f}."
            alert = replace(alert, detail=detail, value=confidence, threshold=least, decisions=seen.checked)
        self._change(transaction, [replace(rule, was_demoted=True)], "shadow", revision, AIRLOCK, detail)
        alerts.emit(transaction, alert)

    def agent(self, tenant: str, name: str, at_least: int = 1) -> Agent:
        if name not in (agents := self.contract_cache.tenant(tenant, at_least).agents):
            raise UsageError(unknown("agent", name[:100], agents))
        return agents[name]

    def _change(
        self,
        transaction: Transaction,
        old: Sequence[Learned],
        state: State,
        revision: int,
        by: Author,
        note: str | None,
    ) -> list[Learned]:
        if not old:
            return []
        now, tenant = self.clock(), old[0].tenant
        number = revision + 1 if state != "retired" or any(each.state in ("shadow", "active") for each in old) else None
        cleared = dict.fromkeys(("is_outgrown", "is_automatic", "was_announced"), False)
        new = [
            replace(r, state=state, changed_at=now, by=by.name, by_key=by.key, note=note, revision=number, **cleared)
            for r in old
        ]
        rules.rewrite(transaction, new)
        if number:
            registry.revise(transaction, tenant, number, now, by, note)
        entry = {"by": by.name, "key": by.key, "detail": note, "agent": old[0].agent, "revision": number}
        audit.note(transaction, tenant, f"rules.{state}", now, entry | {"rules": [each.name for each in old]})
        return new


def _in_place_of_earlier(
    transaction: Transaction, approved: Sequence[Learned], known: Collection[Learned], error: float | None
) -> list[Learned]:
    """Delete the active versions of rules that are being approved. Earlier revisions still have them."""
    successors = []
    for rule in approved:
        earlier = rule.active_versions(known)
        names = [name for each in earlier for name in (*each.replaces, each.name)]
        rules.replace_named(transaction, rule.tenant, rule.agent, [each.name for each in earlier], [])
        successors.append(replace(rule, replaces=(*rule.replaces, *names)[-_VERSIONS_KEPT:], shadow_error=error))
    return successors


def _with_readiness(rule: TrackRecord, seen: ShadowRecord) -> TrackRecord:
    lacks = seen.lacks(rule)
    return replace(rule, unanswered=seen.own[rule.name].unanswered, is_ready=not lacks, lacks=lacks)


def _named(names: Collection[str], known: dict[str, Learned], agent: Agent, move: Move) -> list[Learned]:
    for name in names:
        if name not in known:
            raise UsageError(unknown("learned rule", name[:100], known))
        try:
            if move != "retire":
                compile_learned(known[name], agent)
        except Misfit as misfit:
            raise AirlockError(f"{name} does not fit the contract: {misfit}") from None
    return [known[name] for name in dict.fromkeys(names)]


def _below_floor(transaction: Transaction, tenant: str, proposer: str | None) -> list[tuple[Learned, RuleEvidence]]:
    evidence = evidence_in(verdicts.on_active_rules(transaction, tenant, proposer))
    if all(each.right == each.checked for each in evidence.values()):
        return []
    active = rules.listing(transaction, tenant, None, ["active"])
    judged = ((rule, evidence.get((rule.agent, rule.name), RuleEvidence())) for rule in active)
    return [(rule, seen) for rule, seen in judged if seen.is_below_floor(rule.min_precision)]
