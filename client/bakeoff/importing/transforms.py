"""promptfoo's transforms of an output: a Python function, or JavaScript that only picks or tidies a part."""

import json
import re
from collections.abc import Callable, Sequence
from typing import Any

from bakeoff.importing import scripts
from bakeoff_core.spec.base import Json

_STEP = re.compile(r"""\??\.(\w+\(\)|[A-Za-z_$][\w$]*)|(?:\?\.)?\[(?:(\d+)|'([^'\\]*)'|"([^"\\]*)")\]""")
_METHODS: dict[str, Callable[[Any], Any]] = {
    "JSON.parse()": json.loads,
    "trim()": str.strip,
    "toLowerCase()": str.lower,
    "toUpperCase()": str.upper,
}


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
        if name == "length" or (name.endswith("()") and name not in _METHODS):
            return None
        steps.append(int(step[2]) if step[2] else name)
        rest = rest[step.end() :]
    return steps


def is_method(step: str | int) -> bool:
    return step in _METHODS


def transformed(output: Any, transforms: Sequence[Json], context: Json) -> Any:
    """Each transform is {function: FILE:NAME} or {steps: [...]}."""
    for transform in transforms:
        if "function" in transform:
            output = scripts.call(transform["function"], output, context)
        for step in transform.get("steps", ()):
            output = _METHODS[step](output) if is_method(step) else output[step]
    return output
