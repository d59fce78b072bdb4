"""Reports as GitHub-flavoured Markdown."""

import re
from collections.abc import Iterable, Sequence

from bakeoff_core.spec.scorecard import Scorecard
from bakeoff_views.report import scorecard
from bakeoff_views.report.blocks import Block, Bullets, Fields, Heading, Paragraph, Patch, Table, printable

# A plain code span is kept, as it is inert. Brackets and underscores are escaped only where they could mean something.
_MARKUP = re.compile(
    r"(?P<code>(?<![`\\])`[\w .:=/-]+`(?!`))|[\\`*<|~&#]|[$@](?!\d)|\](?=[(\[:])|(?<![^\W_])_|_(?![^\W_])"
    r"|:(?=//)|(?<=www)\."
)
_BLOCK_START = re.compile(r"^(\d*)([-+>=\[]|(?<=\d)[.)](?= |$))")


def render(card: Scorecard) -> str:
    """results.md."""
    return draw(scorecard.blocks(card))


def draw(blocks: Iterable[Block]) -> str:
    return "\n\n".join(map(_block, blocks)) + "\n"


def _inline(text: str) -> str:
    return _MARKUP.sub(lambda match: match["code"] or f"\\{match[0]}", " ".join(printable(text).split()))


def _line(text: str) -> str:
    return _BLOCK_START.sub(r"\1\\\2", _inline(text))


def _row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _block(block: Block) -> str:
    match block:
        case Heading(text, level):
            return f"{'#' * level} {_inline(text)}"
        case Paragraph(text, tone):
            return _line(text) if tone in ("plain", "quiet") else f"**{_inline(text)}**"
        case Bullets(items):
            return "\n".join(f"- {_line(item)}" for item in items)
        case Fields(items):
            return "\n".join(f"- {_line(label)}: {_inline(text)}" for label, text in items)
        case Table() if any(block.notes):
            return _block(block.with_notes_as_a_column())
        case Table(header, rows, prose):
            rule = _row([":--" if place in prose else "--:" for place in range(len(header))])
            first, *rest = (_row([_inline(cell) for cell in row]) for row in (header, *rows))
            return "\n".join([first, rule, *rest])
        case Patch(lines):
            text = printable("\n".join(lines))
            fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 3)
            return f"{fence}diff\n{text}\n{fence}"
