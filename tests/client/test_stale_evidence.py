"""Outputs are reused, and runs continued, only while what produced them is still the same."""

import json
import os
import resource as limits
import subprocess
import sys
import time
from pathlib import Path

import pytest

from bakeoff.local import engine
from bakeoff_core.coordinator import Coordinator
from bakeoff_llm import retry, routes
from tests.client.commandline import bakeoff, chatting, enter, printed_json, resource, save
from tests.stub_model import Fault, Raw, Say, StubModel

DAY = 86400
PRICE = {"inputPerMillion": 100, "outputPerMillion": 1000}
READS_A_PROMPT = """
from pathlib import Path
import bakeoff

def answer(case):
    word = case["word"] if Path("prompts/system.md").read_text() == "good" else "wrong"
    with open("calls.log", "a") as log:
        log.write(".")
    return bakeoff.Result(word, usage={"usd": 0})
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    enter(tmp_path, monkeypatch)
    monkeypatch.setattr(retry, "RETRY_DELAYS", (0.001, 0.001))


@pytest.fixture
def stub():
    with StubModel() as stub:
        yield stub


@pytest.fixture
def days_later(monkeypatch):
    """Moves the coordinator's clock on."""
    ahead = [0.0]
    monkeypatch.setattr(engine, "Coordinator", lambda store: Coordinator(store, lambda: time.time() + ahead[0]))

    def move(days):
        ahead[0] += days * DAY

    return move


def run(*arguments, status=0):
    return printed_json("run", "e.yaml", *arguments, status=status)


def scores(card):
    return {result["name"]: result["metrics"]["score"]["mean"] for result in card["results"]}


def cases(count):
    return {"cases": [{"word": f"w{n}", "gold": f"w{n}"} for n in range(count)], "expected": "gold"}


def experiment(variants, count=20, **more):
    spec = {"dataset": cases(count), "variants": variants, "metrics": [{"name": "accuracy", "exact": {}}]}
    return resource("Experiment", "test", spec | more)


def app_that_reads_a_prompt(**more):
    Path("app.py").write_text(READS_A_PROMPT)
    Path("prompts").mkdir()
    Path("prompts/system.md").write_text("good")
    save(experiment([{"name": "app", "version": "1", "python": {"function": "app:answer"}}], **more))


def test_a_prompt_file_is_read_once_for_a_search(stub):
    def answer(request):
        Path("prompt.txt").write_text("{{ word }}")
        return request.prompt

    stub.reply = answer
    Path("prompt.txt").write_text("Not {{ word }}")
    chat = {"model": "openai/stub", "baseUrl": stub.url, "promptFile": "prompt.txt", "temperature": 0}
    search = {"algorithm": "random", "trials": 6, "parallel": 1, "space": {"chat.temperature": {"min": 0, "max": 1}}}
    save(experiment([{"name": "a", "chat": chat}], search=search))
    assert set(scores(run()).values()) == {0}


def test_an_edit_to_a_file_that_the_code_reads_is_seen():
    app_that_reads_a_prompt()
    assert scores(run()) == {"app": 1}
    unchanged = run()
    assert (unchanged["spent"]["reused"], len(Path("calls.log").read_text())) == (20, 20)
    Path("prompts/system.md").write_text("broken")
    edited = run()
    assert (scores(edited), edited["spent"]["reused"]) == ({"app": 0}, 0)
    Path("prompts/system.md").write_text("good")
    assert run()["spent"]["reused"] == 20


def test_an_edit_is_seen_after_the_run_that_read_the_file_was_pruned():
    app_that_reads_a_prompt()
    run(), run()
    bakeoff("prune", "--keep", "1", "--yes")
    Path("prompts/system.md").write_text("broken")
    assert scores(run()) == {"app": 0}


def test_a_file_that_changes_under_a_run_stops_it():
    app_that_reads_a_prompt(limits={"concurrency": 1}, gate={"rules": [{"metric": "score", "atLeast": 0.3}]})
    edit = '    if len(Path("calls.log").read_text()) == 18:\n        os.system("echo bad > prompts/system.md")\n'
    Path("app.py").write_text("import os" + READS_A_PROMPT.replace("    return ", edit + "    return "))
    card = run(status=3)
    assert (card["reason"], card["verdict"]) == ("SourceChanged", "Inconclusive")
    assert "prompts/system.md" in card["message"]
    assert scores(run(status=1)) == {"app": 0}


