"""A live line on standard error, when that is a terminal."""

import sys
from typing import Self

from bakeoff_core import wording
from bakeoff_core.spec.reasons import Reason
from bakeoff_core.spec.scorecard import Progress, Scorecard
from bakeoff_views.report.blocks import printable


class ProgressDisplay:
    """`with ProgressDisplay(name) as display:`, then `display.update(card.progress, note)` or `display.show(card)`."""

    def __init__(self, title: str) -> None:
        self.visible = sys.stderr.isatty()
        if not self.visible:
            return
        from rich import progress
        from rich.console import Console
        from rich.table import Column

        self._bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False, table_column=Column(max_width=24, no_wrap=True)),
            progress.BarColumn(bar_width=16),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.fields[note]}", markup=False, table_column=Column(ratio=1, no_wrap=True)),
            console=Console(stderr=True),
            transient=True,
            expand=True,
            refresh_per_second=5,
        )
        self._task = self._bar.add_task(printable(title), total=None, note="")

    def __enter__(self) -> Self:
        if self.visible:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self.visible:
            self._bar.stop()

    def update(self, progress: Progress, note: str | None = None) -> None:
        if self.visible:
            self._bar.update(self._task, completed=progress.done, total=progress.planned or None)
            if note is not None:
                self._bar.update(self._task, note=printable(" ".join(note.split())))

    def show(self, card: Scorecard) -> None:
        faults = sum(result.errors + result.missing for result in card.results)
        notes = [
            f"{faults:,} failed" if faults else "",
            wording.count(card.spent.calls, "call") if card.spent.calls else "",
            wording.dollars(card.spent.usd) if card.spent.usd else "",
            f"best: {card.best}" if card.best else "",
            card.message if card.reason == Reason.COLLECTING_TRAFFIC else "",
        ]
        self.update(card.progress, ", ".join(filter(None, notes)) if card.progress.done else card.message)
