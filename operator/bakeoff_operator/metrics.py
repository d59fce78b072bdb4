"""/metrics, read from the latest scorecards at each scrape. So a series is gone as soon as its Experiment is."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple, get_args

from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from bakeoff_core.resources import Scorecard
from bakeoff_core.resources.base import Json
from bakeoff_core.resources.scorecard import RunPhase, TrialPhase, Verdict
from bakeoff_core.resources.status import QuestionAgreement
from bakeoff_operator.kube import Key

MOST_TRIALS = 10  # Of each Experiment, beside its baseline and its gate's candidate.

_HELP = {
    "experiment_phase": "1 for the phase that the Experiment is in.",
    "experiment_verdict": "1 for the gate's verdict.",
    "experiment_ready": "1 if it finished, and passed any gate.",
    "experiment_run": "The number of the run that is shown.",
    "experiment_outputs": "Outputs that are done, planned, evaluated, reused, or saved by racing.",
    "experiment_spent": "What the run has spent, in usd, calls and tokens. An unknown price gives no usd.",
    "experiment_budget": "The cap on what the run may spend.",
    "experiment_trials": "Trials in each phase.",
    "experiment_faults": "Outputs that are errors, missing or truncated.",
    "experiment_best_score": "The best Trial's mean, on the metric that ranks them.",
    "trial_score": "A leading Trial's mean on a metric, and the low and high ends of its 95% interval.",
    "trial_latency_seconds": "The time that a leading Trial takes for a case.",
    "judge_ready": "1 if the Judge may be used.",
    "judge_kappa": "Cohen's kappa against people's labels, with its 95% interval.",
    "judge_accuracy": "The share of verdicts that equal the label, with its 95% interval.",
    "operator_queue_depth": "Objects that wait for a pass.",
    "operator_last_resync_timestamp_seconds": "When every Experiment and Judge was last listed.",
    "operator_passes_total": "Passes over an Experiment or a Judge.",
    "operator_pass_errors_total": "Passes that failed.",
    "operator_pass_seconds_total": "Time spent in passes.",
    "operator_runner_requests_total": "Runners' messages that were answered.",
}
_BOUNDS = ("mean", "low", "high")


class Sample(NamedTuple):
    name: str
    value: float | None
    labels: Mapping[str, str] = {}


def of_experiment(key: Key, card: Scorecard, budget: Json) -> Iterator[Sample]:
    def sample(name: str, value: float | None, **labels: str) -> Sample:
        return Sample(name, value, {"namespace": key.namespace, "experiment": key.name, **labels})

    yield from (sample("experiment_phase", card.phase == each, phase=each) for each in get_args(RunPhase))
    yield from (sample("experiment_verdict", card.verdict == each, verdict=each) for each in get_args(Verdict))
    yield sample("experiment_ready", card.ready)
    yield sample("experiment_run", card.run)
    outputs = card.progress.filled() | {"evaluated": card.spent.evaluated, "reused": card.spent.reused}
    yield from (sample("experiment_outputs", count, state=state) for state, count in outputs.items())
    for unit in ("usd", "calls", "tokens"):
        yield sample("experiment_spent", getattr(card.spent, unit), unit=unit)
        yield sample("experiment_budget", budget.get(unit), unit=unit)
    for phase in get_args(TrialPhase):
        yield sample("experiment_trials", sum(result.phase == phase for result in card.results), phase=phase)
    for kind in ("errors", "missing", "truncated"):
        yield sample("experiment_faults", sum(getattr(result, kind) for result in card.results), kind=kind)
    if (best := card.result(card.best)) and card.ranked_by in best.metrics:
        yield sample("experiment_best_score", best.metrics[card.ranked_by].mean)
    always = (card.baseline, card.gate and card.gate.candidate)
    for result in (each for place, each in enumerate(card.results) if place < MOST_TRIALS or each.name in always):
        trial = {"trial": result.name, "variant": result.variant}
        # The parts of a `fields` check are named by the data, so their number has no bound.
        for name, metric in ((name, metric) for name, metric in result.metrics.items() if "." not in name):
            yield from (sample("trial_score", getattr(metric, end), metric=name, bound=end, **trial) for end in _BOUNDS)
        if latency := result.metrics.get("latency"):
            yield sample("trial_latency_seconds", latency.p50, percentile="50", **trial)
            yield sample("trial_latency_seconds", latency.p95, percentile="95", **trial)


def of_judge(key: Key, ready: bool, questions: Iterable[QuestionAgreement]) -> Iterator[Sample]:
    judge = {"namespace": key.namespace, "judge": key.name}
    yield Sample("judge_ready", ready, judge)
    for question in questions:
        for end in _BOUNDS:
            labels = judge | {"question": question.name, "bound": end}
            yield Sample("judge_kappa", getattr(question.kappa, end), labels)
            yield Sample("judge_accuracy", getattr(question.accuracy, end), labels)


class Board(Collector):
    def __init__(self, samples: Callable[[], Iterable[Sample]]) -> None:
        self._samples = samples

    def collect(self) -> Iterable[Metric]:
        families = {
            name: Metric(f"bakeoff_{name.removesuffix('_total')}", text, "counter" if "_total" in name else "gauge")
            for name, text in _HELP.items()
        }
        for name, value, labels in self._samples():
            if value is not None:
                families[name].add_sample(f"bakeoff_{name}", dict(labels), float(value))
        return families.values()
