"""Reports as the plain HTML that a notebook shows."""

from collections.abc import Iterable
from html import escape

from bakeoff_views.report.blocks import Block, Bullets, Fields, Heading, Paragraph, Patch, Table, printable


def draw(blocks: Iterable[Block]) -> str:
    # These classes keep a notebook from reading the text between two dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(map(_html, blocks))}</div>'


def _html(block: Block) -> str:
    def tags(name: str, *texts: str) -> str:
        return "".join(f"<{name}>{escape(printable(text))}</{name}>" for text in texts)

    match block:
        case Heading(text, level):
            return tags(f"h{level + 2}", text)
        case Paragraph(text, tone):
            return tags("p", text) if tone in ("plain", "quiet") else f"<p>{tags('strong', text)}</p>"
        case Bullets(items):
            return f"<ul>{tags('li', *items)}</ul>"
        case Fields(items):
            return f"<dl>{''.join(tags('dt', label) + tags('dd', text) for label, text in items)}</dl>"
        case Table() if any(block.notes):
            return _html(block.with_notes_as_a_column())
        case Table(header, rows):
            body = "".join(f"<tr>{tags('td', *row)}</tr>" for row in rows)
            return f"<table><thead><tr>{tags('th', *header)}</tr></thead><tbody>{body}</tbody></table>"
        case Patch(lines):
            return tags("pre", "\n".join(lines))
