"""What `bakeoff.run` returns."""

from pathlib import Path
from typing import TYPE_CHECKING, Self

from bakeoff import exporting
from bakeoff.readers import LocalReader
from bakeoff_core.errors import suggest
from bakeoff_core.queries.protocol import Filter
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.reasons import Phase
from bakeoff_core.spec.scorecard import Scorecard, TrialResult
from bakeoff_core.store import Store
from bakeoff_views.report import markdown, notebook, scorecard

if TYPE_CHECKING:
    from pandas import DataFrame


class Results(Scorecard):
    """The fields of results.json. It prints as the scorecard, and a notebook shows that with tables."""

    _store: str | Path

    @classmethod
    def of(cls, card: Scorecard, store: str | Path) -> Self:
        results = cls.model_validate(dict(card))
        results._store = store
        return results

    def __bool__(self) -> bool:
        return self.ready

    def assert_passed(self) -> None:
        """Raises AssertionError, with the scorecard, unless the run finished and passed its gate."""
        __tracebackhide__ = True  # pytest then shows the caller's line.
        if self.phase == Phase.SUCCEEDED and self.verdict is None:
            raise AssertionError(f"{self.experiment} has no `gate`, so there was nothing to pass.\n\n{self}")
        if not self.ready:
            outcome = self.verdict if self.phase == Phase.SUCCEEDED else self.phase
            raise AssertionError(f"{self.experiment} did not pass: {outcome}.\n\n{self}")

    def __getitem__(self, name: str) -> TrialResult:
        if result := self.result(name):
            return result
        raise KeyError(f"there is no Trial {name!r}. {suggest(name, (each.name for each in self.results))}")

    def cases(self) -> list[Json]:
        """A row for each Trial, case and repeat, with the columns of `bakeoff export`."""
        if not self.run:
            return []
        with Store(self._store) as store:
            sheet = exporting.results(LocalReader(store), f"{self.experiment}@{self.run}", Filter())
            return [row for page in sheet.pages for row in page]

    def to_frame(self, *, cases: bool = False) -> "DataFrame":
        """A pandas frame with a row for each Trial, best first, or else the rows of `cases()`."""
        try:
            from pandas import DataFrame
        except ImportError:
            raise ImportError("A data frame needs pandas: pip install pandas") from None
        if cases:
            return DataFrame(self.cases())
        return DataFrame(map(_row, self.results), index=[result.name for result in self.results])

    def __repr__(self) -> str:
        return markdown.render(self)

    __str__ = __repr__

    def _repr_html_(self) -> str:
        return notebook.draw(scorecard.blocks(self))


def _row(result: TrialResult) -> Json:
    row: Json = {"variant": result.variant, "phase": result.phase, "cases": result.cases, "missing": result.missing}
    for name, metric in result.metrics.items():
        column = f"metrics.{name}" if name in row else name
        row |= {column: metric.mean, f"{column}.low": metric.low, f"{column}.high": metric.high}
        if change := metric.vs_baseline:
            row |= {f"{column}.delta": change.delta, f"{column}.delta.low": change.low}
            row[f"{column}.delta.high"] = change.high
    return row | result.params
