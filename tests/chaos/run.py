"""One run: events go in steadily while faults come and go, and then the evidence is gathered."""

import asyncio
import random
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, suppress
from functools import partial

import clickhouse_connect
from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError

from tests.chaos import faults, jobs, lead, workload
from tests.chaos.brokers import three_nodes
from tests.chaos.checker import WITNESS, Evidence, Logged
from tests.support import raw_kafka
from tests.support.command import Command
from tests.support.crm import Crm
from tests.support.scripted import ScriptedModel, act
from tests.support.server import Api, Reply
from tests.testbed import ROOT, clickhouse, postgres
from tests.testbed.waiting import wait_until

_LOGGED = """
    SELECT tenant, event_id, seq, status, reason, toFloat64(parseDateTime64BestEffortOrZero(JSONExtractString(
        arrayLast(entry -> entry LIKE '%Checked again%', JSONExtractArrayRaw(record, 'trail')), 'at'), 6)),
        JSONExtractString(record, 'job'), cost_usd
    FROM decisions FINAL WHERE agent <> 'closer'
"""
_CLAIMS_OF_JOBS = "SELECT job, extract(epoch FROM at)::float FROM claims_of_jobs"
_UNFINISHED = "SELECT count(*) FROM waiting WHERE queue NOT IN ('review', 'breaker', 'dead')"


