"""The local files that Python code needs, found by reading it and never by running it."""

import ast
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from bakeoff_core.private_files import is_private
from bakeoff_core.store.folders import FILE_NAME

_BY_PRODUCTS = {"__pycache__", "node_modules", "results.md", "results.json", "best.yaml"}
_PATH = re.compile(r"[\w ./@+-]{1,255}")
_PATTERN = re.compile(r"[\w ./@+*?-]{1,250}\.\w+")


def files_under(path: Path, folder: Path) -> Iterator[Path]:
    """The file, or the files in the folder, less private ones, stores, results and what tools leave behind."""
    if is_private(path.relative_to(folder)) or path.name in _BY_PRODUCTS:
        return
    if path.is_file() and not path.name.startswith(FILE_NAME) and not is_private(Path(path.resolve().name)):
        yield path
    elif path.is_dir() and not any((path / sign).exists() for sign in ("pyvenv.cfg", FILE_NAME)):
        for entry in sorted(path.iterdir()):
            if not (entry.is_symlink() and entry.is_dir()):
                yield from files_under(entry, folder)


def needed_by(functions: Iterable[str], settings: Iterable[str], folder: Path) -> set[Path]:
    """Local modules with those that they import, and each file or folder that their text or their `settings` name.

    A package comes whole, with its data.
    """
    queue = [path for function in functions for path in _module(function, folder)]
    queue += (path for text in settings for path in _named(text, [folder], folder))
    found: set[Path] = set()
    while queue:
        fresh = set(files_under(queue.pop(), folder)) - found
        found |= fresh
        for path in fresh:
            if path.suffix == ".py":
                queue += _mentioned(path, folder)
    return found


def _module(name: str, folder: Path) -> list[Path]:
    top = re.split(r"[.:]", name)[0]
    package = [folder / top] if top.isidentifier() and any((folder / top).glob("**/*.py")) else []
    return [*package, folder / f"{top}.py"] if top.isidentifier() else []


def _mentioned(module: Path, folder: Path) -> Iterator[Path]:
    try:
        tree = ast.parse(module.read_bytes())
    except (SyntaxError, ValueError):
        return  # The runner's Python may be newer than this one.
    places = list({folder, module.parent})
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (path for alias in node.names for path in _module(alias.name, folder))
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield from _module(node.module, folder)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield from _named(node.value, places, folder)
        elif isinstance(node, ast.JoinedStr):
            parts = (str(part.value) if isinstance(part, ast.Constant) else "*" for part in node.values)
            yield from _named(re.sub(r"\*+", "*", "".join(parts)), places, folder)


def _named(text: str, places: Iterable[Path], folder: Path) -> Iterator[Path]:
    """What a string may mean: a module to import, a path, or a pattern such as prompts/*.txt."""
    if re.fullmatch(r"[\w.:]{1,200}", text):
        yield from _module(text, folder)
    parts = Path(text).parts
    if not parts or Path(text).is_absolute() or ".." in parts or len(text.encode(errors="replace")) > 255:
        return
    for place in places:
        if _PATH.fullmatch(text):
            yield place / text
        elif _PATTERN.fullmatch(text) and all(part == "**" or "**" not in part for part in parts):
            yield from place.glob(text)
