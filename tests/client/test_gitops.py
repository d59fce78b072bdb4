"""The examples in examples/gitops, run by a real Lua."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from bakeoff_core import kubeyaml

EXAMPLES = Path(__file__).parents[2] / "examples" / "gitops"


def program(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    if found is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names[0]} is not installed")
    return found


def read(name):
    return kubeyaml.load_all((EXAMPLES / name).read_text(), name)


def as_lua(value):
    if isinstance(value, dict):
        return "{" + ",".join(f"[{as_lua(key)}]={as_lua(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "{" + ",".join(map(as_lua, value)) + "}"
    if isinstance(value, str):
        return '"' + "".join(f"\\{byte:03}" for byte in value.encode()) + '"'
    return "nil" if value is None else json.dumps(value)


def argo_health(resource):
    """Argo CD runs Lua 5.1, without the standard libraries."""
    script = read("argocd/argocd-cm.yaml")[0]["data"][f"resource.customizations.health.bakeoff.dev_{resource['kind']}"]
    source = f"""
        local check = assert(loadstring({as_lua(script)}))
        local health = setfenv(check, {{obj = {as_lua(resource)}, ipairs = ipairs}})()
        assert(type(health.message) == "string")
        io.write(health.status)
    """
    return subprocess.run(
        [program("lua5.1", "luajit"), "-"], input=source, text=True, capture_output=True, check=True
    ).stdout


def status(seen=2, of=2, **conditions):
    listed = [{"type": name, "status": str(holds), "observedGeneration": of} for name, holds in conditions.items()]
    return {"observedGeneration": seen, "conditions": listed}


HEALTH = {
    "no status": (None, "Progressing"),
    "new": ({"observedGeneration": -1}, "Progressing"),
    "no conditions": (status(), "Progressing"),
    "running": (status(Ready=False, Reconciling=True), "Progressing"),
    "passed": (status(Ready=True, Reconciling=False, Stalled=False), "Healthy"),
    "failed": (status(Ready=False, Complete=True, Stalled=True), "Degraded"),
    "passed before an edit": (status(1, 1, Ready=True), "Progressing"),
    "failed before an edit": (status(1, 1, Stalled=True), "Progressing"),
    "an old condition": (status(2, 1, Ready=True), "Progressing"),
}


@pytest.mark.parametrize(("state", "health"), HEALTH.values(), ids=HEALTH)
@pytest.mark.parametrize("kind", ["Experiment", "Judge"])
def test_argo_health(kind, state, health):
    assert argo_health({"kind": kind, "metadata": {"generation": 2}, "status": state}) == health


def test_flux_holds_the_app_until_the_gate_is_ready():
    gate, app = read("flux/kustomizations.yaml")
    assert gate["spec"]["wait"]
    assert (EXAMPLES / gate["spec"]["path"] / "kustomization.yaml").is_file()
    assert app["spec"]["dependsOn"] == [{"name": gate["metadata"]["name"]}]
    assert app["spec"]["sourceRef"] == gate["spec"]["sourceRef"]


def test_pull_requests_queue_for_the_gate_and_none_is_cancelled():
    assert read("ci/gate.yaml")[0]["concurrency"] == {"group": "gate", "queue": "max"}


def test_no_chart_or_example_holds_a_link_which_flux_would_drop():
    root = EXAMPLES.parents[1]
    assert [path for folder in (root / "charts", EXAMPLES) for path in folder.rglob("*") if path.is_symlink()] == []
