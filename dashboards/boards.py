"""What each dashboard shows. Every query aggregates, so that a new operator pod goes on with the same lines."""

import json
from pathlib import Path
from typing import Any

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from dashboards.panels import board, choice, graph, grid, linked, number, scatter, word

FOLDER = Path(__file__).parent.parent / "charts" / "bakeoff" / "files" / "dashboards"

_EXPERIMENT = "namespace, experiment"
_NAMED = "{{namespace}}/{{experiment}}"
_BY_MODEL = "{{namespace}} {{model}}"
_OPEN = "/d/bakeoff-experiment?var-namespace=${__data.fields.namespace}&var-experiment=${__data.fields.experiment}"


class _Scope:
    """Writes queries on the series that a dashboard's variables choose."""

    def __init__(self, *matchers: str) -> None:
        self._matchers = matchers

    def series(self, name: str, **labels: str) -> str:
        """A label's value is a regular expression, unless it is a variable."""
        own = (f'{label}{"=" if value.startswith("$") else "=~"}"{value}"' for label, value in labels.items())
        return f"bakeoff_{name}{{{', '.join([*self._matchers, *own])}}}"

    def now(self, name: str, by: str = "", **labels: str) -> str:
        return f"max by ({by}) ({self.series(name, **labels)})"

    def rate(self, name: str, by: str = "", **labels: str) -> str:
        return f"sum by ({by}) (rate({self.series(name, **labels)}[$__rate_interval]))"

    def total(self, name: str, **labels: str) -> str:
        return f"sum({self.now(name, _EXPERIMENT + ''.join(f', {label}' for label in labels), **labels)})"

    def progress(self, by: str = "") -> str:
        done, planned = (self.now("experiment_outputs", by, state=state) for state in ("done", "planned"))
        return f"{done} / ({planned} > 0)"

    def budget_used(self, by: str) -> str:
        return f"{self.now('experiment_spent', by)} / ({self.now('experiment_budget', by)} > 0)"

    def models(self) -> list[Any]:
        buckets = self.rate("model_latency_seconds_bucket", "target, le")
        latency = {f"{{{{target}}}} p{p}": f"histogram_quantile({p / 100}, {buckets})" for p in (50, 95)}
        failures = self.rate("model_calls_total", "target, outcome", outcome="throttled|timeout|unavailable|rejected")
        return [
            graph("Calls", {"{{target}}": self.rate("model_calls_total", "target")}, "reqps"),
            graph("Latency", latency, "s"),
            graph("Failures", {"{{target}} {{outcome}}": failures}, "reqps"),
        ]


def experiments() -> Any:
    of = _Scope('namespace=~"$namespace"')
    state = f"{_EXPERIMENT}, phase"

    def in_phase(query: str) -> str:
        return f"{query} * on ({_EXPERIMENT}) group_left (phase) ({of.now('experiment_phase', state)} == 1)"

    columns = {
        "Run": of.now("experiment_run", _EXPERIMENT),
        "Ready": of.now("experiment_ready", _EXPERIMENT),
        "Progress": of.progress(_EXPERIMENT),
        "Best score": of.now("experiment_best_score", _EXPERIMENT),
        "Spent": of.now("experiment_spent", _EXPERIMENT, unit="usd"),
        "Calls": of.now("experiment_spent", _EXPERIMENT, unit="calls"),
    }
    units = {"Ready": "bool_yes_no", "Progress": "percentunit", "Spent": "currencyUSD"}
    listing = grid("Experiments", {name: in_phase(query) for name, query in columns.items()}, "Spent", units)
    question, gateway = "namespace, judge, question", "namespace, source"
    agreement = {
        "Kappa": of.now("judge_kappa", question, bound="mean"),
        "Low": of.now("judge_kappa", question, bound="low"),
        "High": of.now("judge_kappa", question, bound="high"),
        "Accuracy": of.now("judge_accuracy", question, bound="mean"),
    }
    traffic = {
        f"{{{{source}}}} {name.replace('_', ' ')}": of.rate(f"gateway_{name}_total", gateway)
        for name in ("requests", "captures", "upstream_failures")
    }
    uncaptured = {
        f"{{{{source}}}} {name}: {{{{reason}}}}": of.rate(f"gateway_{name}s_total", f"{gateway}, reason")
        for name in ("skip", "drop")
    }
    delivery = {
        "{{source}} waiting": f"sum by ({gateway}) ({of.series('gateway_queue_depth')})",
        "{{source}} pods cut off": f"sum by ({gateway}) (1 - {of.series('gateway_store_reachable')})",
    }
    model, quota = "namespace, model", "namespace, quota, unit"
    quota_used = f"{of.now('quota_used', quota)} / ({of.now('quota_cap', quota)} > 0)"
    spent = {
        title: f"sum by ({model}) (increase({of.series(f'spend_{unit}_total')}[$__range]))"
        for title, unit in (("Dollars", "usd"), ("Calls", "calls"), ("Tokens", "tokens"))
    }
    rows = {
        "Experiments": [
            number("Running", of.total("experiment_phase", phase="Pending|Running")),
            number("Stalled or failed", of.total("experiment_phase", phase="Stalled|Failed")),
            number("Gates passed", of.total("experiment_verdict", verdict="Passed")),
            number("Gates not passed", of.total("experiment_verdict", verdict="Failed|Inconclusive")),
            number("Spent by these runs", of.total("experiment_spent", unit="usd"), "currencyUSD"),
            number("Outputs saved or reused", of.total("experiment_outputs", state="saved|reused")),
            linked(listing, "experiment", _OPEN),
            graph("Best score", {_NAMED: columns["Best score"]}, "none", 12),
            graph("Budget used", {_NAMED + " {{unit}}": of.budget_used(f"{_EXPERIMENT}, unit")}, "percentunit", 12),
        ],
        "Spend": [
            graph("Dollars an hour", {_BY_MODEL: f"3600 * {of.rate('spend_usd_total', model)}"}, "currencyUSD", 12),
            graph("Quota used", {"{{namespace}}/{{quota}} {{unit}}": quota_used}, "percentunit", 12),
            grid("Spent in this time range", spent, "Dollars", {"Dollars": "currencyUSD"}),
        ],
        "Models": of.models(),
        "Judges": [grid("Agreement with people", agreement, "Kappa", {"Accuracy": "percentunit"})],
        "Gateways": [
            graph("Traffic", traffic, "reqps"),
            graph("Not captured", uncaptured, "reqps"),
            graph("Delivery to the store", delivery),
        ],
    }
    return board("experiments", "All experiments", [choice("namespace", "bakeoff_experiment_run", many=True)], rows)


