"""The gateway's chart, on a cluster. These tests also need helm, and the mirror's needs nginx."""

import json
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import openai
import pytest

from tests.e2e.cluster import HOME, Namespace, eventually, kubectl, manifest, restricted_pod, scale_operator
from tests.gateway.wiring import nginx_mirror

CHART = Path(__file__).parents[2] / "charts" / "bakeoff-gateway"
OPERATOR_URL = f"http://bakeoff-operator.{HOME}.svc:8080"
COUNTRIES = ["France", "Japan", "Peru", "Kenya"]
PRODUCTION = {"name": "production", "recorded": {"column": "response"}}

CLIENT = """
import json, sys, openai
client, answers = openai.OpenAI(base_url=sys.argv[1], api_key="hunter2", max_retries=0), []
for n, country in enumerate(sys.argv[2:]):
    messages = [{"role": "user", "content": f"What is the capital of {country}?"}]
    reply = client.chat.completions.create(model="smollm2", messages=messages, max_tokens=12, stream=bool(n % 2))
    pieces = [c.choices[0].delta.content or "" for c in reply if c.choices] if n % 2 else None
    answers.append("".join(pieces) if pieces else reply.choices[0].message.content)
print(json.dumps(answers))
"""

# Eight kept-alive connections that never retry, and check every answer.
LOAD = """
import asyncio, itertools, sys, aiohttp
from aiohttp import web
stats, numbers = {"calls": 0, "faults": []}, itertools.count()

async def ask(session):
    for n in numbers:
        text = f"question {n} " + "word " * 400
        try:
            async with session.post(sys.argv[1], json={"messages": [{"role": "user", "content": text}]}) as reply:
                assert (await reply.json())["choices"][0]["message"]["content"] == text
        except Exception as error:
            stats["faults"].append(repr(error)[:200])
        stats["calls"] += 1
        await asyncio.sleep(0.05)

async def load(app):
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(30)) as session:
        asking = asyncio.gather(*(ask(session) for _ in range(8)))
        yield
        asking.cancel()

async def report(request):
    return web.json_response(stats)

app = web.Application()
app.cleanup_ctx.append(load)
app.router.add_get("/stats", report)
web.run_app(app, port=8080, access_log=None)
"""

FEEDER = """
import sys
from bakeoff_core.capture import OperatorSink, captured
for source in ("shop", "other"):
    try:
        print(OperatorSink(sys.argv[1], source).deliver([captured("c", {"messages": []}, {})]))
    except OSError as error:
        print(error)
"""


def install(namespace, **values):
    values = {"operatorUrl": OPERATOR_URL, "replicas": 1, "drainSeconds": 30, "lingerSeconds": 1} | values
    command = ["helm", "upgrade", "--install", "shop", CHART, "-n", namespace.name, "-f-"]
    subprocess.run(command, input=json.dumps(values), text=True, check=True)
    namespace.kubectl("rollout", "status", "deployment/shop-gateway", "--timeout=120s")
    return f"http://shop-gateway.{namespace.name}.svc:8080/v1"


def figures(namespace, name):
    """One for each of the gateway's pods."""
    pods = namespace.all("pods", "-lapp.kubernetes.io/name=bakeoff-gateway")
    names = [pod["metadata"]["name"] for pod in pods if "deletionTimestamp" not in pod["metadata"]]
    pages = [kubectl("get", "--raw", f"/api/v1/namespaces/{namespace.name}/pods/{n}:9090/proxy/metrics") for n in names]
    return [sum(map(float, re.findall(rf"^{name}\b.* (\S+)$", page, re.MULTILINE))) for page in pages]


def wait_for_sample(namespace, share, seconds=60):
    eventually(lambda: set(figures(namespace, "bakeoff_gateway_sample")) == {share}, seconds)


def output_of(namespace, pod):
    name = pod["metadata"]["name"]
    namespace.apply(pod)
    eventually(lambda: namespace.get("pod", name)["status"]["phase"] in ("Succeeded", "Failed"), 180)
    return namespace.kubectl("logs", name)


@pytest.fixture(scope="module")
def referee(serve_stub):
    """A judge that finds any two answers equally good. The small real model always prefers the first."""
    url = serve_stub("referee", "--reply", json.dumps({"reason": "Both are right.", "verdict": "tie"}))
    return {"model": "openai/stub", "baseUrl": url}


def shadow(namespace, model, referee, baseline, **traffic):
    question = {"name": "preferred", "ask": "Which answer is better?", "pairwise": True}
    judge = referee | {"questions": [question], "maxTokens": 200}
    brief = {"name": "brief", "chat": model | {"replay": True, "system": "Answer with one word."}}
    spec = {
        "dataset": {"traffic": {"source": "shop", "sample": 1, "cases": len(COUNTRIES)} | traffic},
        "baseline": "production",
        "variants": [baseline, brief],
        "metrics": [{"name": "preferred", "judge": {"name": "referee"}}],
        "gate": {"confidence": 0.5, "rules": [{"metric": "preferred", "atLeast": 0.4}]},
    }
    namespace.apply(manifest("Judge", "referee", spec=judge), manifest("Experiment", "shadow", spec=spec))
    wait_for_sample(namespace, 1)


def check_verdict(namespace):
    namespace.wait("shadow", "Complete", seconds=240)
    card = namespace.results("shadow")
    assert card["verdict"] == "Passed", card["gate"]
    assert [result["metrics"]["preferred"]["cases"] for result in card["results"]] == [len(COUNTRIES)] * 2
    wait_for_sample(namespace, 0)


def exported(namespace):
    command = ["bakeoff", "export", "shadow", "-n", namespace.name, "--dataset", "--format", "jsonl"]
    return subprocess.check_output(command, text=True)


