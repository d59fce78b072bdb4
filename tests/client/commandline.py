"""Types commands in a temporary folder, as a user would."""

import json
from pathlib import Path

from typer.testing import CliRunner

from bakeoff.cli import app
from bakeoff_core import kubeyaml


def bakeoff(*arguments, status=0, typed=None):
    result = CliRunner().invoke(app, list(arguments), input=typed, env={"COLUMNS": "80"}, catch_exceptions=False)
    assert result.exit_code == status, result.output
    assert "Traceback" not in result.output
    return result


def printed_json(*arguments, status=0):
    return json.loads(bakeoff(*arguments, "--output", "json", status=status).stdout)


def words(text):
    return " ".join(text.split())


def enter(folder, monkeypatch):
    monkeypatch.chdir(folder)
    monkeypatch.delenv("BAKEOFF_STORE", raising=False)


def resource(kind, name, spec):
    return {"apiVersion": "bakeoff.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def save(*documents, path="e.yaml"):
    Path(path).write_text(kubeyaml.dump_all(documents))


def recorded(name="quiz", **more):
    """Of 40 cases, `old` gets the first 20 right, and `new` all but the first 2."""
    cases = [
        {"id": f"c{n}", "gold": "right", "old": "right" if n < 20 else "wrong", "new": "right" if n > 1 else "wrong"}
        for n in range(40)
    ]
    spec = {
        "dataset": {"cases": cases, "id": "id", "expected": "gold"},
        "variants": [{"name": column, "recorded": {"column": column}} for column in ("old", "new")],
        "metrics": [{"name": "accuracy", "exact": {}}],
    }
    return resource("Experiment", name, spec | more)


def chatting(stub, cases=6, **more):
    spec = {
        "dataset": {"cases": [{"word": f"w{n}", "gold": f"w{n}"} for n in range(cases)], "expected": "gold"},
        "variants": [{"name": "echo", "chat": {"model": "openai/stub", "baseUrl": stub.url, "prompt": "{{ word }}"}}],
        "metrics": [{"name": "accuracy", "exact": {}}],
    }
    return resource("Experiment", "chat", spec | more)
