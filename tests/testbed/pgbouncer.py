"""PgBouncer in transaction mode, and otherwise with its default settings, in front of a test's own PostgreSQL."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

import psycopg

from tests.testbed import Missing
from tests.testbed.ports import free_port
from tests.testbed.postgres import to_ordinary_user
from tests.testbed.program import Program

_SETTINGS = """
[databases]
* = host=127.0.0.1 port={server_port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = trust
auth_file = users.txt
pool_mode = transaction
default_pool_size = {pool_size}
"""


@contextmanager
def pgbouncer(database_url, pool_size=20):
    """Yield a pooler for that URL's server. With a pool of one, all its clients surely share one session."""
    if not (program := shutil.which("pgbouncer", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")):
        raise Missing("PgBouncer: install it")
    with (
        TemporaryDirectory(prefix="airlock-pgbouncer-") as folder,
        PgBouncer(program, Path(folder), urlsplit(database_url), pool_size) as pooler,
    ):
        yield pooler


class PgBouncer(Program):
    def __init__(self, program, folder, server, pool_size):
        self.port, self._server = free_port(), server
        settings = _SETTINGS.format(server_port=server.port, port=self.port, pool_size=pool_size)
        (folder / "pgbouncer.ini").write_text(settings)
        (folder / "users.txt").write_text(f'"{server.username}" ""\n')
        super().__init__("PgBouncer", [program, "pgbouncer.ini"], folder, **to_ordinary_user(folder))

    def url(self, direct_url):
        return direct_url.replace(f":{self._server.port}/", f":{self.port}/")

    def ready(self):
        try:
            psycopg.connect(self.url(self._server._replace(path="/postgres").geturl()), connect_timeout=2).close()
        except psycopg.OperationalError:
            return False
        return True
