"""Nunjucks, promptfoo's template language: Jinja's syntax, with JavaScript's values. What would differ is refused."""

import json
import math
import re
from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from typing import Any
from urllib.parse import quote

from jinja2 import ChainableUndefined, Template, TemplateSyntaxError, Undefined, meta, nodes
from jinja2.visitor import NodeTransformer

from bakeoff_runners.template_limits import LimitedEnvironment, limited, through

_TAG = re.compile(r"\{[{%#]")
_SAME_NODES = (
    *(nodes.Template, nodes.Output, nodes.TemplateData, nodes.Name, nodes.Const, nodes.List, nodes.Tuple, nodes.Dict),
    *(nodes.Pair, nodes.Getattr, nodes.Getitem, nodes.Assign, nodes.AssignBlock, nodes.Operand, nodes.Neg),
    *(nodes.Add, nodes.Sub, nodes.Div, nodes.FloorDiv, nodes.Mod, nodes.And, nodes.Or),
)
_SAME_TESTS = ("defined", "undefined", "string", "number", "odd", "even", "divisibleby")
_SAME_FILTERS = ("abs", "capitalize", "lower", "upper", "trim", "first", "last", "sum")


class NunjucksError(ValueError):
    """The template cannot be rendered here as Nunjucks would."""


def text_of(value: Any) -> str:
    """As JavaScript prints it."""
    if isinstance(value, str):
        return value
    if value is None or isinstance(value, Undefined):
        return ""
    if isinstance(value, list | tuple):
        return ",".join(map(text_of, value))
    return "[object Object]" if isinstance(value, dict) else stringify(value)


def stringify(value: Any, indent: int | None = None) -> str:
    """JSON.stringify."""

    def whole(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: whole(each) for key, each in item.items()}
        if isinstance(item, list | tuple):
            return list(map(whole, item))
        return int(item) if isinstance(item, float) and item.is_integer() else item

    if isinstance(value, Undefined):
        return ""
    separators = (",", ": " if indent else ":")
    return json.dumps(whole(value), ensure_ascii=False, indent=indent or None, separators=separators)


def _truthy(value: Any) -> bool:
    return isinstance(value, list | dict) or bool(value)


def _equal(left: Any, right: Any) -> bool:
    """JavaScript's ==, for which the text "3" from a CSV file is the number 3."""
    left, right = (None if isinstance(each, Undefined) else each for each in (left, right))
    for text, number in ((left, right), (right, left)):
        if isinstance(text, str) and isinstance(number, int | float):
            try:
                return float(text.strip() or 0) == number
            except ValueError:
                return False
    return bool(left == right)


def _round(value: Any, digits: int = 0) -> float:
    return float(math.floor(float(value) * 10**digits + 0.5) / 10**digits)


def _truncate(text: str, length: int = 255, killwords: bool = False, end: str = "...") -> str:
    if len(text) <= length:
        return text
    space = -1 if killwords else text.rfind(" ", 0, length + 1)
    return text[: length if space < 0 else space] + end


def _indent(text: str, width: int = 4, first: bool = False) -> str:
    return (" " * width if first and text else "") + text.replace("\n", "\n" + " " * width)


def _default(value: Any, other: Any, if_false: bool = False) -> Any:
    return other if isinstance(value, Undefined) or (if_false and not _truthy(value)) else value


def _join(items: list[Any], joint: str = "", key: str | None = None) -> str:
    return joint.join(text_of(item[key] if key else item) for item in items)


def _escape(value: Any) -> str:
    entities = {"&": "&amp;", '"': "&quot;", "'": "&#39;", "<": "&lt;", ">": "&gt;", "`": "&#96;", "\\": "&#92;"}
    return text_of(value).translate(str.maketrans(entities))


_FILTERS: dict[str, Callable[..., Any]] = {
    "default": _default,
    "d": _default,
    "dump": stringify,
    "escape": _escape,
    "e": _escape,
    "float": float,
    "indent": _indent,
    "int": lambda value: int(float(value)),
    "join": _join,
    "length": lambda value: len(value or ""),
    "load": json.loads,
    "replace": lambda text, old, new, most=-1: text_of(text).replace(text_of(old), text_of(new), most),
    "reverse": lambda value: value[::-1],
    "round": _round,
    "safe": text_of,
    "sort": lambda items: sorted(items, key=lambda item: item.lower() if isinstance(item, str) else item),
    "string": text_of,
    "title": lambda text: " ".join(word.capitalize() for word in text_of(text).split(" ")),
    "truncate": _truncate,
    "urlencode": lambda value: quote(text_of(value), safe="!*'()"),
}
_OPERATORS: dict[str, Callable[..., Any]] = {
    "_truthy": _truthy,
    "_equal": _equal,
    "_pairs": lambda value: list(value.items()) if isinstance(value, dict) else value or [],
    "_items": lambda value: [] if isinstance(value, dict) else value or [],
}


