import os
import secrets
import signal
from pathlib import Path

import pytest

from tests import postgres

ROOT = Path(__file__).parent.parent
# Or the tests would make one in the home folder.
os.environ.setdefault("BAKEOFF_REDACTION_KEY", "a key for the tests alone")


@pytest.fixture(scope="session")
def shared_data():
    """Other people's datasets, which are read in place and never committed."""
    if os.environ.get("BAKEOFF_TEST_DATA") == "none":
        pytest.skip("BAKEOFF_TEST_DATA is none")
    folder = Path(os.environ.get("BAKEOFF_TEST_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no reference data at {folder}")
    return folder


@pytest.fixture(scope="session")
def postgres_server():
    with postgres.running() as server:
        yield server


@pytest.fixture
def new_postgres(postgres_server):
    """Makes an empty database, and gives its URL."""
    import psycopg

    def make():
        name = f"test_{secrets.token_hex(6)}"
        with psycopg.connect(postgres_server.url("postgres"), autocommit=True) as admin:
            admin.execute(f"CREATE DATABASE {name}")
        return postgres_server.url(name)

    return make


@pytest.fixture
def store(tmp_path):
    from bakeoff_core.store import Store

    with Store(tmp_path / "store") as store:
        yield store


@pytest.fixture(params=["sqlite", "postgres"])
def either_store(request, tmp_path):
    from bakeoff_core.store import Store

    with Store(tmp_path if request.param == "sqlite" else request.getfixturevalue("new_postgres")()) as store:
        yield store


@pytest.fixture(autouse=True, scope="session")
def interruptible():
    """A shell starts a background job with SIGINT ignored, which would defeat the tests of Ctrl-C."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
