"""The fixtures that every test can use. `pipeline` runs a test twice: embedded, and on Kafka with PostgreSQL."""

import os
import sys
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from uuid import uuid4

import pytest
from hypothesis import settings as hypothesis_settings

from airlock.adapters.store.database import Store
from airlock.cli import collect_less_often
from airlock.contract.tenant_keys.databases import database_url
from airlock.settings import Settings
from tests.support import templates, topics
from tests.support.cluster import Cluster
from tests.support.command import Command
from tests.support.pipeline import Pipeline
from tests.support.scripted import ScriptedModel
from tests.support.server import Api
from tests.testbed import ROOT, Missing, clickhouse, kafka, leftovers, postgres
from tests.testbed.certificates import Authority
from tests.testbed.proxy import https_proxy
from tests.testbed.sharing import shared

# Without cached bytecode, every process that a test starts would compile Airlock again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
# The test processes already fill the cores. Idle threads of a numeric library would only spin.
os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
collect_less_often()

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
hypothesis_settings.load_profile("seeded")

BOTH = ["embedded", pytest.param("cluster", marks=pytest.mark.cluster)]


def pytest_collection_modifyitems(items):
    """The long tests go first, so that no process is left to finish one alone."""
    items.sort(key=lambda item: item.path.parent.name not in ("system", "cli", "learning", "operations", "bus"))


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
def kafka_server(start, tmp_path_factory, worker_id):
    """One for the whole run, since each broker costs CPU even while it is idle."""

    @contextmanager
    def broker():
        with kafka.kafka(options=kafka.SHORT_LIVED) as server:
            yield server.bootstrap

    own = tmp_path_factory.getbasetemp()
    return SimpleNamespace(bootstrap=start(shared((own if worker_id == "master" else own.parent) / "kafka", broker)))


@pytest.fixture(scope="session")
def postgres_server(start):
    return start(postgres.postgres(options=postgres.UNSYNCED))


@pytest.fixture(scope="session")
def clickhouse_server(start):
    return start(clickhouse.clickhouse())


@pytest.fixture(scope="session")
def company_authority(tmp_path_factory):
    """It issues the certificates of `provider` and `proxy`."""
    try:
        return Authority(tmp_path_factory.mktemp("authority"), "company")
    except Missing as error:
        missing(error)


@pytest.fixture
def provider(company_authority):
    from tests.testbed.openid import openid_provider

    with openid_provider(company_authority) as provider:
        yield provider


@pytest.fixture
def proxy(company_authority):
    with https_proxy(company_authority) as proxy:
        yield proxy


@pytest.fixture(scope="session")
def minilm():
    from airlock.adapters.models.embedder import Embedder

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
def _no_leftovers():
    with leftovers.removed_afterwards():
        yield


@pytest.fixture(autouse=True)
def _no_settings_from_outside(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("AIRLOCK_", "OTEL_"))]:
        monkeypatch.delenv(name)


@pytest.fixture(params=["sqlite", "postgresql"])
def new_database(request, tmp_path):
    """Makes the URL of an empty database, of each kind in turn."""
    if request.param == "sqlite":
        return lambda: f"sqlite:///{tmp_path}/{uuid4().hex}.db"
    return request.getfixturevalue("postgres_server").new_database


@pytest.fixture
def store_url(request, new_database, tmp_path):
    """A store that has its tables, of the same kind as `new_database` makes."""
    if request.node.callspec.params["new_database"] == "sqlite":
        return templates.sqlite_store(tmp_path / f"{uuid4().hex}.db")
    return templates.postgres_store(request.getfixturevalue("postgres_server"))


@pytest.fixture
def store(store_url):
    store = Store(database_url(store_url))
    yield store
    store.close()


@pytest.fixture
def cluster_settings(kafka_server, postgres_server, clickhouse_server):
    """Fresh databases that have their tables, and topics of this test's own."""
    leftovers.remove_later(topics.delete_all, kafka_server.bootstrap, prefix := f"t{uuid4().hex[:8]}")
    return {
        "kafka": kafka_server.bootstrap,
        "database_url": templates.postgres_store(postgres_server),
        "clickhouse_url": templates.log(clickhouse_server),
        "grant_keys": "a-secret-for-tests",
        "topic_prefix": prefix,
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
def bench(tmp_path, new_database, store_url, clickhouse_server):
    """A pipeline whose stages a test calls one at a time, on SQLite and then on PostgreSQL."""
    settings = Settings(
        state=tmp_path / "state", database_url=store_url, clickhouse_url=templates.log(clickhouse_server)
    )
    with Pipeline(settings, tmp_path / "contracts", crm=new_database()) as pipeline:
        yield pipeline


@pytest.fixture
def embedded(tmp_path, clickhouse_server):
    """For what does not depend on the bus or the store."""
    settings = Settings(state=tmp_path / "state", clickhouse_url=templates.log(clickhouse_server))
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
    with Command(tmp_path, forks=True) as command:
        yield command