class _Environment(LimitedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        if attribute == "length" and isinstance(obj, list | str):
            return len(obj)
        if isinstance(obj, dict | list | str):  # Python's methods are not JavaScript's.
            return obj.get(attribute, self.undefined()) if isinstance(obj, dict) else self.undefined()
        return super().getattr(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        if isinstance(argument, str):
            return self.getattr(obj, argument)
        return self.undefined() if argument < 0 else super().getitem(obj, argument)


class _AsJavaScript(NodeTransformer):
    def generic_visit(self, node: nodes.Node, *arguments: Any, **named: Any) -> nodes.Node:
        node = super().generic_visit(node, *arguments, **named)
        match node:
            case nodes.If() | nodes.CondExpr():
                node.test = through("_truthy", _condition(node.test))
            case nodes.Not():
                node.node = through("_truthy", _condition(node.node))
            case nodes.For(test=None):
                node.iter = through("_pairs" if isinstance(node.target, nodes.Tuple) else "_items", node.iter)
            case nodes.Compare(ops=[nodes.Operand(op="eq" | "ne" as operator, expr=other)]):
                equal = through("_equal", node.expr, other)
                return equal if operator == "eq" else nodes.Not(equal)
            case nodes.Concat():
                node.nodes = [through("string", each) for each in node.nodes]
            case nodes.Mul():
                node.left, node.right = through("float", node.left), through("float", node.right)
            case nodes.Filter(name=name) if name not in (*_FILTERS, *_SAME_FILTERS):
                raise NunjucksError(f"the filter `{name}` has no counterpart here")
            case nodes.Test(name=name) if name not in _SAME_TESTS:
                raise NunjucksError(f"the test `is {name}` has no counterpart here")
            case nodes.Filter() | nodes.Test() | nodes.Compare() | nodes.Call(node=nodes.Name(name="range")):
                pass
            case _ if not isinstance(node, _SAME_NODES):
                raise NunjucksError(f"line {node.lineno} of the template uses a JavaScript method, a macro or a file")
        return node


def _condition(node: nodes.Node) -> nodes.Node:
    if isinstance(node, nodes.And | nodes.Or):
        node.left, node.right = (through("_truthy", _condition(each)) for each in (node.left, node.right))
    return node


@cache
def _environment(newline: str) -> _Environment:
    options = {"undefined": ChainableUndefined, "keep_trailing_newline": True, "newline_sequence": newline}
    return _Environment(_FILTERS | _OPERATORS, finalize=text_of, **options)


@lru_cache(maxsize=1024)
def _compile(source: str) -> tuple[Template, frozenset[str]]:
    environment = _environment("\r\n" if "\r\n" in source else "\n")
    try:
        tree = environment.parse(re.sub(r"(\{%-?\s*)elseif\b", r"\1elif", source))
        _AsJavaScript().visit(tree).set_environment(environment)
        functions = ["range"] if tree.find(nodes.Call) else []
        names = meta.find_undeclared_variables(tree) - {*functions, "null"}
        return environment.from_tree(tree, functions), frozenset(names)
    except TemplateSyntaxError as error:
        raise NunjucksError(f"line {error.lineno} of the template: {error.message}") from None
    except (RecursionError, SyntaxError):
        raise NunjucksError("the template is nested too deeply") from None


def names_in(source: str) -> frozenset[str]:
    """The variables that it reads."""
    return _compile(source)[1] if _TAG.search(source) else frozenset()


def render(source: str, variables: Mapping[str, Any]) -> str:
    if not _TAG.search(source):
        return source
    template, names = _compile(source)
    if special := names & {"env", "_conversation"} - variables.keys():
        raise NunjucksError(f"a template here cannot read `{min(special)}`")
    try:
        with limited():
            return template.render(variables)
    except Exception as error:
        raise NunjucksError(f"its template cannot be rendered here: {error}") from None
