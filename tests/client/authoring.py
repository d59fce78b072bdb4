"""Fixtures and files for the tests of the commands that draft and check Experiments."""

from pathlib import Path

import pytest

from bakeoff_core import kubeyaml
from tests.stub_model import StubModel


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("BAKEOFF_STORE", "BAKEOFF_MODEL", "BAKEOFF_BASE_URL", "OPENAI_BASE_URL", "OPENAI_API_BASE"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path


@pytest.fixture
def stub():
    with StubModel() as stub:
        yield stub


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
