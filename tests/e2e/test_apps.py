"""An app on the openai SDK runs unchanged in a pod, and its calls are counted."""

import json
import subprocess
import sys
from urllib.parse import urlsplit

import pytest

from tests.apps.tickets import AGENTS, python, spec_of, tool_calls_in
from tests.e2e.cluster import config_map
from tests.provider import Provider


def run(namespace, address, spec):
    """The scorecard, and a row for each case."""
    runner = {"env": [{"name": "OPENAI_BASE_URL", "value": address}], "envFrom": [{"secretRef": {"name": "openai"}}]}
    namespace.kubectl("create", "secret", "generic", "openai", "--from-literal=OPENAI_API_KEY=a-key-for-tests")
    namespace.apply(config_map("app", {path.name: path.read_text() for path in AGENTS.glob("*.py")}))
    namespace.experiment("tickets", spec | {"files": [{"configMap": "app"}], "runner": runner})
    namespace.wait("tickets", seconds=200)
    export = [sys.executable, "-m", "bakeoff", "export", "tickets", "-n", namespace.name, "--format", "jsonl"]
    return namespace.results("tickets"), [json.loads(line) for line in subprocess.check_output(export).splitlines()]


def test_each_of_64_cases_in_flight_gets_its_own_calls(namespace, real_model):
    this_machine = urlsplit(real_model["baseUrl"]).hostname
    with Provider(host=this_machine, gather=64) as provider:
        card, rows = run(namespace, provider.url, spec_of(python("on_openai:answer")))
    assert (len(rows), provider.most_in_flight, card["spent"]["calls"]) == (64, 64, provider.total.calls)
    for row in rows:
        billed = provider.bills[row["case.ticket"]]
        assert row["output"] == row["case.answer"]
        assert (row["tokens"], row["cost"]) == (billed.tokens, pytest.approx(billed.usd))
        assert tool_calls_in(row["trajectory"]) == billed.tool_calls
        replies = sum(message["role"] == "assistant" for message in row["trajectory"])
        assert replies + 1 == billed.calls  # And the embedding.


def test_the_real_models_tokens_are_counted_and_priced(namespace, real_model):
    prices = {"smollm2": {"inputPerMillion": 1, "outputPerMillion": 2}}
    spec = spec_of(python("own_count:answer"), cases=4, prices=prices, limits={"concurrency": 4})
    card, rows = run(namespace, real_model["baseUrl"], spec)
    assert (len(rows), card["spent"]["calls"]) == (4, 8)
    for row in rows:
        read, written = row["output"]["read"], row["output"]["written"]
        assert (row["tokens"], row["cost"]) == (read + written, pytest.approx((read + 2 * written) / 1e6))
