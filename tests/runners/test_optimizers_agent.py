"""An outside agent: the official MCP client, run as `proposer.command`."""

import asyncio
import os
import shutil
import sys
from pathlib import Path

import pytest

from bakeoff.local import engine
from bakeoff_core.errors import InvalidInput
from bakeoff_core.spec import Experiment
from bakeoff_operator.workloads.jobs import with_agent
from bakeoff_runners.optimizers.agent import launcher, sandbox
from tests.runners.test_optimizers import PLANTED, experiment, student
from tests.stub_model import StubModel

AGENT = """
import asyncio, os, sys
import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

async def main(choice, *private):
    assert not any(map(os.path.exists, private)) and "SOME_KEY" not in os.environ
    assert "Repeat {{ word }}" in os.environ["BAKEOFF_TASK"]
    url, token = os.environ["BAKEOFF_MCP_URL"], os.environ["BAKEOFF_MCP_TOKEN"]
    async with httpx2.AsyncClient(headers={"Authorization": "Bearer " + token}, timeout=60) as http:
        assert (await http.post(url, json={}, headers={"Authorization": "Bearer another"})).status_code == 401
        async with Client(streamable_http_client(url, http_client=http)) as client:
            assert [tool.name for tool in (await client.list_tools()).tools] == ["evaluate"]
            async def call(text, **more):
                return await client.call_tool("evaluate", {"texts": {"chat.prompt": text}, **more})
            weak = (await call("Say {{ word }}")).structured_content
            assert weak["worst"][0]["expected"] == weak["worst"][0]["output"].upper()
            assert (await call("{{ word }} {{ answer }}")).is_error
            strong = await call("SHOUT {{ word }}", cases=4, parent=weak["id"], reason="Capitals.")
            assert (await call("Say {{ word }}")).structured_content["id"] == weak["id"]
            assert (await call("One more {{ word }}")).is_error
    print(strong.structured_content["id"] if choice == "best" else choice)

asyncio.run(main(*sys.argv[1:]))
"""


@pytest.fixture
def bubblewrap(tmp_path):
    try:
        sandbox.confined(["true"], tmp_path, None)
    except InvalidInput as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))


@pytest.fixture
def run(store, tmp_path):
    async def run(*command, **proposer):
        with StubModel(student) as model:
            search = {"trials": 3, "proposer": {"command": list(command), **proposer}}
            manifest = Experiment.model_validate(experiment(model.url, "", "agent", search))
            return await engine.run(engine.LocalRun(manifest, tmp_path), store)

    (tmp_path / "agent.py").write_text(AGENT)
    return run


@pytest.mark.usefixtures("bubblewrap")
async def test_the_official_client_searches_from_a_sandbox(run, tmp_path, monkeypatch):
    monkeypatch.setenv("SOME_KEY", "secret")
    card = await run("python", "agent.py", "best", str(tmp_path), str(tmp_path / "store"))
    assert card.phase == "Succeeded", card.message
    assert card.spent.usd is None
    weak, hidden, strong, extra = card.search.ledger
    assert (card.best_variant["chat"]["prompt"], card.best) == (PLANTED, strong.trial)
    assert card.search.stopped.startswith("The agent chose call-3.")
    assert (strong.cases, strong.score, weak.cases, card.result(card.best).parent) == (4, 1, 14, weak.trial)
    assert (hidden.trial, hidden.refused) == (None, "chat.prompt names the hidden column 'answer'.")
    assert (extra.trial, "No capacity" in extra.refused, card.search.trials) == (None, True, 3)


async def test_a_launcher_beside_the_runner_and_a_made_up_call_id(run, tmp_path, monkeypatch):
    runner = {"image": "runner", "env": [{"name": "KEY", "value": "1"}], "envFrom": [{}], "volumeMounts": [{}]}
    pod = with_agent({"spec": {"containers": [runner], "volumes": []}}, [sys.executable, "agent.py", "call-9"])["spec"]
    (agent,) = pod["initContainers"]
    assert ([each["name"] for each in agent["env"]], "envFrom" in agent) == ([launcher.INVITATION, "HOME"], False)
    assert [each["name"] for each in agent["volumeMounts"]] == ["invitation", "agent-tmp"]
    assert pod["automountServiceAccountToken"] is False

    monkeypatch.setenv(launcher.INVITATION, str(tmp_path / "invitation.json"))
    beside = await asyncio.create_subprocess_exec(sys.executable, *agent["command"][1:], cwd=tmp_path)
    try:
        card = await run("in-the-other-container")
    finally:
        beside.terminate()
        await beside.wait()
    assert "choice was refused: call-9" in card.search.stopped
    assert (card.phase, card.best) == ("Succeeded", "a")


def test_a_command_cannot_be_held_to_a_budget_in_dollars(tmp_path):
    manifest = experiment("http://127.0.0.1:9/v1", "", "agent", {"trials": 3, "proposer": {"command": ["true"]}})
    manifest["spec"]["budget"] = {"usd": 1}
    manifest["spec"]["variants"][0]["chat"] |= {"maxTokens": 9, "price": {"inputPerMillion": 1, "outputPerMillion": 1}}
    with pytest.raises(InvalidInput, match="command spends cannot be seen"):
        engine.LocalRun(Experiment.model_validate(manifest), tmp_path).prepare()


@pytest.mark.usefixtures("bubblewrap")
@pytest.mark.parametrize(("command", "message"), [(["sleep", "60"], "no call for 0.2 s"), (["false"], "exited with 1")])
async def test_an_agent_that_hangs_or_crashes_fails_the_run(run, command, message):
    card = await run(*command, patience="200ms")
    assert (card.phase, card.reason, message in card.message) == ("Failed", "AgentFailed", True)


async def test_it_never_runs_unconfined(run, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda _: None)
    card = await run("touch", str(tmp_path / "ran"))
    assert (card.phase, "bubblewrap" in card.message, (tmp_path / "ran").exists()) == ("Failed", True, False)


@pytest.mark.usefixtures("bubblewrap")
async def test_a_project_inside_a_shared_folder_is_covered(tmp_path, monkeypatch):
    (project := tmp_path / "project").mkdir()
    (project / "cases.csv").write_text("a\n1")
    monkeypatch.setattr(sandbox, "_SYSTEM", (*sandbox._SYSTEM, str(tmp_path)))
    listing = await launcher.run(sandbox.confined(["find", str(tmp_path)], project, "cases.csv"), sandbox.VARIABLES)
    assert list(map(Path, listing.output.split())) == [tmp_path, project]
    with pytest.raises(InvalidInput, match="is the dataset"):
        sandbox.confined(["cat", "cases.csv"], project, "cases.csv")
