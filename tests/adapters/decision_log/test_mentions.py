"""Counting what a search finds."""

from airlock.adapters.decision_log.search import count
from airlock.domain.mentions import Mention
from airlock.domain.selection import Selection
from tests.domain.test_mentions import FOUND, NOT_FOUND
from tests.support.records import entry


def test_the_log_and_the_mention_agree(log):
    events = [{"field": value, "n": [0]} for _, value in FOUND + NOT_FOUND]
    rows = [entry(number, event=each) for number, each in enumerate(events)]
    log.append(rows)
    log.append(rows[:5])
    texts = {text for text, _ in FOUND + NOT_FOUND} | {'"', "\\", "(", ",", "0"}

    counted = {text: count(log, "acme", Selection(text=text), None, False, 60).number for text in texts}

    assert counted == {text: sum(Mention(text).is_in(None, each) for each in events) for text in texts}


def test_a_count_that_runs_out_of_time_is_a_lower_bound(log, monkeypatch):
    log.append([entry(number) for number in range(5)])
    monkeypatch.setattr("airlock.adapters.decision_log.search._COUNTED_FIRST", 2)
    assert count(log, "acme", Selection(), None, False, 60) == (5, True)
    query = log.query

    def slow_without_a_limit(sql, settings, **values):
        if "LIMIT" in sql:
            return query(sql, **values)
        return query("SELECT count() FROM system.numbers WHERE NOT ignore(number)", settings)

    monkeypatch.setattr(log, "query", slow_without_a_limit)

    assert count(log, "acme", Selection(), None, False, 0.2) == (2, False)
