"""The files that a promptfoo config names: data is read in, and functions are named for a run to call."""

import glob
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bakeoff.importing.conversion import Unconvertible
from bakeoff.importing.documents import map_texts, parse_yaml, read_text
from bakeoff.importing.scripts import steps_of
from bakeoff_core.spec.base import Json

DATA = (".json", ".yaml", ".yml")
CODE = (".js", ".cjs", ".mjs", ".ts", ".py", ".rb", ".sh", ".go")
_NOT_TEXT = (".pdf", ".bmp", ".tiff", ".svg", ".heic", ".avif", ".mp3", ".wav", ".m4a", ".ogg", ".mp4", ".webm", ".mov")


def is_python(reference: Any) -> bool:
    return isinstance(reference, str) and (reference.endswith(".py") or ".py:" in reference) and "\n" not in reference


@dataclass(frozen=True)
class Files:
    folder: Path  # The config's.
    destination: Path  # The manifest's.
    may_run_code: bool = False

    def named(self, reference: str) -> list[Path]:
        pattern = reference.removeprefix("file://")
        matches = sorted(glob.glob(pattern, root_dir=self.folder, recursive=True))  # noqa: PTH207 - It may be absolute.
        return [self.folder / name for name in matches or [pattern]]

    def text(self, reference: str) -> str:
        path = self.folder / reference.removeprefix("file://")
        if path.suffix.partition(":")[0].lower() in (*CODE, *_NOT_TEXT) or "*" in reference:
            raise Unconvertible(f"{reference[:80]} is not one text, JSON or YAML file")
        return read_text(path).strip()

    def value(self, reference: str) -> Any:
        if not reference.endswith(DATA):
            return self.text(reference)
        return parse_yaml(read_text(self.folder / reference.removeprefix("file://")), reference)

    def read_in(self, value: Any) -> Any:
        """With each file:// text replaced by what that file holds."""
        return map_texts(value, lambda text: self.value(text) if text.startswith("file://") else text)

    def path(self, reference: str) -> str:
        """From the manifest's folder."""
        path = self.folder / reference.removeprefix("file://")
        if not path.is_file():
            raise Unconvertible(f"there is no file {path}")
        return Path(os.path.relpath(path.resolve(), self.destination.resolve())).as_posix()

    def function(self, reference: str, default: str) -> str:
        """As FILE:NAME."""
        stem, _, name = reference.rpartition(".py")
        return f"{self.path(stem + '.py')}:{name.removeprefix(':') or default}"

    def source(self, function: str) -> str:
        return read_text(self.destination / function.rpartition(":")[0])

    def transforms(self, code: Any) -> list[Json]:
        if not code:
            return []
        if is_python(code) and code.startswith("file://"):
            return [{"function": self.function(code, "get_transform")}]
        if (steps := steps_of(str(code), "output")) is None:
            raise Unconvertible("its `transform` is JavaScript that does more than pick a part; write it in Python")
        return [{"steps": steps}]
