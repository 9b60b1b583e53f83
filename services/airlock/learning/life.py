"""A learned rule's life: candidate, shadow, active and retired. Each change of what runs is a revision."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from msgspec import Struct
from msgspec.structs import asdict, replace

from airlock.contract.agent import Agent
from airlock.contract.learned import Misfit, State, compile_learned
from airlock.contract.problems import unknown
from airlock.flow.alert import Alert
from airlock.flow.clock import Clock
from airlock.flow.errors import AirlockError, UsageError
from airlock.learning import lessons
from airlock.learning.confidence import LATEST, Evidence, evidence_in, floor
from airlock.learning.orders import Choice, Mined, Mining, Move
from airlock.learning.standing import Standing, is_among_all, require_a_shadow_test, standing_of
from airlock.log.decisions import DecisionLog
from airlock.log.usage import Usage
from airlock.runner.catalog import Catalog
from airlock.store import alerts, audit, registry, rules, verdicts
from airlock.store.audit import Signed
from airlock.store.database import Store, Transaction
from airlock.store.rules import Learned

LOOKING_BACK = timedelta(days=30)
_MINED_FROM = timedelta(days=90)
_LEADS_TO: dict[Move, State] = {"shadow": "shadow", "approve": "active", "retire": "retired"}
_AIRLOCK = Signed("Airlock", "")


class Unused(Struct, frozen=True):
    tenant: str
    agent: str
    name: str
    is_learned: bool


@dataclass(frozen=True)
class Life:
    store: Store
    log: DecisionLog
    catalog: Catalog
    clock: Clock

    def mine(self, tenant: str, name: str, order: Mining) -> Mined:
        from airlock.learning.mining.miner import mine  # scikit-learn takes seconds to import

        agent, now = self.agent(tenant, name), self.clock()
        usage = Usage(self.log, tenant, name, order.since or now - _MINED_FROM)
        with self.store.reading() as transaction:
            said = verdicts.since(transaction, tenant, usage.since)
            known = rules.listing(transaction, tenant, name)
        known = [each for each in known if each.workflow is None]
        names, earlier = {each.name for each in known}, [each for each in known if each.stands]
        usd_a_review = self.catalog.tenant(tenant).reviews.usd_each or 0
        return mine(lambda: lessons.from_log(usage.past(now), said, agent, names, usd_a_review), agent, order, earlier)

    def propose(self, tenant: str, name: str, mined: Mined, by: Signed) -> Mined:
        """These take the place of the agent's candidates."""
        agent, now = self.agent(tenant, name), self.clock()
        for rule in mined.rules:
            compile_learned(rule, agent)
        with self.store.transaction() as transaction:
            registry.lock(transaction, tenant)
            known = {each.name for each in rules.listing(transaction, tenant, name) if each.stands}
            new = list({each.name: each for each in mined.rules if each.name not in known}.values())
            stored = (
                Learned(**asdict(r), tenant=tenant, agent=name, state="candidate", changed_at=now, by=by.name)
                for r in new
            )
            rules.replace_candidates(transaction, tenant, name, list(stored))
            audit.note(
                transaction,
                tenant,
                "rules.mined",
                now,
                {"by": by.name, "key": by.key, "agent": name, "rules": len(new)},
            )
        return replace(mined, rules=new)

    def listing(self, tenant: str, agent: str | None) -> list[Standing]:
        self.agent(tenant, agent) if agent else self.catalog.tenant(tenant)
        with self.store.reading() as transaction:
            listed = rules.listing(transaction, tenant, agent)
            evidence = evidence_in(verdicts.on_active_rules(transaction, tenant))
        for name in {each.agent for each in listed if each.state == "shadow"}:
            since = {each.name: each.changed_at for each in listed if (each.agent, each.state) == (name, "shadow")}
            with self.store.reading() as transaction:
                said = verdicts.since(transaction, tenant, min(since.values()))
            wrong = [each.dfid for each in said if each.agent == name and each.verdict in ("wrong", "reverse")]
            seen = Usage(self.log, tenant, name, min(since.values())).in_shadow(since, wrong)
            evidence |= {(name, rule): Evidence(*seen[rule]) for rule in since.keys() & seen}
        for rule in (each for each in listed if each.workflow is not None and each.state == "active"):
            said_of_it, runs = evidence.get((rule.agent, rule.name)), self._runs(rule)
            is_worse = said_of_it and said_of_it.confidence(rule.min_precision) < runs.confidence(rule.min_precision)
            evidence[rule.agent, rule.name] = said_of_it if said_of_it and is_worse else runs
        has_run = any(each.revision for each in listed)
        fired = Usage(self.log, tenant, agent, self.clock() - LOOKING_BACK).fired() if has_run else {}
        return [
            standing_of(r, evidence.get((r.agent, r.name), Evidence()), fired.get((r.agent, r.name), 0)) for r in listed
        ]

    def unused(self, tenant: str, agent: str | None, since: datetime) -> list[Unused]:
        """The contract's rules too. One that was approved since then has not had its chance, and is left out."""
        agents = [self.agent(tenant, agent)] if agent else self.catalog.tenant(tenant).agents.values()
        with self.store.reading() as transaction:
            young = {(each.agent, each.name) for each in rules.listing(transaction, tenant) if each.changed_at > since}
        fired = Usage(self.log, tenant, agent, since).fired()
        idle = ((each.name, rule) for each in agents for rule in each.rules if (each.name, rule.name) not in fired)
        return [
            Unused(tenant, name, r.name, r.is_learned)
            for name, r in idle
            if not (r.is_learned and (name, r.name) in young)
        ]

    def move(self, tenant: str, name: str, move: Move, choice: Choice, by: Signed) -> list[Learned]:
        if choice.all == bool(choice.names):
            raise UsageError("name the rules, or take all; not both")
        names = choice.names or [each.name for each in self.listing(tenant, name) if is_among_all(each, move)]
        tested = self._tested(tenant, name, names) if move == "approve" else {}
        with self.store.transaction() as transaction:
            revision = registry.lock(transaction, tenant)[0]
            agent = self.agent(tenant, name, revision)
            known = {r.name: r for r in rules.listing(transaction, tenant, name)}
            moved = [rule for rule in _named(names, known, agent, move) if rule.state != _LEADS_TO[move]]
            for rule in (each for each in moved if move == "approve" and each.workflow is not None):
                require_a_shadow_test(rule, tested.get(rule.name))
            moved = self._change(transaction, moved, _LEADS_TO[move], revision, by, choice.note or None)
        self.catalog.revisions(fresh=True)
        return moved

    def reconsider(self, tenant: str, dfid: str | None = None) -> None:
        """Send back to shadow the rules that people have lost confidence in: any, or the one behind this flow."""
        if not any(rule.is_learned for agent in self.catalog.tenant(tenant).agents.values() for rule in agent.rules):
            return
        with self.store.reading() as transaction:
            proposer = next((each.proposer for each in verdicts.on(transaction, dfid)), None) if dfid else None
            if (dfid and not proposer) or not _doubted(transaction, tenant, proposer):
                return
        with self.store.transaction() as transaction:
            revision = registry.lock(transaction, tenant)[0]
            for revision_before, (rule, seen) in enumerate(_doubted(transaction, tenant, proposer), revision):
                wrong = seen.checked - seen.right
                why = f"people overruled {wrong} of the last {seen.checked} decisions of it that they saw"
                self._demote(transaction, rule, seen, why, revision_before)
        self.catalog.revisions(fresh=True)

    def reconsider_all(self) -> None:
        """For a verdict whose process died before it could."""
        for tenant in self.catalog.tenants():
            self.reconsider(tenant.name)

    def reconsider_workflows(self) -> None:
        """Send back to shadow those that keep failing. Their events then go to the models, to be explored again."""
        for tenant in self.catalog.tenants():
            if any(agent.workflows.keys() - agent.words.spec.workflows for agent in tenant.agents.values()):
                with self.store.reading() as transaction:
                    active = rules.listing(transaction, tenant.name, None, ["active"])
                for rule in (each for each in active if each.workflow is not None):
                    self._reconsider_workflow(rule)

    def _reconsider_workflow(self, rule: Learned) -> None:
        if not (seen := self._runs(rule)).is_against(rule.min_precision):
            return
        why = f"{seen.checked - seen.right} of its last {seen.checked} runs failed, or needed a fallback or a model"
        with self.store.transaction() as transaction:
            revision = registry.lock(transaction, rule.tenant)[0]
            if rule in rules.listing(transaction, rule.tenant, rule.agent, ["active"]):  # no other monitor was first
                self._demote(transaction, rule, seen, why, revision)
        self.catalog.revisions(fresh=True)

    def _runs(self, rule: Learned) -> Evidence:
        return Evidence(*Usage(self.log, rule.tenant, rule.agent, rule.changed_at).runs(rule.name, LATEST))

    def _tested(self, tenant: str, agent: str, names: Collection[str]) -> dict[str, Standing]:
        """The workflows among these. For rules alone, the log is not asked."""
        with self.store.reading() as transaction:
            has_any = any(r.workflow is not None and r.name in names for r in rules.listing(transaction, tenant, agent))
        return {each.name: each for each in self.listing(tenant, agent)} if has_any else {}

    def _demote(self, transaction: Transaction, rule: Learned, seen: Evidence, why: str, revision: int) -> None:
        confidence, least = seen.confidence(rule.min_precision), floor(rule.min_precision)
        detail = (
            f"The {'rule' if rule.workflow is None else 'workflow'} {rule.name} is back in shadow: {why}. "
            f"Its confidence is {confidence:.3f}, and it takes {least:.3f}."
        )
        self._change(transaction, [replace(rule, was_demoted=True)], "shadow", revision, _AIRLOCK, detail)
        alert = Alert(kind="rule.demoted", at=self.clock(), tenant=rule.tenant, agent=rule.agent, detail=detail)
        alerts.sound(transaction, replace(alert, value=confidence, threshold=least, decisions=seen.checked))

    def agent(self, tenant: str, name: str, at_least: int = 1) -> Agent:
        if name not in (agents := self.catalog.tenant(tenant, at_least).agents):
            raise UsageError(unknown("agent", name[:100], agents))
        return agents[name]

    def _change(
        self,
        transaction: Transaction,
        old: Sequence[Learned],
        state: State,
        revision: int,
        by: Signed,
        note: str | None,
    ) -> list[Learned]:
        if not old:
            return []
        now, tenant = self.clock(), old[0].tenant
        number = revision + 1 if state != "retired" or any(each.state != "candidate" for each in old) else None
        new = [
            replace(each, state=state, changed_at=now, by=by.name, note=note, revision=number, is_outgrown=False)
            for each in old
        ]
        rules.rewrite(transaction, new)
        if number:
            registry.revise(transaction, tenant, number, now, by, note)
        entry = {"by": by.name, "key": by.key, "detail": note, "agent": old[0].agent, "revision": number}
        audit.note(transaction, tenant, f"rules.{state}", now, entry | {"rules": [each.name for each in old]})
        return new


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


def _doubted(transaction: Transaction, tenant: str, proposer: str | None) -> list[tuple[Learned, Evidence]]:
    evidence = evidence_in(verdicts.on_active_rules(transaction, tenant, proposer))
    if all(each.right == each.checked for each in evidence.values()):
        return []
    judged = (
        (r, evidence.get((r.agent, r.name), Evidence())) for r in rules.listing(transaction, tenant, None, ["active"])
    )
    return [(rule, seen) for rule, seen in judged if seen.is_against(rule.min_precision)]
