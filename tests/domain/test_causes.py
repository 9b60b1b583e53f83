"""A cause is the same for all the rows that are wrong in the same way."""

import pytest

from airlock.contract.fields import Field, Schema
from airlock.domain.causes import without_values


@pytest.mark.parametrize(
    ("field", "values", "cause"),
    [
        ({"type": "integer"}, ["a", 'b" is not of', 1.5, {"k": [1]}, "x" * 900], 'the value is not of type "integer"'),
        ({"type": "number", "minimum": 1}, [0, -2.5], "the value is less than the minimum of 1"),
        ({"enum": ["EUR", "USD"]}, ["eur", "£"], 'the value is not one of "EUR" or "USD"'),
        ({"type": "string", "pattern": "^o[0-9]+$"}, ["x", "a: b"], 'the value does not match "^o[0-9]+$"'),
        ({"type": "string", "format": "date"}, ["1.3.", "soon"], 'the value is not a "date"'),
        ({"type": "string", "maxLength": 2}, ["abc", "x\ny"], "the value is longer than 2 characters"),
        ({"type": "object", "properties": {"b": {"type": "string"}}}, [{}, {"c": 1}], '"b" is a required property'),
    ],
)
def test_the_contracts_words_stay_and_the_rows_value_goes(field, values, cause):
    schema = Schema("event", {"a": Field.model_validate(field)})

    found = {without_values(f"Row {n}: {schema.fault({'a': value})}") for n, value in enumerate(values, 9)}

    assert found == {f"event.a: {cause}"}


@pytest.mark.parametrize(
    ("detail", "cause"),
    [
        (
            'event.lines.12.cents: "x" is not of type "integer"',
            'event.lines.*.cents: the value is not of type "integer"',
        ),
        ("It cannot be read: line 7: the row has 6 cells", "It cannot be read: the row has … cells"),
        ("it answered 404: no invoice INV-17 for ann@example.com.", "it answered 404: no invoice … for …."),
        ('it answered 422: {"error": "Ann isn\'t known"}', 'it answered 422: {"error": …}'),
        ("KeyError: 'ann' isn't there", "KeyError: … isn't there"),
        ('violates check constraint "cents_13"', 'violates check constraint "cents_13"'),
    ],
)
def test_places_and_what_looks_like_a_value_go(detail, cause):
    assert without_values(detail) == cause
