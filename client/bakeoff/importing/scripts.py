"""The code in an imported config: Python functions, and JavaScript that only picks or tidies a part of an output.

An import calls a function only with --run-code.
"""

import asyncio
import importlib.util
import inspect
import json
import re
import sys
import threading
from collections.abc import Callable, Sequence
from functools import cache, reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from bakeoff_core.digests import digest
from bakeoff_core.spec.base import Json
from bakeoff_llm.faults import Fatal

_STEP = re.compile(r"""\??\.(\w+\(\)|[A-Za-z_$][\w$]*)|(?:\?\.)?\[(?:(\d+)|'([^'\\]*)'|"([^"\\]*)")\]""")
METHODS: dict[str, Callable[[Any], Any]] = {
    "JSON.parse()": json.loads,
    "trim()": str.strip,
    "toLowerCase()": str.lower,
    "toUpperCase()": str.upper,
}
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


def steps_of(expression: str, subject: str) -> list[str | int] | None:
    """The keys, places and methods that lead from `subject` to the expression's value. None for other code."""
    expression = expression.strip().removeprefix("return ").removesuffix(";").strip()
    steps: list[str | int] = []
    if parsed := re.fullmatch(r"JSON\.parse\((.+?)\)((?:[.\[?].*)?)", expression):
        if (inner := steps_of(parsed[1], subject)) is None:
            return None
        steps, rest = [*inner, "JSON.parse()"], parsed[2]
    elif expression.startswith(subject):
        rest = expression.removeprefix(subject)
    else:
        return None
    while rest:
        if not (step := _STEP.match(rest)):
            return None
        name = step[1] or step[3] or step[4] or ""
        if name == "length" or (name.endswith("()") and name not in METHODS):
            return None
        steps.append(int(step[2]) if step[2] else name)
        rest = rest[step.end() :]
    return steps


def transformed(output: Any, transforms: Sequence[Json], context: Json) -> Any:
    """Each transform is {function: FILE:NAME} or {steps: [...]}."""
    for transform in transforms:
        if "function" in transform:
            output = call(transform["function"], output, context)
        for step in transform.get("steps", ()):
            output = METHODS[step](output) if step in METHODS else output[step]
    return output
