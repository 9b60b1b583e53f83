import pytest

from tests.support.jobs import Jobs


@pytest.fixture
def jobs(embedded):
    return Jobs(embedded)
