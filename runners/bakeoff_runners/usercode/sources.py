"""Where a `module:name` comes from, found without running any of it."""

import ast
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from bakeoff_core.digests import digest
from bakeoff_core.errors import InvalidInput, suggest

_THIS_PROCESS = "__registered__"
registered: dict[str, Any] = {}


def register(function: Any) -> str:
    """A `module:name` for a callable that no other process could import. It will run in this one."""
    # It ends in the function's own name, however often that was defined, since a model knows a tool by it.
    label, number = plain_name(function), 1
    while registered.setdefault(name := f"{_THIS_PROCESS}:{number}.{label}", function) is not function:
        number += 1
    return name


def plain_name(function: Any) -> str:
    return re.sub(r"[^A-Za-z0-9_]", "", getattr(function, "__name__", type(function).__name__)).strip("_") or "function"


def check_function(function: str, where: str, folder: Path) -> None:
    """Raises InvalidInput if its module is neither in the folder nor installed."""
    module = function.partition(":")[0]
    if function not in registered and _top_level(module.partition(".")[0], folder) is None:
        here = [path.stem for path in folder.glob("*.py")]
        raise InvalidInput(
            f"{where}: there is no module {module!r} in {folder}, and none is installed. {suggest(module, here)}"
        )


def source_digest(function: str, folder: Path) -> str | None:
    """Of the function's module, and of the local modules that it imports. None if it cannot be found."""
    if function in registered:
        import inspect

        target = registered[function]
        try:
            return digest(inspect.getsource(target if inspect.isroutine(target) else type(target)))
        except (OSError, TypeError):
            return digest(repr(target))
    module = function.partition(":")[0]
    package = module.partition(".")[0]
    sources: dict[str, bytes] = {}
    queue, seen = [module], {module}
    while queue:
        name = queue.pop()
        top = name.partition(".")[0]
        spec = _top_level(top, folder) if top == package else PathFinder.find_spec(top, [str(folder)])
        for found, path in _files(name, spec):
            if found not in sources:
                sources[found] = path.read_bytes()
                within = found if path.stem == "__init__" else found.rpartition(".")[0]
                queue += (fresh := set(_imports(sources[found], within)) - seen)
                seen |= fresh
    return digest(sources) if sources else None


def _top_level(name: str, folder: Path) -> ModuleSpec | None:
    sys.path_importer_cache.pop(str(folder), None)  # Its listing may be from before the file was saved.
    with suppress(ValueError):
        return PathFinder.find_spec(name, [str(folder), *sys.path]) or find_spec(name)
    return None


def _files(name: str, top: ModuleSpec | None) -> Iterator[tuple[str, Path]]:
    """The source of a module and of each package above it."""
    if top is None:
        return
    if top.origin and Path(top.origin).is_file():
        yield top.name, Path(top.origin)
    parts = name.split(".")
    for location in top.submodule_search_locations or ():
        for depth in range(2, len(parts) + 1):
            stem = Path(location, *parts[1:depth])
            for path in (stem / "__init__.py", stem.with_name(f"{stem.name}.py")):
                if path.is_file():
                    yield ".".join(parts[:depth]), path


def _imports(source: bytes, package: str) -> Iterator[str]:
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return  # Importing it will say what is wrong.
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            above = package.rsplit(".", node.level - 1)[0] if node.level else ""
            if base := ".".join(filter(None, (above, node.module))):
                yield from (f"{base}.{alias.name}" for alias in node.names)