def test_a_stopped_run_is_not_continued_over_an_edited_file(stub):
    Path("system.md").write_text("")
    Path("app.py").write_text(
        "import bakeoff\n"
        "def answer(case):\n"
        "    prompt = open('system.md').read() + case['word']\n"
        f"    return bakeoff.chat(model='openai/stub', base_url={stub.url!r}, prompt=prompt).text\n"
    )
    save(experiment([{"name": "app", "python": {"function": "app:answer"}}], budget={"calls": 15}))
    assert run(status=3)["reason"] == "BudgetExhausted"
    Path("system.md").write_text("Not ")
    assert scores(run("--set", "budget.calls=100")) == {"app": 0}


def test_a_stopped_run_is_not_continued_over_an_edited_check(stub):
    Path("checks.py").write_text("def good(sample):\n    return True\n")
    save(chatting(stub, 20, metrics=[{"name": "own", "python": {"function": "checks:good"}}], budget={"calls": 15}))
    assert run(status=3)["reason"] == "BudgetExhausted"
    Path("checks.py").write_text("def good(sample):\n    return False\n")
    assert scores(run("--set", "budget.calls=100")) == {"echo": 0}


@pytest.mark.parametrize("version", [None, "1"])
def test_another_address_is_another_variant(stub, monkeypatch, version):
    save(experiment([{"name": "a", "version": version, "chat": {"model": "openai/stub", "prompt": "{{ word }}"}}]))
    monkeypatch.setenv("OPENAI_BASE_URL", stub.url)
    assert run("--set", "budget.calls=15", status=3)["reason"] == "BudgetExhausted"
    with StubModel(lambda _: "wrong") as other:
        monkeypatch.setenv("OPENAI_BASE_URL", other.url)
        assert scores(run()) == {"a": 0}


def test_a_continued_run_says_so(stub):
    save(chatting(stub, 20))
    run("--set", "budget.calls=15", status=3)
    assert "continued after a stop: 15 results" in " ".join(run()["findings"])


def test_a_baseline_is_timed_again_beside_a_new_candidate(stub):
    def variants(version):
        chat = {"model": "openai/stub", "baseUrl": stub.url, "prompt": "{{ word }}"}
        return [{"name": "old", "version": "1", "chat": chat}, {"name": "new", "version": version, "chat": chat}]

    gate = {"rules": [{"metric": "latency", "minImprovement": "60%"}]}
    stub.delay = 0.5
    save(experiment(variants("2")))
    run()
    stub.delay = 0.05
    save(experiment(variants("3"), gate=gate))
    assert [run(status=1)["spent"]["calls"] for _ in range(2)] == [40, 0]


def test_latency_cannot_be_compared_with_an_earlier_run(stub):
    manifest = chatting(stub, gate={"rules": [{"metric": "latency", "maxRegression": "10%"}]})
    manifest["spec"]["variants"].insert(0, {"name": "released", "recorded": {"run": "lastPassed", "ifNone": "skip"}})
    save(manifest)
    assert "latency cannot be compared" in " ".join(bakeoff("run", "e.yaml", status=2).output.split())
    assert stub.calls == 0


class Hosted:
    """A provider whose alias can be pointed at another model."""

    def __init__(self, stub, monkeypatch):
        self.model, self.right = "stub-2026-01", True
        stub.reply = self.answer
        monkeypatch.setattr(routes, "OPENAI", stub.url)
        monkeypatch.setenv("OPENAI_API_KEY", "made-up")

    def answer(self, request):
        text = request.prompt if self.right else "wrong"
        if request.body["model"] == "judge":
            text = json.dumps({"reason": "So it is.", "verdict": "yes" if self.right else "no"})
        choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        return Raw({"model": self.model, "choices": [choice], "usage": {"prompt_tokens": 1, "completion_tokens": 1}})


