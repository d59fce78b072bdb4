"""The project's files that user code reads. They are a part of what produced its outputs."""

import hashlib
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.util import find_spec, source_from_cache
from pathlib import Path
from typing import Literal

from bakeoff_core.digests import digest
from bakeoff_runners.usercode.messages import Touched
from bakeoff_runners.usercode.variables import ABSENT, dotenv_digest

_NEVER = {".bakeoff", ".git", "__pycache__", "site-packages", "node_modules", ".DS_Store", ".ipynb_checkpoints"}
_OUTPUTS = {"results.json", "results.md", "best.yaml"}
_OUR_PACKAGES = ("bakeoff", "bakeoff_core", "bakeoff_llm", "bakeoff_runners", "bakeoff_views")


@cache
def foreign_folders() -> list[Path]:
    """Those of Python, its environment and bakeoff."""
    ours = (Path(spec.origin).parent for spec in map(find_spec, _OUR_PACKAGES) if spec and spec.origin)
    return [*ours, *(Path(prefix, lib) for prefix in (sys.prefix, sys.base_prefix) for lib in ("bin", "lib", "lib64"))]


@cache
def is_users_source(file: str) -> bool:
    if "site-packages" in file or "dist-packages" in file or file.startswith("<frozen"):
        return False
    return not any(Path(file).is_relative_to(each) for each in foreign_folders())


def file_digest(name: str, folder: Path) -> str:
    """Of what this path, relative to the project's folder, holds now. For a folder, that is the names in it."""
    path = folder / name
    try:
        if path.is_dir():
            return digest(sorted(entry.name for entry in path.iterdir() if not _is_left_out(entry)))
        if not path.is_file():  # Reading a pipe would empty it.
            return ABSENT
        if _is_dotenv(path.name):
            return dotenv_digest(path.read_text(errors="replace"))
        with path.open("rb") as file:
            content = hashlib.file_digest(file, "blake2b")
        with suppress(OSError):
            content.update(Path(f"{path}-wal").read_bytes())  # SQLite keeps the latest changes there.
        return content.hexdigest()[:32]
    except OSError:
        return ABSENT


def _is_dotenv(name: str) -> bool:
    return name == ".env" or name.startswith(".env.")


def _is_left_out(path: Path) -> bool:
    name = path.name
    if name in _NEVER or _is_dotenv(name) or name.endswith(("-wal", "-shm", "-journal")):
        return True
    if name in _OUTPUTS:
        return (path.parent / "results.json").exists() and (path.parent / "results.md").exists()
    store = os.environ.get("BAKEOFF_STORE", "").removeprefix("sqlite:///")
    if store and path == Path(store).absolute():
        return True
    with suppress(OSError):
        return (path / "pyvenv.cfg").exists() or (path / "conda-meta").exists()
    return False


class FileWatch:
    """Hears of each path that user code uses, and tells of those that are the project's, before they are used."""

    def __init__(self, folder: Path, tell: Callable[[Touched], None]) -> None:
        self._folder, self._tell = folder, tell
        marked = (each for each in (folder, *folder.parents[:-1]) if (each / ".git").exists())
        self._repository = next(marked, folder)
        # A folder that stands in for a pod's is made of links, which code may resolve.
        self._links = {each.resolve(): each for each in folder.iterdir() if each.is_symlink()}
        self._names: dict[str, str | None] = {}
        self._stamps: dict[str, object] = {}
        self._told: set[tuple[str, str]] = set()

    def read(self, path: str, use: Literal["look", "read"] = "read", *, database: bool = False) -> None:
        name = self._name(path)
        if name is None or (name, "replace") in self._told:
            return
        if (name, "edit") in self._told and (name, use) in self._told:
            return
        stamp = self._stamp(name)
        changed = self._stamps.setdefault(name, stamp) != stamp
        if changed or (name, use) not in self._told:
            self._tell(Touched(name, use, file_digest(name, self._folder)))
            self._told.add((name, use))
            self._stamps[name] = stamp
        if database and (changed or not Path(path).exists()):  # SQLite's own writes are not seen.
            self.write(path, "edit")

    def looked_for(self, path: str) -> None:
        if self._name(path) and not Path(path).is_dir():
            self.read(path, "look")

    def write(self, path: str, use: Literal["edit", "replace"], *, removes: bool = False) -> None:
        if name := self._name(path):
            self._tell_once(Touched(name, use))
            if removes or not os.path.lexists(path):
                self._tell_once(Touched(str(Path(name).parent), "edit"))

    def _tell_once(self, touched: Touched) -> None:
        if touched[:2] not in self._told:
            self._told.add(touched[:2])
            self._tell(touched)

    def _stamp(self, name: str) -> object:
        stamps = []
        for suffix in ("", "-wal"):
            with suppress(OSError):
                found = (self._folder / f"{name}{suffix}").stat()
                if found.st_size or not suffix:
                    stamps.append((found.st_ino, found.st_size, found.st_mtime_ns))
        return stamps

    def _name(self, path: str) -> str | None:
        path = path if path.startswith(os.sep) else f"{Path.cwd()}{os.sep}{path}"
        if path not in self._names:
            self._names[path] = self._find_name(path)
        return self._names[path]

    def _find_name(self, given: str) -> str | None:
        if given.endswith(".pyc"):
            with suppress(ValueError):
                given = source_from_cache(given)
        path = Path(os.path.normpath(given))
        if not is_users_source(str(path)):
            return None
        places = (path, *path.parents)
        if link := next((each for each in places if each in self._links), None):
            path = self._links[link] / path.relative_to(link)
        elif not path.is_relative_to(self._repository):
            path = path.resolve()
        by_way_of_the_folder = given.startswith(f"{self._folder}{os.sep}")
        if not (path.is_relative_to(self._repository) or by_way_of_the_folder):
            return str(path) if path.suffix == ".py" else None  # As one on PYTHONPATH, or installed editable.
        # Kubernetes keeps a ConfigMap's files in a folder whose name starts with two dots, and links to them.
        parts = [part for part in Path(os.path.relpath(path, self._folder)).parts if part[:2] != ".." or part == ".."]
        if _is_dotenv(path.name) and parts != [".env"]:  # The folder's own is in the environment already.
            return "/".join(parts)
        if ".." in parts and any(part[0] == "." and part != ".." for part in parts):  # A tool's settings or cache.
            return None
        if any(_is_left_out(self._folder.joinpath(*parts[: depth + 1])) for depth in range(len(parts))):
            return None
        return "/".join(parts) or "."
