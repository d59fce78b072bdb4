"""Which parameters come from the config, and which from the caller."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from inspect import BoundArguments, Parameter
from types import GenericAlias
from typing import Annotated, Any, get_args, get_origin

from bakeoff.decorator.copies import Arguments, copier
from bakeoff_core.errors import InvalidInput, suggest


@dataclass(frozen=True)
class Config:
    """In `Annotated`, fills a parameter from this dotted path of the config. Default: the parameter's name."""

    path: str | None = None


class Injector:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        written = inspect.signature(function)
        scope = getattr(inspect.unwrap(function), "__globals__", {})
        self._whole = written.replace(parameters=[_resolved(each, scope) for each in written.parameters.values()])
        parameters = self._whole.parameters
        self._paths = {name: path for name, each in parameters.items() if (path := _path(each)) is not None}
        self._by_name = all(p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY) for p in parameters.values())
        self.injects = bool(self._paths)
        self.signature = written.replace(parameters=[parameters[n] for n in parameters if n not in self._paths])
        shown = self.signature.parameters.values()
        self._names = {each.name for each in shown}
        self._positional = [each.name for each in shown if each.kind == each.POSITIONAL_OR_KEYWORD]
        self._defaults = {each.name: each.default for each in shown if each.default is not each.empty}

    def caller(self, id_: str, config: dict[str, Any]) -> Callable[[Arguments], Any]:
        """Calls the function with what this config gives each parameter, in the parameter's type."""
        function, whole = self._function, self._whole
        try:
            values = copier({name: _value(whole.parameters[name], path, config) for name, path in self._paths.items()})
        except InvalidInput as error:
            raise InvalidInput(f"The config {id_}: {error}") from None

        def by_position(arguments: Arguments) -> Any:
            bound = BoundArguments(whole, arguments | values())
            return function(*bound.args, **bound.kwargs)

        return (lambda arguments: function(**arguments, **values())) if self._by_name else by_position

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments:
        if self._by_name:  # The usual call, several times quicker than `inspect` binds it.
            given = dict(zip(self._positional, args, strict=False), **kwargs)
            arguments = self._defaults | given
            if len(given) == len(args) + len(kwargs) and arguments.keys() == self._names:
                return arguments
        bound = self.signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return bound.arguments


def _resolved(parameter: Parameter, scope: dict[str, Any]) -> Parameter:
    """Evaluates a string annotation. Each is done alone, as another may name a type that only type checkers import."""
    if not isinstance(text := parameter.annotation, str):
        return parameter
    try:
        return parameter.replace(annotation=eval(text, scope))
    except (NameError, AttributeError, TypeError) as error:
        if parameter.name == "config" or "Config(" in text or isinstance(parameter.default, Config):
            message = f"The type of {parameter.name} cannot be read: {error}. Define it above, outside any function."
            raise InvalidInput(message) from None
        return parameter


def _path(parameter: Parameter) -> list[str] | None:
    notes = get_args(parameter.annotation)[1:] if get_origin(parameter.annotation) is Annotated else ()
    for note in (*notes, parameter.default):
        if isinstance(note, Config):
            return (note.path or parameter.name).split(".")
    return [] if parameter.name == "config" else None


def _value(parameter: Parameter, path: list[str], config: dict[str, Any]) -> Any:
    value: Any = config
    for step in path:
        if hasattr(value, "model_dump"):
            value = dict(value)
        elif isinstance(value, list | tuple):
            value = {str(place): item for place, item in enumerate(value)}
        inside = value if isinstance(value, Mapping) else {}
        if step not in inside:
            if parameter.default is not parameter.empty and not isinstance(parameter.default, Config):
                return parameter.default
            raise InvalidInput(f"{parameter.name} needs {'.'.join(path)}. {suggest(step, map(str, inside))}")
        value = inside[step]
    return converter(parameter, ".".join(path))(value)


def converter(parameter: Parameter, where: str) -> Callable[[Any], Any]:
    """Gives a value the parameter's type, or raises InvalidInput."""
    kind = parameter.annotation
    if get_origin(kind) is Annotated and all(isinstance(note, Config) for note in get_args(kind)[1:]):
        kind = get_args(kind)[0]
    if kind in (Parameter.empty, Any, dict[str, Any]) or isinstance(kind, str):
        return lambda value: value

    @cache
    def adapter() -> Any:
        from pydantic import TypeAdapter

        # Inside a tuple, since a model refuses settings from outside.
        single: Any = GenericAlias(tuple, (kind,))
        return TypeAdapter(single, config={"arbitrary_types_allowed": True})

    def convert(value: Any) -> Any:
        if type(value) is kind:  # This saves importing pydantic.
            return value
        from pydantic import ValidationError

        try:
            return adapter().validate_python((value,), by_name=True)[0]
        except ValidationError as error:  # Its own message quotes the value, which may be a key.
            places = ((".".join(filter(None, [where, *map(str, e["loc"][1:])])), e["msg"]) for e in error.errors())
            raise InvalidInput(" ".join(f"{place}: {fault}." for place, fault in places)) from None

    return convert
