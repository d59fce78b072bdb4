"""Writes crds/ under the current folder."""

from pathlib import Path

from bakeoff_core.crds import files

folder = Path("crds")
folder.mkdir(exist_ok=True)
for name, text in files().items():
    (folder / name).write_text(text, encoding="utf-8")
