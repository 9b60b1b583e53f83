"""Debezium's PostgreSQL connector in its embedded engine, with Kafka Connect's JSON converter."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from urllib.parse import urlsplit

import psycopg

from tests.testbed import TOOLS, Missing
from tests.testbed.program import run

SOURCE = Path(__file__).with_name("debezium_engine")
JARS = TOOLS / "debezium"
FETCHED = JARS / "fetched"  # written last, so it marks a complete folder

LOGICAL = ["-c", "wal_level=logical", "-c", "max_replication_slots=20", "-c", "max_wal_senders=20"]
"""Options that the PostgreSQL server needs."""
_JVM_OPTIONS = [
    "-Xmx512m",
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",
    "-XX:TieredStopAtLevel=1",
    "-Dfile.encoding=UTF-8",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
]


class Change(NamedTuple):
    """A record as it would be on Kafka. A tombstone has None for its values."""

    topic: str
    key: bytes | None
    with_schema: bytes | None
    without_schema: bytes | None


def version():
    """Changes whenever the jars or the program do."""
    return b"".join(file.read_bytes() for file in sorted(SOURCE.iterdir()))


def require_jars():
    if not (shutil.which("java") and FETCHED.exists() and FETCHED.read_bytes() == version()):
        raise Missing("Debezium: install a JDK, 17 or later, and Maven, then run python -m tests.testbed.fetch")


def capture(url, tables, statements, connectors):
    """Create the tables, run the statements, and return what each connector makes of them.

    `connectors` gives each a name, and the settings in which it differs from Debezium's defaults.
    """
    require_jars()
    with psycopg.connect(url, autocommit=True) as database:
        database.execute(f"{tables}; CREATE TABLE finished (id int); CREATE PUBLICATION dbz_publication FOR ALL TABLES")
        for name in connectors:
            database.execute("SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", [name])
        for statement in (*statements, "INSERT INTO finished DEFAULT VALUES"):
            database.execute(statement)
    with TemporaryDirectory(prefix="airlock-debezium-") as folder:
        for name, own in connectors.items():
            settings = _settings(name, urlsplit(url)) | own
            Path(folder, name).write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        run(["java", *_JVM_OPTIONS, "-cp", f"{JARS}:{JARS}/*", "Capture", *connectors], seconds=120, cwd=folder)
        return {
            name: list(map(_change, Path(folder, f"{name}.records").read_bytes().splitlines())) for name in connectors
        }


def _change(line):
    topic, *parts = line.split(b"\t")
    return Change(topic.decode(), *(part or None for part in parts))


def _settings(name, url):
    return {
        "name": name,
        "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
        "offset.storage": "org.apache.kafka.connect.storage.MemoryOffsetBackingStore",
        "database.hostname": url.hostname,
        "database.port": url.port,
        "database.user": url.username,
        "database.dbname": url.path[1:],
        "plugin.name": "pgoutput",
        "slot.name": name,
        "snapshot.mode": "no_data",
        "topic.prefix": name,
    }
