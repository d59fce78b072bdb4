# ruff: noqa: F401, F811 - Fixtures are imported.
import pytest

from tests.client.authoring import here, manifest, stub, write
from tests.client.commandline import bakeoff, printed_json
from tests.stub_model import Fault, Raw, StubModel

LISTING = Raw({"data": [{"id": "qwen3"}, {"id": "llama3.2:latest"}]})


def experiment(**chat):
    return manifest({"dataset": {"cases": [{"q": "Hi"}]}, "variants": [{"name": "a", "chat": {"prompt": "x"} | chat}]})


def faults(*arguments, status=2):
    return [each["message"] for each in printed_json("doctor", *arguments, status=status) if each["state"] == "fault"]


@pytest.mark.parametrize(
    ("model", "reply", "fix"),
    [
        ("qwen3", LISTING, None),
        ("ollama/llama3.2", LISTING, None),
        ("qwen", LISTING, "Did you mean 'qwen3'?"),
        ("ollama/phi", LISTING, "ollama pull phi"),
        ("qwen3", Fault(401, "bad key hunter2hunter2"), "Correct MY_KEY"),
    ],
)
def test_a_model_is_looked_up_for_free(stub, model, reply, fix):
    stub.reply = reply
    write(".env", "MY_KEY=hunter2hunter2")
    found = faults(experiment(model=model, baseUrl=stub.url, apiKeyEnv="MY_KEY"), status=2 if fix else 0)
    assert [fix in each and "hunter2" not in each for each in found] == ([True] if fix else [])
    assert [request.path for request in stub.requests] == ["/v1/models"]


def test_a_server_that_has_stopped():
    with StubModel() as stopped:
        file = experiment(model="m", baseUrl=stopped.url)
    assert "does not answer" in faults(file)[0]


def test_offline_asks_no_server_and_still_finds_every_fault(stub, monkeypatch):
    monkeypatch.setenv("BAKEOFF_STORE", write("a-file", ""))
    experiment(model="m", baseUrl=stub.url, apiKeyEnv="UNSET_KEY", prompt="{{ z }}")
    column, key, store = faults("--offline")
    assert ("no column 'z'" in column, "UNSET_KEY" in key, "BAKEOFF_STORE" in store) == (True, True, True)
    monkeypatch.delenv("BAKEOFF_STORE")
    assert "No fault" in bakeoff("doctor", experiment(model="m", baseUrl=stub.url), "--offline").stdout
    assert not stub.calls


def test_the_cluster_is_checked_only_when_asked(monkeypatch, here):
    monkeypatch.setenv("PATH", str(here))
    assert faults(status=0) == []
    assert "kubectl is not on the PATH" in faults("--cluster")[0]
    assert not (here / ".bakeoff").exists()
