"""Who can see a store's folder, and reading one that cannot be written."""

import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from bakeoff_core.store import Store, StoreError, runs
from tests.simulation import Simulation, spec_of


def staged(project):
    for command in ("init", "add -A", "diff --cached --name-only"):
        listed = subprocess.check_output(["git", *command.split()], cwd=project, text=True, stderr=subprocess.DEVNULL)
    return listed.split()


def open_to_others(*paths):
    return [path.name for path in paths if path.stat().st_mode & 0o077]


def test_stores_and_backups_are_private_and_never_staged(tmp_path):
    earlier = tmp_path / "earlier"
    earlier.mkdir(0o755)
    (earlier / "evidence.db").touch(0o644)
    for folder in (earlier, tmp_path / ".bakeoff"):
        with Store(folder) as store, store.claim("", "test"):
            store.back_up(copy := tmp_path / f"{folder.name}-copy")
            assert not open_to_others(folder, copy, *folder.glob("evidence.db*"), copy / "evidence.db")
            assert staged(tmp_path) == []


def test_a_store_among_other_files_hides_only_its_own(tmp_path):
    tmp_path.chmod(0o755)
    (tmp_path / "app.py").touch()
    (tmp_path / ".gitignore").write_text("*.pyc")
    for _ in range(2):
        with Store(tmp_path) as store, store.claim("", "test"):
            assert staged(tmp_path) == [".gitignore", "app.py"]
    assert (tmp_path / ".gitignore").read_text().split() == ["*.pyc", "/evidence.db*", "/locks/", "/results/"]
    assert open_to_others(tmp_path, tmp_path / "evidence.db") == [tmp_path.name]


@pytest.mark.parametrize("kind", ["closed", "killed", "0001"])
def test_a_read_only_store_is_read_and_left_as_it_was(store, tmp_path, monkeypatch, kind):
    folder = tmp_path / "a #1?"
    Simulation(store).run(spec_of("a"), 3, lambda *_: 1)
    if kind == "closed":
        store.back_up(folder)
    elif kind == "killed":
        shutil.copytree(store.folder, folder)
    else:
        folder.mkdir()
        with closing(sqlite3.connect(folder / "evidence.db")) as db:
            db.executescript(Path(__file__).with_name("store_0001.sql").read_text())
    before = {path: path.read_bytes() for path in folder.iterdir()}
    # Modes do not bind root, which the tests may run as.
    monkeypatch.setattr("os.access", lambda path, mode: mode == 0)
    with Store(folder) as unwritable:
        with unwritable.read() as db:
            assert runs.scorecard(db, runs.find(db, None)[0].id).results
        with pytest.raises(StoreError, match="read-only"), unwritable.write():
            pass
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
