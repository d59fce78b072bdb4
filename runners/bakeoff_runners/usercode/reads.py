"""What user code has read, as a part of what produced its outputs, and whether that is still as it was."""

import os
from contextlib import suppress
from pathlib import Path

from bakeoff_core.digests import digest
from bakeoff_core.records.stored import WRITTEN
from bakeoff_runners.usercode.messages import Touched
from bakeoff_runners.usercode.project_files import file_digest
from bakeoff_runners.usercode.variables import counts, variable_digest

# Before the name of a file that the code reads and writes. Its digest is of the file without the code's own changes.
AS_FOUND = "$/"


def as_found(name: str, now: str, folder: Path) -> str:
    """If the file is as a run left it, the digest that it had before the code changed it. Otherwise `now`."""
    with suppress(OSError, ValueError):
        left, found = _note_of(name, folder).read_text().split()
        if left == now:
            return found
    return now


def _note_of(name: str, folder: Path) -> Path:
    return folder / ".bakeoff" / "written" / digest(name)


class Project:
    """What all of a runner's processes did to the files. One that a process writes may be another's cache."""

    def __init__(self, folder: Path) -> None:
        self.variables = dict(os.environ)  # As they were before any user code could set one.
        self.found: dict[str, str] = {}
        self.written: set[str] = set()
        self.left_by_a_run: set[str] = set()
        self.changes = 0  # Goes up when the above change.
        self._folder = folder
        self._replaced: set[str] = set()

    def note(self, touched: Touched) -> None:
        name, use, content = touched
        self.changes += 1
        if use in ("edit", "replace"):
            self.written.add(name)
            if use == "replace":
                self._replaced.add(name)
        elif name not in self.found and name not in self._replaced:
            self.found[name] = as_found(name, content, self._folder)
            if self.found[name] != content:
                self.left_by_a_run.add(name)

    def note_how_files_are_left(self) -> None:
        for name in self.written & self.found.keys():
            if (left := file_digest(name, self._folder)) != self.found[name]:
                with suppress(OSError):  # Without the note, the next run only pays again.
                    note = _note_of(name, self._folder)
                    note.parent.mkdir(parents=True, exist_ok=True)
                    note.write_text(f"{left} {self.found[name]}")


class Reads:
    """What one process has read."""

    def __init__(self, project: Project) -> None:
        self._project, self._changes = project, 0
        self._variables: dict[str, str] = {}
        self._files: dict[str, str] = {}
        self._opened: set[str] = set()  # Not those that it only looked for, as it may for a log.
        self._current: dict[str, str] = {}

    def note(self, touched: Touched) -> None:
        name, use, content = touched
        if use == "variable":
            if counts(name):
                self._variables[f"${name}"] = variable_digest(name, self._project.variables)
                self._changes = -1
            return
        self._project.note(touched)
        if content:
            self._files[name] = content
        if use == "read":
            self._opened.add(name)

    @property
    def current(self) -> dict[str, str]:
        """Many cases share this mapping, so it must not be edited."""
        project = self._project
        if self._changes != project.changes:
            self._changes = project.changes
            self._current = self._variables | self._files | dict.fromkeys(project.written & self._files.keys(), WRITTEN)
            for name in self._opened & project.found.keys():
                if name in project.written or name in project.left_by_a_run:
                    self._current[AS_FOUND + name] = project.found[name]
        return self._current
