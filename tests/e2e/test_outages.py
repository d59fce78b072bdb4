"""A provider that is down or out of quota, and a variant that only fails."""

import subprocess

import pytest

from tests.e2e.cluster import echo_spec, eventually, kubectl
from tests.e2e.conftest import STUB

# After ten answers for a model it gives that model's fault, until /mend is asked for.
FLAKY = (
    STUB.partition('if __name__ == "__main__":')[0]
    + """
from collections import Counter
faults = {"down": Fault(503), "spent": Fault(429, "No quota is left.", "insufficient_quota")}
answered = Counter()

def reply(request):
    if request.path == "/mend":
        faults.pop(request.query["model"])
        return Raw({})
    if request.path == "/answered":
        return Raw(str(answered[request.query["model"]]))
    if (model := request.body["model"]) in faults and answered[model] >= 10:
        return faults[model]
    answered[model] += 1
    return request.prompt

with StubModel(reply, host="0.0.0.0", port=8080, record=False):
    threading.Event().wait()
"""
)


@pytest.fixture(scope="module")
def flaky(servers):
    url = servers.serve("flaky", FLAKY)
    proxy = f"/api/v1/namespaces/{servers.name}/services/flaky:8080/proxy"
    return f"{url}/v1", lambda path: kubectl("get", "--raw", f"{proxy}/{path}")


def spec_for(url, model):
    # With no version, no other run could reuse its outputs.
    return echo_spec(url, 20, variants=[{"name": "a", "chat": {"model": f"openai/{model}", "prompt": "{{ word }}"}}])


def exit_status(namespace, *arguments):
    command = ["bakeoff", *arguments, "-n", namespace.name, "--timeout", "120s"]
    return subprocess.run(command, capture_output=True).returncode


def test_an_outage_pauses_the_run_and_it_goes_on_by_itself(namespace, flaky):
    url, ask = flaky
    namespace.experiment("paused", spec_for(url, "down"))
    assert "503" in namespace.wait("paused", "Reconciling", "ProviderUnavailable", seconds=120)["message"]
    eventually(lambda: "ProviderUnavailable" in namespace.warnings("paused"))
    ask("mend?model=down")
    [result] = namespace.finished_run("paused", 1)["results"]
    assert (result["cases"], result["metrics"]["accuracy"]["mean"], ask("answered?model=down")) == (20, 1, "20")


def test_a_retry_after_spent_quota_goes_on_in_the_same_run(namespace, flaky):
    url, ask = flaky
    namespace.experiment("spent", spec_for(url, "spent") | {"limits": {"concurrency": 1}})
    namespace.wait("spent", "Stalled", "QuotaExhausted")
    ask("mend?model=spent")
    assert exit_status(namespace, "rerun", "spent", "--keep", "--wait") == 0
    assert (namespace.results("spent")["run"], ask("answered?model=spent")) == (1, "20")


def test_a_run_whose_every_output_is_an_error_is_stalled(namespace):
    variants = [{"name": "a", "python": {"function": "operator:truediv"}}]
    namespace.experiment("errors", echo_spec("http://unused", variants=variants))
    assert "TypeError" in namespace.wait("errors", "Stalled", "AllOutputsFailed")["message"]
    assert exit_status(namespace, "wait", "errors") == 3
    eventually(lambda: not namespace.all("jobs"))
