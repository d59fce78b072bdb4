"""What `@bakeoff.experiment` records and traces, and its offline methods."""

import re
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic import BaseModel

import bakeoff
from tests.client import commandline
from tests.stub_model import Raw, StubModel

KEY = "sk-" + "abcdef12" * 4


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    commandline.enter(tmp_path, monkeypatch)
    monkeypatch.delenv("BAKEOFF_OPERATOR_URL", raising=False)


def multiplier(factors=(2, 3), **options):
    calls = []

    @bakeoff.experiment("Times_N", configs=[{"by": bakeoff.Each(factors), "key": KEY}], **options)
    def times(number: int, config, plus: int = 0):
        calls.append(number)
        return number * config["by"] + plus

    return times, calls


def tripled(sample):
    return sample.output == sample.case["number"] * 3


def stored_bytes():
    return b"".join(path.read_bytes() for path in Path(".bakeoff").iterdir() if path.is_file())


def test_a_call_is_recorded_as_it_was_made_without_secrets():
    class Note(BaseModel):
        text: str

    @bakeoff.experiment("notes", configs=[{"n": bakeoff.Each([1, 0])}], strategy="shadow", shared=["lock"])
    def file(note: Note, tags, response, api_key, lock, config):
        tags.append("changed")
        return [1 / config["n"]]

    file(Note(text=f"ann@example.com {KEY}"), ["a"], "mine", "hunter22", threading.Lock()).append("changed")
    file.flush()
    [call] = file.calls()
    assert min(call.pop("latency"), call.pop("latency.0")) > 0
    del call["configs"], call["conversation"]
    assert re.fullmatch(r"\w+@\w+\.example\.com sk-\S+", call.pop("note")["text"])
    assert re.fullmatch(r"[a-z]{6}\d\d", call.pop("api_key"))
    assert not any(private.encode() in stored_bytes() for private in ("ann@", KEY, "hunter22"))
    assert call == {
        "tags": ["a"],
        "response_": "mine",
        "branch": "1",
        "response": [1.0],
        "error": None,
        "usage": None,
        "response.0": None,
        "error.0": "ZeroDivisionError",
    }
    assert file.stats() == {"shadowed": 1, "recorded": 1}


def test_a_reply_with_the_wrong_address_is_still_wrong_once_it_is_redacted():
    @bakeoff.experiment("mail", configs=[{"to": bakeoff.Each(["own", "other"])}], strategy="shadow")
    def address(own, other, config):
        return own if config["to"] == "own" else other

    for number in range(10):
        address(f"ann{number}@example.org", f"bob{number}@example.org")
    address.flush()
    metrics = [
        {"name": "right", "exact": {}, "expected": "own"},
        {"name": "private", "regex": {"pattern": r"\w+@\w+\.\w+", "negate": True}},
    ]
    means = [[each.metrics[m["name"]].mean for m in metrics] for each in address.compare(metrics).results]
    assert means == [[1, 0], [0, 0]]


def test_a_store_that_cannot_be_written_breaks_no_call(monkeypatch, caplog):
    Path("file").touch()
    monkeypatch.setenv("BAKEOFF_STORE", "file/store")
    times, _ = multiplier()
    assert times(4) == 8
    times.flush()
    assert times.stats() == {"unrecorded.shutdown": 1}
    assert "Not a directory" in caplog.text


def test_a_script_and_its_forked_child_record_their_calls_as_they_exit():
    program = """
import os, sys, bakeoff
@bakeoff.experiment("Times_N", strategy="shadow", configs=[{"by": bakeoff.Each([2, 3])}])
def times(number, config):
    return number * config["by"]
times(1)
times.flush()
if child := os.fork():
    os.waitpid(child, 0)
times(3 if child else 2)
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=60)
    assert [(call["response"], call["response.3"]) for call in multiplier()[0].calls()] == [(2, 3), (4, 6), (6, 9)]


def test_workers_that_are_forked_without_python_s_hooks_lose_no_call():
    program = """
import ctypes, os, bakeoff
@bakeoff.experiment("Times_N", configs=[{"by": 2}])
def times(number, config):
    return number
if child := ctypes.PyDLL(None).fork():  # As uWSGI does.
    os.waitpid(child, 0)
times(1 if child else 2)
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=60)
    assert [call["response"] for call in multiplier()[0].calls()] == [2, 1]


def test_in_a_cluster_calls_go_to_the_operator_while_it_asks(monkeypatch):
    Path("token").write_text("pod-token")
    with StubModel(Raw({"sample": 1})) as operator:
        monkeypatch.setenv("BAKEOFF_OPERATOR_URL", operator.origin)
        monkeypatch.setenv("BAKEOFF_TOKEN_FILE", "token")
        times, _ = multiplier()
        while not times.stats().get("recorded"):
            times(5)
            time.sleep(0.02)
        times.flush()
    assert {request.path for request in operator.requests} == {"/v1/traffic/Times_N"}
    case = next(case for request in operator.requests for case in request.body["cases"])
    assert (case["inputs"]["number"], case["hidden"]["response"]) == (5, 10)
    assert not Path(".bakeoff").exists()