def experiment() -> Any:
    of = _Scope('namespace="$namespace"', 'experiment="$experiment"')

    def score(metric: str = "$metric", bound: str = "mean") -> str:
        return of.now("trial_score", "trial", metric=metric, bound=bound)

    slowest = of.now("trial_latency_seconds", "trial", percentile="95")
    leaders = {"Mean": score(), "Low": score(bound="low"), "High": score(bound="high")}
    leaders |= {"Cost a case": score("cost"), "Latency p95": slowest}
    rows = {
        "Run": [
            word("Phase", f"{of.now('experiment_phase', 'phase')} == 1", "phase"),
            word("Verdict", f"{of.now('experiment_verdict', 'verdict')} == 1", "verdict").no_value("None"),
            number("Progress", of.progress(), "percentunit"),
            number("Best score", of.now("experiment_best_score"), "none"),
            number("Spent", of.now("experiment_spent", unit="usd"), "currencyUSD").no_value("Unpriced"),
            number("Outputs that racing saved", of.now("experiment_outputs", state="saved")),
        ],
        "Leaderboard": [
            grid("$metric, with its 95% interval", leaders, "Mean", {"Cost a case": "currencyUSD", "Latency p95": "s"}),
            scatter("Cost against quality", {"Cost a case": score("cost"), "Mean": score()}, "trial", "currencyUSD"),
            scatter("Latency against quality", {"Latency p95": slowest, "Mean": score()}, "trial", "s"),
        ],
        "Search progress": [
            graph("Leading Trials", {"{{trial}}": score()}, "none"),
            graph("Trials", {"{{phase}}": of.now("experiment_trials", "phase")}),
            graph("Outputs", {"{{state}}": of.now("experiment_outputs", "state")}),
            graph("Best score so far", {"best": of.now("experiment_best_score")}, "none"),
            graph("Budget used", {"{{unit}}": of.budget_used("unit")}, "percentunit"),
            graph("Faults", {"{{kind}}": of.now("experiment_faults", "kind")}),
        ],
        "Models": of.models(),
    }
    variables = [
        choice("namespace", "bakeoff_experiment_run"),
        choice("experiment", 'bakeoff_experiment_run{namespace="$namespace"}'),
        choice("metric", of.series("trial_score"), default="score"),
    ]
    return board("experiment", "One experiment", variables, rows)


def operator() -> Any:
    of = _Scope('job="$job"')
    passes, busy = of.rate("operator_passes_total"), of.rate("operator_pass_seconds_total")
    rows = {
        "Health": [
            number("Up", 'max(up{job="$job"})', "bool_yes_no").span(6),
            number("Running for", 'time() - max(process_start_time_seconds{job="$job"})', "s").span(6),
            number("Since the last resync", f"time() - {of.now('operator_last_resync_timestamp_seconds')}", "s").span(
                6
            ),
            number("Experiments", f"count({of.now('experiment_run', _EXPERIMENT)}) or vector(0)").span(6),
        ],
        "Work": [
            graph("Passes", {"all": passes, "failed": of.rate("operator_pass_errors_total")}, "ops"),
            graph("Time for a pass", {"mean": f"{busy} / ({passes} > 0)"}, "s"),
            graph("Queue", {"waiting": of.now("operator_queue_depth")}),
            graph("Runners' requests", {"{{request}}": of.rate("operator_runner_requests_total", "request")}, "reqps"),
            graph("CPU", {"cores": 'sum(rate(process_cpu_seconds_total{job="$job"}[$__rate_interval]))'}),
            graph("Memory", {"resident": 'max(process_resident_memory_bytes{job="$job"})'}, "bytes"),
        ],
    }
    return board("operator", "Operator", [choice("job", "bakeoff_operator_queue_depth")], rows)


def files() -> dict[str, str]:
    boards = (experiments(), experiment(), operator())
    return {f"{each.uid}.json": json.dumps(each, cls=JSONEncoder, indent=1, sort_keys=True) + "\n" for each in boards}
