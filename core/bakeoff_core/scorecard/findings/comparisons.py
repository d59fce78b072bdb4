"""Findings on how far the table's comparisons go."""

from collections.abc import Iterator

from bakeoff_core import wording
from bakeoff_core.analysis import pairing
from bakeoff_core.analysis.state import RunState


def about_copies(run: RunState) -> Iterator[str]:
    assert run.layout
    if run.layout.copies and not run.layout.means_count_copies:
        yield (
            f"{run.layout.copies:,} of the {run.layout.size:,} rows repeat another's inputs. Each set of equal rows "
            "counts once in every mean."
        )


def about_the_holdout(run: RunState, earlier_turns: int) -> Iterator[str]:
    assert run.layout
    if earlier_turns:
        yield (
            f"Earlier searches tried {wording.count(earlier_turns, 'other candidate')} on this holdout, so its bounds "
            "are wider."
        )
    if run.layout.holdout_is_short:
        left = f"only {wording.count(len(run.layout.holdout), 'case')}" if run.layout.holdout else "no case"
        yield f"The holdout has {left}, as the others were tuned on or are worked examples. Add new cases."


def about_times(run: RunState) -> Iterator[str]:
    assert run.layout
    baseline, cases = run.baseline, run.layout.search
    if baseline is None or "latency" not in baseline.tally.metrics:
        return
    timed = [t for t in run.trials if t is not baseline and t.finished(cases) and "latency" in t.tally.metrics]
    if logged := [trial.name for trial in timed if trial.logged != baseline.logged]:
        yield (
            f"The times of {wording.some(logged)} and of {baseline.name} were not taken together: one side's are from "
            "a log or live traffic."
        )
    # Otherwise most runs that reuse an output would say so, about a figure that nothing there rests on.
    if run.objective in run.timed or run.timed != {"latency"}:
        apart = [trial.name for trial in timed if not pairing.timed_together(trial, baseline, cases).all()]
        if apart:
            yield (
                f"{wording.some(apart)} and {baseline.name} were timed in different runs on some cases, which are left "
                "out of comparisons that depend on time. Measure afresh to compare them all."
            )
