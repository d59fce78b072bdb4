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
from bakeoff_core.textfiles import packing_advice

_THIS_PROCESS = "__registered__"
registered: dict[str, Any] = {}


def register(function: Any, owner: str = "") -> str:
    """A `module:name` for a callable that is given as an object. It will run in this process.

    The name comes from its code, its state and the name of the variant or metric that it belongs to.
    """
    from bakeoff_runners.usercode.identity import identity

    # It ends in the function's own name, since a model knows a tool by it.
    name = f"{_THIS_PROCESS}:{digest(owner, identity(function))}.{plain_name(function)}"
    registered[name] = function
    return name


def named_in(text: str) -> dict[str, Any]:
    """The registered callables that this JSON names."""
    return {name: function for name, function in list(registered.items()) if f'"{name}"' in text}


def importable_name(function: Any, folder: Path) -> str | None:
    """The `module:name` under which another process would find this function in the project, if it would."""
    module, name = getattr(function, "__module__", None) or "__main__", getattr(function, "__qualname__", "")
    loaded = sys.modules.get(module)
    if module == "__main__" or getattr(loaded, name, None) is not function:
        return None
    files = dict(_files(module, PathFinder.find_spec(module.partition(".")[0], [str(folder.resolve())])))
    found = module in files and files[module].resolve() == Path(getattr(loaded, "__file__", None) or "").resolve()
    return f"{module}:{name}" if found else None


def plain_name(function: Any) -> str:
    return re.sub(r"[^A-Za-z0-9_]", "", getattr(function, "__name__", type(function).__name__)).strip("_") or "function"


def check_function(function: str, where: str, folder: Path) -> None:
    """Raises InvalidInput if its module is neither in the folder nor installed."""
    module = function.partition(":")[0]
    if function not in registered and _top_level(module.partition(".")[0], folder) is None:
        here = [path.stem for path in folder.glob("*.py")]
        raise InvalidInput(
            f"{where}: there is no module {module!r} in {folder}, and none is installed. "
            + f"{suggest(module, here)} {packing_advice()}".strip()
        )


def source_digest(function: str, folder: Path) -> str | None:
    """Of the function's module, and of the local modules that it imports. None if it cannot be found."""
    if function in registered:
        return digest(function)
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
