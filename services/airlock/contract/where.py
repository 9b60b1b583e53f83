"""`--where`: a condition that an operator writes over the `event`, `params` and `result` of decisions."""

from collections.abc import Collection, Iterable, Mapping

from airlock.contract.agent import Agent
from airlock.contract.cel.checker import JOB, in_words
from airlock.contract.cel.expression import Expression
from airlock.contract.cel.scope import Unknown
from airlock.contract.cel.syntax import BadExpression
from airlock.contract.fields import ANYTHING, Field, object_of
from airlock.contract.recorded import scope_by_type
from airlock.domain.errors import UsageError
from airlock.domain.record import Record


class Where:
    def __init__(self, text: str, agents: Mapping[str, Agent], action: str | None = None) -> None:
        """The text may name what any of these agents declares, and the parameters of that action or of any."""
        actions = [each for agent in agents.values() for each in agent.actions.values()]
        actions = [each for each in actions if each.name == action] or actions
        names = {
            "event": _any_object(agent.event.shape for agent in agents.values()),
            "params": _any_object(each.params.shape for each in actions),
            "result": Field(type="object"),
            "job": JOB,
        }
        try:
            self._expression = Expression(text, names)
        except BadExpression as error:
            raise UsageError(f"where: {error}") from None
        shape = self._expression.shape
        if shape.format or not self._expression.can_give("boolean"):
            kind = in_words(shape.type) if shape.type else "not"
            raise UsageError(f"where: it must be true or false, and `{self._expression.text}` is {kind}")
        self._agents = agents
        self._tested = {path[:2] for path in self._expression.guards if len(path) > 1}

    def holds(self, record: Record) -> bool:
        """Raises Unknown if the record does not say."""
        if record.erased or (agent := self._agents.get(record.agent or "")) is None:
            raise Unknown("its data is erased, or no agent declares it")
        scope = scope_by_type(record, agent)
        recorded = {"event": record.event, "params": record.params or {}}
        for root, name in self._tested:
            # has() would call a value absent that is there, and only cannot be read.
            if recorded.get(root, {}).get(name) is not None and name not in scope.names[root]:
                raise Unknown(f"{root}.{name} is not what its contract declares")
        return self._expression.holds(scope)


def _any_object(shapes: Iterable[Field]) -> Field:
    """An object with every field that any of them has."""
    fields: dict[str, list[Field]] = {}
    for shape in shapes:
        for name, field in (shape.properties or {}).items():
            fields.setdefault(name, []).append(field)
    return object_of({name: _any_of(declared) for name, declared in fields.items()})


def _any_of(fields: Collection[Field]) -> Field:
    """What is known of a value that fits one of these."""
    kind, *others = {field.type for field in fields}
    if others:
        return ANYTHING
    if all(field.properties is not None for field in fields):
        return _any_object(fields)
    if kind == "array":
        lengths = [field.max_items for field in fields if field.max_items is not None]
        return Field.model_construct(
            type=kind,
            items=_any_of([field.items or ANYTHING for field in fields]),
            max_items=max(lengths) if len(lengths) == len(fields) else None,
        )
    choices = [choice for field in fields for choice in field.enum or ()]
    return Field.model_construct(type=kind, enum=choices if all(field.enum for field in fields) else None)
