"""The project's files that a command names, found by reading its source and never by running it."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from bakeoff_runners.usercode.project_files import file_digest

_JAVASCRIPT = (".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx")
_SOURCE = (*_JAVASCRIPT, ".py", ".sh", ".bash", ".rb", ".php", ".pl", ".lua", ".R", ".jl", ".go", ".java")
_LARGEST_SOURCE = 1_000_000
_QUOTED = r"""(?<=["'`])[\w ./@+-]{1,255}(?=["'`])"""
_FILE_NAME = r"[\w./@+-]{1,250}\.\w+"
_PYTHON_IMPORT = r"(?m)^\s*(?:from|import)\s+(\w[\w.]*)"


def named_files(run: Sequence[str], folder: Path) -> set[str]:
    """Those in its arguments, and in turn those that their source names. Each is relative to the folder."""
    queue = [folder / word for argument in run for word in (argument, *re.findall(_FILE_NAME, argument))]
    found: set[str] = set()
    while queue:
        path = Path(os.path.normpath(queue.pop()))
        if not path.is_relative_to(folder) or (name := path.relative_to(folder).as_posix()) in found:
            continue
        if "node_modules" not in name.split("/") and os.path.isfile(path):  # noqa: PTH113 A word may be too long for Path.
            found.add(name)
            with suppress(OSError):
                queue += _mentioned(path, folder)
    return found


def _mentioned(path: Path, folder: Path) -> Iterator[Path]:
    if path.suffix not in _SOURCE or path.stat().st_size > _LARGEST_SOURCE:
        return
    text = path.read_text(errors="replace")
    words = {*re.findall(_QUOTED, text)}
    if path.suffix in (".sh", ".bash"):
        words.update(re.findall(_FILE_NAME, text))
    if path.suffix == ".py":
        words.update(name.replace(".", "/") for name in re.findall(_PYTHON_IMPORT, text))
    endings = ["", path.suffix]  # An import may leave the ending out.
    if path.suffix in _JAVASCRIPT:
        endings += [".js", ".json", f"/index{path.suffix}"]
        words.update([word.removesuffix(".js") for word in words])  # TypeScript imports a.ts as a.js.
        yield from (each / "package.json" for each in path.parents)
    for place in {folder, path.parent}:
        yield from (place / f"{word}{ending}" for word in words for ending in endings)


class SourceFiles:
    """A command's own code. The other files that it names may be ones that it writes, such as a log."""

    def __init__(self, run: Sequence[str], folder: Path) -> None:
        self._folder = folder
        names = named_files(run, folder)
        self._names = [name for name in names if name.endswith(_SOURCE) or name == os.path.normpath(run[0])]
        self._stamps: object = None
        self._digests: dict[str, str] = {}

    def digests(self) -> dict[str, str]:
        """Of what they hold now."""
        stamps = list(map(self._stamp, self._names))
        if stamps != self._stamps:
            self._stamps, self._digests = stamps, {name: file_digest(name, self._folder) for name in self._names}
        return self._digests

    def _stamp(self, name: str) -> tuple[int, int, int] | None:
        try:
            found = (self._folder / name).stat()
        except OSError:
            return None
        return found.st_ino, found.st_size, found.st_mtime_ns
