"""A Jinja environment whose work is bounded. Rendering blocks the event loop, so no timeout or signal could stop it."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from time import thread_time
from typing import Any

from jinja2 import Environment, Template, TemplateRuntimeError, nodes
from jinja2.defaults import DEFAULT_NAMESPACE
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment, safe_range
from jinja2.visitor import NodeTransformer

FUNCTIONS = {**DEFAULT_NAMESPACE, "range": safe_range}
SECONDS = 0.5
MOST_STEPS = 200_000
MOST_CHARACTERS = 16_000_000
_MOST_BITS = 16_000
_ITEM = 16  # What an item of a list counts as, beside its text.
# One call of these can make a text of any size, by padding it or by repeating an argument all through it.
_PADDING = ("center", "ljust", "rjust", "zfill", "batch", "slice", "round", "to_bytes")
_REPEATING = ("indent", "tojson", "dump", "expandtabs")


class _Rendering:
    """What one rendering has used."""

    def __init__(self) -> None:
        self._steps = 0
        self._deadline = thread_time() + SECONDS  # Processor time, so that a busy machine fails no template.

    def step(self) -> None:
        self._steps += 1
        if self._steps > MOST_STEPS or thread_time() > self._deadline:
            raise TemplateRuntimeError(
                f"it was stopped, as a template may take at most {MOST_STEPS:,} steps and {SECONDS} s. "
                "Shorten its loops, or put the text in a column"
            )


_work: ContextVar[_Rendering] = ContextVar("work")


@contextmanager
def limited() -> Iterator[None]:
    """Render inside this."""
    token = _work.set(_Rendering())
    try:
        yield
    finally:
        _work.reset(token)


class LimitedEnvironment(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(("+", "*", "**", "%"))

    def __init__(self, filters: Mapping[str, Callable[..., Any]], **options: Any) -> None:
        super().__init__(**options)
        self.globals.clear()  # Or a column named `range` would go unseen.
        self.filters = {name: _limited_filter(name, each) for name, each in {**self.filters, **filters}.items()}
        self.filters |= {"_counted": _counted, "_checked": _checked}

    def from_tree(self, tree: nodes.Template, functions: Iterable[str]) -> Template:
        """It may call those of FUNCTIONS that are named."""
        offered = {name: FUNCTIONS[name] for name in functions}
        with limited():  # Jinja works out constants as it compiles.
            return self.from_string(_AddChecks().visit(tree).set_environment(self), offered)

    @staticmethod
    def concat(pieces: Iterable[str]) -> str:
        kept, length = [], 0
        for piece in pieces:
            length += len(piece)
            _require_room(length)
            kept.append(piece)
        return "".join(kept)

    def call(self, context: Context, function: Any, /, *arguments: Any, **named: Any) -> Any:
        given = [*arguments, *named.values()]
        name = getattr(function, "__name__", "")
        subject = getattr(getattr(function, "__wrapped__", function), "__self__", None)
        if name == "join" and isinstance(subject, str) and arguments:
            arguments = (list(arguments[0]), *arguments[1:])
            subject, given = arguments[0], [subject]
        _require_room(_growth(name, subject, given))
        return _checked(super().call(context, function, *arguments, **named))

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if isinstance(left, int) and isinstance(right, int):
            if operator == "**" and (left.bit_length() - 1) * right > _MOST_BITS:
                raise _number_too_large()
        elif operator == "*":
            for repeated, times in ((left, right), (right, left)):
                if isinstance(repeated, Sequence) and isinstance(times, int):
                    _require_room(_size(repeated) * times)
        elif operator == "%":
            _require_room(_growth("format", left, right if isinstance(right, tuple) else [right]))
        return _checked(super().call_binop(context, operator, left, right))


class _AddChecks(NodeTransformer):
    """Counts the passes of each loop, and checks what is put together without a call."""

    def generic_visit(self, node: nodes.Node, *arguments: Any, **named: Any) -> nodes.Node:
        node = super().generic_visit(node, *arguments, **named)
        if isinstance(node, nodes.For):
            node.iter = through("_counted", node.iter)
        elif isinstance(node, nodes.Concat | nodes.List | nodes.Dict | nodes.Tuple):
            return node if getattr(node, "ctx", "load") != "load" else through("_checked", node)
        return node


def through(name: str, value: nodes.Node, *arguments: nodes.Node) -> nodes.Filter:
    """The expression `value | name(arguments)`."""
    return nodes.Filter(value, name, list(arguments), [], None, None, lineno=value.lineno)


def _counted(items: Iterable[Any]) -> Iterator[Any]:
    work = _work.get()
    for item in items:
        work.step()
        yield item


def _limited_filter(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def call(*arguments: Any, **named: Any) -> Any:
        at = 1 if isinstance(arguments[0], Environment | Context | nodes.EvalContext) else 0
        subject, rest = arguments[at], arguments[at + 1 :]
        if name == "join":
            subject = list(subject)
        _require_room(_growth(name, subject, [*rest, *named.values()]))
        return _checked(function(*arguments[:at], subject, *rest, **named))

    return call


def _growth(name: str, subject: Any, arguments: Sequence[Any]) -> int:
    """About how much a filter or a method would add to its subject."""
    numbers = [abs(each) for each in arguments if isinstance(each, int)]
    lengths = [len(each) for each in arguments if isinstance(each, str)]
    if name == "generate_lorem_ipsum":
        return (max(numbers, default=0) + 100) ** 2 * _ITEM * _ITEM
    if name in _PADDING:
        return max(numbers, default=0) * _ITEM
    if name in _REPEATING:
        places = subject.count("\n") + subject.count("\t") if isinstance(subject, str) else _size(subject) // _ITEM
        return (places + 1) * max(numbers + lengths, default=0)
    if name == "join" and isinstance(subject, list):
        return len(subject) * max(lengths, default=0)
    if name == "replace" and len(arguments) > 1:
        return str(subject).count(str(arguments[0])) * len(str(arguments[1]))
    if name in ("format", "format_map") and isinstance(subject, str):
        widths = re.findall(r"(?:%|\{[^{}:]*:)[^\w{}]?[-+ #<>=^.]*(\d{1,18})", subject)
        return sum(map(int, widths)) + (sum(numbers) if re.search(r"%[-.]?\*|:[<>^.]?\{", subject) else 0)
    return 0


def _size(value: Any) -> int:
    if isinstance(value, str | bytes):
        return len(value)
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if not isinstance(value, list | tuple):
        return 0
    _work.get().step()
    return sum(map(_size, value)) + len(value) * _ITEM


def _checked(value: Any) -> Any:
    _work.get().step()
    if isinstance(value, int) and value.bit_length() > _MOST_BITS:
        raise _number_too_large()
    _require_room(_size(value))
    return value


def _require_room(characters: int) -> None:
    if characters > MOST_CHARACTERS:
        raise TemplateRuntimeError(f"it was stopped, as a template may build at most {MOST_CHARACTERS:,} characters")


def _number_too_large() -> TemplateRuntimeError:
    return TemplateRuntimeError(f"it was stopped, as a template's numbers may have at most {_MOST_BITS:,} bits")
