import shutil
from contextlib import ExitStack

import pytest

import bakeoff
from tests.provider import Provider

pytest.register_assert_rewrite("tests.apps.tickets")
from tests.apps.tickets import AGENTS, spec_of  # noqa: E402


@pytest.fixture
def serve(monkeypatch):
    """Starts a provider, and points the SDKs at it."""
    with ExitStack() as stack:

        def serve(**options):
            provider = stack.enter_context(Provider(**options))
            for name, value in provider.environment.items():
                monkeypatch.setenv(name, value)
            return provider

        yield serve


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs variants on the tickets, in a copy of the agents' folder."""
    monkeypatch.chdir(shutil.copytree(AGENTS, tmp_path / "app"))
    monkeypatch.setenv("BAKEOFF_STORE", str(tmp_path / "store"))
    return lambda *variants, name="tickets", **fields: bakeoff.run({"name": name} | spec_of(*variants, **fields))
