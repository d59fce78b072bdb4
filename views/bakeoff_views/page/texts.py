"""Users' and models' text as HTML that loads and runs nothing: prose, Markdown, JSON or code."""

import difflib
import json
import re
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import msgspec
import pygments
from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from markupsafe import Markup, escape
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name

from bakeoff_core import wording
from bakeoff_core.queries.protocol import EMPTY_IMAGE

_LONGEST_FORMATTED = 30_000  # Characters. A longer text is shown whole, as it was written.
_MOST_COMPARED = 2000  # Words, between the first and the last that differ.
_LEAST_ALIKE = 0.4  # With less in common, marks would cover everything and show nothing.
_FOLD_CHARACTERS, _FOLD_LINES = 900, 20

# Control characters, lone surrogates, and the two overrides that spell a text backwards. Other marks of direction are
# part of right-to-left writing, and act only inside their own element.
_UNREADABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202d\u202e\ud800-\udfff]")
# A model names the language of its code, and some of Pygments' hundreds of lexers can take very long on odd text.
_LANGUAGES = {"python", "py", "javascript", "js", "typescript", "ts", "json", "yaml", "sql", "bash", "sh", "go", "rust"}
_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')
_MARKDOWN = re.compile(r"^(#{1,6} |```|[-*] \S|1\. \S|> |\|.*\|$)|\*\*\w[^*\n]*\*\*|`[^`\n]+`", re.MULTILINE)
_OPERATOR = re.compile(r"(?<=[0-9A-Za-z)\]])\*+(?=[0-9A-Za-z(])")
_CODE = {
    "python": re.compile(r"^(def \w+\(|class \w+[(:]|import [\w.]+$|from [\w.]+ import )", re.MULTILINE),
    "javascript": re.compile(r"^(export )?(function \w+\(|const \w+ = )", re.MULTILINE),
    "sql": re.compile(r"\ASELECT\s.{0,2000}?\sFROM\s", re.DOTALL),
}
# A tag, an entity, a number, a word, or any other character, as each of Chinese and Japanese is.
_TOKEN = re.compile(r"(<[^>]*>|&#?\w+;|\d+(?:[.,]\d+)+|[^\s!-/:-@\[-`{-~\u3000-\u9fff]+|\S)")


class DrawnText(NamedTuple):
    kind: str  # image, empty, prose, markdown or code.
    html: Markup  # For an image, its data URI.
    source: str = ""  # As it was written, if formatting changed that.
    folds_at: int = 0  # Its length, if it is too long to show at first.


def readable(text: str) -> str:
    if text.isprintable():
        return text
    return _UNREADABLE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def formatted(value: Any) -> DrawnText:
    written = readable(wording.as_text(value))
    if written == EMPTY_IMAGE:
        return DrawnText("empty", Markup("(an image, left out)"))
    if wording.is_image(written):
        return DrawnText("image", Markup(written))
    if value is None or not written.strip():
        return DrawnText("empty", Markup("(empty)"))
    kind, html, shown = _drawn(written)
    is_long = len(shown) > _FOLD_CHARACTERS or shown.count("\n") > _FOLD_LINES
    changed = isinstance(value, str) and (kind == "markdown" or shown != written)
    return DrawnText(kind, Markup(html), written if changed else "", len(written) if is_long else 0)


def _drawn(text: str) -> tuple[str, str, str]:
    if indented := _indented_json(text):
        return "code", highlighted(indented, "json"), indented
    if len(text) <= _LONGEST_FORMATTED:
        if "```" not in text and (language := next((name for name, sign in _CODE.items() if sign.search(text)), None)):
            return "code", highlighted(text, language), text
        if _MARKDOWN.search(text):
            return "markdown", _markdown().render(text), text
    return "prose", escape(text), text


def _indented_json(text: str) -> str | None:
    """Its numbers and keys stay as they were written, and escaped letters become letters."""
    if not text.lstrip().startswith(("{", "[")):
        return None
    try:
        indented = msgspec.json.format(text, indent=2)
    except (msgspec.DecodeError, RecursionError):
        return None
    return readable(_JSON_STRING.sub(lambda found: json.dumps(json.loads(found[0]), ensure_ascii=False), indented))


