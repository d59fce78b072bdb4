"""Other projects' real controllers, with our resources: `make e2e-controllers`. hack/README.md says what they need."""

import pytest

from tests.controllers.programs import built, crds_of, running
from tests.controllers.repository import Repository
from tests.e2e.conftest import echo, namespace, serve_stub, servers, slow_echo  # noqa: F401


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "repository")


@pytest.fixture(scope="module")
def kuberay():
    options = ("--enable-leader-election=false", "--metrics-addr=0", "--health-probe-bind-address=0")
    with crds_of("ray-operator"), running(built("ray-operator"), *options):
        yield
