import pytest

from airlock.settings import Settings
from tests.support.pipeline import Pipeline


@pytest.fixture
def embedded(tmp_path, clickhouse_server):
    """For what does not depend on the bus or the store."""
    settings = Settings(state=tmp_path / "state", clickhouse_url=clickhouse_server.new_database())
    with Pipeline(settings, tmp_path / "contracts", f"sqlite:///{tmp_path}/crm.db") as pipeline:
        yield pipeline
