"""The local engine on a real Ray. Starting one is slow, so each test checks much."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from pydantic import ValidationError

from bakeoff.local import engine
from bakeoff_core.coordinator.handlers import leasing
from bakeoff_core.errors import InvalidInput
from bakeoff_core.records.wire import Amount, Funds, Report
from bakeoff_core.spec import Experiment
from bakeoff_core.spec.runner import RaySettings
from bakeoff_llm.faults import Fatal
from bakeoff_runners.on_ray import driver
from bakeoff_runners.on_ray.connection import private_ray
from bakeoff_runners.usercode.sources import register
from tests.simulation import Runner, Simulation, spec_of
from tests.stub_model import StubModel
from tests.variant_recipes import PROGRAM

APP = """
import os, signal, time
from pathlib import Path
import psutil

def runner():
    own = psutil.Process()
    return next(each.pid for each in own.parents() if each.cmdline() != own.cmdline())

def note(config, name):
    with open(Path(config["notes"], name), "a") as notes:
        print(runner(), file=notes)

def parity(case, config):
    note(config, config["name"])
    if case["n"] == config.get("fatal") and not Path(config["notes"], "killed").exists():
        note(config, "killed")
        os.kill(runner(), signal.SIGKILL)
        time.sleep(60)
    return str(case["n"] % 3)

def surroundings(case):
    private = any(map(os.path.exists, ['.env', 'prod.env', 'my [own] credentials.json']))
    return f"{Path('word.txt').read_text()} {os.environ.get('NAMED')} {os.environ.get('OTHER')} {private}"

def deadly(case):
    os.kill(runner(), signal.SIGKILL)
    time.sleep(60)
"""


@pytest.fixture
def run(store, tmp_path):
    folder = tmp_path / "app"
    folder.mkdir()
    (folder / "app.py").write_text(APP)
    (folder / "word.txt").write_text("here")
    for name in (".env", "prod.env", "my [own] credentials.json"):
        (folder / name).write_text("KEY=secret")

    def run(*variants, answers=("0",), **fields):
        spec = {
            "dataset": {"cases": [{"n": n, "answer": each} for n, each in enumerate(answers)], "expected": "answer"},
            "variants": [{"name": f"v{n}", "version": "1"} | variant for n, variant in enumerate(variants)],
            "metrics": [{"name": "accuracy", "exact": {}}],
        }
        experiment = Experiment.model_validate({"metadata": {"name": "test"}, "spec": spec | fields})
        return engine.run(engine.LocalRun(experiment, folder), store)

    return run


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


async def test_a_lost_actor_changes_no_score(run, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(leasing, "LEASE_SECONDS", 3600)  # Only the driver's word frees the lost actor's cases.

    def parity(**config):
        return {"python": {"function": "app:parity", "config": {"notes": str(tmp_path)} | config}}

    def parents(name):
        return [int(pid) for pid in (tmp_path / name).read_text().split()]

    environment, owner = dict(os.environ), os.getpid()
    closure = register(lambda case: str(case["n"] % 2) if os.getpid() != owner else "not on Ray")
    card = await run(
        parity(name="plain"),
        parity(name="ray", fatal=20) | {"runner": {"ray": {"workers": 2, "cpus": 0.25}}},
        {"python": {"function": closure}, "runner": {"ray": {"workers": 1, "cpus": 0.25}}},
        answers=[str(n % 2) for n in range(60)],
    )
    results = {result.variant: result for result in card.results}
    assert card.phase == "Succeeded"
    assert [(each.cases, each.errors, each.missing) for each in results.values()] == [(60, 0, 0)] * 3
    assert results["v1"].metrics["accuracy"].mean == results["v0"].metrics["accuracy"].mean == pytest.approx(1 / 3)
    assert results["v2"].metrics["accuracy"].mean == 1
    assert set(parents("plain")) == {owner}
    assert owner not in parents("ray")
    assert parents("killed")
    assert 2 <= len(set(parents("ray"))) <= 3  # Warm: one process for each actor.
    assert len(parents("ray")) < 60 + 30  # Only what the lost one held was run again.
    assert {name: os.environ.get(name) for name in environment} == environment
    assert capsys.readouterr().out == ""


async def test_a_command_and_its_calls(run, tmp_path, monkeypatch):
    (tmp_path / "app" / "agent.py").write_text(PROGRAM)
    variant = {"command": {"run": [sys.executable, "agent.py", "ray"]}, "runner": {"ray": {"workers": 1, "cpus": 0.25}}}
    with StubModel() as stub:
        monkeypatch.setenv("OPENAI_BASE_URL", stub.url)
        card = await run(variant, answers=[f"ray MODE {n}" for n in range(5)])
    assert (card.results[0].metrics["accuracy"].mean, card.spent.calls, stub.calls) == (1, 5, 5)


@pytest.fixture
def ray_address(monkeypatch):
    """A Ray that knows nothing of the test's folder or variables."""
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    home = Path(tempfile.mkdtemp())  # Short enough for Ray's sockets.
    monkeypatch.setenv("RAY_TMPDIR", str(home))
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # Or Ray turns 127.0.0.1 into this machine's address.
    port, program = free_port(), Path(sys.executable).with_name("ray")
    with private_ray(home):
        options = [f"--port={port}", "--num-cpus=1", "--include-dashboard=false", "--object-store-memory=100000000"]
        head = subprocess.Popen([program, "start", "--head", "--block", *options], cwd=home, stdout=subprocess.PIPE)
    try:
        assert any(b"Ray runtime started" in line for line in head.stdout)
        yield f"127.0.0.1:{port}"
    finally:
        head.terminate()
        head.communicate()
        shutil.rmtree(home)


