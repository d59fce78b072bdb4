"""An app with no `version` is run again each time, and a gate that stops early still reuses its calls."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from bakeoff_runners.usercode.hosting import addresses
from tests.client.commandline import enter, printed_json, resource, save
from tests.stub_model import StubModel

APP = """
import json, os, urllib.request, httpx
client = httpx.Client(verify=False)

def answer(case, config):
    body = {"model": "m", "messages": [{"role": "user", "content": f"{open('prompt.txt').read()} {case['n']}"}]}
    reply = client.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body).json()
    stored = json.load(urllib.request.urlopen(config["database"] + "/chat", json.dumps(body).encode()))
    return stored["choices"][0]["message"]["content"] or reply["choices"][0]["message"]["content"]
"""


@pytest.fixture
def app(tmp_path, monkeypatch):
    """Its hosted model is wrong on every second case unless the prompt is `good`. A database can overrule it unseen."""
    enter(tmp_path, monkeypatch)
    Path("cases.csv").write_text("n,gold\n" + "".join(f"{n},yes\n" for n in range(200)))
    Path("app.py").write_text(APP)
    mended = set()

    def reply(request):
        prompt, number = request.prompt.split()
        return "yes" if prompt == "good" or int(number) % 2 else "no"

    with StubModel(reply) as model, StubModel(lambda request: "yes" * (request.prompt in mended)) as database:
        monkeypatch.setenv("OPENAI_BASE_URL", model.url)
        monkeypatch.setitem(addresses.HOSTED, f"{model.host}:{model.port}", "openai")
        spec = {
            "dataset": {"path": "cases.csv", "expected": "gold"},
            "variants": [{"name": "app", "python": {"function": "app:answer", "config": {"database": database.url}}}],
            "metrics": [{"name": "accuracy", "exact": {}}],
            "gate": {"rules": [{"metric": "accuracy", "atLeast": 0.85}]},
        }
        save(resource("Experiment", "gate", spec))
        yield SimpleNamespace(model=model, mended=mended)


def run(prompt, status):
    if not Path("prompt.txt").exists() or Path("prompt.txt").read_text() != prompt:
        Path("prompt.txt").write_text(prompt)
    return printed_json("run", "e.yaml", status=status)


@pytest.mark.parametrize(("prompt", "status"), [("good", 0), ("poor", 1)])
def test_an_unchanged_run_makes_no_call_and_has_the_same_verdict(app, prompt, status):
    first, paid = run(prompt, status)["gate"], app.model.calls
    for _ in range(1 + status):
        again = run(prompt, status)["gate"]
        assert (again["rules"], again["early"]["cases"]) == (first["rules"], first["early"]["cases"])
        assert (again["attempt"], app.model.calls) == (1, paid)


def test_an_edited_app_has_a_new_order_and_passes_early(app):
    run("poor", 1)
    assert run("good", 0)["gate"]["early"]


def test_mending_the_first_cases_unseen_does_not_pass(app):
    run("poor", 1)
    printed_json("run", "e.yaml", "--all-cases", status=1)
    app.mended.update(request.prompt for request in app.model.requests[:90])
    assert run("poor", 1)["verdict"] != "Passed"
