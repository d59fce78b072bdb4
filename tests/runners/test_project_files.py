"""Which of the project's files count as read by user code."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from bakeoff_core.records.stored import WRITTEN
from bakeoff_runners.usercode.project_files import file_digest
from bakeoff_runners.usercode.sources import register
from bakeoff_runners.usercode.variables import ABSENT
from tests.runners.producing import case, opened, produce

APP = """
import glob, importlib, json, os, sqlite3
from pathlib import Path

HERE = Path(__file__).resolve().parent
AT_IMPORT = (HERE / "at_import.txt").read_text()

def answer(case):
    importlib.import_module("plugin")
    for name in (".env", "env/lib/x.txt", ".bakeoff/store.db", "out/results.json", "../shared.md"):
        open(name).read()
    glob.glob("docs/*.md"), os.path.exists("override.md"), Path("local.md").is_file()
    sqlite3.connect("facts.db").execute("select * from facts").fetchall()
    with sqlite3.connect("made.db") as made:
        made.execute("create table if not exists seen (a)")
    os.listdir("cache"), open("cache/old").read()
    Path("cache/new").write_text("x")
    os.replace("cache/new", "cache/old")
    print("called", file=open("calls.log", "a"))
    return open("prompt.md").read()
"""
READ = ("at_import.txt", "plugin.py", "prompt.md", "../shared.md")
OTHERS = (".env", "env/pyvenv.cfg", "env/lib/x.txt", ".bakeoff/store.db", "out/results.json", "out/results.md")


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "evals"
    for name in (*READ, *OTHERS, "docs/a.md", "cache/old", "unread.txt"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("1")
    (folder / "app.py").write_text(APP)
    with closing(sqlite3.connect(folder / "facts.db")) as database:
        database.execute("create table facts (a)")
    return folder


async def test_what_is_read_counts_as_it_was_found(folder):
    found = {f"$/{name}": file_digest(name, folder) for name in ("made.db", "cache", "cache/old")}
    reads = (await produce({"python": {"function": "app:answer"}}, None, case(), folder=folder)).reads
    assert reads == found | {
        **{name: file_digest(name, folder) for name in (*READ, "app.py", "docs", "facts.db")},
        **dict.fromkeys(("override.md", "local.md"), ABSENT),
        **dict.fromkeys(("made.db", "cache", "cache/old"), WRITTEN),
    }
    (folder / "docs/b.md").touch()
    assert reads["docs"] != file_digest("docs", folder)


async def test_a_digest_is_of_what_the_code_last_read(folder):
    async with opened({"python": {"function": "app:answer"}}, folder=folder) as producer:
        before = (await producer(case(), 0)).reads
        for name in ("prompt.md", "at_import.txt"):
            (folder / name).write_text("22")
        after = (await producer(case(), 0)).reads
    assert {name for name in after if after[name] != before[name]} == {"prompt.md"}


async def test_a_callable_in_this_process_is_followed_into_its_threads(folder):
    def answer(case):
        with ThreadPoolExecutor() as pool:
            return pool.submit((folder / "prompt.md").read_text).result()

    output = await produce({"python": {"function": register(answer)}}, None, case(), folder=folder)
    assert output.reads == {"prompt.md": file_digest("prompt.md", folder)}


async def test_a_linked_file_is_known_by_its_place_in_the_folder(folder, tmp_path):
    (mount := tmp_path / "mount").mkdir()
    (folder / "linked.py").write_text(APP.partition("def ")[0] + "def answer(case): return AT_IMPORT")
    for name in ("linked.py", "at_import.txt"):
        (mount / name).symlink_to(folder / name)
    output = await produce({"python": {"function": "linked:answer"}}, None, case(), folder=mount)
    assert output.reads.keys() == {"linked.py", "at_import.txt"}