async def test_an_existing_ray(run, ray_address, monkeypatch):
    monkeypatch.setenv("NAMED", "sent")
    monkeypatch.setenv("OTHER", "kept")
    # It has room for one of the two actors.
    runner = {"ray": {"address": ray_address}, "env": [{"name": "NAMED"}]}
    card = await run({"python": {"function": "app:surroundings"}}, answers=["here sent None False"] * 9, runner=runner)
    assert (card.phase, card.results[0].metrics["accuracy"].mean) == ("Succeeded", 1)

    with StubModel(lambda request: "0") as stub:
        chat = {"model": "openai/stub", "baseUrl": stub.url, "prompt": "Say {{ n }}"}
        pair = {"ray": {"address": ray_address, "cpus": 0.5}}
        card = await run({"chat": chat}, answers=["0"] * 100, runner=pair, budget={"calls": 45})
    assert (card.phase, card.spent.calls, stub.calls, card.results[0].cases) == ("Stalled", 45, 45, 45)

    monkeypatch.setattr(driver, "MOST_LOSSES", 0)
    with pytest.raises(Fatal, match="lost 1 actors in a row"):
        await run({"python": {"function": "app:deadly"}}, runner=runner)

    monkeypatch.setattr(driver, "SECONDS_FOR_ROOM", 0.5)
    with pytest.raises(Fatal, match="no room for an actor with 1 CPUs and 64 GPUs"):
        await run({"python": {"function": "app:deadly"}}, runner={"ray": {"address": ray_address, "gpus": 64}})


async def test_a_wrong_address_is_named(run):
    variant = {"python": {"function": "app:surroundings"}}
    with pytest.raises(Fatal, match=r"No Ray answers at ray://127\.0\.0\.1"):
        await run(variant, runner={"ray": {"address": f"ray://127.0.0.1:{free_port()}"}})
    with pytest.raises(InvalidInput, match="only one Ray"):
        await run(variant | {"runner": {"ray": {"address": "auto"}}}, variant, runner={"ray": {}})
    with pytest.raises(ValidationError, match="dashboard"):
        RaySettings(address="http://127.0.0.1:8265")


@pytest.mark.parametrize(("cases", "held"), [(100, [4, 3, 3, 3, 3]), (10, [2] * 5), (5, [1] * 5)])
def test_every_actor_gets_work(store, cases, held):
    live = Simulation(store).open(spec_of("a"), cases)
    assert [len(Runner(live, None).report(actors=5).tasks) for _ in range(5)] == held


def test_a_lost_actor_frees_its_cases_and_not_its_allowance(store):
    live = Simulation(store).open(spec_of("a", budget={"calls": 100}), 8)
    lost, heir = Runner(live, None), Runner(live, None)
    held = lost.report(funds=Funds(wanted=Amount(calls=30))).tasks
    assert (len(held), heir.report().tasks) == (8, [])
    for _ in range(2):
        lost.send(Report(lost.name, lost.sequence + 1, lost=True))
    grant = heir.report(funds=Funds(wanted=Amount(calls=100)))
    assert (grant.tasks, grant.ceiling.calls, live.refresh().scorecard.spent.reserved["calls"]) == (held, 70, 30)
