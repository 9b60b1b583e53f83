"""Mines an agent's new decisions, puts the rules in shadow, and withdraws those that have not done well there.

It mines a whole set afresh, since rules that only add to earlier ones soon find nothing but hard cases. One set is on
trial at a time. What a person mined or moved stands, except that an active rule is demoted if its phrases have begun
to mean something else.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import asdict, replace

from airlock.adapters.decision_log.usage import Past, UsageQueries
from airlock.adapters.store import agent_verdicts, audit, erasures, learning_tasks, registry, rules
from airlock.adapters.store.database import Transaction
from airlock.adapters.store.learning_tasks import TaskKey
from airlock.adapters.store.rules import Candidate, Learned
from airlock.adapters.store.verdicts import VerdictRow
from airlock.contract.agent import Agent
from airlock.contract.learned import compile_fitting
from airlock.contract.tenant import Tenant
from airlock.domain.flow import Json
from airlock.learning.child_process import compute
from airlock.learning.lifecycle import AIRLOCK, MINED_FROM, RuleLifecycle
from airlock.learning.near_misses import can_have_near_misses, changed_meanings
from airlock.learning.orders import Mining
from airlock.learning.portable_agent import PortableAgent
from airlock.learning.shadow_record import WINDOW
from airlock.learning.track_record import RuleEvidence, TrackRecord
from airlock.learning.training_examples import from_log

TASK = "mine"
_FEWEST_DECISIONS = 50
_MOST_DECISIONS = 20_000
_MOST_BYTES = 32 * 2**20
_MOST_VERDICTS = 50_000
_TRIAL = timedelta(days=14)
_NEW_VERSIONS_EVERY = timedelta(days=7)
"""So that an owner is not asked to approve nearly the same rules each day."""
_LOOSEST, _STRICTEST = 0.5, 0.999


class MiningRun(Struct, frozen=True):
    until: datetime
    mined_at: datetime | None
    decisions: int
    added: int
    withdrawn: int


class _History(NamedTuple):
    past: list[Past]
    said: list[VerdictRow]
    learned: list[Learned]
    usd_a_review: float


@dataclass(frozen=True)
class ScheduledMining:
    lifecycle: RuleLifecycle

    def __call__(self, tenant: Tenant, agent: Agent) -> MiningRun | None:
        store, now = self.lifecycle.store, self.lifecycle.clock()
        with store.reading() as transaction:
            last = learning_tasks.result(transaction, TaskKey(tenant.name, agent.name, TASK), MiningRun)
        usage = UsageQueries(self.lifecycle.log, tenant.name, agent.name, last.until if last else now - MINED_FROM)
        if not usage.has_records(1 if last else _FEWEST_DECISIONS):
            return None
        with store.reading() as transaction:
            erasure = erasures.latest(transaction, tenant.name, now)
        listed = [each for each in self.lifecycle.listing(tenant.name, agent.name) if each.workflow is None]
        history = cache(lambda: self._history(tenant, agent, listed, now))
        changed = self._demote_changed(tenant, agent, history(), now) if any(map(can_have_near_misses, listed)) else {}
        has_demoted = any(each.name in changed and each.state == "active" for each in listed)
        withdrawn, mined_at = self._to_withdraw(listed, now) | changed, last.mined_at if last else None
        is_on_trial = any(_is_on_trial(each) and each.name not in withdrawn for each in listed)
        is_recent = mined_at and now - mined_at < _NEW_VERSIONS_EVERY and any(map(_may_be_replaced, listed))
        found, decisions = list[Candidate](), 0
        # After a demotion the next run mines, since this one would still learn from the demoted rule's decisions.
        if not (is_on_trial or is_recent or has_demoted) and (decisions := len(history().past)) >= _FEWEST_DECISIONS:
            assert agent.judgment
            request = Mining(min_precision=_precision_for(agent.judgment.max_error))
            found, mined_at = compute(_mine, PortableAgent.of(store, tenant, agent), history(), request), now
        with store.transaction() as transaction:
            revision = registry.lock(transaction, tenant.name)[0]
            if erasures.latest(transaction, tenant.name, now) != erasure:
                return None  # the rules may have words that have just been erased
            added, gone = self._store(transaction, tenant.name, agent.name, revision, found, withdrawn)
        self.lifecycle.contract_cache.revisions(fresh=True)
        return MiningRun(now, mined_at, decisions, added, gone)

    def _demote_changed(self, tenant: Tenant, agent: Agent, history: _History, now: datetime) -> dict[str, str]:
        """Gives what has changed by each rule's name, also for the rules in shadow, which are left there."""
        changed = compute(_changed_meanings, PortableAgent.of(self.lifecycle.store, tenant, agent), history, now)
        for rule in history.learned:
            if rule.name in changed and rule.state == "active":
                self.lifecycle.demote(rule, changed[rule.name])
        return changed

    def _to_withdraw(self, listed: Sequence[TrackRecord], now: datetime) -> dict[str, str]:
        """By name, with the reason. A trial ends once its set has failed, or some of it has been approved."""
        if not (unready := [each for each in listed if _is_on_trial(each) and not each.is_ready]):
            return {}
        started, precision = unready[0].changed_at, unready[0].min_precision
        is_over = (
            now - started >= _TRIAL
            or any(each.is_scheduled and each.state == "active" and each.changed_at >= started for each in listed)
            or self.lifecycle.shadow_record(listed)[0].has_failed(precision)
        )
        return {
            each.name: each.lacks or ""
            for each in unready
            if is_over or RuleEvidence(each.checked, each.right).is_below_floor(each.min_precision)
        }

    def _history(self, tenant: Tenant, agent: Agent, learned: Sequence[Learned], now: datetime) -> _History:
        usage = UsageQueries(self.lifecycle.log, tenant.name, agent.name, now - MINED_FROM)
        written = [each.name for each in agent.rules if not each.is_learned]
        past, since = usage.latest_past(now, written, _MOST_DECISIONS, _MOST_BYTES)
        with self.lifecycle.store.reading() as transaction:
            # An answer is stored before its flow's last record is made, which a cooling-off can delay.
            said = agent_verdicts.latest(transaction, tenant.name, agent.name, since - WINDOW, _MOST_VERDICTS)
        return _History(past, said, list(learned), tenant.reviews.usd_each or 0)

    def _store(
        self,
        transaction: Transaction,
        tenant: str,
        name: str,
        revision: int,
        found: Sequence[Candidate],
        withdrawn: dict[str, str],
    ) -> tuple[int, int]:
        """All in one revision. A person may have moved rules, or changed the contract, while mining ran."""
        now, agent = self.lifecycle.clock(), self.lifecycle.contract_cache.tenant(tenant, revision).agents.get(name)
        stored = rules.listing(transaction, tenant, name)
        moved: Json = {
            "changed_at": now,
            "by": AIRLOCK.name,
            "by_key": None,
            "revision": revision + 1,
            "is_automatic": True,
        }
        gone = [
            replace(each, state="retired", note=f"Withdrawn: {withdrawn[each.name]}.", **moved)
            for each in stored
            if each.name in withdrawn and each.is_automatic and each.state == "shadow"
        ]
        taken = {each.name for each in stored if _blocks(each)} - {each.name for each in gone}
        told = {(each.name, each.condition) for each in stored if each.was_announced}
        placed: Json = moved | {"tenant": tenant, "agent": name, "state": "shadow", "is_scheduled": True}
        new = [
            Learned(**asdict(each) | placed, was_announced=(each.name, each.condition) in told)
            for each in _fitting(found, agent, taken)
        ]
        forgotten = [each.name for each in stored if each.is_withdrawn and each.changed_at < now - WINDOW]
        rules.rewrite(transaction, gone)
        rules.replace_named(transaction, tenant, name, forgotten, new)
        if gone or new:
            registry.revise(transaction, tenant, revision + 1, now, AIRLOCK, "Scheduled mining.")
        for kind, changed in (("rules.retired", gone), ("rules.shadow", new)):
            entry = {"by": AIRLOCK.name, "agent": name, "revision": revision + 1, "rules": [r.name for r in changed]}
            if changed:
                audit.note(transaction, tenant, kind, now, entry)
        return len(new), len(gone)


