import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from bakeoff_core import kubeyaml, tracing
from tests.stub_model import Fault, StubModel, tool_call

KEY = "planted-4f9a1c77"
APP = '''
import os, bakeoff

def lookup(word: str):
    """Looks a word up."""
    return f"private entry, fetched with {os.environ['STUB_KEY']}"

def answer(case, config):
    if case["n"] == 0:
        raise ValueError("private failure")
    return bakeoff.chat(model="openai/stub", base_url=config["url"], prompt="private", max_tokens=10 + case["n"]).text
'''


class Span:
    def __init__(self, span):
        self.name, self.id, self.parent, self.failed = (
            span.name,
            span.span_id,
            span.parent_span_id,
            span.status.code == 2,
        )
        self.attributes = values(span)
        self.events = [values(event) for event in span.events]

    def __getitem__(self, name):
        return self.attributes[name]


def values(holder):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in holder.attributes}


class Collector(ThreadingHTTPServer):
    """An OTLP/HTTP receiver."""

    def __init__(self):
        bodies = self.bodies = []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
                self.send_response(200)
                self.end_headers()

        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"

    def spans(self, prefix=""):
        batches = [each for body in self.bodies for each in ExportTraceServiceRequest.FromString(body).resource_spans]
        found = [Span(span) for batch in batches for scope in batch.scope_spans for span in scope.spans]
        return [span for span in found if span.name.startswith(prefix)]


@pytest.fixture
def collector():
    with Collector() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def reply(request):
    if request.body["model"] == "referee":
        return json.dumps({"reason": "A private reason.", "verdict": "yes"})
    if request.body.get("tools") and request.messages[-1]["role"] != "tool":
        return tool_call("lookup", word="private")
    return "private answer"


def python(folder, program, **variables):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OTEL_")} | variables
    done = subprocess.run([sys.executable, "-c", program], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def run(folder, **variables):
    """Runs a team and a function on three cases, with a Judge. Gives whether OpenTelemetry was imported."""
    with StubModel(reply) as stub:
        stub.script.append(Fault(503, f"private {KEY}", headers={"Retry-After": "0.01"}))
        model = {"model": "openai/stub", "baseUrl": stub.url, "apiKeyEnv": "STUB_KEY"}
        agent = {"name": "scout", "tools": [{"python": "app:lookup"}], **model}
        judge = model | {"model": "openai/referee", "questions": [{"name": "good", "ask": "Is it good?"}]}
        experiment = {
            "dataset": {"cases": [{"n": n, "question": f"private question {n}"} for n in range(3)]},
            "variants": [
                {"name": "team", "team": {"task": "{{ question }}", "agents": [agent]}},
                {"name": "code", "python": {"function": "app:answer", "config": {"url": stub.url}}},
            ],
            "metrics": [{"name": "good", "judge": {"name": "referee"}}],
        }
        documents = [
            kubeyaml.dump(
                {"apiVersion": "bakeoff.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}
            )
            for kind, name, spec in (("Judge", "referee", judge), ("Experiment", "traced", experiment))
        ]
        (folder / "experiment.yaml").write_text("---\n".join(documents))
        (folder / "app.py").write_text(APP)
        program = "import sys, bakeoff; bakeoff.run('experiment.yaml'); print('opentelemetry' in sys.modules)"
        return python(folder, program, STUB_KEY=KEY, **variables).split()[-1] == "True"


def test_with_no_endpoint_nothing_is_imported(tmp_path):
    assert not run(tmp_path)


def test_each_case_is_a_trace_with_no_text_in_it(tmp_path, collector):
    assert run(tmp_path, OTEL_EXPORTER_OTLP_ENDPOINT=collector.url)
    spans, cases = collector.spans(), collector.spans("case ")

    def under(parent):
        return [span for span in spans if span.parent == parent.id]

    assert [(case.parent, case["bakeoff.experiment"]) for case in cases] == [(b"", "traced")] * 6
    for case in collector.spans("case team"):
        assert [span.name for span in under(case)] == ["chat stub", "execute_tool lookup", "chat stub", "judge good"]
        assert case.events == [{"gen_ai.evaluation.name": "good", "gen_ai.evaluation.score.value": 1}]

    # A function's calls come back from another process, and must find their own case.
    broken, *working = sorted(collector.spans("case code"), key=lambda case: not case.failed)
    assert (broken.failed, broken["error.type"], under(broken)) == (True, "VariantError", [])
    calls = [under(case)[0] for case in working]
    assert sorted(call["gen_ai.request.max_tokens"] for call in calls) == [11, 12]
    assert (calls[0]["gen_ai.provider.name"], calls[0]["gen_ai.request.model"]) == ("openai", "stub")
    assert (calls[0]["gen_ai.usage.input_tokens"], calls[0]["gen_ai.usage.output_tokens"]) == (1, 2)

    rulings = collector.spans("judge ")
    assert {(each["gen_ai.evaluation.score.label"], each["gen_ai.evaluation.score.value"]) for each in rulings} == {
        ("yes", 1)
    }
    assert {span.parent for span in collector.spans("chat referee")} <= {each.id for each in rulings}
    assert [event["error.type"] for span in collector.spans("chat ") for event in span.events] == ["HTTP 503"]
    assert not any(text.encode() in body for body in collector.bodies for text in ("private", KEY))


def test_text_is_sent_when_asked_for_and_keys_never(tmp_path, collector):
    run(tmp_path, OTEL_EXPORTER_OTLP_ENDPOINT=collector.url, OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT="true")
    [said] = json.loads(collector.spans("case team")[0]["gen_ai.output.messages"])
    assert said == {"role": "assistant", "parts": [{"type": "text", "content": "private answer"}]}
    assert collector.spans("execute_tool")[0]["gen_ai.tool.call.result"] == "private entry, fetched with [hidden]"
    assert all("private" in span["gen_ai.input.messages"] for span in collector.spans("chat "))
    assert not any(KEY.encode() in body for body in collector.bodies)


def test_an_application_with_no_provider_gets_its_spans_out_at_exit(tmp_path, collector):
    program = "import bakeoff; bakeoff.experiment('app', configs=[{'k': 1}], record=False)(lambda config: 1)()"
    python(tmp_path, program, OTEL_EXPORTER_OTLP_ENDPOINT=collector.url, OTEL_BSP_SCHEDULE_DELAY="600000")
    assert [span["bakeoff.experiment"] for span in collector.spans()] == ["app"]


def test_a_collector_that_hangs_does_not_hold_the_run(monkeypatch):
    asked, freed = threading.Event(), threading.Event()

    class Hanging:
        def force_flush(self):
            asked.set()
            freed.wait()

    monkeypatch.setattr(tracing, "FLUSH_SECONDS", 0.01)
    monkeypatch.setattr("opentelemetry.trace.get_tracer_provider", Hanging)
    tracing.Tracer().flush()
    assert asked.wait(30)
    freed.set()
