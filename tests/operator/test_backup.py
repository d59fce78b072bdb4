import io
import shutil
import subprocess
import sys

import pytest

from bakeoff_core.errors import InvalidInput
from bakeoff_core.store import Store, runs
from bakeoff_operator import backup
from tests.simulation import Simulation, spec_of


def run(store, *variants):
    Simulation(store).run(spec_of(*variants), 20, lambda *_: 1)


def numbers(folder):
    backup.install_staged(str(folder))
    with Store(folder) as store, store.read() as db:
        return [each.number for each in runs.find(db, None)]


def test_a_backup_replaces_the_store_at_the_next_start(tmp_path):
    def command(verb, given=b""):
        words = [sys.executable, "-m", "bakeoff_operator.backup", verb]
        variables = {"BAKEOFF_STORE": str(tmp_path / "live")}
        return subprocess.run(words, input=given, env=variables, check=True, capture_output=True).stdout

    with Store(tmp_path / "live") as store:
        run(store, "a")
        saved = command("save")
        run(store, "a", "b")
        command("restore", saved)
        shutil.copytree(tmp_path / "live", tmp_path / "killed")  # With its log not yet folded in.
        with store.read() as db:
            assert len(runs.find(db, None)) == 2
    assert numbers(tmp_path / "live") == numbers(tmp_path / "killed") == [1]


@pytest.mark.parametrize("damage", [lambda _: b"", lambda _: b"error: no pod", lambda whole: whole[:-4096]])
def test_a_damaged_backup_changes_nothing(tmp_path, damage):
    with Store(tmp_path) as store:
        run(store, "a")
    backup.save(tmp_path, saved := io.BytesIO())
    with pytest.raises(InvalidInput, match="not a whole backup"):
        backup.stage(tmp_path, io.BytesIO(damage(saved.getvalue())))
    assert numbers(tmp_path) == [1]


def test_postgres_is_sent_to_its_own_tools():
    assert backup.main(["save"], "postgresql://ann:hunter2@db/x").endswith("Use pg_dump and pg_restore.")