@pytest.mark.timeout(600)
def test_the_official_client_reaches_the_real_model_and_a_shadow_reaches_a_verdict(namespace, real_model, referee):
    url = install(namespace, upstream=real_model["baseUrl"])
    shadow(namespace, real_model, referee, PRODUCTION)
    answers = json.loads(output_of(namespace, restricted_pod("client", ["python", "-c", CLIENT, url, *COUNTRIES])))
    assert "Paris" in answers[0]
    check_verdict(namespace)
    assert [json.loads(line)["response"]["content"] for line in exported(namespace).splitlines()] == answers

    namespace.patch("experiment", "shadow", {"spec": {"dataset": {"traffic": {"keep": "1s"}}}})
    eventually(lambda: "capital" not in exported(namespace), 90)
    check_verdict(namespace)


@contextmanager
def forwarded(namespace):
    command = ["kubectl", "-n", namespace.name, "port-forward", "service/shop-gateway", ":8080"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"127\.0\.0\.1:\d+", process.stdout.readline())[0]
        finally:
            process.terminate()


@pytest.mark.timeout(600)
def test_a_shadow_reaches_a_verdict_behind_a_real_nginx_mirror(namespace, real_model, referee, tmp_path):
    install(namespace, mirror=True)
    shadow(namespace, real_model, referee, {"name": "production", "chat": real_model | {"replay": True}})
    model = urlsplit(real_model["baseUrl"]).netloc
    with forwarded(namespace) as gateway, nginx_mirror(tmp_path, model, gateway, patience="5s") as url:
        client = openai.OpenAI(base_url=url, api_key="hunter2", max_retries=0)
        for n, country in enumerate(COUNTRIES):
            messages = [{"role": "user", "content": f"What is the capital of {country}?"}]
            assert list(
                client.chat.completions.create(model="smollm2", messages=messages, max_tokens=12, stream=bool(n % 2))
            )
        check_verdict(namespace)


@pytest.mark.timeout(600)
def test_production_never_notices(namespace, echo, serve_stub):
    hanging = {"model": "openai/stub", "baseUrl": serve_stub("hanging", "--delay", "3600"), "replay": True}
    url = install(namespace, upstream=echo, replicas=2, lingerSeconds=10)
    spec = {
        "dataset": {"traffic": {"source": "shop", "sample": 1, "cases": 100_000}},
        "variants": [PRODUCTION, {"name": "hangs", "chat": hanging}],
        "metrics": [{"name": "echoes", "contains": {"text": "question"}}],
    }
    namespace.experiment("shadow", spec)
    wait_for_sample(namespace, 1)
    namespace.serve("load", LOAD, f"{url}/chat/completions")
    memory = []

    def keep_going():
        before = namespace.calls("load")
        eventually(lambda: namespace.calls("load") > before + 300)
        memory.extend(figures(namespace, "process_resident_memory_bytes"))

    eventually(lambda: any(result["cases"] for result in namespace.results("shadow")["results"]), 90)
    keep_going()
    try:
        scale_operator(0)
        wait_for_sample(namespace, 0, 90)
        assert sum(figures(namespace, "bakeoff_gateway_drops_total")) > 0
        keep_going()
    finally:
        scale_operator(1)
    wait_for_sample(namespace, 1)
    namespace.kubectl("rollout", "restart", "deployment/shop-gateway")
    namespace.kubectl("rollout", "status", "deployment/shop-gateway", "--timeout=120s")
    eventually(lambda: len(namespace.all("pods", "-lapp.kubernetes.io/name=bakeoff-gateway")) == 2)
    keep_going()
    namespace.kubectl("delete", "experiment", "shadow")
    wait_for_sample(namespace, 0)
    keep_going()

    stats = json.loads(kubectl("get", "--raw", f"/api/v1/namespaces/{namespace.name}/services/load:8080/proxy/stats"))
    print(f"{stats['calls']} requests, and at most {max(memory) / 2**20:.0f} MiB in a pod")
    assert stats["faults"] == []
    assert 0 < max(memory) < 200 * 2**20


def test_a_pod_feeds_only_its_own_source_in_its_own_namespace(namespace):
    def feed(where, name, audience="bakeoff.dev", **labels):
        token = {"serviceAccountToken": {"audience": audience, "path": "token"}}
        volume = {"name": "identity", "projected": {"sources": [token]}}
        mount = {"name": "identity", "mountPath": "/var/run/secrets/bakeoff.dev"}
        pod = restricted_pod(name, ["python", "-c", FEEDER, OPERATOR_URL], [volume], [mount])
        pod["metadata"]["labels"] = {f"bakeoff.dev/{key}": value for key, value in labels.items()}
        return [re.search(r"answered \d+|sample=.*\d", line)[0] for line in output_of(where, pod).splitlines()]

    spec = {"dataset": {"traffic": {"source": "shop", "sample": 1}}, "variants": [PRODUCTION]}
    namespace.experiment("shadow", spec | {"metrics": [{"name": "says", "contains": {"text": "a"}}]})
    namespace.wait("shadow", "Reconciling", "CollectingTraffic")
    assert feed(namespace, "unlabelled") == ["answered 403"] * 2
    assert feed(namespace, "foreign", audience="elsewhere", source="shop") == ["answered 401"] * 2
    with Namespace() as neighbour:
        assert feed(neighbour, "neighbour", source="shop") == ["sample=0.0, unwanted=1", "answered 403"]
    assert feed(namespace, "own", source="shop") == ["sample=1.0, unwanted=0", "answered 403"]
    namespace.wait("shadow", "Stalled", "NoResponse")
