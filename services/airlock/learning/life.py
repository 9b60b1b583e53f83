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
from airlock.learning.confidence import Evidence, evidence_in, floor
from airlock.learning.orders import Choice, Mined, Mining, Move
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


class Standing(Learned, frozen=True, kw_only=True):
    checked: int = 0
    """If it is active, its latest decisions that a person has judged. In shadow, its matches that others decided."""
    confidence: float | None = None
    fired: int = 0
    """In the last 30 days."""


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
        has_run = any(each.revision for each in listed)
        fired = Usage(self.log, tenant, agent, self.clock() - LOOKING_BACK).fired() if has_run else {}
        return [
            _standing(r, evidence.get((r.agent, r.name), Evidence()), fired.get((r.agent, r.name), 0)) for r in listed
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
        names = choice.names or [each.name for each in self.listing(tenant, name) if _is_among_all(each, move)]
        with self.store.transaction() as transaction:
            revision = registry.lock(transaction, tenant)[0]
            agent, known = (
                self.agent(tenant, name, revision),
                {r.name: r for r in rules.listing(transaction, tenant, name)},
            )
            moved = [rule for rule in _named(names, known, agent, move) if rule.state != _LEADS_TO[move]]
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
                confidence, least = seen.confidence(rule.min_precision), floor(rule.min_precision)
                detail = (
                    f"The rule {rule.name} is back in shadow: people overruled {seen.checked - seen.right} of the last "
                    f"{seen.checked} decisions of it that they saw. "
                    f"Its confidence is {confidence:.3f}, and it takes {least:.3f}."
                )
                self._change(
                    transaction, [replace(rule, was_demoted=True)], "shadow", revision_before, _AIRLOCK, detail
                )
                alert = Alert(kind="rule.demoted", at=self.clock(), tenant=tenant, agent=rule.agent, detail=detail)
                alerts.sound(transaction, replace(alert, value=confidence, threshold=least, decisions=seen.checked))
        self.catalog.revisions(fresh=True)

    def reconsider_all(self) -> None:
        """For a verdict whose process died before it could."""
        for tenant in self.catalog.tenants():
            self.reconsider(tenant.name)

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


def _standing(rule: Learned, seen: Evidence, fired: int) -> Standing:
    confidence = seen.confidence(rule.min_precision) if rule.state in ("shadow", "active") else None
    return Standing(**asdict(rule), checked=seen.checked, confidence=confidence, fired=fired)


def _is_among_all(rule: Standing, move: Move) -> bool:
    """A rule that was demoted, or that does badly in shadow, is approved only by name."""
    if move == "approve" and rule.state == "shadow":
        return not rule.was_demoted and (rule.confidence or 0) >= floor(rule.min_precision)
    return move == "retire" or rule.state == "candidate"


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
