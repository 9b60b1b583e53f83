"""A model writes a contract, and a person reads it."""

from copy import deepcopy

import pytest

from airlock.learning.drafting.contracts import EXAMPLE
from tests.support import shop
from tests.support.crm import Crm
from tests.support.examples import data_in
from tests.support.scripted import Say

TASK = "screen suppliers; delivery risk matters more than price"


def draft(airlock, llm, *more, status=0):
    return airlock("draft", TASK, "--model", "openai:scripted", "--base-url", f"{llm.url}/v1", *more, status=status)


def with_(**values):
    written = deepcopy(EXAMPLE)
    written["contract"]["values"] |= values
    return written


def test_a_draft_is_repaired_against_check_and_its_cases_and_is_not_applied(airlock, llm):
    misspelt = with_(constraints={"in-budget": "option.prize <= event.budget"})
    failing = with_(then=[{"min_score": 10, "action": "book"}, {"declines": True, "action": "decline"}])
    llm.answers("Gladly!", misspelt, failing, EXAMPLE)

    assert "Drafted in 4 rounds" in draft(airlock, llm).stdout

    assert data_in(llm.requests[0]) == {"task": TASK}
    assert "prize" in data_in(llm.requests[2])["mend_these"][0]
    assert "a venue by the station is booked" in data_in(llm.requests[3])["mend_these"][0]
    airlock("check", "drafts")
    airlock("test", "drafts")
    assert not list(airlock.folder.rglob("*.db"))


def test_the_rounds_are_bounded_and_what_is_still_wrong_is_said(airlock, llm):
    llm.answers(with_(prohibited=["event.colour"]))

    done = draft(airlock, llm, "--rounds", "2", status=1)

    assert len(llm.requests) == 2
    assert "unknown field colour" in done.stderr
    assert (airlock.folder / "drafts/draft/venues.yaml").exists()


def test_a_draft_may_not_act_or_name_a_file_elsewhere(airlock, llm):
    written = deepcopy(EXAMPLE) | {"name": "../../outside"}
    written["contract"]["actions"]["decline"] = {"run": {"python": "os:abort"}}
    llm.answers(written)

    assert "an action has a run" in draft(airlock, llm, "--rounds", "1", status=1).stderr
    assert {file.parent.name for file in airlock.folder.rglob("*.yaml")} == {"draft"}
    assert "os:abort" not in (airlock.folder / "drafts/draft/agent.yaml").read_text()


@pytest.mark.parametrize(("folder", "why"), [("contracts/new", "gets applied"), (".", "exists already")])
def test_a_draft_goes_neither_among_contracts_nor_over_anything(airlock, llm, folder, why):
    assert why in draft(airlock, llm, "--out", folder, status=2).stderr
    assert llm.requests == []


def test_drafts_and_explorations_are_paid_from_the_tenants_budget(airlock, llm):
    """A call could take 4,096 of the 6,000 tokens that the budget is good for, and takes 1,000."""
    llm.answers(Say(EXAMPLE, usage=(100, 1000)))
    tenant = {"models": {"m": llm.model(usd_per_million={"input": 0, "output": 1})}, "budget": {"usd_per_day": 0.006}}
    agent = {"handles": ["message"], "actions": {"thank": {}}, "judgment": {"models": ["m"]}}
    shop.write_tenant(airlock.folder / "contracts/acme", {"tenant.yaml": tenant, "a.yaml": agent})

    airlock("draft", TASK, "--out", "drafts/one")
    airlock("apply", "contracts")
    explored = airlock("workflow", "explore", "a", "--task", TASK, status=1)
    refused = airlock("draft", TASK, "--out", "drafts/two", status=1)

    assert len(llm.requests) == 2
    assert "After 1 round" in explored.stderr
    assert "has spent or reserved $0.002 of its budget of $0.006" in refused.stderr
    assert "no known price" in draft(airlock, llm, status=2).stderr
    (store,) = airlock.folder.rglob("store.db")
    assert Crm(f"sqlite:///{store}", schema=[]).run("SELECT nano_usd FROM spending") == [(2_000_000,)]
