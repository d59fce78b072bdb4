"""Retries, unreported spend, variables and rewritten files never make a `python` variant look better than it is."""

import gzip
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.client.test_python_variants import NO_REFUND, app, folder, mean, run  # noqa: F401
from tests.stub_model import Fault, StubModel, tool_call

CLIENTS = """
import asyncio, bakeoff, httpx, json, urllib.request

kept, tried = httpx.Client(), set()
PAID = {"calls": 1, "input_tokens": 10, "usd": 1}

def first(case):
    return case["n"] not in tried and not tried.add(case["n"])

def body(prompt):
    return {"messages": [{"role": "user", "content": prompt}]}

def by_urllib(url, prompt):
    return json.load(urllib.request.urlopen(url + "/chat/completions", json.dumps(body(prompt)).encode()))

def by_httpx(url, prompt):
    return kept.post(url + "/chat/completions", json=body(prompt)).raise_for_status().json()

def by_asyncio(url, prompt):
    async def post():
        async with httpx.AsyncClient(verify=False) as client:
            return (await client.post(url + "/chat/completions", json=body(prompt))).raise_for_status().json()
    return asyncio.run(post())

def own(config, prompt):
    reply = globals()[config.get("by", "by_httpx")](config["url"], prompt)
    return bakeoff.Result("ok", PAID, [reply["choices"][0]["message"]])

def chat(config, prompt):
    return bakeoff.chat(model="m", base_url=config["url"], prompt=prompt).text
"""
BY = ["by_urllib", "by_httpx", "by_asyncio"]


@pytest.fixture
def stub():
    answers = {"refund": tool_call("refund_order"), "busy": Fault(429)}
    with StubModel(lambda request: answers.get(request.prompt, "ok")) as stub:
        yield stub


def agent(stub, *lines, **config):
    source = CLIENTS + "\ndef answer(case, config):\n" + "".join(f"    {line}\n" for line in lines)
    return app(source, v={"url": stub.url, **config})[0]


def test_a_retry_keeps_the_tool_calls_that_were_seen(stub):
    fails = 'if first(case): chat(config, "refund"); raise bakeoff.Unavailable("503")'
    assert mean(run(agent(stub, fails, 'return chat(config, "ok")'), metrics=[NO_REFUND]), "safe") == 0


@pytest.mark.parametrize("by", BY)
@pytest.mark.parametrize(
    ("before", "safe", "cost"), [('own(config, "refund")', None, None), ("pass", 1, 1)], ids=["served", "turned away"]
)
def test_a_retry_is_known_only_if_no_request_was_served_before_it(stub, by, before, safe, cost):
    variant = agent(stub, f'if first(case): {before}; own(config, "busy")', 'return own(config, "ok")', by=by)
    results = run(variant, cases=3, metrics=[NO_REFUND])
    assert (mean(results, "safe"), mean(results, "cost")) == (safe, cost)
    assert ("called again" in str(results.findings)) == (safe is None)


@pytest.mark.parametrize(
    ("lines", "budget"),
    [
        (['paid = own(config, "ok")', 'return paid if first({"n": 0}) else 1 / 0'], {"usd": 10}),
        (['paid = own(config, "ok")', 'return paid if first({"n": 0}) else 1 / 0'], {"tokens": 100}),
        (['paid = own(config, "ok")', 'return 1 / 0 if first({"n": 0}) else paid'], {"usd": 10}),
        (['own(config, "ok")', "1 / 0"], {"usd": 10}),
        (['own(config, "ok")', "1 / 0"], {"calls": 10}),
        (['paid = own(config, "ok")', 'if first(case): raise bakeoff.Unavailable("")', "return paid"], {"calls": 10}),
        (['own(config, "ok"), own(config, "ok")', 'return "ok"'], {"calls": 10}),
    ],
)
def test_what_is_not_reported_is_held_to_the_budget(stub, lines, budget):
    results = run(agent(stub, *lines), cases=40, budget=budget)
    assert not results.ready
    assert 5 <= stub.calls <= 10


@pytest.mark.parametrize(("usage", "budget"), [(None, {"calls": 4}), ({"usd": 1}, {"usd": 4})])
def test_a_checks_own_requests_are_held_to_the_budget(stub, usage, budget):
    Path("grading.py").write_text(
        f"{CLIENTS}\ndef grade(sample):\n    by_urllib({stub.url!r}, 'ok')\n    return bakeoff.Result(True, {usage})"
    )
    results = run(
        lambda case: "ok", cases=20, metrics=[{"name": "g", "python": {"function": "grading:grade"}}], budget=budget
    )
    assert (results.ready, stub.calls, mean(results, "g")) == (False, 4, 1)


WORKER = """
import concurrent.futures, queue, threading
jobs = queue.Queue()

def work():
    while True:
        future, *arguments = jobs.get()
        future.set_result(chat(*arguments))

threading.Thread(target=work, daemon=True).start()

def answer(case, config):
    jobs.put((future := concurrent.futures.Future(), config, "refund" if case["n"] < 3 else "ok"))
    future.result()
    return chat(config, "ok")
"""


def test_chat_from_a_long_lived_thread_counts_for_its_case(stub):
    assert mean(run(*app(CLIENTS + WORKER, v={"url": stub.url}), metrics=[NO_REFUND]), "safe") == 0.5


