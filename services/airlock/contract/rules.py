"""An agent's rules, in order."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from airlock.contract.cel.expression import Expression
from airlock.contract.phrases import PhraseIndex, Says


@dataclass(frozen=True)
class Rule:
    name: str
    says: Says | None
    when: Expression | None
    action: str
    params: Mapping[str, Expression]
    ask: str | None = None
    private_params: frozenset[str] = frozenset()
    is_learned: bool = False


class Rulebook:
    def __init__(self, rules: Sequence[Rule], of_steps: Sequence[Rule] = ()) -> None:
        """`of_steps` are never asked. Workflows propose their steps in those names."""
        self._rules = rules
        self.of_steps = of_steps
        self.named = {rule.name: rule for rule in (*rules, *of_steps)}
        self._index = PhraseIndex(rule.says for rule in rules if rule.says)
        # A rule that needs a phrase is looked at only when one of its phrases is in the text.
        self._always: list[int] = []
        self._by_phrase: dict[str, list[int]] = defaultdict(list)
        for position, rule in enumerate(rules):
            needed = rule.says.any | rule.says.all if rule.says else frozenset()
            for phrase in needed:
                self._by_phrase[phrase].append(position)
            if not needed:
                self._always.append(position)
        self._with_no_phrase = [rules[position] for position in self._always]

    def __iter__(self) -> Iterator[Rule]:
        return iter(self._rules)

    def candidates(self, texts: list[str]) -> Sequence[Rule]:
        """In order, the rules whose `says` holds or is absent. Their `when` is still to be asked."""
        if not (found := self._index.find(texts)):
            return self._with_no_phrase
        woken = (position for phrase in found for position in self._by_phrase.get(phrase, ()))
        rules = (self._rules[position] for position in sorted({*self._always, *woken}))
        return [rule for rule in rules if rule.says is None or rule.says.holds(found)]
