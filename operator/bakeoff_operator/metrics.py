"""/metrics, read from the latest scorecards at each scrape. So a series is gone as soon as its Experiment is."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import accumulate, islice, product
from typing import NamedTuple, get_args

from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from bakeoff_core.records.wire import LATENCY_BOUNDS, CallOutcome, Calls, Report, calls_to
from bakeoff_core.spec import Scorecard
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.gate import OF_A_CLASS
from bakeoff_core.spec.scorecard import MetricResult, RunPhase, TrialPhase, Verdict, own_measures
from bakeoff_core.spec.status import QuestionAgreement
from bakeoff_operator.kube.objects import Key

MOST_TRIALS = 10  # Of each Experiment, beside its baseline and its gate's candidate.
MOST_CLASSES = 20  # Of each metric, for the best Trial, the baseline and the candidate.
MOST_RUNNERS = 1024  # Of each Experiment. One that was killed never says that it has left.

_HELP = {
    "experiment_phase": "1 for the phase that the Experiment is in.",
    "experiment_verdict": "1 for the gate's verdict.",
    "experiment_ready": "1 if it finished, and passed any gate.",
    "experiment_run": "The number of the run that is shown.",
    "experiment_outputs": "Outputs that are done, planned, evaluated, reused, or saved by racing.",
    "experiment_spent": "What the run has spent, in usd (if prices are known), calls, tokens and (if capped) seconds.",
    "experiment_budget": "The cap on what the run may spend.",
    "experiment_trials": "Trials in each phase.",
    "experiment_faults": "Outputs that are errors, missing or truncated.",
    "experiment_best_score": "The best Trial's mean, on the metric that ranks them.",
    "trial_score": "A leading Trial's mean on a metric, and the low and high ends of its 95% interval.",
    "trial_class_score": "The precision, recall and F1 of a leading Trial's worst classes, with their 95% intervals.",
    "gate_rule_verdict": "1 for the verdict of each of the gate's rules, which are numbered from 1.",
    "gate_rule_value": "What a rule measured, its low and high bounds, and its threshold.",
    "trial_latency_seconds": "The time that a leading Trial takes for a case.",
    "trial_measure": "A measure that a leading Trial reports itself, for a case: its mean, p50 and p95.",
    "model_calls_total": "Attempts to reach a model, a tool's server or an http variant, by how they ended.",
    "model_latency_seconds": "The time that an answered attempt took.",
    "spend_usd_total": "Dollars that a namespace has ever spent on a model, for the calls whose price is known.",
    "spend_calls_total": "Requests that a namespace has ever sent to a model or a service, but for throttled ones.",
    "spend_tokens_total": "Input and output tokens that a namespace has ever used of a model.",
    "quota_cap": "What a SpendQuota allows in a period, in usd, calls and tokens.",
    "quota_used": "What is used of a SpendQuota in this period.",
    "quota_exhausted": "1 if a SpendQuota has no room for another call.",
    "quota_reset_timestamp_seconds": "When a SpendQuota's period ends.",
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
_HISTOGRAM = "model_latency_seconds"


class SeriesValue(NamedTuple):
    name: str
    value: float | None
    labels: Mapping[str, str] = {}
    suffix: str = ""  # Of a histogram's part.


class ModelCalls:
    """Adds up an Experiment's calls. A report holds its runner's totals, so one that comes twice adds nothing."""

    def __init__(self) -> None:
        self._totals: dict[str, Calls] = {}
        self._last: dict[str, tuple[int, dict[str, Calls]]] = {}

    def add(self, report: Report) -> None:
        # A runner's first report has no calls. If this is not its first, an earlier operator has counted them.
        sequence, before = self._last.get(report.worker, (report.sequence, report.calls))
        if report.sequence < sequence:
            return
        for target, now in report.calls.items():
            total, then = calls_to(self._totals, target), before.get(target) or Calls()
            for outcome, count in now.outcomes.items():
                total.outcomes[outcome] = total.outcomes.get(outcome, 0) + max(count - then.outcomes.get(outcome, 0), 0)
            buckets = zip(total.latencies, now.latencies, then.latencies, strict=True)
            total.latencies = [count + max(new - old, 0) for count, new, old in buckets]
            total.seconds += max(now.seconds - then.seconds, 0)
        self._last.pop(report.worker, None)
        if not (report.leaving or report.lost):
            self._last[report.worker] = (report.sequence, report.calls)
        if len(self._last) > MOST_RUNNERS:
            del self._last[next(iter(self._last))]

    def samples(self, key: Key) -> Iterator[SeriesValue]:
        for target, calls in self._totals.copy().items():
            labels = {"namespace": key.namespace, "experiment": key.name, "target": target}
            for outcome in get_args(CallOutcome):  # With the zeros, or `rate` would miss the first failures.
                yield SeriesValue("model_calls_total", calls.outcomes.get(outcome, 0), labels | {"outcome": outcome})
            counts = list(accumulate(calls.latencies))
            for bound, count in zip((*LATENCY_BOUNDS, "+Inf"), counts, strict=True):
                yield SeriesValue(_HISTOGRAM, count, labels | {"le": str(bound)}, "_bucket")
            yield SeriesValue(_HISTOGRAM, counts[-1], labels, "_count")
            yield SeriesValue(_HISTOGRAM, calls.seconds, labels, "_sum")


def of_experiment(key: Key, card: Scorecard, budget: Json, seconds: float = 0) -> Iterator[SeriesValue]:
    def sample(name: str, value: float | None, **labels: str) -> SeriesValue:
        return SeriesValue(name, value, {"namespace": key.namespace, "experiment": key.name, **labels})

    yield from (sample("experiment_phase", card.phase == each, phase=each) for each in get_args(RunPhase))
    yield from (sample("experiment_verdict", card.verdict == each, verdict=each) for each in get_args(Verdict))
    yield sample("experiment_ready", card.ready)
    yield sample("experiment_run", card.run)
    outputs = card.progress.filled() | {"evaluated": card.spent.evaluated, "reused": card.spent.reused}
    yield from (sample("experiment_outputs", count, state=state) for state, count in outputs.items())
    for unit in ("usd", "calls", "tokens"):
        yield sample("experiment_spent", getattr(card.spent, unit), unit=unit)
        yield sample("experiment_budget", budget.get(unit), unit=unit)
    if budget.get("time"):  # A run keeps time only if that is capped.
        yield sample("experiment_spent", seconds, unit="seconds")
        yield sample("experiment_budget", budget["time"], unit="seconds")
    for phase in get_args(TrialPhase):
        yield sample("experiment_trials", sum(result.phase == phase for result in card.results), phase=phase)
    for kind in ("errors", "missing", "truncated"):
        yield sample("experiment_faults", sum(getattr(result, kind) for result in card.results), kind=kind)
    if (best := card.result(card.best)) and card.ranked_by in best.metrics:
        yield sample("experiment_best_score", best.metrics[card.ranked_by].mean)
    for number, rule in enumerate(card.gate.rules if card.gate else (), 1):
        for verdict in get_args(Verdict):
            yield sample("gate_rule_verdict", rule.verdict == verdict, rule=str(number), verdict=verdict)
        for end in ("value", "low", "high", "threshold"):
            yield sample("gate_rule_value", getattr(rule, end), rule=str(number), bound=end)
    always = (card.baseline, card.gate and card.gate.candidate)
    for result in (each for place, each in enumerate(card.results) if place < MOST_TRIALS or each.name in always):
        trial = {"trial": result.name, "variant": result.variant}
        # The parts of a `fields` check are named by the data, so their number has no bound.
        measures = own_measures([result])
        for name, metric in result.metrics.items():
            if name in measures:
                for statistic in ("mean", "p50", "p95"):
                    value = getattr(metric, statistic)
                    yield sample("trial_measure", value, measure=name, statistic=statistic, **trial)
            elif "." not in name:
                for end in _BOUNDS:
                    yield sample("trial_score", getattr(metric, end), metric=name, bound=end, **trial)
                for value, labels in _of_classes(metric) if result.name in (card.best, *always) else ():
                    yield sample("trial_class_score", value, metric=name, **labels, **trial)
        if latency := result.metrics.get("latency"):
            yield sample("trial_latency_seconds", latency.p50, percentile="50", **trial)
            yield sample("trial_latency_seconds", latency.p95, percentile="95", **trial)


def _of_classes(metric: MetricResult) -> Iterator[tuple[float | None, dict[str, str]]]:
    for (name, found), statistic in product(islice(metric.classes.items(), MOST_CLASSES), OF_A_CLASS):
        if estimate := getattr(found, statistic):
            for end in _BOUNDS:
                yield getattr(estimate, end), {"class": name, "statistic": statistic, "bound": end}


def of_judge(key: Key, ready: bool, questions: Iterable[QuestionAgreement]) -> Iterator[SeriesValue]:
    judge = {"namespace": key.namespace, "judge": key.name}
    yield SeriesValue("judge_ready", ready, judge)
    for question in questions:
        for end in _BOUNDS:
            labels = judge | {"question": question.name, "bound": end}
            yield SeriesValue("judge_kappa", getattr(question.kappa, end), labels)
            yield SeriesValue("judge_accuracy", getattr(question.accuracy, end), labels)


class ScrapeCollector(Collector):
    def __init__(self, samples: Callable[[], Iterable[SeriesValue]]) -> None:
        self._samples = samples

    def collect(self) -> Iterable[Metric]:
        families = {}
        for name, text in _HELP.items():
            kind = "histogram" if name == _HISTOGRAM else "counter" if name.endswith("_total") else "gauge"
            families[name] = Metric(f"bakeoff_{name.removesuffix('_total')}", text, kind)
        for name, value, labels, suffix in self._samples():
            if value is not None:
                families[name].add_sample(f"bakeoff_{name}{suffix}", dict(labels), float(value))
        return families.values()
