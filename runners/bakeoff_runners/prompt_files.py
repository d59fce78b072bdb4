"""Reads the files that hold prompts."""

from pathlib import Path

from bakeoff_core.digests import digest
from bakeoff_core.records.evidence import Snapshot
from bakeoff_core.textfiles import MIB, decode, read_bytes

_LARGEST_PROMPT = 16 * MIB


def read_prompt_file(name: str, folder: Path) -> str:
    return decode(read_bytes(folder / name, _LARGEST_PROMPT), name)


def prompt_text(name: str, folder: Path, snapshot: Snapshot) -> str:
    """The text that the run began with. The first read puts it in the snapshot, with the digest of the same bytes."""
    if name not in snapshot.prompts:
        content = read_bytes(folder / name, _LARGEST_PROMPT)
        snapshot.prompts[name] = decode(content, name)
        snapshot.files[name] = digest(content)
    return snapshot.prompts[name]
