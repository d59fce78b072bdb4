"""Each option acts or is refused, and what was not seen is not shown as fine."""

import asyncio
import json
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from bakeoff_core import kubeyaml
from tests.client.commandline import bakeoff, chatting, enter, printed_json, recorded, resource, save, words
from tests.stub_model import Fault, StubModel


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    enter(tmp_path, monkeypatch)


def test_list_and_yaml_show_the_variant_that_is_asked_for():
    save(recorded())
    bakeoff("run", "e.yaml")
    for name, mean in (("old", 0.5), ("new", 0.95)):
        [listed] = printed_json("list", "--variant", name)
        assert (listed["best"], listed["mean"]) == (name, mean)
        shown = bakeoff("show", "-o", "yaml", "--variant", name).stdout
        assert kubeyaml.load_all(shown, "it") == [{"name": name, "recorded": {"column": name}}]
    bakeoff("show", "-o", "yaml", "--variant", "absent", status=2)


def test_an_option_that_cannot_act_is_refused():
    save(recorded())
    save(resource("Judge", "j", {"model": "openai/j", "questions": [{"name": "q", "ask": "?"}]}), path="j.yaml")
    bakeoff("run", "e.yaml", "--tag", "v1")
    for command, option in {
        "show --tag qui": "tag",
        "show quiz@1 --tag v1": "--tag",
        "cases --errors --failing": "--failing",
        "cases --failing --metric latency": "--failing",
        "diff old new --variant old": "--variant",
        "export --dataset --variant old": "--variant",
        "export --force": "--force",
        "validate j.yaml --set model=openai/other": "--set",
        "doctor --offline --cluster": "--offline",
    }.items():
        assert option in bakeoff(*command.split(), status=2).stderr


def quiz(edited):
    cases = [{"q": f"q{n}" + " " * (n < edited), "gold": "a", "old": "a", "new": "a"} for n in range(100)]
    return recorded(dataset={"cases": cases, "expected": "gold"})


@pytest.mark.parametrize(("edited", "status"), [(20, 0), (21, 1), (99, 1)])
def test_diff_fails_when_over_a_fifth_of_the_cases_are_gone(edited, status):
    for count in (0, edited):
        save(quiz(count))
        bakeoff("run", "e.yaml")
    assert f"{edited} earlier cases left" in words(bakeoff("diff", "--fail-on-regression", status=status).stdout)


def test_diff_fails_when_the_metric_has_stopped_applying_to_most_cases():
    manifest = recorded()
    for number, case in enumerate(manifest["spec"]["dataset"]["cases"]):
        case["rare"] = "yes" if number < 5 else ""
    save(manifest)
    bakeoff("run", "e.yaml")
    bakeoff("run", "e.yaml", "--set", "metrics.accuracy.when=rare")
    assert "Over a fifth" in bakeoff("diff", "--fail-on-regression", status=1).stderr


def test_diff_compares_only_times_that_were_taken_together():
    def compared(*sides):
        return [each["name"] for each in printed_json("diff", *sides)["pairs"][0]["metrics"]]

    with StubModel() as stub:
        chat = {"model": "openai/stub", "baseUrl": stub.url, "prompt": "{{ word }}"}
        save(chatting(stub, variants=[{"name": n, "version": "1", "chat": chat | {"system": n}} for n in "ab"]))
        bakeoff("run", "e.yaml")
        assert "latency" in compared("a", "b")
        bakeoff("run", "e.yaml", "--set", "variants.b.version=two")
    assert "latency" not in compared("a", "b") + compared("--variant", "b")
    assert "not taken together" in bakeoff("diff", "--metric", "latency", status=2).stderr


def test_cases_that_an_earlier_run_never_had_are_not_listed_for_it():
    def run(size):
        cases = [{"id": f"c{n}", "gold": "a", "new": "a"} for n in range(size)]
        released = {"name": "released", "recorded": {"run": "previous", "ifNone": "skip"}}
        variants = [released, {"name": "new", "recorded": {"column": "new"}}]
        save(recorded(dataset={"cases": cases, "id": "id", "expected": "gold"}, variants=variants))
        bakeoff("run", "e.yaml")

    run(24)
    run(27)
    assert printed_json("cases", "--variant", "released")["total"] == 24
    assert printed_json("cases", "--errors")["total"] == 0
    assert len(bakeoff("export", "--variant", "released").stdout.splitlines()) == 24
    assert printed_json("diff", "released", "new")["pairs"][0]["cases"] == 24
    bakeoff("show", "--to", "page.html")


def test_a_run_whose_every_output_is_an_error_does_not_finish():
    with StubModel(Fault(404, "no such page")) as stub:
        save(chatting(stub, variants=[{"name": "app", "http": {"url": stub.url, "body": {"q": "{{ word }}"}}}]))
        result = bakeoff("run", "e.yaml", status=3)
    assert "Every output is an error" in words(result.stdout)
    assert "no such page" in result.stderr
    assert json.loads(Path(".bakeoff/results/chat/results.json").read_text())["reason"] == "AllOutputsFailed"


def test_a_killed_run_shows_what_it_did_and_spent():
    hanging = threading.Event()

    async def hang(_):
        hanging.set()
        await asyncio.sleep(600)

    with StubModel(hang) as stub:
        stub.script = ["w"] * 20
        save(chatting(stub, cases=30, limits={"concurrency": 1}))
        with subprocess.Popen([sys.executable, "-m", "bakeoff", "run", "e.yaml"]) as process:
            hanging.wait(60)
            while len(bakeoff("export").stdout.splitlines()) < 20:
                pass
            assert printed_json("list")[0]["phase"] != "Suspended"
            process.kill()
    card = printed_json("show")
    assert (card["phase"], card["reason"], card["progress"]["done"]) == ("Suspended", "Interrupted", 20)
    assert card["spent"]["calls"] >= 20
    [listed] = printed_json("list")
    assert (listed["phase"], listed["cases"], listed["usd"]) == ("Suspended", 30, None)


@pytest.mark.parametrize("key", ["n", "on", "No", "1.10"])
def test_a_key_that_kubectl_would_change_is_refused_with_its_line(key):
    manifest = kubeyaml.dump(recorded(variants=[{"name": "app", "python": {"function": "a:b", "config": {"KEY": 1}}}]))
    Path("e.yaml").write_text(manifest.replace("KEY", key))
    line = manifest[: manifest.index("KEY")].count("\n") + 1
    assert f"line {line}: YAML reads the key {key} as" in bakeoff("validate", "e.yaml", status=2).stderr


def test_other_files_beside_a_manifest_may_have_such_keys():
    save(recorded())
    Path("workflow.yaml").write_text("on: push\n")
    bakeoff("validate", ".")
