import contextlib
import shutil
import sqlite3
import subprocess
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from bakeoff_core.store import Store, StoreError, database, folders, schema
from tests.simulation import Runner, Simulation, spec_of


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_the_migrations_give_the_schema(kind, request):
    url = "sqlite://" if kind == "sqlite" else request.getfixturevalue("new_postgres")().replace(":", "+psycopg:", 1)
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as db:
        database.migrate(db)
        context = MigrationContext.configure(db)
        assert (context.get_current_revision(), compare_metadata(context, schema.metadata)) == (schema.REVISION, [])


def test_a_store_from_a_later_release_is_left_alone(store):
    with store.write() as db:
        db.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(StoreError, match="later bakeoff"):
        Store(store.folder)


def test_a_file_that_is_no_store_is_named(tmp_path):
    (tmp_path / folders.FILE_NAME).write_text("Not a database, but long enough to be read as one. " * 10)
    with pytest.raises(StoreError, match="not a database"):
        Store(tmp_path)


def test_an_unreachable_server_does_not_show_the_password(tmp_path):
    with pytest.raises(StoreError) as raised:
        Store(f"postgresql://user:hunter2@/db?host={tmp_path}")
    assert "hunter2" not in str(raised.value)


def test_a_full_disk_is_said_plainly_and_harms_nothing(store):
    sim = Simulation(store)
    runner = Runner(sim.open(spec_of("a"), 2000), lambda *_: 1)
    with store.read() as db:  # The pool has this one connection.
        db.exec_driver_sql(f"PRAGMA max_page_count = {db.exec_driver_sql('PRAGMA page_count').scalar() + 5}")
    with pytest.raises(StoreError, match="disk is full") as raised:
        runner.work()
    assert raised.value.reason == "StoreFull"
    with Store(store.folder) as roomy:
        sim = Simulation(roomy)
        kept = sim.open(spec_of("a"), 2000).refresh(alive=[]).scorecard.progress.done
        assert sim.run(spec_of("a"), 2000, lambda *_: 1).phase == "Succeeded"
        assert 0 < kept == 2000 - len(sim.produced)


def test_a_backup_restores_whole(store, tmp_path):
    card = Simulation(store).run(spec_of("a"), 20, lambda *_: 1)
    store.back_up(tmp_path / "copy")
    assert_restored(tmp_path / "copy", card)


def test_a_postgres_dump_restores_whole(new_postgres):
    original, copy = new_postgres(), new_postgres()
    with Store(original) as store:
        card = Simulation(store).run(spec_of("a"), 20, lambda *_: 1)
    programs = Path(shutil.which("pg_dump")).parent
    dump = subprocess.run([programs / "pg_dump", "--format=custom", original], check=True, capture_output=True).stdout
    subprocess.run([programs / "pg_restore", "--dbname", copy], check=True, input=dump)
    assert_restored(copy, card)


def assert_restored(location, card):
    with Store(location) as restored:
        sim = Simulation(restored)
        assert sim.run(spec_of("a"), 20, None) == card
        assert sim.run(spec_of("a", "b"), 20, lambda *_: 0).spent.reused == 20


def test_a_store_of_the_first_release_opens_whole(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / folders.FILE_NAME)) as old:
        old.executescript(Path(__file__).with_name("store_0001.sql").read_text())
    with Store(tmp_path) as store:
        sim = Simulation(store)
        live = sim.coordinator.latest("team", "test")
        stored = live.refresh().scorecard
        assert (stored.best, stored.verdict, stored.result("a").errors, live.record.tags) == ("b", "Passed", 1, ["v1"])
        live.release(alive=())  # It now sums the stored results again.
        assert [result.metrics["score"].mean for result in live.refresh().scorecard.results] == [2 / 3, 1 / 3]
        assert sim.run(spec_of("a", "b"), 3, lambda *_: 1, triggers={"retry": "1"}).spent.reused == 5
