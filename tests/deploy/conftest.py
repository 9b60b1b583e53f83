import pytest

from tests.conftest import missing
from tests.deploy.manifests import K8S, composed, kustomized
from tests.testbed import Missing, prometheus


def _if_present(get, *arguments):
    try:
        return get(*arguments)
    except Missing as error:
        missing(error)


@pytest.fixture(scope="session")
def example():
    return _if_present(kustomized)


@pytest.fixture(scope="session")
def with_components():
    return _if_present(kustomized, *sorted(each.name for each in (K8S / "components").iterdir()))


@pytest.fixture(scope="session")
def compose():
    return _if_present(composed)


@pytest.fixture(scope="session")
def promtool():
    return _if_present(prometheus.program, "promtool")
