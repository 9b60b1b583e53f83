import pytest

from airlock.contract.cel.expression import Expression
from airlock.contract.cel.scope import Scope, Unknown, Unreachable
from airlock.contract.fields import Field, object_of

EVENT = Field.model_validate(
    {
        "type": "object",
        "properties": {
            "count": {"type": "integer"},
            "amount": {"type": "number"},
            "note": {"type": "string", "optional": True},
            "order-id": {"type": "string"},
            "lines": {"type": "array", "maxItems": 9, "items": {"type": "integer"}},
        },
    }
)
DATA = {"count": 100, "amount": 20, "note": None, "order-id": "o1", "lines": [1, 2], "undeclared": 1}
FACTS = {
    "row": {"tier": None, "cap": 15, "price": 0.1, "flag": 1, "grade": "5", "tags": [None]},
    "absent": None,
    "broken": Unknown("broken"),
    "down": Unreachable("down"),
}


def read(name, scope):
    if isinstance(FACTS[name], Exception):
        raise FACTS[name]
    return FACTS[name]


def evaluate(text, how="value"):
    names = {"event": EVENT, "facts": object_of(dict.fromkeys(FACTS, Field(type="object")))}
    return getattr(Expression(text, names), how)(Scope("d", EVENT.view(DATA), {}, read))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("event.count > 99.5", True),
        ("event.amount <= 20 && event.amount == 20", True),
        ("event.amount / 8", 2.5),
        ("event.count * 0.5 > 49", True),
        ("event.count / 8", 12),
        ("[facts.row.flag == true, facts.row.flag != true, facts.row.cap == 15.0]", [True, False, True]),
        ("[facts.row.grade in ['4', '5'], event.lines == [1, 2], 'cap' in facts.row]", [True, True, True]),
        ("timestamp('2026-01-01T01:00:00+01:00') == timestamp('2026-01-01T00:00:00Z')", True),
        ("math.least(event.amount, 5) * 2 + math.abs(event.amount)", 30),
        ("facts.row.cap * 0.1", 1.5),
        ("[3 * 19.99 == 59.97, 0.1 + 0.2 == 0.3, 1.1 - 1 == 0.1, facts.row.price * 3 == 0.3]", [True] * 4),
        ("[facts.row.cap / 2, -facts.row.cap / 2, facts.row.cap + facts.row.cap]", [7, -7, 30]),
        ("[event.lines.sum(), sum(event.lines), event.lines.sum(n, n * 0.1), [].sum()]", [3, 3, 0.3, 0]),
        ("event.lines.sum(n, event.lines.filter(m, m >= n).sum())", 5),
        ("facts.row.grade + facts.row.grade", "55"),
        ("timestamp('2026-01-02T00:00:00Z') - timestamp('2026-01-01T00:00:00Z') > duration('23h')", True),
        ("(timestamp('2026-01-01T00:00:00Z') + duration('25h')).getDate()", 2),
        ("event['order-id'].upperAscii()", "O1"),
        ("event.lines.filter(n, n > 1).map(n, n * 2)", [4]),
        ("math.least(event.count, 15)", 15),
        ("[has(event.note), event.note == null, event.note != null]", [False, True, False]),
        ("facts.row.tier == null || facts.row.tier != 'BLOCKED'", True),
        ("[has(facts.row), has(facts.absent)]", [True, False]),
        ("event.count < 5 && facts.broken.x", False),
        ("event", {"count": 100, "amount": 20, "order-id": "o1", "lines": [1, 2]}),
    ],
)
def test_an_expression_means_what_its_author_would_expect(text, value):
    assert evaluate(text) == value


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("event.note != 'x'", "event.note has no value"),
        ("facts.row.tier != 'BLOCKED'", "facts.row.tier has no value"),
        ("!(facts.absent.cap > 5)", "facts.absent has no value"),
        ("!has(facts.broken)", "broken"),
        ("facts.broken == null", "broken"),
        ("!has(facts.broken.x)", "broken"),
        ("event.count / 0 > 1", "by zero"),
        ("facts.row.grade != 5", "'5' cannot be compared with 5"),
        ("facts.row.cap != true", "cannot be compared"),
        ("!(facts.row.grade in [4, 5])", "cannot be compared"),
        ("!('BLOCKED' in facts.row.tags)", "cannot be compared"),
        ("event.lines != ['a', 'b']", "cannot be compared"),
        ("timestamp('2026-01-01T00:00:00Z') != '2026-01-01T00:00:00Z'", "cannot be compared"),
        ("facts.row.grade * 2 == '55'", "cannot be combined"),
        ("[facts.row.cap, facts.row.grade].sum() > 1", "cannot be combined"),
        ("facts.row.cap", "gives 15, not true or false"),
    ],
)
def test_an_error_or_a_null_is_neither_true_nor_false(text, why):
    with pytest.raises(Unknown, match=why):
        evaluate(text, "holds")


def test_a_source_that_is_down_is_told_apart_from_one_that_answers_badly():
    with pytest.raises(Unreachable):
        evaluate("facts.broken.x || facts.down.x", "holds")


def test_infinity_is_no_value():
    with pytest.raises(Unknown, match="not a finite number"):
        evaluate("double('inf')")
    for text in ("event.amount / 0.0 > 1", "event.amount * 1e308 > 1", "facts.row.cap * 9223372036854775807 > 1"):
        with pytest.raises(Unknown, match=r"by zero|too large"):
            evaluate(text, "holds")


def test_a_check_on_a_sum_shows_what_it_came_to():
    expression = Expression("event.count == event.lines.sum()", {"event": EVENT})

    assert expression.given(Scope("d", DATA, {}, read)).endswith("given the sum = 3, event.count = 100")
