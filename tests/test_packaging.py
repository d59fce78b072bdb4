"""The wheel works with no checkout in sight."""

import json
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_the_wheel_runs_the_quick_start(tmp_path, monkeypatch):
    def run(*command, cwd=tmp_path):
        return subprocess.run(command, cwd=cwd, stdout=subprocess.PIPE, text=True, check=True).stdout

    for name in ("PYTHONPATH", "BAKEOFF_STORE"):
        monkeypatch.delenv(name, raising=False)
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=ROOT)
    venv.create(home := tmp_path / "venv", symlinks=True)
    python = home / "bin" / "python"
    uv = shutil.which("uv") or ROOT / ".tools" / "bin" / "uv"
    run(uv, "pip", "install", "-q", "--offline", "--no-cache", "--no-deps", "-p", python, *tmp_path.glob("*.whl"))
    # This lends our dependencies, but not the .pth file among them that points at the checkout.
    [packages] = home.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    shutil.copytree(ROOT / "examples" / "quickstart", tmp_path / "quickstart", ignore=shutil.ignore_patterns(".*"))

    card = json.loads(run(home / "bin" / "bakeoff", "run", "quickstart/experiment.yaml", "--output", "json"))

    assert card["phase"] == "Succeeded"
    assert card["results"][0]["metrics"]["accuracy"]["mean"] > 0.5
    assert "bakeoff" in run(home / "bin" / "kubectl-bakeoff", "--version")
    names = tuple(path.parent.name for path in ROOT.glob("*/bakeoff*/__init__.py"))
    origins = run(python, "-c", f"for name in {names}: print(__import__(name).__file__)").splitlines()
    assert origins == [str(packages / name / "__init__.py") for name in names]
