"""`bakeoff copy-store`, between a real PostgreSQL and SQLite."""

import itertools
import tracemalloc
from pathlib import Path

import psycopg
import pytest
import sqlalchemy as sa

from bakeoff_core.queries import copying
from bakeoff_core.store import Store, schema
from bakeoff_operator import backup
from tests.client.commandline import bakeoff, chatting, enter, printed_json, recorded, save
from tests.stub_model import StubModel

TABLES = [table for table in schema.metadata.sorted_tables if table is not schema.claims]


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    enter(tmp_path, monkeypatch)


def contents(location):
    with Store(location) as store, store.read() as db:
        return {table.name: sorted(db.exec_driver_sql(f"SELECT * FROM {table.name}").all()) for table in TABLES}


def fill(store, table, count, text='"é \\u0000"'):
    """With rows made from the schema, so that a new table is tested too."""
    samples = {int: lambda n: n, float: lambda n: n / 7, bool: lambda n: n % 2 == 0, str: lambda n: f"{text}{n}"}
    samples[bytes] = lambda n: bytes([0, 255, n])
    plain = sa.table(table.name, *(sa.column(each.name) for each in table.columns))
    types = {c.name: str if isinstance(c.type, schema.Encoded) else c.type.python_type for c in table.columns}
    parents = {column.name: 1 for column in table.columns if column.foreign_keys}
    rows = [{name: samples[kind](n) for name, kind in types.items()} | parents for n in range(1, count + 1)]
    with store.write() as db:
        db.execute(plain.insert(), rows)


def test_every_table_goes_there_and_back(new_postgres):
    with Store("first") as store:
        for table in TABLES:
            fill(store, table, 1)
    bakeoff("copy-store", "first", url := new_postgres())
    assert backup.main(["copy", url, "second"], url) is None
    assert contents("first") == contents(url) == contents("second")


def test_a_copy_reuses_its_outputs_and_gives_no_id_twice(new_postgres, monkeypatch):
    places = [".bakeoff", new_postgres(), "again"]
    with StubModel() as stub:
        experiment = chatting(stub)
        experiment["spec"]["variants"][0]["version"] = "1"
        save(experiment)
        save(recorded(), path="other.yaml")
        bakeoff("run", "e.yaml")
        for number, (source, target) in enumerate(itertools.pairwise(places), 1):
            bakeoff("run", "other.yaml")
            bakeoff("prune", "quiz", "--everything", "--yes")
            before = printed_json("cases", "chat")
            assert f"Copied {number} run" in bakeoff("copy-store", source, target).stdout
            monkeypatch.setenv("BAKEOFF_STORE", target)
            assert printed_json("cases", "chat") == before
            assert (printed_json("run", "e.yaml")["run"], stub.calls) == (number + 1, 6)
    assert [row.id for row in contents("again")["runs"]] == [1, 3, 5]


@pytest.mark.parametrize("target", ["folder", "postgres"])
def test_a_target_that_is_not_empty_is_refused_unharmed(new_postgres, target):
    target = new_postgres() if target == "postgres" else target
    with Store("source") as source, Store(target) as used:
        fill(source, schema.experiments, 1)
        fill(used, schema.calibrations, 1)
    before = contents(target)
    assert "not empty" in bakeoff("copy-store", "source", target, status=2).stderr
    assert contents(target) == before


def test_a_source_that_is_no_store_is_refused_and_nothing_is_made(new_postgres):
    for source in ("typo", new_postgres()):
        assert "no store to copy" in bakeoff("copy-store", source, "target", status=2).stderr
    assert not list(Path().iterdir())


def test_a_copy_that_fails_leaves_the_target_empty(new_postgres):
    with Store("source") as store:
        fill(store, schema.experiments, 1)
        fill(store, schema.looks, 1, text="\0")
    refusal = bakeoff("copy-store", "source", url := new_postgres(), status=3).stderr
    assert ("NUL" in refusal, "source" in refusal) == (True, False)
    assert not any(contents(url).values())


def test_a_database_whose_encoding_lacks_a_character_says_so(postgres_server):
    with psycopg.connect(postgres_server.url("postgres"), autocommit=True) as admin:
        admin.execute("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0")
    with Store("source") as store:
        fill(store, schema.calibrations, 1, text="日本")
    assert "LATIN1" in bakeoff("copy-store", "source", postgres_server.url("latin"), status=3).stderr


def test_memory_does_not_grow_with_the_store(new_postgres):
    with Store("source") as store:
        fill(store, schema.calibrations, 1)
        fill(store, schema.experiments, 1)
        with store.write() as db:
            rows = [{"experiment_id": 1, "kind": "a", "key": str(n), "body": "x" * 50_000} for n in range(1000)]
            db.execute(schema.looks.insert(), rows)
    for source, target in itertools.pairwise(["source", new_postgres(), "back"]):
        tracemalloc.start()
        assert copying.copy(source, target)["looks"] == 1000
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 30e6
