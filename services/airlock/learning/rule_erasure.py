"""Erases from learned rules the phrases and values that only one subject's events have."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain
from typing import TypeVar

from msgspec.structs import replace

from airlock.adapters.decision_log import subjects
from airlock.adapters.store import audit, registry, rules
from airlock.adapters.store.rules import Learned
from airlock.contract.learned import Written
from airlock.contract.phrases import normalise
from airlock.domain.codec import decode
from airlock.domain.flow import Json
from airlock.domain.grouping import grouped
from airlock.learning.lifecycle import AIRLOCK, RuleLifecycle
from airlock.learning.rule_terms import index_of, leaves, terms_of, without

_Rule = TypeVar("_Rule", bound=Written)
_NOTE = "Its condition came from data that was erased."


@dataclass
class RuleErasure:
    lifecycle: RuleLifecycle
    tenant: str
    path: list[str]
    value: str
    dfids: Collection[str]
    """The subject's flows, finished or not."""
    _texts: set[str] = field(default_factory=set)
    _shared: set[str] = field(default_factory=set)
    """The terms that others are known to have used."""

    def add(self, events: Iterable[Json]) -> None:
        """Take note of the subject's events, which `run` needs even after they have left the log."""
        self._texts.update(text for event in events for _, text in leaves(event))

    def run(self, *, dry_run: bool) -> dict[tuple[str, str], bool]:
        """Take the subject's own terms out of every rule. Returns those rules, and whether each had to be retired."""
        store, tenant = self.lifecycle.store, self.tenant
        with store.reading() as transaction:
            listed = rules.listing(transaction, tenant)
            # A revision's copy may be of a rule that has since been mined again with other words.
            copies = chain.from_iterable(registry.learned_by_revision(transaction, tenant))
            terms = {term for rule in chain(listed, copies) for term in terms_of(rule)}
        used = index_of(terms).find([self.value, *self._texts]).strictly - self._shared if terms else set()
        theirs = self._only_theirs(used, listed) if used else set()
        self._shared |= used - theirs
        if theirs and not dry_run:
            listed, revision = self._change_rules(theirs)
            for number in range(1, revision + 1):  # later revisions copy the changed rules
                self._change_revision(number, theirs)
            self.lifecycle.contract_cache.revisions(fresh=True)
        return {(r.agent, r.name): kept is None for r in listed if (kept := without(r, theirs)) is not r}

    def _only_theirs(self, terms: set[str], listed: list[Learned]) -> set[str]:
        """Those that neither the contracts, nor a rule's other examples, nor another event in the log has."""
        with self.lifecycle.store.reading() as transaction:
            files = registry.read(transaction, self.tenant, registry.current(transaction)[self.tenant]).files
        examples = (each for rule in listed for each in (*rule.examples, *rule.counter_examples))
        # A row of a file that was mined has no DFID, so one that repeats the subject's text may be theirs.
        others = [each.text for each in examples if each.source not in self.dfids and each.text not in self._texts]
        left = terms - index_of(terms).find([*files.values(), *others]).strictly
        return self._in_no_other_event(left)

    def _in_no_other_event(self, terms: set[str]) -> set[str]:
        if not (longest_words := {term: max(re.findall(r"[^\W_]+", term), key=len, default="") for term in terms}):
            return set()
        for dfid, event in subjects.events_of_others(self.lifecycle.log, self.tenant, self.path, self.value):
            folded = event.casefold()  # looking for one word first saves parsing nearly every event
            if (likely := [term for term, word in longest_words.items() if word in folded]) and dfid not in self.dfids:
                texts = [normalise(text) for _, text in leaves(decode(event))]
                for term in (term for term in likely if any(term in text for text in texts)):
                    del longest_words[term]
                if not longest_words:
                    break
        return set(longest_words)

    def _change_rules(self, theirs: set[str]) -> tuple[list[Learned], int]:
        """Returns the rules as they were, and the last revision that can have a copy of them."""
        now, tenant = self.lifecycle.clock(), self.tenant
        with self.lifecycle.store.transaction() as transaction:
            revision = registry.lock(transaction, tenant)[0]
            old = [each for each in rules.listing(transaction, tenant) if theirs & terms_of(each)]
            number = revision + 1 if any(each.state in ("shadow", "active") for each in old) else None
            rules.rewrite(transaction, (without(each, theirs) or _retired(each, now, number) for each in old))
            if number:
                registry.revise(transaction, tenant, number, now, AIRLOCK, "An erasure took words from learned rules.")
            for agent, own in grouped(old, lambda each: each.agent).items():
                entry = {"by": AIRLOCK.name, "agent": agent, "revision": number, "rules": [each.name for each in own]}
                audit.note(transaction, tenant, "rules.erased", now, entry)
        return old, revision

    def _change_revision(self, number: int, theirs: set[str]) -> None:
        """Each in its own transaction, so that no decision waits for long."""
        with self.lifecycle.store.transaction() as transaction:
            registry.lock(transaction, self.tenant)
            live = registry.learned(transaction, self.tenant, number)
            if (kept := [without(each, theirs) or _blank(each) for each in live]) != live:
                registry.rewrite_learned(transaction, self.tenant, number, kept)


def _retired(rule: Learned, now: datetime, revision: int | None) -> Learned:
    """It may be mined again from others' words, unless a person had retired it."""
    blank = replace(_blank(rule), examples=(), counter_examples=())
    blank = replace(blank, is_outgrown=rule.is_outgrown or rule.state != "retired")
    return replace(blank, state="retired", changed_at=now, by=AIRLOCK.name, by_key=None, note=_NOTE, revision=revision)


def _blank(rule: _Rule) -> _Rule:
    """With no condition it fits no contract, so it cannot be approved again or run in a replay."""
    return replace(rule, says=None, when=None, params={}, workflow=None)
