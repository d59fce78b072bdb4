"""An Experiment's runs, as charts of its score, cost and time."""

from collections.abc import Iterator

from bakeoff_core import wording
from bakeoff_core.queries.protocol import PastRun, RunHistory, TrialFigure
from bakeoff_views.page.charts import Chart, Point, vertical_scale
from bakeoff_views.page.intervals import Scale

_COLOURS = 6


def leaders(past: PastRun) -> list[TrialFigure]:
    """Each variant's best Trial."""
    best = {trial.variant: trial for trial in reversed(past.trials)}
    return [trial for trial in past.trials if best[trial.variant] is trial]


def groups(history: RunHistory) -> dict[str, str]:
    """By variant: its colour. The variants of the latest runs come first."""
    variants = list({trial.variant: None for past in history.runs for trial in past.trials})[:_COLOURS]
    return {variant: f"series{place}" for place, variant in enumerate(variants)}


def charts(history: RunHistory) -> Iterator[Chart]:
    runs, colours = history.runs[::-1], groups(history)
    for field, metric, title in (
        ("mean", history.metric, history.metric),
        ("cost", "cost", "Cost per case"),
        ("latency", "latency", "Time per case"),
    ):
        points: list[Point] = []
        lines: dict[tuple[str, int], list[tuple[float, float]]] = {}
        # No line crosses a change to the data, the metrics or a Judge, as figures on its two sides are not alike.
        breaks = [at for at, past in enumerate(runs) if at and past.changes]
        for at, past in enumerate(runs):
            for trial in leaders(past):
                if (group := colours.get(trial.variant)) and (value := getattr(trial, field)) is not None:
                    x = at + (list(colours).index(trial.variant) - (len(colours) - 1) / 2) * 0.07
                    edited = ", ".join(dict.fromkeys(change.part for change in trial.changes))
                    hover = f"Run {past.run.number}, {trial.name}\n{metric} {wording.figure(metric, value)}"
                    hover += f"\nChanged: {edited}" if edited else ""
                    look = f"{group} {'edited' if edited else ''} {'' if trial.phase == 'Succeeded' else 'unfinished'}"
                    points.append(
                        Point(x, value, *((trial.low, trial.high) if field == "mean" else (None, None)), look, hover)
                    )
                    lines.setdefault((group, sum(each <= at for each in breaks)), []).append((x, value))
        if any(point.y for point in points) or (points and field == "mean"):
            x_scale = Scale.counting([str(past.run.number) for past in runs])
            drawn = [(group, line) for (group, _), line in lines.items()]
            legend = {group: variant for variant, group in colours.items()}
            yield Chart(
                "Run",
                title,
                x_scale,
                vertical_scale(metric, points),
                points,
                drawn,
                legend,
                [at - 0.5 for at in breaks],
            )