ALIAS = {"name": "a", "chat": {"model": "openai/stub", "prompt": "{{ word }}"}}


def test_old_outputs_are_reused_only_while_the_same_model_answers(stub, monkeypatch, days_later):
    provider = Hosted(stub, monkeypatch)
    save(experiment([ALIAS]))
    assert [run()["spent"]["calls"] for _ in range(2)] == [20, 0]
    days_later(3.1)
    confirmed = run()
    assert (confirmed["spent"]["calls"], run()["spent"]["calls"]) == (1, 0)
    assert "up to 3 days old" in " ".join(confirmed["findings"])
    days_later(2)
    provider.model, provider.right = "stub-2026-09", False
    moved = run()
    assert (scores(moved), moved["spent"]["calls"], run()["spent"]["calls"]) == ({"a": 0}, 20, 0)


def test_a_new_case_that_meets_another_model_ends_the_reuse(stub, monkeypatch):
    provider = Hosted(stub, monkeypatch)
    save(experiment([ALIAS], 40))
    run()
    provider.model, provider.right = "stub-2026-09", False
    save(experiment([ALIAS], 42))
    assert scores(run()) == {"a": 0}


def test_a_version_vouches_for_old_outputs(stub, monkeypatch, days_later):
    Hosted(stub, monkeypatch)
    save(experiment([ALIAS | {"version": "1"}]))
    run()
    days_later(30)
    assert run()["spent"]["calls"] == 0


def judged(**settings):
    judge = resource("Judge", "j", {"model": "openai/judge", "questions": [{"name": "ok", "ask": "Ok?"}]} | settings)
    variant = {"name": "log", "recorded": {"column": "gold"}}
    return experiment([variant], metrics=[{"name": "ok", "judge": {"name": "j"}}]), judge


def test_old_verdicts_are_reused_only_while_the_same_model_answers(stub, monkeypatch):
    provider, clock = Hosted(stub, monkeypatch), time.time
    save(*judged())
    assert [run()["spent"]["calls"] for _ in range(2)] == [20, 0]
    monkeypatch.setattr(time, "time", lambda: clock() + 2 * DAY)
    assert [run()["spent"]["calls"] for _ in range(2)] == [1, 0]
    monkeypatch.setattr(time, "time", lambda: clock() + 4 * DAY)
    provider.model, provider.right = "judge-2026-09", False
    assert (scores(run()), run()["spent"]["calls"]) == ({"log": 0}, 0)


def test_verdicts_from_another_address_are_not_reused(stub, monkeypatch):
    save(*judged(version="1"))
    for verdict in ("yes", "no"):
        with StubModel(json.dumps({"reason": "So it is.", "verdict": verdict})) as judge:
            monkeypatch.setenv("OPENAI_BASE_URL", judge.url)
            assert scores(run()) == {"log": float(verdict == "yes")}


def released(stub, run_name="lastPassed", count=200):
    manifest = chatting(stub, count, gate={"rules": [{"metric": "score", "maxRegression": 0.05}]})
    manifest["spec"]["variants"].insert(0, {"name": "released", "recorded": {"run": run_name, "ifNone": "skip"}})
    return manifest


def test_the_comparison_is_not_skipped_once_a_run_has_passed(stub):
    save(released(stub))
    run()
    stub.reply = lambda _: "wrong"
    run(status=1)
    bakeoff("prune", "--keep", "1", "--everything", "--yes")
    card = run(status=1)
    assert card["verdict"] == "Inconclusive"
    assert "no longer holds it" in card["gate"]["rules"][0]["message"]


@pytest.mark.parametrize("typed", ["v1.4", "V1.4.0", "lastpassed", "last-passed"])
def test_the_comparison_is_not_skipped_for_a_near_miss(stub, typed):
    save(chatting(stub, 200))
    run("--tag", "v1.4.0")
    save(released(stub, typed))
    assert "Did you mean" in run(status=1)["gate"]["rules"][0]["message"]


