"""What goes wrong. Each fault is a context, which ends when the fault is over."""

import signal
from contextlib import contextmanager

STAGES = ("intake", "router", "proposer", "gate", "executor", "monitor")


class Fleet:
    def __init__(self, airlock, executor_program):
        self._airlock, self._executor_program = airlock, executor_program
        self.servers = {stage: [self._serve(stage)] for stage in STAGES}

    def _serve(self, stage):
        return self._airlock.serve(stage, program=self._executor_program if stage == "executor" else None)

    def wait_until_ready(self):
        for server in (each for servers in self.servers.values() for each in servers):
            server.wait_until_ready()

    @contextmanager
    def killed(self, stage):
        self.servers[stage].pop().kill()
        self.servers[stage].append(self._serve(stage))
        yield

    @contextmanager
    def frozen(self, stage):
        """A second one takes over its partitions and its leases, and then it wakes with a batch in hand."""
        sleeper = self.servers[stage][0].process
        sleeper.send_signal(signal.SIGSTOP)
        with self.scaled(stage):
            try:
                yield
            finally:
                sleeper.send_signal(signal.SIGCONT)

    @contextmanager
    def scaled(self, stage):
        extra = self._serve(stage)
        yield
        extra.wait_until_ready().process.terminate()
        assert extra.process.wait(30) == 0, f"a {stage} did not stop cleanly within its grace period"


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
    ]
    if not is_short:
        faults += faults[:2]
        for stage in STAGES:
            faults += [
                (f"kill the {stage}", lambda stage=stage: fleet.killed(stage), 5),
                (f"scale the {stage} up and down", lambda stage=stage: fleet.scaled(stage), 8),
            ]
        faults += [(f"freeze the {s}", lambda s=s: fleet.frozen(s), 12) for s in ("intake", "proposer", "monitor")]
    return luck.sample(faults, len(faults))
