import pytest

from airlock.domain.errors import NotFound
from airlock.operations.revisions import Signature, compare, list_revisions, roll_back
from tests.support.shop import claim


def test_a_rollback_is_the_next_revision_is_audited_and_leaves_a_breaker_open(bench):
    bench.apply()
    bench.apply(rules=[{"name": "all", "action": "thank"}])
    bench.trip()
    held = bench.decide(claim())

    applied = bench.ask(roll_back, "acme", 1, Signature(by="ops", reason="It thanked everyone."))

    assert (applied.revision, bench.breaker().state) == (3, "open")
    assert bench.ask(compare, "acme", 1, 3).diff == []
    newest = bench.ask(list_revisions, "acme")[0]
    assert (newest.by, newest.note) == ("ops", "Rolled back to revision 1: It thanked everyone.")
    assert newest.changes == ["support.yaml: rule all removed, rule claim added, rule praise added"]
    assert (bench.audited()[-1]["kind"], bench.audited()[-1]["by"]) == ("revision.applied", "ops")
    bench.reset()
    assert [(record.action, record.revision) for record in bench.moved_on(*held)] == [("refund", 3)]


def test_a_revision_that_does_not_exist_is_named(embedded):
    embedded.apply()

    with pytest.raises(NotFound, match="acme has no revision 7"):
        embedded.ask(roll_back, "acme", 7, Signature(by="ops", reason="Why not."))