def test_a_loosened_run_is_not_the_last_passed(stub):
    save(released(stub))
    run()
    stub.reply = lambda request: request.prompt if len(request.prompt) < 4 else "wrong"
    run("--set", "gate.rules.0.maxRegression=0.9")
    assert run(status=1)["verdict"] == "Failed"


def test_new_rows_do_not_block_a_gate_against_an_earlier_run(stub):
    save(released(stub, count=100))
    run()
    save(released(stub, count=112))
    card = run()
    assert (card["verdict"], card["results"][0]["missing"], card["results"][1]["missing"]) == ("Passed", 0, 0)


@pytest.mark.parametrize("fault", [Fault(503), Fault(429, "Out of credit.", "insufficient_quota")])
def test_a_run_goes_on_from_where_a_fault_stopped_it(stub, fault):
    stub.reply = lambda request: request.prompt if stub.calls <= 180 else fault
    save(chatting(stub, 200))
    assert run(status=3)["phase"] == "Failed"
    stub.reply, before = (lambda request: request.prompt), stub.calls
    card = run()
    assert (card["run"], stub.calls - before, scores(card), card["results"][0]["missing"]) == (1, 20, {"echo": 1}, 0)


def test_a_run_of_errors_only_stalls_and_the_next_tries_again():
    Path("app.py").write_text("import os\n\ndef answer(case):\n    return os.environ['READY'] and case['word']\n")
    save(experiment([{"name": "app", "python": {"function": "app:answer"}}]))
    card = run(status=3)
    assert (card["phase"], card["reason"]) == ("Stalled", "AllOutputsFailed")
    assert "KeyError (app.py, line 4)" in card["message"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("READY", "1")
        assert scores(run()) == {"app": 1}


@pytest.mark.parametrize("kind", ["chat", "team"])
def test_a_new_price_costs_no_call_and_is_applied(stub, kind):
    def priced(price):
        model = {"model": "openai/stub", "baseUrl": stub.url, "price": price}
        agents = [model | {"name": "a"}, model | {"name": "b", "model": "openai/other", "price": PRICE}]
        body = model | {"prompt": "{{ word }}"} if kind == "chat" else {"task": "{{ word }}", "agents": agents}
        save(experiment([{"name": "a", "version": "1", kind: body}]))

    def cost(card):
        return card["results"][0]["metrics"].get("cost", {}).get("mean")

    priced(None)
    assert cost(run()) is None
    for factor in (1, 3):
        priced({name: rate * factor for name, rate in PRICE.items()})
        card = run()
        assert card["spent"]["calls"] == 0
    assert cost(card) == pytest.approx(cost(run("--fresh")))


def test_pruning_keeps_the_verdicts_that_a_kept_run_used(stub):
    stub.reply = lambda _: json.dumps({"reason": "So it is.", "verdict": "yes"})
    save(*judged(baseUrl=stub.url, version="1"))
    run(), run()
    bakeoff("prune", "--keep", "1", "--yes")
    assert (run()["spent"]["calls"], stub.calls) == (0, 20)


def test_trials_with_the_same_outputs_are_pointed_out(stub):
    chat = {"model": "openai/stub", "baseUrl": stub.url}
    prompts = {"a": "{{ word }}", "b": "{{ word | lower }}", "c": "{{ word | upper }}"}
    save(experiment([{"name": name, "chat": chat | {"prompt": prompt}} for name, prompt in prompts.items()]))
    assert next(each for each in run()["findings"] if "same output" in each).startswith("a and b gave")


def test_a_full_disk_leaves_the_true_spend(stub):
    stub.reply = lambda request: Say(request.prompt + " filler" * 3000, delay=0.01)
    save(chatting(stub, 600))

    def small_disk():
        limits.setrlimit(limits.RLIMIT_FSIZE, (2**21, 2**21))

    command = [sys.executable, "-m", "bakeoff", "run", "e.yaml", "--output", "json"]
    ended = subprocess.run(command, capture_output=True, text=True, preexec_fn=small_disk, env=os.environ)
    card = json.loads(ended.stdout)
    assert (ended.returncode, card["phase"]) == (3, "Failed")
    assert 0 < stub.calls <= card["spent"]["calls"] <= stub.calls + 16 < 600
