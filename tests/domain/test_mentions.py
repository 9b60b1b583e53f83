import pytest

from airlock.domain.mentions import Mention
from airlock.domain.numbers import number_of

FOUND = [
    *(("s1", value) for value in ("s1", "S1", "It was s1.", "s1, s2", "(s1)", "one\ns1", "orders/s1")),
    *(("refund", value) for value in ("A REFUND, please", "refund-request", "No refund.Thanks", "refund's")),
    ("charged twice", "I was charged twice!"),
    ("bob@x.com", "Write to <bob@x.com>."),
    ("#12", "order#12"),
    ("größe", "GRÖßE 'XL'"),
    ("返金", "返金してください"),
    ("s1", "注文s1の返金"),
    ("s1", {"lines": [{"shop": "s1"}]}),
    ("499", 499),
    ("0.1234567890123456789", number_of("0.1234567890123456789")),
    ("twice charged", "I was charged twice!"),
    ('"charged twice" was', "I was charged twice!"),
    ("s1 499 true", ["S1", 499, True]),
    ('5" a\\b', 'A 5" pipe, a\\b'),
]
NOT_FOUND = [
    *(("s1", value) for value in ("s10", "as1", "s1_b", "s1-b", "s1.5", "eu-s1", "s1é")),
    *(("bob@x.com", value) for value in ("jim.bob@x.com", "bob@x.com.au")),
    *(("49", value) for value in (499, -49, 49.5, "49.50", "1.49")),
    ("fund", "refund"),
    ("a.c", "abc"),
    ("field", "a value"),
    ("shop", {"shop": "s1"}),
    ("null", None),
    ("n", "a\nb"),
    ('"twice charged"', "I was charged twice!"),
    ("charged thrice", "I was charged twice!"),
    ("nb", "a\nb"),
]


@pytest.mark.parametrize(("text", "value"), FOUND)
def test_whole_words_are_found_in_any_value(text, value):
    assert Mention(text).is_in("e1", {"field": value})


@pytest.mark.parametrize(("text", "value"), NOT_FOUND)
def test_part_of_a_word_of_a_code_or_of_the_json_around_a_value_is_not_found(text, value):
    assert not Mention(text).is_in("e1", {"field": value})


def test_an_events_id_is_found_only_as_it_is():
    assert [Mention("e1").is_in(event_id, {}) for event_id in ("e1", "e10", None)] == [True, False, False]
