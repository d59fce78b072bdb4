"""Confines an agent's command with bubblewrap: it sees programs and the network, and none of the user's files."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from bakeoff_core.errors import InvalidInput

_WHERE = "spec.search.proposer.command"
_SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib64"),
    *(f"/etc/{name}" for name in ("alternatives", "ld.so.cache", "ssl", "pki", "ca-certificates")),
    *(f"/etc/{name}" for name in ("hosts", "resolv.conf", "nsswitch.conf")),
)
_APART = ("--unshare-all", "--share-net", "--die-with-parent", "--new-session", "--cap-drop", "ALL")
_HOME = "/tmp/agent"

VARIABLES = {"HOME": _HOME, "LANG": "C.UTF-8", "PATH": f"{Path(sys.executable).parent}:/usr/local/bin:/usr/bin:/bin"}


def confined(command: Sequence[str], folder: Path, dataset: str | None) -> list[str]:
    """The command line that runs it. Of `folder`, it may read the files that it names. Raises InvalidInput."""
    if (bwrap := shutil.which("bwrap")) is None:
        raise InvalidInput(
            f"{_WHERE}: an agent runs only in a sandbox, so that it cannot read the holdout. Install bubblewrap "
            "(Linux), run it in a cluster, or set `proposer.model` for the built-in agent."
        )
    folder = folder.resolve()
    data = (folder / dataset).resolve() if dataset else None
    store = os.environ.get("BAKEOFF_STORE") or ".bakeoff"
    private = {folder, Path(store).resolve(), *([data.parent] if data else [])}
    sandbox = [bwrap, *_APART, "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", *_mounts(private)]
    sandbox += ["--dir", _HOME, "--chdir", _HOME]
    trial = subprocess.run([*sandbox, "true"], capture_output=True, text=True, env=VARIABLES, timeout=60)
    if trial.returncode:
        raise InvalidInput(f"{_WHERE}: bubblewrap cannot make a sandbox here. {trial.stderr.strip()}")
    for word in command:
        # os.path takes any word, where Path raises for one that is too long to be a name.
        if os.path.isfile(file := folder / word):  # noqa: PTH113
            if file.resolve() == data:
                raise InvalidInput(f"{_WHERE}: {word} is the dataset, which holds the holdout.")
            if not any(Path(word).is_relative_to(each) for each in _shared()):
                sandbox += ["--ro-bind", str(file), os.path.normpath(Path(_HOME, word))]
    return [*sandbox, "--", *command]


def _shared() -> set[Path]:
    return {Path(each) for each in (*_SYSTEM, sys.prefix, sys.base_prefix) if Path(each).exists()}


def _mounts(private: set[Path]) -> list[str]:
    """A private folder inside a shared one is covered over, as a project in /usr/src would be."""
    mounts = {each: ["--ro-bind", str(each), str(each)] for each in _shared()}
    for root in list(mounts):
        for each in private:
            if each == root.resolve():
                raise InvalidInput(f"{_WHERE}: the agent needs {root}, so keep the Experiment's files elsewhere.")
            if each.is_dir() and each.is_relative_to(root.resolve()):
                seen_at = root / each.relative_to(root.resolve())
                mounts[seen_at] = ["--tmpfs", str(seen_at)]
    return [word for path in sorted(mounts) for word in mounts[path]]
