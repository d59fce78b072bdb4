"""Runs the command line in this process, in a folder of its own."""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from bakeoff.cli import app
from bakeoff_core import kubeyaml
from tests.stub_model import StubModel


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "120")
    for name in ("BAKEOFF_STORE", "BAKEOFF_MODEL", "BAKEOFF_BASE_URL", "OPENAI_BASE_URL", "OPENAI_API_BASE"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path


@pytest.fixture
def stub():
    with StubModel() as stub:
        yield stub


def bakeoff(*arguments, status=0):
    result = CliRunner().invoke(app, list(map(str, arguments)))
    assert result.exit_code == status, result.output
    return result


def answer(*arguments, status=0):
    return json.loads(bakeoff(*arguments, "--output", "json", status=status).stdout)


def write(name, content):
    Path(name).write_text(content if isinstance(content, str) else kubeyaml.dump(content), encoding="utf-8")
    return name


def manifest(spec, **judges):
    resources = [("Experiment", "demo", spec), *(("Judge", name, judge) for name, judge in judges.items())]
    documents = [
        {"apiVersion": "bakeoff.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": body}
        for kind, name, body in resources
    ]
    return write("experiment.yaml", kubeyaml.dump_all(documents))


def specs(text):
    return [document["spec"] for document in kubeyaml.load_all(text, "the manifest")]