def run(folder, count, tenants, seed, *, is_short=False, without=(), tell=lambda _: None):
    """`without` may name "claims", "order", "locks" and "credit", to see the checker fail."""
    luck, max_unchecked = random.Random(seed), 20 if is_short else 50
    with ExitStack() as started:
        brokers = started.enter_context(three_nodes(folder))
        store, log = (
            started.enter_context(server(local=True)) for server in (postgres.postgres, clickhouse.clickhouse)
        )
        model, receiver, bank, airlock = map(started.enter_context, (ScriptedModel(), Api(), Api(), Command(folder)))
        pager = started.enter_context(Api())
        bank.answers(workload.banking())
        model.answers(act("call"))
        receiver.answers(Reply(after=0.3))
        crm, bootstrap = Crm(store.new_database(), workload.EFFECTS), ",".join(each.bootstrap for each in brokers)
        urls = {"database_url": store.new_database(), "clickhouse_url": log.new_database()}
        airlock.use(urls | {"kafka": bootstrap, "grant_keys": "a-secret-for-tests", "partitions": 2, "lease": "5s"})
        airlock.use({"alert_webhook": pager.url, "alert_secret": "whsec_" + "a" * 32, "key": jobs.KEY})
        airlock.env["PYTHONPATH"] = f"{ROOT / 'services'}:{ROOT}"
        workload.write_contracts(folder / "contracts", tenants, crm, model, receiver, bank, without, max_unchecked)
        airlock("migrate")
        airlock("apply", "contracts")
        witnessed = Crm(urls["database_url"], WITNESS)
        fleet = faults.Fleet(airlock, with_claims="claims" not in without)
        fleet.wait_until_ready()

        events, published = list(workload.events(count, tenants, luck)), []
        planned = faults.schedule(fleet, brokers, store, log, luck, is_short)
        operator = jobs.Operator(fleet, witnessed, max(count // 10, 200), len(planned), luck)
        started.callback(operator.close)
        of_jobs = {row.name: workload.WITH_JOBS for rows in operator.rows.values() for row in rows}
        monitored = {each.name: each.tenant for each in events if not each.account} | of_jobs

        def effects_by_tenant():
            names = [name for (name,) in crm.run("SELECT event FROM effects WHERE account IS NULL")]
            names += [request.json["event"]["name"] for request in receiver.requests[:] if request.content]
            return Counter(monitored[name] for name in names)

        def open_log():
            return clickhouse_connect.get_client(dsn=urls["clickhouse_url"], compress=False)

        leads = started.enter_context(lead.watching(effects_by_tenant, open_log))
        miscounts = started.enter_context(operator.auditing())
        for name in (jobs.STEADY, jobs.PAUSED, jobs.CANCELLED):
            operator.start(name)
        steering = {
            len(planned) // 4: partial(operator.stop, jobs.PAUSED),
            len(planned) // 2: partial(operator.stop, jobs.CANCELLED),
            len(planned) * 2 // 3: operator.resume,
        }
        for number, (name, fault, seconds) in enumerate(planned):
            share = events[number * len(events) // len(planned) : (number + 1) * len(events) // len(planned)]
            tell(f"{number + 1} of {len(planned)}: {name}")
            if name == faults.MALFORMED:
                own, share = [each for each in share if each.tenant == "t0"], [e for e in share if e.tenant != "t0"]
                raw_kafka.produce(bootstrap.split(","), "airlock.t0.events", workload.malformed(own, luck))
                published += (each._replace(key=workload.ODD_KEY) for each in own)
            published += share
            _publish(bootstrap, share[: len(share) // 2])
            if name.endswith("the executor"):  # at the worst moment: calls have arrived, and are not answered yet
                heard = len(receiver.requests)
                wait_until(lambda heard=heard: len(receiver.requests) > heard, "a call", 300, 0.01)
            else:
                time.sleep(luck.uniform(0.1, 1.5))  # while these are on their way
            with fault():
                _publish(bootstrap, share[len(share) // 2 :])
                if name == faults.RESTORE:
                    operator.start(jobs.LATE)
                time.sleep(seconds)
            fleet.wait_until_ready()
            if name == faults.RESTORE:
                operator.after_a_restore()
            if number in steering:
                steering[number]()
            operator.look()

        def landed():
            calls, epoch = (r for r in receiver.requests + bank.requests if r.content), time.time() - time.monotonic()
            rows = crm.run("SELECT event, extract(epoch FROM at)::float, 'SQL' FROM effects")
            return rows + [(each.json["event"]["name"], epoch + each.at, "webhook") for each in calls]

        def logged():
            return [Logged(*row) for row in open_log().query(_LOGGED).result_rows]

        def is_at_rest():
            time.sleep(1)
            ((decided, records),) = witnessed.run("SELECT count(status), sum(seq) FROM flows")
            return (
                decided == count + len(workload.INVALID) + len(of_jobs) + len(jobs.NAMES) - 1  # with each job.done
                and witnessed.run(_UNFINISHED) == [(0,)]
                and open_log().command("SELECT count() FROM decisions FINAL") >= records
            )

        tell("waiting for the last outcomes")
        operator.finish(lambda: {name for name, *_ in landed()}, patience := 180 + count / 100)
        with suppress(TimeoutError):  # what has not come by then is for the checker to report
            wait_until(is_at_rest, "the last outcomes", patience)
        effects, rows = landed(), logged()
        times = "SELECT tenant, extract(epoch FROM {}(at))::float FROM witnessed WHERE what = '{}' GROUP BY tenant"
        stores = [witnessed, *(Crm(url, ()) for url in fleet.lost_stores)]
        trips, claims = (
            [row for each in stores for row in each.run(times.format(*what))]
            for what in (("min", "trip"), ("max", "claim"))
        )
        trips, claims = dict(sorted(trips, reverse=True)), dict(sorted(claims))  # each tenant's first, and its last
        drifting = {f"t{tenant}" for tenant in range(tenants) if workload.drifts(tenant)}
        of_each_job = operator.evidence(
            rows,
            Counter(name for name, *_ in effects),
            paid=dict(crm.run("SELECT event, sum(cents) FROM effects GROUP BY event")),
            claims=[row for each in stores for row in each.run(_CLAIMS_OF_JOBS)],
            alerts=[request.json for request in pager.requests],
            ends=crm.run("SELECT job, executed FROM ends"),
        )
        return Evidence(
            {each.name for each in events},
            [row for row in rows if not row.job],
            Counter(name for name, *_ in effects if name not in of_jobs),
            trips,
            claims,
            drifting,
            frozenset(workload.INVALID),
            keys=_by_key(published),
            landed={name: (at, means) for name, at, means in effects},
            accounts={each.name: each.account for each in events if each.account},
            max_unchecked=max_unchecked,
            leads=dict(leads),
            drifted={each.name: each.tenant for each in events if each.is_drifted},
            jobs=of_each_job,
            miscounts=list(miscounts),
        )


def _by_key(published):
    """A copy has the place of its original."""
    keys, seen = defaultdict(list), set()
    for each in published:
        if each.key and each.name not in seen:
            keys[each.tenant, each.key].append(each.name)
            seen.add(each.name)
    return list(keys.values())


def _publish(bootstrap, events):
    """As an upstream system would: all replicas must have it, and after a failure it is sent again."""

    async def send():
        async with AIOKafkaProducer(bootstrap_servers=bootstrap.split(","), acks="all", linger_ms=20) as producer:
            sent = [await producer.send(f"airlock.{each.tenant}.events", each.value, each.key) for each in events]
            await asyncio.gather(*sent)

    for _ in range(20):
        with suppress(KafkaError):
            return asyncio.run(send())
        time.sleep(1)
    raise AssertionError("Kafka did not take the events")
