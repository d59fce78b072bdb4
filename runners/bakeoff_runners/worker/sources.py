"""Tells whether the files and variables that gave earlier outputs are still as they were."""

import os
from collections.abc import Collection, Mapping
from functools import cache
from pathlib import Path

from bakeoff_core.records.stored import WRITTEN
from bakeoff_core.reuse import ANY_FILE, addresses_here
from bakeoff_core.spec import ExperimentSpec
from bakeoff_core.spec.base import GROUP
from bakeoff_runners.usercode.project_files import file_digest
from bakeoff_runners.usercode.reads import AS_FOUND, as_found
from bakeoff_runners.usercode.variables import variable_digest


def outdated(spec: ExperimentSpec, folder: Path, sets: Mapping[str, Mapping[str, str]]) -> list[str]:
    """The names of those sets of reads in which something has changed."""
    addresses = addresses_here()

    @cache
    def stands(name: str, was: str) -> bool:
        if name == ANY_FILE:
            return not _has_data_newer_than(float(was), folder, {folder / (spec.dataset.path or "")})
        if name.startswith(AS_FOUND):
            file = name.removeprefix(AS_FOUND)
            return was == as_found(file, digest_now(file), folder)
        if name.startswith("$"):
            return was in (addresses.get(name), variable_digest(name[1:], os.environ))
        return was == WRITTEN or was == digest_now(name)

    @cache
    def digest_now(name: str) -> str:
        return file_digest(name, folder)

    return [key for key, reads in sets.items() if not all(stands(name, was) for name, was in reads.items())]


def _has_data_newer_than(time: float, folder: Path, but: Collection[Path]) -> bool:
    """For a command, and for outputs of format 0001, whose reads are unknown. Their Python code is checked apart."""
    for root, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not _is_not_the_projects(Path(root, name))]
        for path in (Path(root, name) for name in files if not name.startswith(".") and not name.endswith(".py")):
            if path not in but and path.is_file() and path.stat().st_mtime > time and not _is_manifest(path):
                return True
    return False


def _is_not_the_projects(folder: Path) -> bool:
    is_environment, is_store = (folder / "pyvenv.cfg").exists(), (folder / "evidence.db").exists()
    return folder.name.startswith((".", "__pycache__", "node_modules")) or is_environment or is_store


def _is_manifest(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml") and f"{GROUP}/".encode() in path.read_bytes()