def highlighted(code: str, language: str, _attributes: str = "") -> Markup:
    if language not in _LANGUAGES or len(code) > _LONGEST_FORMATTED:
        return escape(code)
    html = pygments.highlight(code, *_highlighter(language))
    return Markup(re.sub(r'<span class="[wpn]">([^<]*)</span>', r"\1", html))  # These have no colour.


@cache
def _highlighter(language: str) -> tuple[Any, Any]:
    return get_lexer_by_name(language, stripnl=False), HtmlFormatter(nowrap=True)


@cache
def _markdown() -> MarkdownIt:
    """HTML, links and images stay as they were written, so nothing is fetched and no address is hidden."""
    options = {"html": False, "breaks": True, "highlight": lambda *given: str(highlighted(*given))}
    parser = MarkdownIt("commonmark", options).enable(["table", "strikethrough"])
    parser.disable(["link", "image", "autolink", "reference", "entity", "lheading"])
    # Its headings are not the page's, and the policy allows no style attribute, as a table's alignment would need.
    tags = {"heading_open": '<p class="heading">', "heading_close": "</p>", "th_open": "<th>", "td_open": "<td>"}
    for rule, tag in tags.items():
        parser.add_render_rule(rule, lambda *_, tag=tag: tag)
    parser.add_render_rule("list_item_open", _list_item)
    parser.inline.ruler.before("emphasis", "operator", _operator)
    return parser


def _list_item(_renderer: Any, tokens: Sequence[Token], at: int, *_: Any) -> str:
    """With the number that was written. A browser would count on from the first, and hide a wrong one."""
    return f'<li value="{int(tokens[at].info)}">' if tokens[at].info else "<li>"


def _operator(state: StateInline, silent: bool) -> bool:
    """Stars inside a word or a sum stay. As emphasis, they would make 234 of 2*3*4."""
    if found := _OPERATOR.match(state.src, state.pos, state.posMax):
        state.pending += "" if silent else found[0]
        state.pos = found.end()
    return bool(found)


def compared(texts: Sequence[DrawnText | None]) -> list[DrawnText | None]:
    """Marks the words of each that the first lacks. With only two, it also marks the first's that the other lacks."""
    if len(texts) < 2:
        return list(texts)
    first, *others = texts
    marked = [first, *(_marked(each, first, "ins") for each in others)]
    if len(others) == 1:
        marked[0] = _marked(first, others[0], "del")
    return marked


def _marked(text: DrawnText | None, other: DrawnText | None, tag: str) -> DrawnText | None:
    if not (text and other) or text.html == other.html or {text.kind, other.kind} & {"image", "empty"}:
        return text
    parts = _TOKEN.split(str(text.html))
    places = [at for at in range(1, len(parts), 2) if parts[at][0] != "<"]
    theirs = [token for token in _TOKEN.findall(str(other.html)) if token[0] != "<"]
    for at in _differing([parts[at] for at in places], theirs):
        parts[places[at]] = f"<{tag}>{parts[places[at]]}</{tag}>"
    return text._replace(html=Markup(re.sub(f"</{tag}>( *)<{tag}>", r"\1", "".join(parts))))


def _differing(own: list[str], theirs: list[str]) -> list[int]:
    def shared(first: Sequence[str], second: Sequence[str]) -> int:
        unequal = (at for at, (one, other) in enumerate(zip(first, second, strict=False)) if one != other)
        return next(unequal, min(len(first), len(second)))

    start = shared(own, theirs)
    end = shared(own[start:][::-1], theirs[start:][::-1])
    middle, their_middle = own[start : len(own) - end], theirs[start : len(theirs) - end]
    if max(len(middle), len(their_middle)) > _MOST_COMPARED:
        return []
    changes = difflib.SequenceMatcher(None, middle, their_middle).get_opcodes()
    found = [start + at for change, low, high, _, _ in changes if change != "equal" for at in range(low, high)]
    return found if len(found) <= (1 - _LEAST_ALIKE) * len(own) else []