def _precision_for(max_error: float) -> float:
    """Mining and shadow only compare rules with past decisions, so they get half of the errors that are allowed.

    The other half is for what neither can see: mistakes that a rule shares with the model, and topics that come later.
    """
    return min(max(round(1 - max_error / 2, 6), _LOOSEST), _STRICTEST)


def _blocks(rule: Learned) -> bool:
    """Whether scheduled mining must work around it."""
    return not (rule.is_outgrown or rule.is_withdrawn)


def _is_on_trial(rule: Learned) -> bool:
    return rule.is_automatic and rule.state == "shadow"


def _may_be_replaced(rule: Learned) -> bool:
    return rule.state == "active" and rule.is_a_version_of(rule)


def _fitting(found: Sequence[Candidate], agent: Agent | None, taken: Collection[str]) -> list[Candidate]:
    free = {each.name: each for each in found if each.name not in taken}
    return [free[rule.name] for rule in compile_fitting(free.values(), agent)] if agent else []


def _changed_meanings(portable: PortableAgent, history: _History, now: datetime) -> dict[str, str]:
    """Runs in the child process."""
    agent = portable.compile()
    logged = [each for each in from_log(history.past, history.said, agent, history.learned, 0) if each.arrived]
    return changed_meanings(logged, agent, history.learned, now)


def _mine(portable: PortableAgent, history: _History, request: Mining) -> list[Candidate]:
    """Runs in the child process."""
    from airlock.learning.mining.miner import mine  # scikit-learn takes seconds to import

    agent = portable.compile()
    examples = list(from_log(history.past, history.said, agent, history.learned, history.usd_a_review))
    earlier = [each for each in history.learned if _blocks(each) and not (_is_on_trial(each) or _may_be_replaced(each))]
    afresh = portable.compile(without={each.name for each in history.learned if _may_be_replaced(each)})
    return mine(lambda: examples, afresh, request, earlier).rules
