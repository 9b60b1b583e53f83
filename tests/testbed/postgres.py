"""PostgreSQL, in a container or as a local program."""

import os
import pwd
import shutil
import signal
import uuid
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import psycopg

from tests.testbed import TOOLS, Missing, containers
from tests.testbed.leftovers import remove_later
from tests.testbed.ports import free_port
from tests.testbed.program import Program, run
from tests.testbed.waiting import wait_until

IMAGE = "postgres:17"
CONDA_PREFIX = TOOLS / "postgres"
FETCHED = CONDA_PREFIX / "fetched"  # written last, so it marks a complete folder

_USER = "airlock"
_INITDB_OPTIONS = ["--encoding=UTF8", "--no-locale"]
_SERVER_OPTIONS = ["-c", "max_connections=200"]
UNSYNCED = ["-c", "fsync=off"]
"""For tests, whose machine does not lose power. Benchmarks measure commits, and leave it out."""


@contextmanager
def postgres(local=False, options=()):
    """Yield a server with `new_database()` and `pid`. A local one also has `stop()` and `start()`."""
    port = free_port()
    if not local and containers.engine_answers():
        with _container(port, options):
            yield SimpleNamespace(new_database=partial(_new_database, port), pid=None)
        return
    if not (programs := find_programs()):
        raise Missing("PostgreSQL: install it, or install micromamba and run python -m tests.testbed.fetch --local")
    with (
        TemporaryDirectory(prefix="airlock-postgres-") as folder,
        LocalPostgres(programs, Path(folder), port, options) as server,
    ):
        yield server


def find_programs():
    """Return the folder that holds `initdb` and `postgres`, or None."""
    folders = [Path(initdb).resolve().parent] if (initdb := shutil.which("initdb")) else []
    folders += sorted(Path("/usr/lib/postgresql").glob("[1-9][0-9]/bin"), reverse=True)
    if FETCHED.exists():
        folders.append(CONDA_PREFIX / "bin")
    # Client-only packages make such folders too.
    return next((f for f in folders if (f / "initdb").exists() and (f / "postgres").exists()), None)


class LocalPostgres(Program):
    # Skips the checkpoint, like a crash. SIGKILL would also orphan the backends and the shared memory.
    stop_signal = signal.SIGQUIT

    def __init__(self, programs, folder, port, options=(), standby_of=None):
        self.port, self._programs = port, programs
        owner = to_ordinary_user(folder)
        data = folder / "data"
        initdb = [programs / "initdb", "-D", data, "-U", _USER, "--auth=trust", "--no-sync", *_INITDB_OPTIONS]
        if standby_of:
            copy = [programs / "pg_basebackup", "-D", data, "--write-recovery-conf", "--no-sync", "--checkpoint=fast"]
            initdb = [*copy, "-d", _url(standby_of.port)]
        try:
            run(initdb, cwd=folder, **owner)
        except PermissionError as error:
            raise Missing(
                f"PostgreSQL: an ordinary user cannot run {programs}/initdb; install it system-wide"
            ) from error
        # The empty -k turns the Unix socket off: its usual folder belongs to the system's own server.
        address = ["-h", "127.0.0.1", "-p", str(port), "-k", ""]
        command = [programs / "postgres", "-D", data, *address, *_SERVER_OPTIONS, *options]
        super().__init__("PostgreSQL", command, folder, **owner)

    def ready(self):
        return _answers(self.port)

    @contextmanager
    def standby(self):
        """Yield a streaming copy of this server."""
        with (
            TemporaryDirectory(prefix="airlock-postgres-") as folder,
            LocalPostgres(self._programs, Path(folder), free_port(), UNSYNCED, self) as standby,
        ):
            yield standby

    def ask(self, sql):
        with psycopg.connect(_url(self.port), autocommit=True) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchone()[0] if cursor.description else None

    def turn_read_only(self):
        """As the first step of a switchover, which ends no connection."""
        self.ask("ALTER SYSTEM SET default_transaction_read_only = on")
        self.ask("SELECT pg_reload_conf()")
        wait_until(lambda: self.ask("SHOW transaction_read_only") == "on", "the primary to turn read-only")

    def take_over_from(self, primary):
        written = primary.ask("SELECT pg_current_wal_flush_lsn()")
        wait_until(lambda: self.ask(f"SELECT pg_last_wal_replay_lsn() >= '{written}'"), "the standby to catch up")
        assert self.ask("SELECT pg_promote()")

    def new_database(self, template="template1", *, is_kept=False):
        """Create a database, by default an empty one, and return its URL. It ends with the test, unless it is kept."""
        return _new_database(self.port, template, is_kept=is_kept)


def to_ordinary_user(folder):
    """PostgreSQL and PgBouncer refuse root. Give `folder` to nobody; return the options that run as nobody."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    os.chown(folder, nobody.pw_uid, nobody.pw_gid)
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def _container(port, options):
    env = {
        "POSTGRES_USER": _USER,
        "POSTGRES_HOST_AUTH_METHOD": "trust",
        "POSTGRES_INITDB_ARGS": " ".join(_INITDB_OPTIONS),
    }
    return containers.container(
        IMAGE, {5432: port}, lambda _: _answers(port), env=env, command=["postgres", *_SERVER_OPTIONS, *options]
    )


def _url(port, database="postgres"):
    return f"postgresql://{_USER}@127.0.0.1:{port}/{database}"


def _answers(port):
    try:
        psycopg.connect(_url(port), connect_timeout=2).close()
    except psycopg.OperationalError:
        return False
    return True


def _new_database(port, template="template1", *, is_kept=False):
    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(_url(port), autocommit=True, connect_timeout=10) as connection:
        connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
    if not is_kept:
        remove_later(_drop, port, name)
    return _url(port, name)


def _drop(port, name):
    # It cannot connect if the server was the test's own.
    gone = psycopg.OperationalError, psycopg.errors.ReadOnlySqlTransaction
    with suppress(*gone), psycopg.connect(_url(port), autocommit=True) as connection:
        connection.execute(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")
