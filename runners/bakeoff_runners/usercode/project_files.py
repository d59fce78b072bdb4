"""The project's files that user code reads. They are a part of what produced its outputs."""

import hashlib
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib.util import source_from_cache
from pathlib import Path

from bakeoff_core.digests import digest

ABSENT = "absent"
_WRITTEN = "written"  # As `records.WRITTEN`, which would slow the start of every child process.
_NEVER = {".bakeoff", ".git", "__pycache__", "site-packages", "node_modules", ".DS_Store", ".ipynb_checkpoints"}
_OUTPUTS = {"results.json", "results.md", "best.yaml"}
_OUR_PACKAGES = ("bakeoff", "bakeoff_core", "bakeoff_runners")


def file_digest(name: str, folder: Path) -> str:
    """Of what this path, relative to the project's folder, holds now. For a folder, that is the names in it."""
    path = folder / name
    try:
        if path.is_dir():
            return digest(sorted(entry.name for entry in path.iterdir() if not _is_left_out(entry)))
        if not path.is_file():  # Reading a pipe would empty it.
            return ABSENT
        with path.open("rb") as file:
            content = hashlib.file_digest(file, "blake2b")
        with suppress(OSError):
            content.update(Path(f"{path}-wal").read_bytes())  # SQLite keeps the latest changes there.
        return content.hexdigest()[:32]
    except OSError:
        return ABSENT


def _is_left_out(path: Path) -> bool:
    name = path.name
    if name in _NEVER or name == ".env" or name.startswith(".env.") or name.endswith(("-wal", "-shm", "-journal")):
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

    def __init__(self, folder: Path, tell: Callable[[str, str | None], None]) -> None:
        self._folder, self._tell = folder, tell
        marked = (each for each in (folder, *folder.parents[:-1]) if (each / ".git").exists())
        self._repository = next(marked, folder)
        # A folder that stands in for a pod's is made of links, which code may resolve.
        self._links = {each.resolve(): each for each in folder.iterdir() if each.is_symlink()}
        ours = (Path(sys.modules[name].__path__[0]) for name in _OUR_PACKAGES if name in sys.modules)
        self._foreign = [
            each for each in (*ours, Path(sys.prefix), Path(sys.base_prefix)) if each not in folder.parents
        ]
        self._names: dict[str, str | None] = {}
        self._stamps: dict[str, object] = {}
        self._written: set[str] = set()

    def read(self, path: str, *, database: bool = False) -> None:
        name = self._name(path)
        if name is None or name in self._written:
            return
        stamp = self._stamp(name)
        if database and self._stamps.get(name, stamp) != stamp:  # SQLite's own writes are not seen.
            self.write(path)
        elif self._stamps.get(name) != stamp:
            self._tell(name, file_digest(name, self._folder))
            self._stamps[name] = stamp
            if database and not Path(path).exists():
                self.write(path)

    def looked_for(self, path: str) -> None:
        if self._name(path) and not Path(path).is_dir():
            self.read(path)

    def write(self, path: str, *, removes: bool = False) -> None:
        if name := self._name(path):
            changes_listing = removes or not os.path.lexists(path)
            for each in (name, str(Path(name).parent)) if changes_listing else (name,):
                if each not in self._written:
                    self._written.add(each)
                    self._tell(each, None)

    def _stamp(self, name: str) -> object:
        stamps = []
        for suffix in ("", "-wal"):
            with suppress(OSError):
                found = Path(f"{self._folder}/{name}{suffix}").stat()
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
        if "site-packages" in given:
            return None
        path = Path(os.path.normpath(given))
        places = (path, *path.parents)
        if any(each in places for each in self._foreign):
            return None
        if link := next((each for each in places if each in self._links), None):
            path = self._links[link] / path.relative_to(link)
        elif not path.is_relative_to(self._repository):
            path = path.resolve()
        by_way_of_the_folder = given.startswith(f"{self._folder}{os.sep}")
        if not (path.is_relative_to(self._repository) or by_way_of_the_folder):
            return None
        # Kubernetes keeps a ConfigMap's files in a folder whose name starts with two dots, and links to them.
        parts = [part for part in Path(os.path.relpath(path, self._folder)).parts if part[:2] != ".." or part == ".."]
        if ".." in parts and any(part[0] == "." and part != ".." for part in parts):  # A tool's settings or cache.
            return None
        if any(_is_left_out(self._folder.joinpath(*parts[: depth + 1])) for depth in range(len(parts))):
            return None
        return "/".join(parts) or "."


class Reads:
    """What one process has read. `written` is shared, as a file that one process writes may be another's cache."""

    def __init__(self, written: set[str]) -> None:
        self._written, self._writes_applied = written, 0
        self._digests: dict[str, str] = {}
        self._current: dict[str, str] | None = None

    def note(self, name: str, digest: str | None) -> None:
        if digest is None:
            self._written.add(name)
        else:
            self._digests[name], self._current = digest, None

    @property
    def current(self) -> dict[str, str]:
        """Many cases share this mapping, so it must not be edited."""
        if self._current is None or self._writes_applied != len(self._written):
            self._current = {name: _WRITTEN if name in self._written else at for name, at in self._digests.items()}
            self._writes_applied = len(self._written)
        return self._current
