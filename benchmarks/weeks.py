"""Plays ten weeks of messages through the embedded pipeline, with the data's labels standing in for people.

The bank's contract starts with ten examples of each action, and has no action for a few topics, whose messages begin in
week five. A mattress shop's chats are mixed in from the start. Reviewers answer every escalation and the spot checks,
and the owner approves the rules that are ready. All else is the learner's scheduled work.
"""

import argparse
import csv
import io
import random
from collections import Counter
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from airlock.cli import logs
from airlock.learning.orders import Choice
from airlock.operations.review import answers
from airlock.operations.review.queue import list_spot_checks
from airlock.operations.review.verdicts import Answer
from airlock.operations.rules import list_rules, move_rules
from airlock.settings import Settings
from benchmarks.off_topic import BANK, SHOP
from benchmarks.weeks_chart import chart
from tests.support.pipeline import Pipeline

WEEKS, FIRST_EXAMPLES, USD_A_REVIEW = 10, 10, 0.8
NEW_TOPICS = 4


def read(file, column):
    with file.open(encoding="utf-8", newline="") as lines:
        return [(row["text"], row[column]) for row in csv.DictReader(lines)]


def story(seed, new_from_week):
    """The first examples, and each week's messages with their right actions."""
    rng = random.Random(seed)
    rows = read(BANK / "contracts" / "bank" / "examples.csv", "action") + read(BANK / "events.csv", "expected")
    rng.shuffle(rows)
    new_topics = rng.sample(sorted({action for _, action in rows}), NEW_TOPICS)
    examples, usual, new, seen = (
        [],
        [(text, "unrouted") for text, _ in read(SHOP / "events.csv", "expected")],
        [],
        Counter(),
    )
    for text, action in rows:
        seen[action] += 1
        if action in new_topics:
            new.append((text, "unrouted"))
        else:
            (examples if seen[action] <= FIRST_EXAMPLES else usual).append((text, action))
    rng.shuffle(usual)
    weeks = [usual[week::WEEKS] for week in range(WEEKS)]
    for n, week in enumerate(later := weeks[new_from_week - 1 :]):
        week += new[n :: len(later)]
        rng.shuffle(week)
    return examples, weeks


def apply(pipeline, examples):
    csv.writer(written := io.StringIO()).writerows([("text", "action"), *examples])
    pipeline.apply(
        settings={
            "models": {"local": {"provider": "classifier"}},
            "reviews": {"usd_each": USD_A_REVIEW, "spot_checks": 0.02},
        },
        files={"examples.csv": written.getvalue()},
        event={"text": {"type": "string"}},
        actions={action: {} for _, action in examples},
        judgment={"models": ["local"], "examples": "examples.csv", "max_error": 0.02, "learn": True},
        **dict.fromkeys(("facts", "rules", "evidence")),
    )


def play(pipeline, name, messages):
    """Decide the messages, answer what is asked, and count."""
    events = [{"id": f"{name}-{n}", "type": "message", "data": {"text": text}} for n, (text, _) in enumerate(messages)]
    records = pipeline.decide(*events)
    label = {record.dfid: action for record, (_, action) in zip(records, messages, strict=True)}
    escalated, drawn = [r for r in records if r.status == "escalated"], pipeline.ask(list_spot_checks, "acme")
    for record in escalated:
        right = label[record.dfid]
        verdict = "reject" if right == "unrouted" else "approve" if right == record.action else "change"
        change = {"action": right} if verdict == "change" else {}
        pipeline.ask(answers.answer, "acme", record.dfid, verdict, Answer(by="labels", **change))
    for record in drawn:
        change = {} if record.action == label[record.dfid] else {"action": label[record.dfid]}
        pipeline.look_back(record, "wrong" if change else "right", by="labels", **change)
    pipeline.moved_on(*escalated)
    counts = Counter(messages=len(records), escalated=len(escalated), checked=len(drawn))
    counts["off topic"] = sum(action == "unrouted" for action in label.values())
    for record in (each for each in records if each.status == "executed"):
        counts[str(record.decided_by)] += 1
        counts[f"{record.decided_by} wrong"] += record.action != label[record.dfid]
        counts[f"{record.decided_by} off topic"] += label[record.dfid] == "unrouted"
    return counts


def figures(counts):
    return {
        "surface": 1 - counts["rule"] / counts["messages"],
        "escalated": counts["escalated"] / counts["messages"],
        "wrong": (counts["rule wrong"] + counts["model wrong"]) / (counts["rule"] + counts["model"]),
        "cost": 1_000 * USD_A_REVIEW * (counts["escalated"] + counts["checked"]) / counts["messages"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chart", type=Path, help="where to write the SVG")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--new-from", type=int, default=5, help="the week in which the new topics begin")
    parser.add_argument("--steps", type=int, default=2, help="how often in a week the learner gets to work")
    arguments = parser.parse_args()
    logs.for_a_command()
    (examples, traffic), steps, weeks = story(arguments.seed, arguments.new_from), arguments.steps, []
    with TemporaryDirectory(prefix="airlock-bench-") as name:
        folder = Path(name)
        with Pipeline(Settings(state=folder / "state"), folder / "contracts", f"sqlite:///{name}/crm.db") as pipeline:
            apply(pipeline, examples)
            for week, messages in enumerate(traffic, 1):
                counts = Counter()
                for step in range(steps):
                    # The messages stand for the days that have just passed, so the learner sees them as fresh.
                    pipeline.pass_time(seconds=(timedelta(weeks=1) / steps).total_seconds())
                    counts.update(play(pipeline, f"{week}-{step}", messages[step::steps]))
                    states = dict(Counter(rule.state for rule in pipeline.ask(list_rules, "acme")))
                    learn(pipeline)
                weeks.append(figures(counts))
                print(
                    f"week {week}:", *(f"{k} {v:.3f}" for k, v in weeks[-1].items()), dict(counts), states, flush=True
                )
            for rule in pipeline.ask(list_rules, "acme"):
                if rule.was_demoted:
                    print(f"{rule.changed_at:%F}: {rule.note}")
    if arguments.chart:
        arguments.chart.write_text(chart(weeks), encoding="utf-8")


def learn(pipeline):
    """Run the tasks that have fallen due, and approve the rules that are ready."""
    for task in ("answers", "refit", "mine"):  # the others only tell people
        for outcome in pipeline.app.operations.learner.run_due(task):
            assert not outcome.fault, outcome
    if any(rule.is_ready for rule in pipeline.ask(list_rules, "acme")):
        pipeline.ask(move_rules, "acme", "support", "approve", Choice(all=True, by="labels"))


if __name__ == "__main__":
    main()
