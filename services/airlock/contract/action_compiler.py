"""Compiles an agent's `actions`, with the `caps` on them."""

import json
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from airlock.contract.agent import Action, CoolingOff, Undo
from airlock.contract.cel.expression import Expression
from airlock.contract.document import Place
from airlock.contract.evidence_compiler import Evidence
from airlock.contract.fields import Schema
from airlock.contract.reads import Fact
from airlock.contract.run_spec import RunSpec
from airlock.contract.runs import MAX_CHILDREN, METHODS, Cap, Conduct, HandOver, HttpCall, Run, Send, Sql
from airlock.contract.spec import ActionSpec, CapSpec, CoolingSpec, UndoSpec
from airlock.contract.statements import may_change
from airlock.contract.vocabulary import Params, Vocabulary
from airlock.flow.claim import Target

_FUNCTIONS_AT_ONCE = 16


class ActionCompiler:
    def __init__(self, words: Vocabulary, facts: Mapping[str, Fact], scored: Vocabulary) -> None:
        """`scored` also knows the agent's valuation, if it has values."""
        self._words = words
        self._scored = scored
        self._queries = {name: fact.source.text for name, fact in facts.items() if isinstance(fact.source, Sql)}
        self._caps = [self._cap(("caps", position), spec) for position, spec in enumerate(words.spec.caps)]

    def action(self, name: str, spec: ActionSpec, evidence: Evidence) -> Action:
        place, words, once_per = ("actions", name), self._words, spec.once_per
        computed, private = self._computed((*place, "params"), spec)
        run = self._run((*place, "run"), spec.run, spec.params) if spec.run else None
        return Action(
            name=name,
            description=spec.description,
            owner=spec.owner,
            stakes=words.stakes((*place, "stakes"), spec.stakes, spec.params),
            undo=self._undo((*place, "undo"), spec.undo, spec.params) if spec.undo else None,
            params=Schema("params", spec.params),
            asked=Schema("params", spec.asked),
            computed=computed,
            private_params=private,
            requires=evidence.requires,
            signals=tuple(evidence.signals),
            needs_approval=words.condition((*place, "needs_approval"), spec.needs_approval, spec.params),
            cooling_off=self._cooling_off((*place, "cooling_off"), spec.cooling_off, spec.params)
            if spec.cooling_off
            else None,
            once_per=None if once_per is None else words.expression((*place, "once_per"), once_per, spec.params),
            within=spec.within,
            caps=tuple(cap for actions, cap in self._caps if name in actions),
            run=run,
            verify=words.condition((*place, "verify"), spec.verify, spec.params),
            changes=frozenset(
                fact for fact, query in self._queries.items() if isinstance(run, Sql) and may_change(run.text, query)
            ),
        )

    def _computed(self, place: Place, spec: ActionSpec) -> tuple[dict[str, Expression], frozenset[str]]:
        """A `value` may use the parameters that are asked for, and the computed ones above it."""
        computed, known = {}, dict(spec.asked)
        private = {name for name, field in spec.params.items() if field.has_private(())}
        for name, field in spec.params.items():
            if field.value is not None:
                # A database gives a price of 19.00 as 19, and a tenth of it must not come to 1.
                computed[name] = self._words.expression(
                    (*place, name, "value"),
                    field.value,
                    dict(known),
                    field.type,
                    keeps_fractions=field.type == "number",
                )
                known[name] = field
                private |= {name} if self._words.reveals(computed[name], private) else set()
        return computed, frozenset(private)

    def _cooling_off(self, place: Place, spec: CoolingSpec, params: Params) -> CoolingOff:
        if (max_age := self._words.spec.max_age) and spec.period >= max_age:
            self._words.refuse((*place, "period"), "it is no shorter than max_age, so what is confirmed would expire")
        return CoolingOff(spec.period, self._scored.expression((*place, "when"), spec.when, params, "boolean"))

    def _undo(self, place: Place, spec: UndoSpec, params: Params) -> Undo | None:
        words = self._words
        if not words.known(place, "action", spec.action, words.spec.actions):
            return None
        asked = words.spec.actions[spec.action].asked
        given = {
            name: words.expression((*place, "params", name), text, params, asked[name].type)
            for name, text in spec.params.items()
            if words.known((*place, "params", name), "parameter", name, asked)
        }
        for name in (name for name, field in asked.items() if not (field.optional or name in given or name in params)):
            words.refuse(place, f"{spec.action} needs the parameter {name}; write undo: {{action: ..., params: ...}}")
        return Undo(spec.action, given)

    def _run(self, place: Place, spec: RunSpec, params: Params) -> Run:
        words = self._words
        if spec.sql is not None:
            return words.sql(place, spec, params, "write")[0]
        if spec.workflow is not None:
            words.known((*place, "workflow"), "workflow", spec.workflow, words.spec.workflows)
            return Conduct(spec.workflow)
        if spec.agent is not None:
            return HandOver(
                spec.agent, None if spec.for_each is None else self._list((*place, "for_each"), spec.for_each, params)
            )
        kind: Any = next(key for key in ("webhook", "http", "topic", "python") if getattr(spec, key) is not None)
        is_threaded = kind == "python" and "concurrency" not in spec.model_fields_set
        target = Target(
            kind,
            spec.http.connection if spec.http else getattr(spec, kind),
            _FUNCTIONS_AT_ONCE if is_threaded else spec.manner("concurrency"),
            spec.manner("timeout").total_seconds(),
            spec.manner("idempotent") or kind == "topic",
            spec.secret,
        )
        if (http := spec.http) is None:
            return Send(target)
        place, method = (*place, "http"), repr(http.method.upper()) if http.method.isalpha() else http.method
        verb = words.expression((*place, "method"), method, params, "string")
        if isinstance(verb.shape.const, str):
            words.known((*place, "method"), "method", verb.shape.const, METHODS)
        body = None if http.body is None else self._body((*place, "body"), http.body, params)
        return Send(target, HttpCall(verb, words.path(place, http, params), body))

    def _body(self, place: Place, written: Any, params: Params) -> Any:
        if isinstance(written, dict):
            return {str(key): self._body((*place, str(key)), part, params) for key, part in written.items()}
        if isinstance(written, list):
            return [self._body((*place, position), part, params) for position, part in enumerate(written)]
        return self._words.expression(
            place, written if isinstance(written, str) else json.dumps(written, default=repr), params
        )

    def _list(self, place: Place, text: str, params: Params) -> Expression:
        expression = self._words.expression(place, text, params, "array")
        if (expression.shape.max_items or 0) > MAX_CHILDREN:
            self._words.refuse(place, f"a flow may have up to {MAX_CHILDREN:,} children; lower maxItems")
        return expression

    def _cap(self, place: Place, spec: CapSpec) -> tuple[tuple[str, ...], Cap]:
        words = self._words
        if spec.sum is None:
            actions = words.chosen_actions(place, spec.actions)
        else:
            actions = words.measured((*place, "sum"), spec.sum, spec.actions)
        by = tuple(words.shared_by((*place, "by"), spec.name, text, actions) for text in spec.by)
        return actions, Cap(spec.name, spec.sum, Decimal(repr(spec.at_most)), spec.per, by)
