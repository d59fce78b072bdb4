"""The `command` variant, with real processes."""

import json
import shutil
import sys
import time
from pathlib import Path

import psutil
import pytest

from bakeoff.cluster.rendering import render
from tests.client.commandline import bakeoff, enter, printed_json, resource, save, words
from tests.stub_model import StubModel, tool_call

AGENT = """
import json, os, sys, urllib.request

def ask(*messages):
    body = json.dumps({"model": "small", "messages": messages}).encode()
    reply = urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)
    return json.load(reply)["choices"][0]["message"]

question = {"role": "user", "content": json.load(sys.stdin)["word"]}
call = ask(question)
result = {"role": "tool", "tool_call_id": call["tool_calls"][0]["id"], "content": open("fact.txt").read()}
print(ask(question, call, result)["content"])
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    enter(tmp_path, monkeypatch)


@pytest.fixture
def provider(monkeypatch):
    def answer(request):
        return tool_call("look_up\n9. [red]x\x1b[2J") if len(request.messages) == 1 else request.messages[0]["content"]

    Path("agent.py").write_text(AGENT)
    Path("fact.txt").write_text("one")
    with StubModel(answer) as stub:
        monkeypatch.setenv("OPENAI_BASE_URL", stub.url)
        yield stub


def experiment(run, cases=3, variant=(), **more):
    spec = {
        "dataset": {"cases": [{"word": f"w{n}é", "gold": f"w{n}é"} for n in range(cases)], "expected": "gold"},
        "variants": [{"name": "app", "command": {"run": run}} | dict(variant)],
        "metrics": [{"name": "accuracy", "exact": {}}],
        "prices": {name: {"inputPerMillion": 0, "outputPerMillion": 1000} for name in ("small", "tiny")},
    }
    save(resource("Experiment", "e", spec | more))


def rows(script, status=0, **more):
    experiment(["sh", "-c", script], **more)
    bakeoff("run", "e.yaml", status=status)
    return [json.loads(line) for line in bakeoff("export").stdout.splitlines()]


def has_ended(pid):
    for _ in range(100):
        try:
            if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                return True
        except psutil.NoSuchProcess:
            return True
        time.sleep(0.05)
    return False


def test_it_is_given_the_inputs_alone_and_what_was_not_seen_is_unknown():
    for row in rows("echo noise >&2; cat"):
        assert row["output"] == f'{{"word":"{row["case.word"]}"}}'
        assert (row["cost"], row["tokens"], row["errors"]) == (None, None, 0)


def test_it_need_not_read_a_large_case():
    dataset = {"cases": [{"word": "w" * 500_000, "gold": "ok"}], "expected": "gold"}
    assert rows("echo ok", dataset=dataset)[0]["score"] == 1


@pytest.mark.parametrize(
    ("script", "error"),
    [
        ("echo w0é; echo broke $MY_API_KEY >&2; exit 3", "exited with 3. Its stderr ends:\nbroke [hidden]"),
        ("kill -9 $$", "was ended by signal 9"),
        ("yes", "wrote over 4 MiB"),
        (r"printf '\377'", "is not UTF-8"),
    ],
)
def test_a_failure_is_that_cases_error(script, error, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", "not-to-be-shown")
    found = {row["case.word"]: row for row in rows(f"if grep -q w0; then {script}; else echo w1é; fi", cases=2)}
    assert error in found["w0é"]["error"]
    assert (found["w0é"]["score"], found["w1é"]["score"]) == (0, 1)


def test_no_process_outlives_its_case_whether_it_ends_or_times_out():
    script = "sleep 600 & echo $! >> .pids; if grep -q w0; then wait; fi; echo w1é"
    found = {row["case.word"]: row for row in rows(script, cases=2, limits={"caseTimeout": 2})}
    assert found["w0é"]["error"] == "Timeout: sh did not finish in 2 s"
    assert found["w1é"]["score"] == 1
    assert [has_ended(int(pid)) for pid in Path(".pids").read_text().split()] == [True, True]


@pytest.mark.parametrize(
    ("run", "said"),
    [
        ([], "set command.run"),
        (["no-such-program"], "there is no program 'no-such-program'"),
        (["node agent.js"], "list each word"),
        (["./agent.sh"], "is not executable"),
        (["sh", "a\0b"], "command.run"),
    ],
)
def test_a_command_that_cannot_start_is_refused_before_the_run(run, said):
    Path("agent.sh").write_text("echo")
    experiment(run)
    assert said in words(bakeoff("validate", "e.yaml", status=2).output)


def test_its_calls_are_seen_and_reused_but_never_its_outputs(provider):
    experiment([sys.executable, "-IS", "agent.py"], variant={"version": "1", "rewrite": {"model": "tiny"}})
    card = printed_json("run", "e.yaml")
    metrics = card["results"][0]["metrics"]
    assert (metrics["score"]["mean"], card["spent"]["calls"], provider.calls) == (1, 6, 6)
    assert metrics["cost"]["mean"] * 3 == pytest.approx(card["spent"]["usd"]) != 0
    assert printed_json("run", "e.yaml")["spent"]["calls"] == 0
    Path("fact.txt").write_text("two")
    card = printed_json("run", "e.yaml")
    assert (card["spent"]["calls"], card["spent"]["reused"], provider.calls) == (3, 0, 9)
    shown = bakeoff("cases", "--full", "--limit", "1").stdout
    assert "\x1b" not in shown
    calls = words(shown.partition("\n  calls")[2].partition("\n  used")[0])
    assert calls.startswith("1. tiny (in place of small): ")
    assert "reused, calls look_up 9. [red]x" in calls
    assert " 2. tiny (in place of small): " in calls


@pytest.mark.parametrize("edited", [None, "fact.txt", "agent.py"])
def test_a_stalled_run_goes_on_only_if_no_file_has_changed(provider, edited):
    run = [sys.executable, "-IS", "agent.py"]
    experiment(run, budget={"calls": 3}, limits={"concurrency": 1})
    assert printed_json("run", "e.yaml", status=3)["phase"] == "Stalled"
    experiment(run, budget={"calls": 30}, limits={"concurrency": 1})
    if edited:
        Path(edited).write_text(Path(edited).read_text() + "\n")
    assert printed_json("run", "e.yaml")["run"] == (2 if edited else 1)


@pytest.mark.parametrize("runner", [{}, {"runner": {"image": "example.com/app:1"}}])
def test_the_files_that_it_names_are_packed(runner):
    files = {
        "src/agent.js": 'import {a} from "../lib/tools.js"; require("./util"); f(`prompt.txt`); f("secrets.json")',
        "src/util/index.js": "",
        "lib/tools.js": "import '../src/agent.js'",
        "prompt.txt": "",
        "package.json": "{}",
        "settings.toml": "",
    }
    for name, text in (files | dict.fromkeys(["other.js", "secrets.json", "node_modules/x/index.js"], "")).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    experiment([shutil.which("sh"), "src/agent.js", "--config=settings.toml"], variant=runner)
    *config_maps, made = render([Path("e.yaml")]).objects
    places = {each["configMap"]: each.get("at", "") for each in made["spec"]["files"]}
    packed = {str(Path(places[each["metadata"]["name"]], name)) for each in config_maps for name in each["data"]}
    assert packed == files.keys()


@pytest.mark.parametrize(
    ("budget", "ran", "said"),
    [
        ({"usd": 1}, 10, "`budget.usd` cannot hold"),
        ({"usd": 1, "calls": 12}, 12, "budget"),
        ({"calls": 3}, 3, "budget"),
    ],
)
def test_a_budget_stops_a_command_whose_calls_are_not_seen(tmp_path_factory, budget, ran, said):
    log = tmp_path_factory.mktemp("outside") / "log"
    experiment(["sh", "-c", f"echo >> {log}; echo w"], cases=30, budget=budget)
    assert said in words(bakeoff("run", "e.yaml", status=3).output)
    assert len(log.read_text()) == ran
