"""The project's files that user code reads. They are a part of what produced its outputs."""

import hashlib
from pathlib import Path

ABSENT = "absent"


def file_digest(name: str, folder: Path) -> str:
    """Of what this path, relative to the project's folder, holds now."""
    try:
        with (folder / name).open("rb") as file:
            return hashlib.file_digest(file, "blake2b").hexdigest()[:32]
    except OSError:
        return ABSENT
