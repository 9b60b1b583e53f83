"""What goes wrong. Each fault is a context, which ends when the fault is over."""

import signal
import sys
from contextlib import contextmanager, nullcontext

from tests.support import backups
from tests.testbed.waiting import wait_until

STAGES = ("intake", "router", "proposer", "gate", "executor", "monitor")
MALFORMED = "malformed records from one tenant"
RESTORE = "restore the store"


class Fleet:
    def __init__(self, airlock, with_claims):
        self._airlock, self._with_claims = airlock, with_claims
        self.lost_stores = []
        """The URLs of those that a restore has replaced."""
        self.servers = {stage: [self._serve(stage)] for stage in (*STAGES, "console")}
        for stage in ("intake", "executor"):
            self.servers[stage].append(self._serve(stage))

    def _serve(self, stage):
        program = "unclaimed" if stage == "executor" and not self._with_claims else "buggy"
        return self._airlock.serve(stage, program=[sys.executable, "-m", f"tests.chaos.{program}"])

    def wait_until_ready(self):
        for server in (each for servers in self.servers.values() for each in servers):
            server.wait_until_ready()

    @contextmanager
    def killed(self, stage):
        self.servers[stage].pop().kill()
        self.servers[stage].append(self._serve(stage))
        yield

    @contextmanager
    def killed_in_turn(self, stage):
        """So that the one that feeds the jobs is among them."""
        for _ in range(len(self.servers[stage])):
            self.servers[stage].pop(0).kill()
            self.servers[stage].append(self._serve(stage).wait_until_ready())
        yield

    @contextmanager
    def suspended(self, stage):
        sleeper = self.servers[stage][0].process
        sleeper.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            sleeper.send_signal(signal.SIGCONT)

    @contextmanager
    def frozen(self, stage):
        """Another takes over its partitions and its leases, and then it wakes with a batch in hand."""
        with self.scaled(stage), self.suspended(stage):
            yield

    @contextmanager
    def scaled(self, stage):
        extra = self._serve(stage)
        yield
        extra.wait_until_ready().process.terminate()
        assert extra.process.wait(30) == 0, f"a {stage} did not stop cleanly within its grace period"

    @contextmanager
    def failing(self, *stages):
        """The bug lasts until each of these stages has met it. Then it is fixed, and nobody does anything else."""

        def errors(stage):
            return sum(server.handled(stage, "stage_errors") for server in self.servers[stage])

        before = {stage: errors(stage) for stage in stages}
        for stage in stages:
            (self._airlock.folder / f"bug-{stage}").touch()
        yield
        for stage in stages:
            wait_until(lambda stage=stage: errors(stage) > before[stage], f"an error in the {stage}", 300)
            (self._airlock.folder / f"bug-{stage}").unlink()

    @contextmanager
    def restored(self):
        """The store goes back to where it was when this began, under the running services."""
        url = self._airlock.env["AIRLOCK_DATABASE_URL"]
        backup = backups.take(url)
        yield
        self.lost_stores.append(backups.restore(backup, url))
        executor = self.servers["executor"][0]
        wait_until(lambda: "airlock recover" in executor.log.read_text(), "the executor to notice the restore", 120)
        self._airlock("recover")


@contextmanager
def stopped(program):
    program.stop()
    yield
    program.start()


def schedule(fleet, brokers, store, log, luck, is_short):
    """Name, how to begin it, and for how many seconds. A consumer's session ends after ten, and a lease after five."""
    faults = [
        ("kill the executor", lambda: fleet.killed("executor"), 3),
        ("freeze the executor", lambda: fleet.frozen("executor"), 12),
        ("kill a broker", lambda: stopped(luck.choice(brokers)), 5),
        ("restart PostgreSQL", lambda: stopped(store), 1),
        ("take the log away", lambda: stopped(log), 3),
        ("kill each intake in turn", lambda: fleet.killed_in_turn("intake"), 1),
        (MALFORMED, nullcontext, 1),
        (RESTORE, fleet.restored, 5),
    ]
    if is_short:
        faults.append(("a bug in every stage", lambda: fleet.failing(*STAGES), 1))
    else:
        faults += faults[:2]
        for stage in STAGES:
            faults += [
                (f"kill the {stage}", lambda stage=stage: fleet.killed(stage), 5),
                (f"scale the {stage} up and down", lambda stage=stage: fleet.scaled(stage), 8),
                (f"a bug in the {stage}'s code", lambda stage=stage: fleet.failing(stage), 2),
            ]
        faults += [(f"freeze the {s}", lambda s=s: fleet.frozen(s), 12) for s in ("intake", "proposer", "monitor")]
    return luck.sample(faults, len(faults))
