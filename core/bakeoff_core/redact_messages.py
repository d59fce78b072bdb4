"""Takes a case's text out of a message that status, an Event or the scorecard will show."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import Any

# So many characters in common make a quotation. A shorter value counts where it stands whole.
_QUOTATION, _SHORTEST = 16, 4
# Words that a message ends by quoting, such as a judge's reply, which may retell the case.
_QUOTED_PROSE = re.compile(r"""(?<=: )('(?=[^']* )(\\.|[^'\\])*'|"(?=[^"]* )(\\.|[^"\\])*")(?=\.|$)""")


def unquoted(message: str, value: Any) -> str:
    """The message, without what it quotes of any text in this JSON value."""
    texts = list(texts_in(value))
    whole = "\0".join(texts)
    short = tuple({text for text in texts if _SHORTEST <= len(text) < _QUOTATION})
    quoted = {at for match in _QUOTED_PROSE.finditer(message) for at in range(*match.span())}
    for start in range(len(message)):
        window = message[start : start + _QUOTATION]
        if len(window) == _QUOTATION and window in whole:
            quoted.update(range(start, start + _QUOTATION))
        elif window.startswith(short):
            quoted.update(range(start, start + max(len(text) for text in short if window.startswith(text))))
    spans = groupby(range(len(message)), key=quoted.__contains__)
    return "".join("[left out]" if hidden else "".join(message[at] for at in span) for hidden, span in spans)


def texts_in(value: Any) -> Iterator[str]:
    """Every string in a JSON value."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_in(item)
