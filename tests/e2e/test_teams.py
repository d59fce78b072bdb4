"""Five Experiments in two namespaces share one ClusterModel, each namespace under a SpendQuota.

BAKEOFF_TEST_TEAMS_SECONDS is how long the shares are measured, and then how long edits and kills go on. `pytest -s`
shows the figures.
"""

import json
import os
import random
import time
from collections import Counter
from pathlib import Path

import pytest

from tests.e2e.cluster import KubectlError, Namespace, eventually, kubectl, manifest, metrics
from tests.e2e.test_faults import kill

SECONDS = int(os.environ.get("BAKEOFF_TEST_TEAMS_SECONDS", "8"))
RATE = 20
TEAMS = {"a": ["a1", "a2", "a3"], "b": ["b1", "b2"]}
PROVIDER = (Path(__file__).parent / "limited_provider.py").read_text()


@pytest.fixture
def model(servers):
    url = servers.serve("limited", PROVIDER, str(RATE))
    spec = {"model": "openai/stub", "baseUrl": f"{url}/v1", "limits": {"requestsPerMinute": 60 * RATE}}
    kubectl("apply", "-f-", given=manifest("ClusterModel", servers.name, spec=spec))
    yield f"cluster/{servers.name}"
    kubectl("delete", "clustermodel", servers.name)


@pytest.fixture
def teams():
    with Namespace() as a, Namespace() as b:
        yield {"a": a, "b": b}


def experiment(name, model, edit=0):
    chat = {"model": model, "prompt": name + " {{ again }}", "maxTokens": 5 + edit}
    spec = {
        "dataset": {"expected": "word", "cases": [{"word": f"w{n}", "again": f"w{n}"} for n in range(100)]},
        "repeats": 50,
        "variants": [{"name": "v", "chat": chat}],
        "metrics": [{"name": "accuracy", "exact": {}}],
        "limits": {"concurrency": 4},
    }
    return manifest("Experiment", name, spec=spec)


def quota(calls):
    return manifest("SpendQuota", "cap", spec={"calls": calls, "period": "month"})


def test_teams_share_a_models_rate_and_never_pass_their_quotas(servers, model, teams):
    def provider():
        path = f"/api/v1/namespaces/{servers.name}/services/limited:8080/proxy/stats"
        return json.loads(kubectl("get", "--raw", path))

    def served(start=0, end=float("inf")):
        return Counter(who for at, who, throttled in provider()["log"] if start <= at < end and not throttled)

    def of_team(counts):
        return {team: sum(counts[name] for name in names) for team, names in TEAMS.items()}

    for team, names in TEAMS.items():
        teams[team].apply(quota(10**6), *(experiment(name, model) for name in names))
    eventually(lambda: len(served()) == 5, 180)
    start = provider()["now"] + 2  # The others have given the last one its share by then.
    time.sleep(2 + SECONDS)
    steady = served(start, start + SECONDS)

    # The caps leave about as much as the faults take time for.
    caps = {team: count + RATE // 2 * SECONDS + 40 for team, count in of_team(served()).items()}
    for team, cap in caps.items():
        teams[team].apply(quota(cap))
    chance, faults, began = random.Random(0), max(SECONDS // 4, 4), provider()["now"]
    for number in range(1, faults + 1):
        team = list(TEAMS)[number // 2 % 2]
        if number % 2:
            teams[team].apply(experiment(chance.choice(TEAMS[team]), model, edit=number))
        elif pods := teams[team].all("pods", "--field-selector=status.phase=Running"):
            kill(chance.choice(pods))
        time.sleep(0.75 * SECONDS / faults)
    ended = provider()["now"]
    for team, names in TEAMS.items():
        for name in names:
            teams[team].wait(name, "Stalled", "SpendQuotaExhausted", seconds=180 + SECONDS)
    billed, log = of_team(served()), provider()["log"]

    def used(team):
        status = teams[team].get("spendquota", "cap")["status"]
        assert status["used"]["calls"] == caps[team]
        return status

    throttled, rate = sum(entry[2] for entry in log), steady.total() / SECONDS / RATE
    in_faults = served(began, ended).total() / (ended - began) / RATE
    print(f"\nSteady for {SECONDS} s: {rate:.1%} of the rate, {dict(sorted(steady.items()))}")
    print(f"During {faults} edits and kills: {in_faults:.1%} of the rate. 429s: {throttled} of {len(log)} requests")
    print(f"Caps: {caps}. The provider's count: {billed}")
    for team, names in TEAMS.items():
        assert billed[team] <= caps[team]
        assert eventually(lambda team=team: used(team))["resetsAt"].endswith("-01T00:00:00Z")
        for name in names:
            assert steady[name] == pytest.approx(steady.total() / 2 / len(names), rel=0.15)
        print(teams[team].kubectl("get", "spendquota"), teams[team].conditions(names[0])["Stalled"]["message"], sep="")
    assert throttled < 0.01 * len(log)
    assert rate >= 0.9
    assert f'bakeoff_spend_calls_total{{model="openai/stub",namespace="{teams["a"].name}"}}' in metrics()

    teams["b"].apply(quota(caps["b"] + 10))
    eventually(lambda: of_team(served())["b"] > billed["b"], 120)
    assert of_team(served())["a"] == billed["a"]


def test_a_team_may_read_its_quota_and_not_write_it(namespace):
    namespace.kubectl("create", "rolebinding", "dev", "--clusterrole=edit", "--user=dev")
    namespace.apply(quota(5))
    assert eventually(lambda: namespace.kubectl("--as=dev", "get", "spendquota", "cap", "-oname"))
    for change in (("delete", "spendquota", "cap"), ("label", "spendquota", "cap", "a=b")):
        with pytest.raises(KubectlError, match="orbidden"):
            namespace.kubectl("--as=dev", *change)
    with pytest.raises(KubectlError, match="at least one of usd, calls, tokens"):
        namespace.apply(manifest("SpendQuota", "empty", spec={"period": "day"}))
