"""Words a model's validation errors so that each names the field and the fix."""

from collections.abc import Sequence
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from bakeoff_core.errors import suggest
from bakeoff_core.spec.base import API_VERSION, FunctionName, Name, ObjectName, yaml_name

MAX_PROBLEMS = 10
_TYPES = {
    "string_type": "text",
    "int_type": "a whole number",
    "float_type": "a number",
    "bool_type": "true or false",
    "list_type": "a list",
    "dict_type": "a mapping",
    "model_type": "a mapping",
}
_PATTERNS = {
    get_args(kind)[1].metadata[-1].pattern: words
    for kind, words in (
        (Name, "letters, digits, - and _, starting with a letter or a digit"),
        (ObjectName, "lower-case letters, digits, - and ., starting and ending with a letter or a digit"),
        (FunctionName, "module:name, such as app:answer"),
    )
}


def _bare(annotation: Any) -> Any:
    """The type without its constraints, and without None as an alternative."""
    origin, arguments = get_origin(annotation), [each for each in get_args(annotation) if each is not NoneType]
    if origin is Annotated or (origin in (Union, UnionType) and len(arguments) == 1):
        return _bare(arguments[0])
    return annotation


def _fields(annotation: Any) -> dict[str, Any]:
    """A model's fields by their names in YAML, with their types."""
    return _model_fields(annotation) if isinstance(annotation, type) and issubclass(annotation, BaseModel) else {}


@cache
def _model_fields(model: type[BaseModel]) -> dict[str, Any]:
    # Generated aliases come only with the schema, which is slow to build.
    return {info.alias or yaml_name(name): _bare(info.annotation) for name, info in model.model_fields.items()}


def type_inside(annotation: Any, step: str | int) -> Any:
    """The type of one field or item; None where the schema declares none."""
    if get_origin(annotation) in (list, dict):
        return _bare(get_args(annotation)[-1])
    return _fields(annotation).get(str(step))


def explain(error: ValidationError, model_type: type[BaseModel], where: str, body: Any = None) -> str:
    """A line for each problem, starting with its path under `where`. Given the `body`, list items go by name."""
    details = error.errors(include_url=False)
    # Nothing else matters under a wrong apiVersion, and a misspelt field is also a missing one.
    details = [each for each in details if each["loc"] == ("apiVersion",)] or details
    misspelt = {each["loc"][:-1] for each in details if each["type"] == "extra_forbidden"}
    details = [each for each in details if each["type"] != "missing" or each["loc"][:-1] not in misspelt]
    problems: dict[str, list[str]] = {}
    for detail in details[:MAX_PROBLEMS]:
        steps, parent = _locate(detail["loc"], model_type, body)
        problems.setdefault(".".join(filter(None, [where, *steps])), []).append(_problem(detail, parent))
    lines = [f"{path}{path and ': '}{' Or: '.join(each)}" for path, each in problems.items()]
    if len(details) > MAX_PROBLEMS:
        lines.append(f"and {len(details) - MAX_PROBLEMS:,} more problems.")
    return "\n".join(lines)


def _locate(location: Sequence[str | int], annotation: Any, value: Any) -> tuple[list[str], Any]:
    """The path as a person would write it, and the type that holds its last step."""
    steps, parent = [], None
    for step in location:
        if get_origin(annotation) in (Union, UnionType):
            break  # What follows is pydantic's name for one alternative.
        parent, annotation = annotation, type_inside(annotation, step)
        if isinstance(step, int) and isinstance(value, list):
            value = value[step]
            if isinstance(value, dict) and isinstance(value.get("name"), str):
                step = value["name"] or step
        else:
            value = value.get(step) if isinstance(value, dict) else None
        steps.append(str(step)[:80] if str(step).isprintable() else repr(step)[:80])
    return steps, parent


def _problem(detail: ErrorDetails, parent: Any) -> str:
    kind, value, context = detail["type"], detail["input"], detail.get("ctx", {})
    if detail["loc"] == ("apiVersion",):
        return f"{_shown(value)} is not the API of this bakeoff. Write `apiVersion: {API_VERSION}`."
    if kind == "extra_forbidden":
        name = str(detail["loc"][-1])
        # A line that is indented too little names a field of a section one level down.
        homes = [f"`{section}`" for section, annotation in _fields(parent).items() if name in _fields(annotation)]
        return f"there is no such field. {f'It belongs under {homes[0]}.' if homes else suggest(name, _fields(parent))}"
    if kind == "missing":
        return "this field is required."
    if kind in _TYPES:
        return f"must be {_TYPES[kind]}, but is {_shown(value)}.{_quoting(kind, value)}"
    if kind == "literal_error":
        choices = map(str, get_args(type_inside(parent, detail["loc"][-1])))
        return f"{_shown(value)} is not a choice. {suggest(str(value)[:80], choices)}"
    if kind == "string_pattern_mismatch":
        return f"{_shown(value)} must be {_PATTERNS.get(context['pattern'], 'of the form ' + context['pattern'])}."
    message = str(context["error"]) if kind == "value_error" else detail["msg"].removeprefix("Input ")
    if message.endswith("(found none)"):
        message += "; one with no settings is written {}"
    return message if message.endswith((".", "?")) else f"{message}."


def _quoting(kind: str, value: Any) -> str:
    if kind == "string_type" and isinstance(value, bool):
        return " Put it in quotes: YAML reads y, n, yes, no, on and off as true or false."
    if kind == "string_type" and isinstance(value, int | float):
        return " Put it in quotes."
    if kind in ("int_type", "float_type", "bool_type") and isinstance(value, str):
        from bakeoff_core.kubeyaml import kubectl_scalar  # The gateway imports this module, and needs no YAML.

        return "" if isinstance(kubectl_scalar(value), str) else " Take the quotes off."
    return ""


def _shown(value: Any) -> str:
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    if value is None or isinstance(value, bool):
        return "empty" if value is None else str(value).lower()
    return repr(value[:80] if isinstance(value, str) else value)
