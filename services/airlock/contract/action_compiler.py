"""Compiles an agent's `actions`."""

from collections.abc import Mapping

from airlock.contract.agent import Action, Fact, Sql
from airlock.contract.cel.expression import Expression
from airlock.contract.document import Place
from airlock.contract.evidence_compiler import Evidence
from airlock.contract.fields import Schema
from airlock.contract.spec import ActionSpec
from airlock.contract.statements import may_change
from airlock.contract.vocabulary import Vocabulary


class ActionCompiler:
    def __init__(self, words: Vocabulary, facts: Mapping[str, Fact]) -> None:
        self._words = words
        self._queries = {name: fact.source.text for name, fact in facts.items() if isinstance(fact.source, Sql)}

    def action(self, name: str, spec: ActionSpec, evidence: Evidence) -> Action:
        place, words, once_per = ("actions", name), self._words, spec.once_per
        computed, private = self._computed((*place, "params"), spec)
        run = words.sql((*place, "run"), spec.run, spec.params, "write")[0] if spec.run else None
        return Action(
            name=name,
            description=spec.description,
            params=Schema("params", spec.params),
            asked=Schema("params", spec.asked),
            computed=computed,
            private_params=private,
            requires=evidence.requires,
            signals=tuple(evidence.signals),
            needs_approval=words.condition((*place, "needs_approval"), spec.needs_approval, spec.params),
            once_per=None if once_per is None else words.expression((*place, "once_per"), once_per, spec.params),
            run=run,
            changes=frozenset(fact for fact, query in self._queries.items() if run and may_change(run.text, query)),
        )

    def _computed(self, place: Place, spec: ActionSpec) -> tuple[dict[str, Expression], frozenset[str]]:
        """A `value` may use the parameters that are asked for, and the computed ones above it."""
        computed, known = {}, dict(spec.asked)
        private = {name for name, field in spec.params.items() if field.has_private(())}
        for name, field in spec.params.items():
            if field.value is not None:
                computed[name] = self._words.expression((*place, name, "value"), field.value, dict(known), field.type)
                known[name] = field
                private |= {name} if self._words.reveals(computed[name], private) else set()
        return computed, frozenset(private)
