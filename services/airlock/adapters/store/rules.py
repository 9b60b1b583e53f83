"""Learned rules in every state, with the grounds on which they were proposed. Their order is that of their rows."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace
from sqlalchemy import delete, insert, select, update

from airlock.adapters.store.database import Transaction
from airlock.adapters.store.tables import rules
from airlock.contract.learned import Live, State, Written
from airlock.domain.clock import to_micros
from airlock.domain.codec import decode, encode

Precision = Annotated[float, Meta(ge=0.5, le=0.999)]


class Example(Struct, frozen=True):
    source: str
    """A DFID, or a line of a file."""
    text: str
    action: str


class Candidate(Written, frozen=True, kw_only=True):
    min_precision: Precision
    support: int
    """How many past decisions it would have made the same way."""
    held_out: int
    """How many decisions it matched that were not used to mine it."""
    precision: float | None
    """Its precision on the held-out decisions."""
    precision_at_least: float
    usd_saved: float | None
    examples: tuple[Example, ...] = ()
    counter_examples: tuple[Example, ...] = ()


class Learned(Candidate, frozen=True, kw_only=True):
    tenant: str
    agent: str
    state: State
    changed_at: datetime
    by: str | None = None
    by_key: str | None = None
    """The key that `by` came with."""
    note: str | None = None
    revision: int | None = None
    """The revision in which it took this state."""
    was_demoted: bool = False
    is_outgrown: bool = False
    """Whether a change of contract or an erasure retired it, rather than a person."""
    is_automatic: bool = False
    """Whether scheduled mining put it in shadow, or withdrew it from there, and no person has moved it since."""
    was_announced: bool = False
    """Whether its agent's owner has been told that it is ready."""
    is_scheduled: bool = False
    """Whether scheduled mining found it. A later version of it may then take its place."""
    replaces: tuple[str, ...] = ()
    """The earlier versions whose place it has taken."""
    shadow_error: float | None = None
    """The error that its set was estimated to have, when it was approved."""

    def is_a_version_of(self, other: "Learned") -> bool:
        """Whether the two differ only in their words, and both came from scheduled mining."""

        def shape(rule: Learned) -> object:
            says = rule.says if rule.is_scheduled else None
            return says and says.only and (rule.action, rule.params, rule.when, says.other_words)

        return bool(shape(self)) and shape(self) == shape(other)

    def active_versions(self, listed: Iterable["Learned"]) -> list["Learned"]:
        return [each for each in listed if each.state == "active" and each.is_a_version_of(self)]

    @property
    def is_withdrawn(self) -> bool:
        return self.is_automatic and self.state == "retired"

    @property
    def stands(self) -> bool:
        """Whether a person's mining must leave it as it is."""
        is_on_trial = self.is_automatic and not self.was_announced
        return not (self.state == "candidate" or self.is_outgrown or self.is_withdrawn or is_on_trial)


def listing(
    transaction: Transaction, tenant: str, agent: str | None = None, states: Collection[State] = ()
) -> list[Learned]:
    query = select(rules.c.rule).filter_by(tenant=tenant, **{"agent": agent} if agent else {}).order_by(rules.c.id)
    stored = transaction.connection.scalars(query.where(rules.c.state.in_(states)) if states else query)
    return [decode(each, Learned) for each in stored]


def live(transaction: Transaction, tenant: str) -> list[Live]:
    return [
        msgspec.convert(each, Live, from_attributes=True)
        for each in listing(transaction, tenant, None, ("shadow", "active"))
    ]


def replaced_by(listed: Iterable[Learned]) -> set[str]:
    """The names of the rules whose later versions are active. Their decisions count as those of an active rule."""
    return {name for each in listed if each.state == "active" for name in each.replaces}


def replace_candidates(transaction: Transaction, tenant: str, agent: str, new: Sequence[Learned]) -> None:
    """Mined rules replace the rules that were candidates. A workflow replaces only its namesake."""
    are_rules = all(each.workflow is None for each in new)
    old = [each for each in listing(transaction, tenant, agent, ["candidate"]) if are_rules and each.workflow is None]
    replace_named(transaction, tenant, agent, [each.name for each in old], new)


def replace_named(
    transaction: Transaction, tenant: str, agent: str, old: Iterable[str], new: Sequence[Learned]
) -> None:
    """Delete the old rules and the namesakes of the new, and add the new after all others."""
    is_replaced = rules.c.name.in_([*old, *(each.name for each in new)])
    transaction.connection.execute(delete(rules).filter_by(tenant=tenant, agent=agent).where(is_replaced))
    if rows := [{"tenant": tenant, "agent": agent, "name": each.name} | _cells(each) for each in new]:
        transaction.connection.execute(insert(rules), rows)


def rewrite(transaction: Transaction, changed: Iterable[Learned]) -> None:
    for each in changed:
        mine = update(rules).filter_by(tenant=each.tenant, agent=each.agent, name=each.name)
        transaction.connection.execute(mine.values(_cells(each)))


def quoted_dfids(transaction: Transaction, tenant: str) -> set[str]:
    """The flows that rules have as examples. The source of any other example has a space in it."""
    examples = (each for rule in listing(transaction, tenant) for each in (*rule.examples, *rule.counter_examples))
    return {each.source for each in examples if " " not in each.source}


def forget_examples(transaction: Transaction, tenant: str, dfids: Collection[str]) -> None:
    def kept(examples: tuple[Example, ...]) -> tuple[Example, ...]:
        return tuple(each for each in examples if each.source not in dfids)

    for rule in listing(transaction, tenant):
        if (
            without := replace(rule, examples=kept(rule.examples), counter_examples=kept(rule.counter_examples))
        ) != rule:
            rewrite(transaction, [without])


def _cells(rule: Learned) -> dict[str, object]:
    return {"state": rule.state, "changed_at": to_micros(rule.changed_at), "rule": encode(rule).decode()}
