"""Compiles an agent's `values`."""

from collections.abc import Mapping

from airlock.contract.cel.expression import Expression
from airlock.contract.document import Place
from airlock.contract.evidence_compiler import Evidence
from airlock.contract.fields import ANYTHING, Field, object_of
from airlock.contract.reads import Fact
from airlock.contract.value_spec import BandSpec, OptionsSpec, ProposingSpec, ValuesSpec
from airlock.contract.values import Band, Options, Values
from airlock.contract.vocabulary import Vocabulary

MAX_OPTIONS = 25
IS_AN_OPTION = "is-an-option"
_NUMBER, _TEXT = Field(type="number"), Field(type="string")
_NO_PARAM = "the option"
_PLACE = ("values",)


class ValueCompiler:
    def __init__(self, words: Vocabulary, spec: ValuesSpec, facts: Mapping[str, Fact]) -> None:
        self._words, self._spec, self._facts = words, spec, facts
        texts = Field.model_construct(type="array", items=_TEXT, max_items=MAX_OPTIONS * len(spec.criteria))
        scores = object_of(dict.fromkeys(spec.criteria, _NUMBER))
        self.scored = words.knowing(
            valuation=object_of(
                {"score": _NUMBER, "scores": scores, "reason": _TEXT, "ranking": texts, "missing": texts}
            )
        )

    def compile(self, evidence: Mapping[str, Evidence]) -> Values:
        """The constraints join the `require`s of each action that they bind, so that nobody can overrule them."""
        words, spec = self._words, self._spec
        self._check_company()
        options = self._options((*_PLACE, "options"), spec.options) if spec.options else None
        weights = {name: self._weight(name, each.weight) for name, each in spec.criteria.items()}
        bands = [self._band((*_PLACE, "then", n), each, options) for n, each in enumerate(spec.then)]
        if_missing = self._band((*_PLACE, "if_missing"), spec.if_missing, options) if spec.if_missing else None
        if options and any(band and band.min_score is not None and not (band.picks or band.ranks) for band in bands):
            message = "an action with a min_score must take the options' param, or be given valuation.ranking"
            words.refuse((*_PLACE, "then"), message)
        constraints = self._constraints(options)
        for name, action in words.spec.actions.items():
            is_in_favour = any(band and band.action == name and band.min_score is not None for band in bands)
            if options.param in action.params if options else is_in_favour:
                for taken in constraints.keys() & evidence[name].requires:
                    words.refuse((*_PLACE, "constraints", taken), f"a piece of evidence is also named {taken}")
                evidence[name].requires.update(constraints)
        constraints.pop(IS_AN_OPTION, None)
        return Values(spec, options, weights, constraints, tuple(filter(None, bands)), if_missing)

    def _check_company(self) -> None:
        words, spec, judgment = self._words, self._spec, self._words.spec.judgment
        if judgment is None or judgment.external:
            words.refuse(_PLACE, "values need a language model to score them; name one under judgment.models")
        for key in {"actions", "examples", "send_back"} & (judgment.model_fields_set if judgment else set()):
            words.refuse(("judgment", key), f"{key} has no meaning with values, where the model only scores")
        if words.spec.tools:
            words.refuse(("tools",), "with values the model only scores, and calls no tool; read these as facts")
        if all(each.signal_only for each in spec.criteria.values()):
            words.refuse((*_PLACE, "criteria"), "all are signal_only, so no decision could state a reason")
        for path in words.prohibited:
            for name in (name for name in (*spec.criteria, *spec.vetoes) if _loosely(name) == _loosely(path[-1])):
                words.refuse((*_PLACE, "criteria", name), f"{'.'.join(path)} is prohibited, so it cannot be a reason")
        scores = [-1 if each.min_score is None else each.min_score for each in spec.then]
        if scores != sorted(set(scores), reverse=True):
            words.refuse((*_PLACE, "then"), "put the highest min_score first, and the one that declines last")

    def _options(self, place: Place, spec: OptionsSpec) -> Options:
        words = self._words
        listed, path = words.expression((*place, "from"), spec.source, {}, "array"), tuple(spec.source.split("."))
        item = listed.shape.items or ANYTHING
        if listed.text == "null":  # what is wrong with it has been said
            pass
        elif listed.wholes != [path] or not 0 < (listed.shape.max_items or 0) <= MAX_OPTIONS:
            words.refuse(
                place, f"from names a list of the event or a fact, with a maxItems or many up to {MAX_OPTIONS}"
            )
        elif not self._is_shown((*path, spec.id)):
            words.refuse(place, f"{spec.source} or its {spec.id} is private, so no model could score it")
        elif item.properties is not None:
            words.known((*place, "id"), "field", spec.id, item.properties)
        if spec.param is not None:
            words.known((*place, "param"), "parameter", spec.param, words.params_of(words.spec.actions))
        return Options(path, spec.id, spec.param or _NO_PARAM)

    def _is_shown(self, path: tuple[str, ...]) -> bool:
        if path[0] == "facts":
            fact = self._facts[path[1]]
            return fact.shown_to_models and path[-1].lower() not in fact.private_columns
        field = self._words.event.shape
        for key in path[1:]:
            field = (((field.items or field).properties) or {}).get(key, ANYTHING)
            if field.private or (field.items and field.items.private):
                return False
        return True

    def _weight(self, name: str, text: str) -> Expression:
        place = (*_PLACE, "criteria", name, "weight")
        weight = self._words.expression(place, text, {}, "number", keeps_fractions=True)
        if isinstance(weight.shape.const, int | float) and weight.shape.const < 0:
            self._words.refuse(place, "a weight cannot be below 0; describe the criterion so that more is better")
        return weight

    def _band(self, place: Place, spec: ProposingSpec, options: Options | None) -> Band | None:
        words = self._words
        if not words.known((*place, "action"), "action", spec.action, words.spec.actions):
            return None
        asked, min_score = words.spec.actions[spec.action].asked, spec.min_score if isinstance(spec, BandSpec) else None
        if (picks := bool(options and asked.pop(options.param, None))) and min_score is None:
            words.refuse(place, f"{spec.action} picks an option, so it needs a min_score")
        params = self.scored.params_for(place, spec.action, asked, spec.params, {})
        return Band(min_score, spec.action, params, words.revealing(params), picks)

    def _constraints(self, options: Options | None) -> dict[str, Expression]:
        words, written, params = self._words, dict(self._spec.constraints), {}
        if options:
            listed, is_it = ".".join(options.path), f"string(o[{options.id!r}]) == string(params[{options.param!r}])"
            words = words.knowing({"option": f"{listed}.filter(o, {is_it})[0]"})
            written, params = {IS_AN_OPTION: f"{listed}.exists_one(o, {is_it})"} | written, {options.param: ANYTHING}
        place = (*_PLACE, "constraints")
        return {name: words.expression((*place, name), text, params, "boolean") for name, text in written.items()}


def _loosely(name: str) -> str:
    return "".join(filter(str.isalnum, name)).casefold()
