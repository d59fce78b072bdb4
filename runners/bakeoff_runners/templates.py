"""Sandboxed Jinja over a case's columns. A template is rendered once, so data that looks like one stays text."""

import re
from collections.abc import Collection, Mapping
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import msgspec

from bakeoff_core.errors import InvalidInput, suggest
from bakeoff_llm.faults import VariantError

if TYPE_CHECKING:
    from jinja2 import Template as Compiled

    from bakeoff_runners.template_limits import LimitedEnvironment

_COLUMNS = "__columns__"
_PLAIN_FIELD = re.compile(r"\{\{ *([A-Za-z_]\w*) *\}\}")
_NOT_COLUMNS = {"case", "self", "true", "false", "none", "True", "False", "None", "not"}


def as_text(value: Any, indent: int = 0) -> str:
    """Text as it is, and anything else as JSON."""
    return value if isinstance(value, str) else _as_json(value, indent)


def _in_url(value: Any) -> str:
    text = as_text(value)
    return text.replace(".", "%2E") if text in (".", "..") else quote(text, safe="")


def _as_json(value: Any, indent: int = 0) -> str:
    return msgspec.json.format(msgspec.json.encode(value, enc_hook=_unusual), indent=indent).decode()


def _unusual(value: Any) -> Any:
    from jinja2 import Undefined

    # An undefined name raises its own error here. The rest are what filters such as `map` and `e` return.
    return str(value) if isinstance(value, str | Undefined) else list(value)


class Template:
    """Raises InvalidInput for bad syntax. `columns` are those that it names. With `url`, values are URL-encoded."""

    def __init__(self, source: str, *, url: bool = False) -> None:
        self.source = source
        self._show = _in_url if url else as_text
        # Most templates only fill in names, and need neither Jinja's import nor its time.
        parts = _PLAIN_FIELD.split(source)
        self._texts, self._names = parts[::2], parts[1::2]
        self._compiled: Compiled | None = None
        self.columns = frozenset(self._names)
        if self.columns & _NOT_COLUMNS or any(re.search(r"\{[{%#]|\{\Z|\r", text) for text in self._texts):
            self._compiled, self.columns = _compile(source, url)

    def value(self, columns: Mapping[str, Any]) -> Any:
        """As `render`, but a template that is one name and nothing else gives that cell, with its type."""
        if self._texts == ["", ""] and not self._compiled and self._names[0] in columns:
            return columns[self._names[0]]
        return self.render(columns)

    def render(self, columns: Mapping[str, Any]) -> str:
        """Raises VariantError if this case does not fit, as when it lacks a column or takes too much work."""
        if self._compiled:
            from bakeoff_runners.template_limits import limited

            try:
                with limited():
                    return self._compiled.render({"case": columns, **columns, _COLUMNS: columns})
            except Exception as error:
                raise VariantError(f"TemplateError: {error}") from None
        rendered = self._texts[0]
        for name, text in zip(self._names, self._texts[1:], strict=True):
            if name not in columns:
                raise VariantError(f"TemplateError: this case has no {name!r}")
            rendered += self._show(columns[name]) + text
        return rendered


def check_template(source: str, where: str, visible: Collection[str], hidden: Collection[str] = ()) -> None:
    """Raises InvalidInput unless the template names only visible columns, and names them in Jinja's way."""
    try:
        template = Template(source)
    except InvalidInput as error:
        raise InvalidInput(f"{where}: {error}") from None
    for name in sorted(template.columns):
        check_column(name, where, visible, hidden)
    outside_tags = re.sub(r"\{%-?\s*raw.*?endraw\s*-?%\}|\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}", "", source, flags=re.DOTALL)
    for braced in re.findall(r"\{([^{}]+)\}", outside_tags):
        if (name := braced.strip()) in visible or name in hidden:
            meant = name if name.isidentifier() else f'case["{name}"]'
            raise InvalidInput(f"{where}: {{{braced}}} would be sent as it is. Write {{{{ {meant} }}}} to fill it in.")


def check_column(name: str, where: str, visible: Collection[str], hidden: Collection[str] = ()) -> None:
    if name in visible:
        return
    if name in hidden:
        raise InvalidInput(
            f"{where}: the column {name!r} is hidden from variants, since it holds answers or a metric reads it. "
            "To show it too, copy it to another column."
        )
    raise InvalidInput(f"{where}: the dataset has no column {name!r}. {suggest(name, visible)}")


@cache
def _environment(url: bool) -> "LimitedEnvironment":
    from jinja2 import StrictUndefined, Undefined

    from bakeoff_runners.template_limits import LimitedEnvironment

    class KeysFirst(LimitedEnvironment):
        def getattr(self, obj: Any, attribute: str) -> Any:
            # `order.items` is the data's key, where it has one, and not the dict's method.
            return obj[attribute] if isinstance(obj, dict) and attribute in obj else super().getattr(obj, attribute)

    filters = {"tojson": _as_json}  # Jinja's own escapes for HTML.
    if url:
        filters["urlencode"] = as_text  # Or it would be encoded twice.

    def show(value: Any) -> str:
        if isinstance(value, Undefined):  # An unknown name raises here. `{{ x if false }}` gives nothing.
            return str(value)
        return _in_url(value) if url else as_text(value)

    return KeysFirst(filters, undefined=StrictUndefined, keep_trailing_newline=True, finalize=show)


@lru_cache(maxsize=1024)
def _compile(source: str, url: bool) -> tuple["Compiled", frozenset[str]]:
    from jinja2 import TemplateSyntaxError, meta, nodes

    from bakeoff_runners.template_limits import FUNCTIONS

    try:
        tree = _environment(url).parse(source)
        names = meta.find_undeclared_variables(tree)
        called = [call.node for call in tree.find_all(nodes.Call)]
        functions = {node.name for node in called if isinstance(node, nodes.Name)} & FUNCTIONS.keys()
        columns = names - functions - {"case"}
        for node in list(tree.find_all((nodes.Getitem, nodes.Getattr))) if "case" in names else ():
            assert isinstance(node, nodes.Getitem | nodes.Getattr)
            if isinstance(node.node, nodes.Name) and node.node.name == "case":
                node.node.name = _COLUMNS  # It still reaches every column when one of them is named `case`.
                if isinstance(node, nodes.Getattr) and not any(node is each for each in called):
                    columns.add(node.attr)
                elif isinstance(node, nodes.Getitem) and isinstance(node.arg, nodes.Const):
                    columns.add(str(node.arg.value))
        compiled = _environment(url).from_tree(tree, functions)
    except TemplateSyntaxError as error:
        raise InvalidInput(
            f"line {error.lineno} of the template: {(error.message or '').rstrip('.')}. Write a column with spaces in "
            'its name as {{ case["My column"] }}, and put literal braces between {% raw %} and {% endraw %}.'
        ) from None
    except (RecursionError, SyntaxError):
        raise InvalidInput("the template is nested too deeply.") from None
    except ValueError as error:
        raise InvalidInput(f"the template cannot be read: {error}.") from None
    return compiled, frozenset(columns)