def test_shadows_are_compared_with_no_new_call_and_only_under_today_s_configs():
    earlier, _ = multiplier((2, 3, 4), strategy="shadow")
    earlier(100)
    earlier.flush()
    times, calls = multiplier(strategy="shadow", group="plus")
    for number in range(1, 11):
        times(number)
    times.flush()
    results = times.compare([tripled])
    assert (results.best, results.baseline, results.dataset.cases, len(calls)) == ("3", "2", 10, 20)
    assert (results["3"].metrics["tripled"].mean, results["2"].metrics["tripled"].mean) == (1, 0)


def test_a_shadow_that_raised_scores_zero_and_each_branch_has_its_latency():
    @bakeoff.experiment("shares", configs=[{"less": bakeoff.Each([0, 1])}], strategy="shadow")
    def share(number, config):
        return 1 / (number - config["less"])

    for number in range(1, 5):
        share(number)
    share.flush()
    results = share.compare([{"name": "small", "value": {}}, {"name": "quick", "latency": {"atMost": 60}}])
    assert (results["1"].errors, results["1"].missing, results["0"].errors) == (1, 0, 0)
    assert (results["1"].metrics["quick"].mean, results["0"].metrics["quick"].mean) == (0.75, 1)


def test_recorded_calls_are_a_traffic_source():
    times, _ = multiplier(strategy="shadow")
    for number in range(1, 6):
        times(number)
    times.flush()
    variants = [
        {"name": "live", "recorded": {"column": "response"}},
        {"name": "b", "recorded": {"column": "response.3"}},
    ]
    dataset = {"traffic": {"source": "Times_N", "sample": 1, "cases": 5}}
    results = bakeoff.run({"dataset": dataset, "variants": variants, "metrics": [tripled]})
    assert (results.best, results["b"].metrics["tripled"].mean, results["b"].cases) == ("b", 1, 5)


def test_evaluate_runs_every_config_on_typed_columns_and_stores_no_config():
    Path("cases.csv").write_text("number,plus,expected,note\n1,,3,x\n2,1,7,y\n0,,0,z\n")
    times, calls = multiplier()
    results = times.evaluate("cases.csv", metrics=[{"name": "right", "exact": {}}], repeats=2, tags=["t"])
    assert (results.experiment, results.best, results["3"].metrics["right"].mean) == ("times-n", "3", 1)
    assert results["2"].metrics["right"].mean == pytest.approx(1 / 3)
    assert (sorted(set(calls)), len(calls), times.calls()) == ([0, 1, 2], 12, [])
    assert KEY.encode() not in stored_bytes()


def test_evaluate_takes_recorded_calls_async_functions_and_fixed_arguments():
    @bakeoff.experiment("async", configs=[{"by": bakeoff.Each([2, 3])}])
    async def times(number, db, config):
        return db(number * config["by"])

    assert times.evaluate([{"number": 1}], [tripled], arguments={"db": int}).best == "3"
    recorded, _ = multiplier()
    recorded(7)
    assert {row["output"] for row in recorded.evaluate(metrics=[tripled]).cases()} == {14, 21}


def test_what_cannot_be_evaluated_is_refused_before_any_call():
    times, calls = multiplier()
    for attempt, message in (
        (lambda: times.evaluate([{"numbr": 1}]), "parameter 'number'.*Did you mean 'numbr'"),
        (lambda: times.evaluate([{"number": 1}], expected="number"), "parameter 'number'"),
        (lambda: times.evaluate([{"number": 1}], arguments={"pluss": 1}), "Did you mean 'plus'"),
        (times.evaluate, "holds no call"),
        (times.compare, "Use evaluate"),
    ):
        with pytest.raises(bakeoff.InvalidInput, match=message):
            attempt()
    assert calls == []


def test_branches_are_traced_without_their_text_and_only_if_an_endpoint_is_set(monkeypatch):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    monkeypatch.delenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", raising=False)

    def spans(endpoint):
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint)

        @bakeoff.experiment("traced", configs=[{"fail": bakeoff.Each([False, True])}], strategy="shadow", record=False)
        def echo(text, config):
            return int(text) if config["fail"] else text

        exporter.clear()
        with provider.get_tracer("app").start_as_current_span("request"):
            echo("private words")
        echo.flush()
        return {span.name: span for span in exporter.get_finished_spans()}

    assert list(spans("")) == ["request"]
    found = spans("http://127.0.0.1:4318")  # Only its presence is read.
    request, primary, shadow = found["request"], found["traced False"], found["traced True"]
    assert primary.parent.span_id == shadow.parent.span_id == request.context.span_id
    assert (shadow.attributes["error.type"], shadow.status.is_ok) == ("ValueError", False)
    assert not any("private" in span.to_json() for span in found.values())
