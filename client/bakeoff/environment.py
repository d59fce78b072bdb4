"""Variables from .env files."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bakeoff_core.textfiles import MIB, decode, read_bytes


@contextmanager
def dotenv_applied(folder: Path) -> Iterator[None]:
    """Within the block, .env files fill in unset variables. This folder's file overrides the working directory's."""
    added: dict[str, str] = {}
    for path in (Path(".env"), folder / ".env"):
        if path.is_file():
            from dotenv import dotenv_values

            values = dotenv_values(stream=io.StringIO(decode(read_bytes(path, MIB), str(path)), newline=None))
            added |= {name: value for name, value in values.items() if value is not None and name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)
