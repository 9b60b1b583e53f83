"""Looser schemas, for made-up contracts."""

import random

import jsonschema_rs

from airlock.adapters.models.answer_schema import closed, looser_schemas
from tests.support.provider_rules import openai_refusal

VALUES = {"string": "x", "integer": 1, "null": None}


def shape(chance, depth=0):
    def part():
        plain = {"type": chance.choice(["string", "integer"])}
        return chance.choice([plain, plain, {"anyOf": [plain, {"type": "null"}]}, plain if depth else shape(chance, 1)])

    return closed({key: part() for key in chance.sample("abcd", chance.randint(depth, 3))})


def example(schema):
    if "properties" in schema:
        return {key: example(each) for key, each in schema["properties"].items()}
    return example(schema["anyOf"][0]) if "anyOf" in schema else VALUES[schema["type"]]


def spellings(value, schema):
    """The value with null for the keys that it lacks, in each way that the schema offers."""
    for choice in schema.get("anyOf", [schema]):
        if not (isinstance(value, dict) and "properties" in choice):
            yield value
        elif value.keys() <= choice["properties"].keys():
            keys = choice["properties"].items()
            yield {key: next((v for v in spellings(value.get(key), s) if fits(v, s)), "wrong") for key, s in keys}


def fits(value, schema):
    return jsonschema_rs.is_valid(schema, value)


def test_joined_shapes_suit_openai_and_still_allow_every_actions_params():
    for seed in range(8):
        chance = random.Random(seed)
        shapes = [shape(chance) for _ in range(12)]
        exact = closed({"params": {"anyOf": shapes}})

        joined, _ = looser_schemas(exact)

        refusals = [
            openai_refusal({"model": "m", "response_format": {"json_schema": {"schema": s}}}) for s in (exact, joined)
        ]
        assert ("first keys" in refusals[0], refusals[1]) == (True, None)
        params = joined["properties"]["params"]
        assert all(any(fits(each, params) for each in spellings(example(one), params)) for one in shapes)
