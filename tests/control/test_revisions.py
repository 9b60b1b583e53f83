import pytest

from airlock.flow.errors import NotFound
from tests.support.shop import claim


def test_a_rollback_is_the_next_revision_is_audited_and_leaves_a_breaker_open(bench):
    bench.apply()
    bench.apply(rules=[{"name": "all", "action": "thank"}])
    bench.trip()
    held, operations = bench.decide(claim()), bench.app.operations

    applied = bench.call(operations.roll_back, "acme", 1, "ops", "It thanked everyone.")

    assert (applied.revision, bench.breaker().state) == (3, "open")
    assert bench.call(operations.compare, "acme", 1, 3).diff == []
    newest = bench.call(operations.revisions, "acme")[0]
    assert (newest.by, newest.note) == ("ops", "Rolled back to revision 1: It thanked everyone.")
    assert newest.changes == ["support.yaml: rule all removed, rule claim added, rule praise added"]
    assert (bench.audited()[-1]["kind"], bench.audited()[-1]["by"]) == ("revision.applied", "ops")
    bench.reset()
    assert [(record.action, record.revision) for record in bench.moved_on(*held)] == [("refund", 3)]


def test_a_revision_that_does_not_exist_is_named(embedded):
    embedded.apply()

    with pytest.raises(NotFound, match="acme has no revision 7"):
        embedded.call(embedded.app.operations.roll_back, "acme", 7, "ops", "Why not.")
