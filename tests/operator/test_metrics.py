import asyncio

import msgspec
import pytest
from prometheus_client import CollectorRegistry

from bakeoff_core.records.evidence import Usage
from bakeoff_core.records.wire import MOST_TARGETS, Grant, Report
from bakeoff_core.spec.experiment import Budget
from bakeoff_llm import retry, totals
from bakeoff_llm.retry import Attempt
from bakeoff_operator import metrics
from bakeoff_operator.kube.objects import Key
from bakeoff_operator.settings import Settings
from bakeoff_operator.workloads.pods import pod_template
from bakeoff_runners.worker.lease import Worker
from tests.operator.objects import card, experiment, order

KEY = Key.of(experiment())
OK, THROTTLED = ("m", "ok", 0.3), ("m", "RateLimited", 0.01)


def report(sequence, *made, worker="w", **fields):
    """As the operator reads it, from a runner that has made these attempts so far."""
    calls = {}
    for attempt in made:
        totals.count(calls, Attempt(*attempt, Usage()))
    return msgspec.json.decode(msgspec.json.encode(Report(worker, sequence, calls=calls, **fields)), type=Report)


def reader(samples):
    registry = CollectorRegistry()
    registry.register(metrics.ScrapeCollector(samples))
    ours = {"namespace": "team", "experiment": "demo"}
    return lambda name, **labels: registry.get_sample_value(f"bakeoff_{name}", ours | labels)


def heard(*reports):
    calls = metrics.ModelCalls()
    for each in reports:
        calls.add(each)
    return calls


def outcomes(*reports):
    samples = heard(*reports).samples(KEY)
    return {each.labels["outcome"]: each.value for each in samples if "outcome" in each.labels and each.value}


def test_latency_is_a_histogram_of_answered_attempts():
    calls = heard(report(1), report(2, OK, ("m", "ok", 0.5), ("m", "ok", 500), ("m", "Timeout", 120)))
    value = reader(lambda: calls.samples(KEY))
    buckets = [value("model_latency_seconds_bucket", target="m", le=le) for le in ("0.25", "0.5", "120.0", "+Inf")]
    assert buckets == [0, 2, 2, 3]
    assert value("model_latency_seconds_sum", target="m") == pytest.approx(500.8)
    assert [value("model_calls_total", target="m", outcome=each) for each in ("ok", "timeout", "rejected")] == [3, 1, 0]


def test_a_report_that_comes_twice_or_late_counts_once():
    second, last = report(2, OK), report(4, OK, OK, THROTTLED, leaving=True)
    reports = [report(1), second, second, report(3, OK, OK), second, last, last]
    assert outcomes(*reports) == {"ok": 2, "throttled": 1}
    assert outcomes(*reports, report(1, worker="x"), report(2, OK, worker="x")) == {"ok": 3, "throttled": 1}


def test_a_restarted_operator_does_not_count_old_calls_again():
    assert outcomes(report(70, *[OK] * 500), report(71, *[OK] * 502)) == {"ok": 2}


def test_targets_are_bounded_and_no_call_is_lost():
    reports = []
    for worker in "abc":
        made = [(f"{worker}{n}" * 90, "ok", 1) for n in range(100)]
        reports += [report(1, worker=worker), report(2, *made, worker=worker)]
    counts = [each for each in heard(*reports).samples(KEY) if each.suffix == "_count"]
    assert (len(counts), sum(each.value for each in counts)) == (MOST_TARGETS + 1, 300)
    assert max(len(each.labels["target"]) for each in counts) == 100


def test_an_address_is_cut_to_its_host():
    assert list(report(1, ("The MCP server at https://me:pw@tools.test/s/secret/mcp", "ok", 1)).calls) == ["tools.test"]


async def test_a_worker_reports_the_attempts_made_while_it_runs():
    sent = []

    class Link:
        async def send(self, request):
            sent.append(msgspec.json.decode(msgspec.json.encode(request), type=Report))
            await asyncio.sleep(0)
            retry.observe(Attempt("m", "HTTP 500", 1, Usage()))
            return Grant(done=True)

    before = list(retry.observers)
    await Worker(Link()).run(None, None)
    assert (outcomes(*sent), retry.observers) == ({"unavailable": 1}, before)


def test_time_is_shown_against_its_budget():
    value = reader(lambda: metrics.of_experiment(KEY, card(), Budget(time="2h").filled(), 90))
    assert (value("experiment_spent", unit="seconds"), value("experiment_budget", unit="seconds")) == (90, 7200)
    value = reader(lambda: metrics.of_experiment(KEY, card(), Budget().filled()))
    assert value("experiment_spent", unit="seconds") is None


def test_runners_get_the_charts_variables_unless_their_experiment_sets_them():
    settings = Settings(url="http://operator", runner={"env": {"OTEL_A": "chart", "OTEL_B": "chart"}})
    [container] = pod_template(order(env=[{"name": "OTEL_B", "value": "own"}]), settings)["spec"]["containers"]
    assert [each["value"] for each in container["env"] if each["name"].startswith("OTEL_")] == ["chart", "own"]
