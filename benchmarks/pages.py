"""How long each page takes on an embedded server, with a million decisions logged and 100,000 waiting for a person."""

import argparse
import random
import statistics
import sys
import time
from contextlib import nullcontext
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
from msgspec.structs import replace

from airlock.adapters.decision_log.rows import LogRow
from airlock.adapters.store import audit
from airlock.cli import logs
from airlock.domain.codec import encode
from airlock.domain.identity import digest
from airlock.operations.dead import list_dead
from airlock.operations.review.queue import list_reviews
from airlock.settings import Settings
from tests.support import shop
from tests.support.command import Command
from tests.support.jobs import Jobs
from tests.support.pipeline import Pipeline

BATCH, TRIES, ALLOWED_SECONDS = 2_000, 5, 1
WORDS = ["parcel", "late", "fee", "order", "invoice", "please", "my", "the", "again", "broken", "where", "card"]
PAGES = (
    *("/", "", "reviews", "reviews?owner=care", "reviews?backlog=1", "reviews?owner=care&backlog=1"),
    *("reviews/next", "reviews/next?owner=care", "reviews/{waits}", "decisions/{executed}"),
    *("decisions", "decisions?status=escalated", "decisions?status=held", "decisions?text=nowhere"),
    *("decisions?text=größe", "decisions?text=customer", "decisions?text=parcel", "decisions?text=late parcel fee"),
    *("decisions?text=500000", "decisions?text={executed:.8}", "decisions?where=params.cents > 4000"),
    *("breakers", "breakers/support", "dead", "dead?reason=TOO_LARGE", "dead/{dead}", "jobs", "jobs/march", "new-job"),
    *("rules", "rules/support/evidence", "learning", "reviewers", "audit", "audit?by=nobody"),
)


def text(number):
    return " ".join(random.Random(number).choices(WORDS, k=14)) + f" ref {number}"


def batches(count, size=BATCH):
    return (range(start, min(start + size, count)) for start in range(0, count, size))


def fill(pipeline, sizes):
    """What waits goes through the pipeline. The rest is one real record, varied and spread over twelve weeks."""
    reviews = {"per_day": 500, "spot_checks": 1}
    pipeline.apply(settings={"reviews": reviews}, monitors=[shop.CREEP], owner="care")
    executed, *_ = pipeline.decide(*(shop.claim() for _ in range(200)))
    Jobs(pipeline).run("march", [shop.claim() for _ in range(200)])
    for numbers in batches(sizes.waiting + 200):
        pipeline.submit(*(shop.claim(1001 + n % 999, text=text(n)) for n in numbers))
    for record in pipeline.waiting()[:200]:
        pipeline.answer(record, "reject")
    pipeline.trip()
    for numbers in batches(sizes.waiting // 10):
        pipeline.submit(*(shop.claim() for _ in numbers), *(b"broken %d" % n for n in numbers))
    for numbers in batches(sizes.logged, 10 * BATCH):
        records = [
            replace(
                executed,
                dfid=digest(b"%d" % n),
                event_id=f"old-{n}",
                at=executed.at - timedelta(weeks=12) * (1 - n / sizes.logged),
                event=executed.event | {"text": text(n)},
            )
            for n in numbers
        ]
        pipeline.app.log.append([LogRow(record, encode(record)) for record in records])
    with pipeline.app.store.transaction() as transaction:
        for number in range(sizes.waiting):
            audit.note(transaction, "acme", "job.paused", executed.at, {"by": "ann", "detail": text(number)})
    for number in range(1, sizes.tenants):
        pipeline.apply(f"shop-{number}")
        if number % 20 == 0:
            pipeline.trip(tenant=f"shop-{number}")
            pipeline.submit(shop.claim(), b"broken", tenant=f"shop-{number}")


def seconds_for(browser, path):
    started = time.perf_counter()
    browser.get(path if path == "/" else f"/t/acme/{path}").raise_for_status()
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logged", type=int, default=1_000_000)
    parser.add_argument("--waiting", type=int, default=100_000, help="A tenth as many are held, and dead.")
    parser.add_argument("--tenants", type=int, default=1_000)
    parser.add_argument("--keep", help="A folder in which the data stays, so that a second run need not make it.")
    sizes = parser.parse_args()
    logs.for_a_command()
    kept = nullcontext(sizes.keep) if sizes.keep else TemporaryDirectory(prefix="airlock-bench-")
    with kept as name, Command(folder := Path(name).resolve()) as airlock:
        settings = Settings(state=folder / ".airlock", max_waiting=10 * sizes.waiting)
        is_filled = settings.state.exists()
        (folder / "crm.db").unlink(missing_ok=True)
        with Pipeline(settings, folder / "contracts", f"sqlite:///{folder}/crm.db") as pipeline:
            pipeline.restart() if is_filled else fill(pipeline, sizes)
            waits = pipeline.ask(list_reviews, "acme").records[-1].dfid
            dfids = {"waits": waits, "executed": digest(b"1"), "dead": pipeline.ask(list_dead, "acme").records[0].dfid}
        server = airlock.serve().wait_until_ready()
        browser = httpx.Client(base_url=server.url, trust_env=False, timeout=60, follow_redirects=True)
        browser.get(server.sign_in_link())
        slowest = 0.0
        for page in PAGES:
            seconds = [seconds_for(browser, page.format(**dfids)) for _ in range(TRIES)]
            print(f"{page or 'overview':<40} median {statistics.median(seconds):.2f} s, at most {max(seconds):.2f} s")
            slowest = max(slowest, *seconds)
    sys.exit(f"The slowest answer took {slowest:.2f} s." if slowest > ALLOWED_SECONDS else 0)


if __name__ == "__main__":
    main()
