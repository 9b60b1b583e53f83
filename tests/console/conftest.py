import pytest

from tests.support.console import console_of
from tests.support.shop import CREEP


@pytest.fixture
def console(embedded):
    for tenant in ("acme", "other"):
        embedded.apply(tenant, monitors=[CREEP])
    with console_of(embedded) as console:
        yield console
