"""What a report shows of a run. Text, Markdown, a notebook and the page all draw this, and decide nothing again."""

from collections.abc import Sequence

from msgspec import Struct

from bakeoff_core import wording
from bakeoff_core.spec.reasons import Phase
from bakeoff_core.spec.scorecard import Difference, MetricResult, Scorecard, SliceResult, TrialResult
from bakeoff_views.report import headline
from bakeoff_views.report.headline import Win
from bakeoff_views.report.trials import MOST_TRIALS


class Standing(Struct, frozen=True):
    """A row of the leaderboard, on the metric that ranks the Trials."""

    result: TrialResult
    marks: list[str]
    estimate: MetricResult | None
    gap: Difference | None


class Report:
    def __init__(self, card: Scorecard, only: Sequence[str] | None = None) -> None:
        """With `only`, it holds just the Trials of those names."""
        self.card = card
        self.chosen = [result for result in card.results if only is None or result.name in only]
        self.measured = [result for result in self.chosen if result.metrics]
        first = self._leading(MOST_TRIALS)
        # Means of different cases do not belong in one column, where no interval or note would warn of it.
        alike = [each for each in first if each.split == first[0].split and each.phase != Phase.PRUNED]
        self.comparable = alike if alike and not only else first
        win, self._tied = headline.win_of(card), headline.tied(card)
        self.winner = None if win is Win.NONE else card.best
        self.tag = "best" if win is Win.CLEAR else "first"  # What the winner may be called, given the headline.

    def standings(self, most: int) -> list[Standing]:
        rows = []
        for result in self._leading(most):
            found = result.metrics.get(self.card.ranked_by or "")
            rows.append(Standing(result, self._marks(result), found, found.vs_baseline if found else None))
        return rows

    def leaderboards(self, rows: list[Standing]) -> dict[str, list[Standing]]:
        """Trials that were measured on the same cases, under a title that says which."""
        dataset = self.card.dataset
        titles = {
            None: "Ranking",
            "holdout": f"On the holdout ({wording.count(dataset.holdout, 'case')} that the search never saw)",
            "search": f"On the search's {wording.count(dataset.cases - dataset.holdout, 'case')}",
        }
        boards = {title: [row for row in rows if row.result.split == split] for split, title in titles.items()}
        return {title: board for title, board in boards.items() if board}

    @property
    def focus(self) -> tuple[TrialResult, TrialResult | None]:
        """The Trial that a reader is deciding about, and the baseline if that was measured on the same cases."""
        card = self.card
        candidate = card.gate and card.gate.candidate

        def order(each: TrialResult) -> tuple[bool, ...]:
            unfinished = each.phase != Phase.SUCCEEDED
            return each.name != candidate, each.role != "contestant", unfinished, each.name == card.baseline

        focus, baseline = min(self.comparable, key=order), card.result(card.baseline)
        return focus, baseline if baseline and baseline is not focus and baseline.split == focus.split else None

    @property
    def slices(self) -> list[tuple[SliceResult, SliceResult | None]]:
        """Those of the Trial in focus, each column's worst first, with the baseline's."""
        if not self.comparable:
            return []
        focus, baseline = self.focus
        theirs = {(each.column, each.value): each for each in baseline.slices} if baseline else {}
        ordered = sorted(focus.slices, key=lambda each: (each.column, each.mean))
        return [(each, theirs.get((each.column, each.value))) for each in ordered]

    @property
    def skipped(self) -> str:
        """The share of outputs that racing saved."""
        progress = self.card.progress
        return f"{progress.saved / (progress.saved + progress.done):.0%}"

    def _leading(self, most: int) -> list[TrialResult]:
        """The first few, with the baseline and the gate's candidate wherever they stand."""
        needed = {self.card.baseline, self.card.gate and self.card.gate.candidate}
        return [result for place, result in enumerate(self.measured) if place < most or result.name in needed]

    def _marks(self, result: TrialResult) -> list[str]:
        holding = {
            "baseline": result.name == self.card.baseline,
            "anchor": result.role == "anchor",
            "earlier run": result.role == "earlierRun",
            "tied": result.name in self._tied,
            "breaks a rule": result.phase == Phase.SUCCEEDED and result.message,
        }
        return [mark for mark, holds in holding.items() if holds]
