"""Draws a report in a terminal. All text goes through `_text`, so none of it is markup or an escape sequence."""

import sys
from collections.abc import Iterable, Sequence

from msgspec.structs import replace
from rich import box
from rich.cells import cell_len
from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.segment import Segment, Segments
from rich.table import Table as Grid
from rich.text import Text

from bakeoff_views.report.blocks import Block, Bullets, Fields, Heading, Paragraph, Patch, Table, printable

_WIDEST = 120
_NARROWEST_PROSE = 12
_TONES = {"plain": "", "good": "bold green", "bad": "bold red", "unsure": "bold yellow", "quiet": "dim"}
_SIGNS = {"+": "green", "-": "red"}
_UNDERLINED = box.Box("    \n    \n -- \n    \n    \n    \n    \n    \n", ascii=True)


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # Rich would exit with 1, which is a verdict here.


def draw(blocks: Iterable[Block]) -> None:
    console = _Console(file=sys.stdout, highlight=False)
    console.width = min(console.width, _WIDEST)
    previous: Block | None = None
    for block in blocks:
        introduces = isinstance(previous, Heading) or (isinstance(previous, Paragraph) and isinstance(block, Bullets))
        attached = introduces and not isinstance(block, Heading)
        if previous and not attached:
            console.line()
        for line in console.render_lines(_renderable(block, console.width), pad=False):
            while line and not line[-1].text.strip():
                line.pop()
            trimmed = [*line[:-1], *(Segment(last.text.rstrip(), last.style) for last in line[-1:])]
            console.print(Segments([*trimmed, Segment.line()]), end="")
        previous = block


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style, overflow="fold", tab_size=4)


def _renderable(block: Block, width: int) -> RenderableType:
    match block:
        case Heading(text, level):
            return _text(text, "bold underline" if level == 1 else "bold")
        case Paragraph(text, tone):
            return _text(text, _TONES[tone])
        case Bullets(items):
            return _labelled([("-", item) for item in items], gap=1)
        case Fields(items):
            return _labelled([(f"  {label}", text) for label, text in items], gap=2)
        case Patch(lines):
            return Group(*(_text(line, _SIGNS.get(line[:1], "dim")) for line in lines))
        case Table():
            return (_noted_table if any(block.notes) else _table)(_narrowed(block, width), width)


def _widths(table: Table) -> list[int]:
    columns = zip(table.header, *table.rows, strict=True)
    return [max(cell_len(line) for cell in column for line in cell.split("\n")) for column in columns]


def _narrowed(table: Table, width: int) -> Table:
    """A title such as fixed/broke takes two lines before any row does."""
    if sum(size + 2 for size in _widths(table)) - 2 <= width:
        return table
    return replace(table, header=[title.replace("/", "/\n") for title in table.header])


def _labelled(items: Iterable[tuple[str, str]], gap: int) -> Grid:
    grid = Grid.grid(padding=(0, gap, 0, 0))
    grid.add_column(max_width=24)
    grid.add_column()
    for label, text in items:
        grid.add_row(_text(label, "dim"), _text(text))
    return grid


def _table(table: Table, width: int) -> Grid:
    """Names wrap before figures do. A figure is never cut."""
    widths = _widths(table)
    needed = sum(min(size, _NARROWEST_PROSE) if at in table.prose else size for at, size in enumerate(widths))
    roomy = needed + 2 * len(widths) <= width
    grid = Grid(box=_UNDERLINED, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0), header_style="")
    for place, title in enumerate(table.header):
        prose = place in table.prose
        grid.add_column(_text(title, "dim"), justify="left" if prose else "right", no_wrap=roomy and not prose)
    for row in table.rows:
        grid.add_row(*map(_text, row))
    return grid


def _noted_table(table: Table, width: int) -> Group:
    """Rich has no cell that spans columns, so each row is a grid of its own, with its note under it."""
    widths = _widths(table)
    figures = sum(size + 2 for size in widths[1:])
    widths[0] = max(min(widths[0], width - figures), _NARROWEST_PROSE)

    def line(cells: Sequence[str], style: str = "") -> Grid:
        grid = Grid.grid()
        for place, size in enumerate(widths):
            grid.add_column(width=size + 2 * bool(place), justify="right" if place else "left")
        grid.add_row(*(_text(cell, style) for cell in cells))
        return grid

    lines: list[RenderableType] = [line(table.header, "dim"), _text("-" * min(widths[0] + figures, width))]
    for row, note in zip(table.rows, table.notes, strict=True):
        lines += [line(row), *([Padding(_text(note, "dim"), (0, 0, 0, 2))] if note else [])]
    return Group(*lines)
