"""Calls the Python functions of an imported config, as promptfoo does. An import does so only with --run-code."""

import asyncio
import importlib.util
import inspect
import sys
import threading
from functools import cache, reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from bakeoff_core.digests import digest
from bakeoff_llm.faults import Fatal

_loading = threading.Lock()


@cache
def _module(path: str) -> ModuleType:
    file = Path(path).resolve()
    spec = importlib.util.spec_from_file_location(f"{file.stem}_{digest(str(file))[:8]}", file)
    assert spec
    assert spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(file.parent))  # For the modules beside it.
    spec.loader.exec_module(module)
    return module


def call(function: str, *arguments: Any) -> Any:
    """`function` is FILE:NAME. One that cannot be loaded stops the work, as that says nothing of an output."""
    path, _, name = function.rpartition(":")
    try:
        with _loading:
            target: Any = reduce(getattr, name.split("."), _module(path))
    except Exception as error:
        raise Fatal("InvalidSpec", f"{function} cannot be loaded: {type(error).__name__}: {error}") from None
    result = target(*arguments)
    return asyncio.run(result) if inspect.iscoroutine(result) else result
