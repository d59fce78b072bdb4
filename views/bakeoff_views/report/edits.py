"""Settings and prompts that were changed, each as a line or a patch."""

import difflib
import json
from collections.abc import Iterable, Iterator
from typing import Any

from bakeoff_core import wording
from bakeoff_views.report.blocks import Block, Bullets, Heading, Patch

_MOST_PATCH_LINES = 60


def blocks(edits: Iterable[tuple[str, Any, Any]], *, full: bool = False) -> Iterator[Block]:
    """Each edit is a path, its value before, and its value after."""
    lines = []
    patches: list[Block] = []
    for path, before, after in edits:
        if _is_short(before) and _is_short(after):
            lines.append(f"{path}: {_inline(before)} -> {_inline(after)}")
        else:
            patches += [Heading(path, level=3), _patch(before, after, full=full)]
    if lines:
        yield Bullets(lines)
    yield from patches


def _is_short(value: Any) -> bool:
    text = wording.as_text(value)
    return len(text) <= 30 and "\n" not in text


def _inline(value: Any) -> str:
    return "unset" if value is None else json.dumps(value, ensure_ascii=False)


def _patch(before: Any, after: Any, *, full: bool) -> Patch:
    def lines(value: Any) -> list[str]:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=1)
        return [] if value is None else text.split("\n")

    found = list(difflib.unified_diff(lines(before), lines(after), n=2, lineterm=""))[3:]
    longest, most = (None, None) if full else (2000, _MOST_PATCH_LINES)
    shown = [" ..." if line.startswith("@@") else wording.clipped(line, longest) for line in found[:most]]
    if len(found) > len(shown):
        shown.append(f" ... and {len(found) - len(shown):,} more lines")
    return Patch(shown)