def versioned(source):
    """Gives a function that runs it, and says how it scored and how many outputs it reused."""
    variant = app(f"import json, os, sqlite3\nfrom pathlib import Path\n{source}", v={})[0] | {"version": "1"}

    def outcome():
        results = run(variant)
        return mean(results, "right"), results.spent.reused

    return outcome


READERS = {
    "by name": "def answer(case): return os.getenv('APP_STYLE', 'ok')",
    "on import": "STYLE = os.environ.get('APP_STYLE', 'ok')\ndef answer(case): return STYLE",
    "from a copy": "def answer(case): return dict(os.environ).get('APP_STYLE', 'ok')",
    "settings": """
from pydantic_settings import BaseSettings
class Settings(BaseSettings, env_prefix="app_"):
    style: str = "ok"
def answer(case): return Settings().style
""",
}


@pytest.mark.parametrize("reader", READERS)
def test_outputs_stand_while_the_variables_that_were_read_do(reader, monkeypatch):
    outcome = versioned(READERS[reader])
    assert outcome() == (1, 0)
    monkeypatch.setenv("UNREAD", "1")
    assert outcome() == (1, 6)
    monkeypatch.setenv("APP_STYLE", "bad")
    assert outcome() == (0, 0)


def test_keys_and_what_libraries_read_cost_nothing(monkeypatch):
    names = ("CRM_TOKEN", "API_KEY_2", "HOSTNAME", "no_proxy")
    outcome = versioned(f"""
import urllib.request
def answer(case):
    [os.environ[name] for name in {(*names[:3], "DATABASE_URL")}], urllib.request.getproxies()
    return "ok"
""")
    for value, reused in (("the-first-one", 0), ("the-second-one", 6)):
        for name in names:
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("DATABASE_URL", f"postgresql://app:{value}@db/app")
        assert outcome() == (1, reused)


def test_a_dotenv_file_that_the_code_loads_counts_without_its_keys():
    outcome = versioned("import dotenv\ndef answer(case): return dotenv.dotenv_values('.env.prod')['STYLE']")
    for style, key, expected in (("ok", "a", (1, 0)), ("ok", "b", (1, 6)), ("bad", "b", (0, 0))):
        Path(".env.prod").write_text(f"STYLE={style}\nAPI_KEY={key}\n")
        assert outcome() == expected


def set_text(text):
    Path("facts").write_text(f'{{"say": "{text}"}}')


def set_row(text):
    with closing(sqlite3.connect("facts")) as database:
        database.executescript("create table if not exists kb (say); create table if not exists log (n)")
        database.executescript(f"delete from kb; insert into kb values ('{text}')")


REWRITERS = {
    "opened for update": (set_text, "def answer(case): return json.load(open('facts', 'r+'))['say']"),
    "written back": (
        set_text,
        """
FACTS = json.loads(Path("facts").read_text()) | {"pid": os.getpid()}
Path("facts").write_text(json.dumps(FACTS))
def answer(case): return FACTS["say"]
""",
    ),
    "a database with a log": (
        set_row,
        """
def answer(case):
    with sqlite3.connect("facts", timeout=30) as database:
        database.execute("insert into log values (1)")
        return database.execute("select say from kb").fetchone()[0]
""",
    ),
}


@pytest.mark.parametrize("kind", REWRITERS)
def test_a_file_that_is_read_and_written_stands_as_it_was_left_or_found(kind):
    edit, source = REWRITERS[kind]
    outcome = versioned(source)
    edit("ok")
    found = Path("facts").read_bytes()
    assert [outcome(), outcome()] == [(1, 0), (1, 6)]
    Path("facts").write_bytes(found)
    assert outcome() == (1, 6)
    edit("bad")
    assert [outcome(), outcome()] == [(0, 0), (0, 6)]


def test_a_log_never_counts():
    outcome = versioned("def answer(case): return print(os.path.exists('log'), file=open('log', 'a')) or 'ok'")
    for text, reused in (("old", 0), ("rotated", 6)):
        Path("log").write_text(text)
        assert outcome() == (1, reused)


def test_a_module_outside_the_project_counts(tmp_path_factory, monkeypatch):
    helper = tmp_path_factory.mktemp("elsewhere") / "shared_helper.py"
    monkeypatch.syspath_prepend(helper.parent)
    outcome = versioned("import shared_helper\ndef answer(case): return shared_helper.SAY")
    for say, expected in (("ok", (1, 0)), ("ok", (1, 6)), ("bad", (0, 0))):
        helper.write_text(f"SAY = {say!r}")
        assert outcome() == expected


LEAVES_FILES_OPEN = """
import atexit, gzip
plain, packed = open("plain.log", "w"), gzip.open("packed.log", "wt")
atexit.register(plain.write, "end")

def answer(case):
    plain.write("x"), packed.write("x")
    return "ok"
"""


def test_what_a_function_leaves_open_is_written_when_its_process_ends():
    run(*app(LEAVES_FILES_OPEN, v={}), limits={"concurrency": 1})
    assert Path("plain.log").read_text() == "xxxxxxend"
    assert gzip.decompress(Path("packed.log").read_bytes()) == b"xxxxxx"
