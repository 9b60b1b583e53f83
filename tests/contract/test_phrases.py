import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from airlock.contract.phrases import Says, normalise
from airlock.contract.rules import Rule, Rulebook


def matches(*texts, any=(), all=(), none=()):
    says = Says(*(frozenset(map(normalise, phrases)) for phrases in (any, all, none)))
    return bool(list(Rulebook([Rule("r", says, None, "a", {})]).candidates(list(texts))))


@pytest.mark.parametrize(
    ("phrase", "text", "expected"),
    [
        ("cancel my order", "Please CANCEL my \n order!", True),
        ("don't cancel", "Don’t cancel", True),
        ("don’t cancel", "don´t cancel", True),
        ("cancel", "'cancel'", True),
        ("cancel", "can\u200bcel", True),
        ("cancel", "ｃａｎｃｅｌ", True),
        ("straße", "STRASSE", True),
        ("café", "cafe\u0301", True),
        ("解約", "今すぐ解約したい", True),
        ("c++", "I know C++.", True),
        ("cancel", "cancellation", False),
        ("can", "I can't", False),
        ("रद", "रद्द", False),
        ("don't cancel", "No, don't. Cancel it.", False),
    ],
)
def test_a_phrase_matches_whole_words_however_they_are_typed(phrase, text, expected):
    assert matches(text, any=[phrase]) is expected


def test_any_all_and_none_must_each_hold():
    condition = {"any": ["late", "lost"], "all": ["my parcel", "parcel is"], "none": ["not late"]}

    assert matches("My parcel is late", **condition)
    assert not matches("My parcel is here", **condition)
    assert not matches("My parcel was late", **condition)
    assert not matches("My parcel is not late", **condition)
    assert matches("Anything at all", none=["not late"])


def test_a_phrase_does_not_run_from_one_field_into_the_next():
    assert not matches("please cancel", "my order", any=["cancel my order"])


@given(st.text(st.characters(codec="ascii") | st.sampled_from("aB'` ")))
@example("".join(map(chr, range(128))))
def test_ascii_is_split_into_words_as_any_other_text_is(text):
    assert normalise(f"{text} é") == normalise(text).rstrip(" ") + " é "
