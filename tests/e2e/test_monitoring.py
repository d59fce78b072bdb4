"""A real Prometheus, on this machine, scrapes the cluster through the API server's proxy. It also needs helm."""

import json
import math
import re
import socket
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.error import URLError
from urllib.parse import urlencode
from urllib.request import urlopen

import yaml

from tests.e2e.cluster import OPERATOR, config_map, echo_spec, eventually, manifest, metrics
from tests.e2e.test_gateway import install
from tests.prometheus import FILES, program, queries

CHARTS = Path(__file__).parents[2] / "charts"
COLLECTOR = """
from aiohttp import web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

async def receive(request):
    for batch in ExportTraceServiceRequest.FromString(await request.read()).resource_spans:
        print(*(span.name for scope in batch.scope_spans for span in scope.spans), sep="\\n")
    return web.Response()

app = web.Application()
app.router.add_post("/v1/traces", receive)
web.run_app(app, port=8080, print=None)
"""


@contextmanager
def running(*command):
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def prometheus(folder, services):
    """Scrapes each job's Service as its ServiceMonitor would. Gives a function from a query to its values."""
    with running("kubectl", "proxy", "--port=0", r"--accept-paths=/proxy/metrics$") as proxy:
        target = re.search(r"127\.0\.0\.1:\d+", proxy.stdout.readline())[0]
        jobs = [
            {
                "job_name": job,
                "honor_labels": True,
                "metrics_path": f"{path}:metrics/proxy/metrics",
                "static_configs": [{"targets": [target], "labels": {"namespace": path.split("/")[4]}}],
            }
            for job, path in services.items()
        ]
        settings = {"global": {"scrape_interval": "1s"}, "scrape_configs": jobs}
        (folder / "prometheus.json").write_text(json.dumps(settings))
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"

        def ask(query):
            with suppress(URLError), urlopen(f"http://{address}/api/v1/query?{urlencode({'query': query})}") as reply:
                values = (float(each["value"][1]) for each in json.load(reply)["data"]["result"])
                return [value for value in values if math.isfinite(value)]
            return []

        options = [f"--config.file={folder}/prometheus.json", f"--storage.tsdb.path={folder}/data", "--log.level=warn"]
        with running(program("prometheus"), *options, f"--web.listen-address={address}"):
            yield ask


def test_every_panel_has_data_and_a_deleted_experiment_has_none(namespace, tmp_path):
    stub = (Path(__file__).parents[1] / "stub_model.py").read_text()
    verdict = json.dumps({"reason": "It is fine.", "verdict": "yes"})
    url = namespace.serve("model", stub, "0.0.0.0", "8080", "--reply", verdict, "--delay", "0.3") + "/v1"
    services = {"operator": OPERATOR, "gateway": f"/api/v1/namespaces/{namespace.name}/services/shop-gateway"}
    rows = [{"input": f"q{n}", "output": f"a{n}", "question": "good", "label": ["yes", "no"][n % 2]} for n in range(4)]
    judge = {
        "model": "openai/stub",
        "baseUrl": url,
        "questions": [{"name": "good", "ask": "Is it good?"}],
        "calibration": {"labels": {"path": "labels.jsonl"}, "files": [{"configMap": "labels"}]},
    }
    spec = echo_spec(
        url,
        cases=10,
        metrics=[{"name": "fine", "regex": {"pattern": "fine"}}],
        search={"algorithm": "grid", "space": {"chat.temperature": {"values": [0, 1]}}},
        gate={"confidence": 0.5, "rules": [{"metric": "fine", "atLeast": 0.5}]},
        budget={"usd": 1, "time": "1h"},
        limits={"concurrency": 1},
    )
    spec["defaults"]["chat"] |= {"maxTokens": 20, "price": {"inputPerMillion": 1, "outputPerMillion": 2}}
    ours = f'{{namespace="{namespace.name}", experiment="watched"}}'

    with prometheus(tmp_path, services) as ask:
        namespace.apply(
            config_map("labels", {"labels.jsonl": "\n".join(map(json.dumps, rows))}),
            manifest("Judge", "referee", spec=judge),
            manifest("SpendQuota", "cap", spec={"calls": 1000}),
        )
        install(namespace, mirror=True)
        eventually(lambda: ask("up") == [1, 1])
        namespace.experiment("watched", spec)
        namespace.wait("watched")

        panels = queries(namespace=namespace.name, experiment="watched", metric="score", job="operator")

        def all_have_data():
            assert [where for where, query in panels.items() if not ask(query)] == []
            return True

        eventually(all_have_data, 20)
        assert ask(f'max_over_time(bakeoff_experiment_phase{ours[:-1]}, phase="Running"}}[5m])') == [1]
        made = namespace.results("watched")["spent"]["calls"]
        eventually(lambda: ask(f"sum(bakeoff_model_calls_total{ours})") == [made], 10)
        assert ask(f"bakeoff_model_latency_seconds_sum{ours}")[0] >= 0.3 * made
        subprocess.run([program("promtool"), "check", "metrics"], input=metrics(), text=True, check=True)

        namespace.kubectl("delete", "experiment", "watched")
        eventually(lambda: ask(f"absent({ours})") == [1], 20)


def test_a_pod_sends_all_its_spans_before_it_goes(namespace, echo):
    variables = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": namespace.serve("collector", COLLECTOR),
        "OTEL_BSP_SCHEDULE_DELAY": "600000",
    }
    runner = {"env": [{"name": name, "value": value} for name, value in variables.items()]}
    namespace.experiment("traced", echo_spec(echo, runner=runner))
    namespace.wait("traced")
    expected = ["case right"] * 4 + ["chat stub"] * 4
    eventually(lambda: sorted(namespace.kubectl("logs", "collector").splitlines()) == expected, 20)


def rendered(chart, values):
    text = subprocess.check_output(
        ["helm", "template", "shop", CHARTS / chart, "-f-"], input=json.dumps(values), text=True
    )
    return {body["kind"]: body for body in yaml.safe_load_all(text) if body}


def test_the_charts_connect_prometheus_grafana_and_a_collector():
    on, labels = {"enabled": True}, {"release": "stack"}
    monitoring = {"labels": labels, "serviceMonitor": on}
    tracing = {"endpoint": "http://collector:4318", "headers": {"x-id": 1, "x-team": "a b"}}
    operator = rendered("bakeoff", {"monitoring": monitoring | {"alerts": on, "dashboards": on}, "tracing": tracing})
    for made in (operator, rendered("bakeoff-gateway", {"mirror": True, "monitoring": monitoring})):
        monitor, service = made["ServiceMonitor"], made["Service"]
        assert labels.items() <= monitor["metadata"]["labels"].items()
        assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
        assert monitor["spec"]["endpoints"][0]["port"] in [port["name"] for port in service["spec"]["ports"]]
    assert operator["PrometheusRule"]["spec"] == yaml.safe_load((FILES / "alerts.yaml").read_text())
    assert operator["ConfigMap"]["data"] == {path.name: path.read_text() for path in (FILES / "dashboards").iterdir()}
    [container] = operator["Deployment"]["spec"]["template"]["spec"]["containers"]
    settings = next(json.loads(each["value"]) for each in container["env"] if each["name"] == "BAKEOFF_SETTINGS")
    assert settings["runner"]["env"] == {
        "OTEL_EXPORTER_OTLP_ENDPOINT": "http://collector:4318",
        "OTEL_EXPORTER_OTLP_HEADERS": "x-id=1,x-team=a%20b",
        "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "false",
    }
