"""These tests need kubectl, and a KUBECONFIG for a cluster that has the chart and its images: `make cluster`."""

import os
from pathlib import Path

import pytest

from tests.e2e.cluster import Namespace

STUB = (Path(__file__).parent.parent / "stub_model.py").read_text()


@pytest.fixture
def namespace():
    with Namespace() as made:
        yield made


@pytest.fixture(scope="session")
def servers():
    with Namespace() as made:
        yield made


@pytest.fixture(scope="session")
def serve_stub(servers):
    return lambda name, *options: servers.serve(name, STUB, "0.0.0.0", "8080", *options) + "/v1"


@pytest.fixture(scope="session")
def echo(serve_stub):
    """The address of a stand-in model that repeats what it is told."""
    return serve_stub("echo")


@pytest.fixture(scope="session")
def slow_echo(serve_stub):
    return serve_stub("slow", "--delay", "0.2")


@pytest.fixture(scope="session")
def real_model():
    """The settings of hack/model, which `make e2e` serves."""
    if not (url := os.environ.get("BAKEOFF_TEST_MODEL_URL")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("BAKEOFF_TEST_MODEL_URL is not set")
    return {"model": "openai/smollm2", "baseUrl": url, "temperature": 0}
