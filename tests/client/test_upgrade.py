"""A store of the first release opens whole, and what it paid for is reused where that is sound."""

import contextlib
import os
import shutil
import sqlite3
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic import command, config

from tests.client.commandline import enter, printed_json
from tests.stub_model import StubModel

RELEASED = Path(__file__).with_name("release_0001")


def copy_to_postgres(old, url):
    with sa.create_engine(url.replace(":", "+psycopg:", 1), poolclass=sa.NullPool).begin() as db:
        settings = config.Config(attributes={"connection": db})
        settings.set_main_option("script_location", "bakeoff_core.store:migrations")
        command.upgrade(settings, "0001")
        tables = sa.MetaData()
        tables.reflect(db)
        for table in (each for each in tables.sorted_tables if each.name != "alembic_version"):
            for row in old.execute(f"SELECT * FROM {table.name}"):
                db.execute(table.insert(), dict(row))
        for name in ("experiments", "runs", "trials"):
            db.exec_driver_sql(f"SELECT setval('{name}_id_seq', max(id)) FROM {name}")


@pytest.fixture(params=["sqlite", "postgres"])
def stub(request, tmp_path, monkeypatch):
    enter(tmp_path, monkeypatch)
    for name in ("experiment.yaml", "app.py"):
        shutil.copy(RELEASED / name, name)
    Path(".bakeoff").mkdir()
    with contextlib.closing(sqlite3.connect(".bakeoff/evidence.db")) as old:
        old.executescript((RELEASED / "store.sql").read_text())
        if request.param == "postgres":
            old.row_factory = sqlite3.Row
            copy_to_postgres(old, url := request.getfixturevalue("new_postgres")())
            monkeypatch.setenv("BAKEOFF_STORE", url)
    with StubModel() as stub:
        monkeypatch.setenv("OPENAI_BASE_URL", stub.url)
        yield stub


def means(card, metric):
    return {each["name"]: each["metrics"].get(metric, {}).get("mean") for each in card["results"]}


def test_its_runs_open_and_nothing_is_paid_for_again(stub):
    stored = printed_json("show", "released@1")
    assert means(stored, "score") == {"priced": 1, "app": 1, "team": 0.5}
    card = printed_json("run", "experiment.yaml", "--set", "variants.priced.chat.price.inputPerMillion=3")
    assert (card["run"], card["spent"]["reused"], stub.calls) == (3, 9, 0)
    assert means(card, "score") == means(stored, "score")
    assert (means(stored, "cost")["app"], means(card, "cost")) == (0, {"priced": 5e-6, "app": None, "team": None})


def test_a_trajectory_that_it_never_saw_is_unknown(stub):
    card = printed_json("run", "experiment.yaml", "--set", "metrics.safe.variants=null", status=3)
    assert "trajectory" in card["message"]


@pytest.mark.parametrize(("written_at", "reused"), [(0, 9), (2**32, 6)])
def test_code_is_run_again_if_it_may_have_read_a_file_that_is_newer(stub, written_at, reused):
    Path("prompt.md").write_text("Be brief.")
    os.utime("prompt.md", (written_at, written_at))
    assert printed_json("run", "experiment.yaml")["spent"]["reused"] == reused
