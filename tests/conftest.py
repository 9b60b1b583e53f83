"""The fixtures that every test can use. `pipeline` runs a test twice: embedded, and on Kafka with PostgreSQL."""

import os
from contextlib import ExitStack
from uuid import uuid4

import pytest
from hypothesis import settings as hypothesis_settings

from airlock.contract.urls import database_url
from airlock.settings import Settings
from airlock.store.database import Store
from airlock.store.migrate import migrate
from tests.support.cluster import Cluster
from tests.support.command import Command
from tests.support.pipeline import Pipeline
from tests.support.scripted import ScriptedModel
from tests.support.server import Api
from tests.testbed import ROOT, Missing, clickhouse, kafka, postgres

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
hypothesis_settings.load_profile("seeded")

BOTH = ["embedded", pytest.param("cluster", marks=pytest.mark.cluster)]


def pytest_collection_modifyitems(items):
    """The long tests go first, so that no process is left to finish one alone."""
    items.sort(key=lambda item: item.path.parent.name not in ("system", "cli"))


def missing(what):
    """A missing component skips its tests on a user's machine, and fails them in CI."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(what))


@pytest.fixture(scope="session")
def start():
    """Start a test server that lasts for the session."""
    with ExitStack() as servers:

        def start(server):
            try:
                return servers.enter_context(server)
            except Missing as error:
                missing(error)

        yield start


@pytest.fixture(scope="session")
def kafka_server(start):
    return start(kafka.kafka(options=kafka.SHORT_LIVED))


@pytest.fixture(scope="session")
def postgres_server(start):
    return start(postgres.postgres())


@pytest.fixture(scope="session")
def clickhouse_server(start):
    return start(clickhouse.clickhouse())


@pytest.fixture(scope="session")
def minilm():
    from airlock.models.embedder import Embedder

    try:
        return Embedder("Xenova/all-MiniLM-L6-v2")
    except Exception as error:
        missing(f"the embedding model cannot be downloaded: {error}")


@pytest.fixture(scope="session")
def banking77():
    folder = ROOT.parent / "shared" / "banking77"
    if not folder.is_dir():
        pytest.skip("BANKING77 is not beside the checkout; see docs/development.md")
    return folder


@pytest.fixture(autouse=True)
def _no_settings_from_outside(monkeypatch):
    for name in [name for name in os.environ if name.startswith("AIRLOCK_")]:
        monkeypatch.delenv(name)


@pytest.fixture(params=["sqlite", "postgresql"])
def new_database(request, tmp_path):
    """Makes the URL of an empty database, of each kind in turn."""
    if request.param == "sqlite":
        return lambda: f"sqlite:///{tmp_path}/{uuid4().hex}.db"
    return request.getfixturevalue("postgres_server").new_database


@pytest.fixture
def store(new_database):
    store = Store(database_url(new_database()))
    migrate(store)
    yield store
    store.close()


@pytest.fixture
def cluster_settings(kafka_server, postgres_server, clickhouse_server):
    """Fresh databases, and topics of this test's own."""
    return {
        "kafka": kafka_server.bootstrap,
        "database_url": postgres_server.new_database(),
        "clickhouse_url": clickhouse_server.new_database(),
        "grant_keys": "a-secret-for-tests",
        "topic_prefix": f"t{uuid4().hex[:8]}",
        "partitions": 2,
    }


@pytest.fixture(params=BOTH)
def pipeline(request, tmp_path):
    if request.param == "embedded":
        settings, crm = {}, f"sqlite:///{tmp_path}/crm.db"
    else:
        settings = request.getfixturevalue("cluster_settings")
        crm = request.getfixturevalue("postgres_server").new_database()
    with Pipeline(Settings(state=tmp_path / "state", **settings), tmp_path / "contracts", crm) as pipeline:
        yield pipeline


@pytest.fixture
def cluster(cluster_settings, tmp_path):
    settings = Settings(state=tmp_path / "state", **cluster_settings)
    with Cluster(settings, tmp_path / "contracts", f"sqlite:///{tmp_path}/crm.db") as cluster:
        yield cluster


@pytest.fixture
def bench(tmp_path, new_database, clickhouse_server):
    """A pipeline whose stages a test calls one at a time, on SQLite and then on PostgreSQL."""
    settings = Settings(
        state=tmp_path / "state", database_url=new_database(), clickhouse_url=clickhouse_server.new_database()
    )
    with Pipeline(settings, tmp_path / "contracts", crm=new_database()) as pipeline:
        yield pipeline


@pytest.fixture
def embedded(tmp_path, clickhouse_server):
    """For what does not depend on the bus or the store."""
    settings = Settings(state=tmp_path / "state", clickhouse_url=clickhouse_server.new_database())
    with Pipeline(settings, tmp_path / "contracts", f"sqlite:///{tmp_path}/crm.db") as pipeline:
        yield pipeline


@pytest.fixture
def api():
    with Api() as server:
        yield server


@pytest.fixture
def llm():
    with ScriptedModel() as server:
        yield server


@pytest.fixture
def airlock(tmp_path):
    """The command line, run as a user would, in an empty folder."""
    with Command(tmp_path) as command:
        yield command
