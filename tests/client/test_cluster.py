"""The cluster commands, against a scripted kubectl. tests/e2e runs them against a real one."""

import hashlib
import json
import subprocess

import pytest
import typer
from typer.testing import CliRunner

from bakeoff.cli import cluster_commands
from bakeoff.cli.errors import ExplainingGroup
from bakeoff.cluster import waiting
from bakeoff.cluster.kubectl import EXPERIMENTS, Kubectl
from bakeoff.cluster.reader import ClusterReader
from bakeoff_core.crds.names import digest_of
from bakeoff_core.errors import InvalidInput
from bakeoff_core.queries.protocol import Listing, ListRuns, Prune

ENDED = {"Passed": "Ready", None: "Ready", "Failed": "Stalled", "Inconclusive": "Stalled"}


def experiment(phase="Succeeded", verdict="Passed", *, reason="Finished", run=1, seen=2, rerun=None):
    holds = "Reconciling" if phase == "Running" else ENDED[verdict] if phase == "Succeeded" else "Stalled"
    conditions = [
        {"type": name, "status": str(name == holds), "reason": reason, "observedGeneration": seen}
        for name in ("Ready", "Reconciling", "Stalled")
    ]
    status = {"observedGeneration": seen, "run": run, "phase": phase, "verdict": verdict, "conditions": conditions}
    metadata = {"name": "demo", "uid": "one", "generation": 2}

    def annotated(value):
        return {"metadata": metadata | {"annotations": {"bakeoff.dev/rerun": value} if value else {}}}

    status["judged"] = {f"{EXPERIMENTS}/demo": digest_of(EXPERIMENTS, annotated(rerun if run > 1 else None))}
    return annotated(rerun) | {"spec": {}, "status": status}


def results(phase="Succeeded", verdict="Passed", run=1):
    card = {"experiment": "demo", "run": run, "phase": phase, "verdict": verdict, "description": "published"}
    return {"data": {"results.json": json.dumps(card)}}


@pytest.fixture
def cluster(monkeypatch):
    """Gives these answers in turn, and then the last of each again. Text is a complaint."""

    def script(experiments, config_maps=(), judges=()):
        answers = {"experiments.bakeoff.dev": list(experiments), "configmaps": list(config_maps) or [None]}
        answers["judges.bakeoff.dev"] = list(judges)

        def run(command, **_):
            queue = next(queue for kind, queue in answers.items() if kind in command)
            answer = queue.pop(0) if len(queue) > 1 else queue[0]
            if isinstance(answer, str):
                return subprocess.CompletedProcess(command, 1, b"", answer.encode())
            return subprocess.CompletedProcess(command, 0, json.dumps(answer).encode() if answer else b"", b"")

        monkeypatch.setattr(subprocess, "run", run)
        monkeypatch.setattr(waiting, "_POLL_SECONDS", 0.001)

    return script


def wait(timeout="5s"):
    app = typer.Typer(cls=ExplainingGroup)
    app.add_typer(cluster_commands.app)
    result = CliRunner().invoke(app, ["wait", "demo", "--timeout", timeout, "--output", "json"])
    return result.exit_code, json.loads(result.stdout) if result.stdout else result.stderr


@pytest.mark.parametrize(("verdict", "status"), [("Passed", 0), (None, 0), ("Failed", 1), ("Inconclusive", 1)])
def test_the_exit_status_is_the_verdict(cluster, verdict, status):
    cluster([experiment("Running", None), experiment(verdict=verdict)], [results(verdict=verdict)])
    code, card = wait()
    assert (code, card["verdict"], card["description"]) == (status, verdict, "published")


@pytest.mark.parametrize(("reason", "status"), [("InvalidSpec", 2), ("BudgetExhausted", 3)])
def test_a_stall_never_shows_an_earlier_pass(cluster, reason, status):
    cluster([experiment("Stalled", None, reason=reason)], [results()])
    code, card = wait()
    assert (code, card["reason"], card["verdict"]) == (status, reason, None)


STALE = {
    "generation": (experiment(seen=1), results()),
    "no status": ({"metadata": {"name": "demo", "generation": 1}}, results()),
    "run": (experiment(rerun="now"), results()),
    "scorecard's run": (experiment(run=2), results()),
    "scorecard's verdict": (experiment(verdict="Failed"), results()),
}


@pytest.mark.parametrize(("state", "published"), STALE.values(), ids=STALE)
def test_a_stale_pass_is_never_read(cluster, state, published):
    cluster([state], [published])
    code, card = wait("50ms")
    assert (code, card["reason"], card["verdict"]) == (3, "TimedOut", None)


def test_a_pass_from_before_a_judges_edit_is_never_read(cluster):
    judged = experiment()
    judged["status"]["judged"]["judges.bakeoff.dev/demo"] = digest_of("judges.bakeoff.dev", experiment())
    for judge, status in ((experiment(), 0), (experiment(rerun="now"), 3), (None, 3)):
        cluster([judged], [results()], [judge])
        assert wait("50ms")[0] == status


def test_a_stall_answers_a_rerun_only_once_the_operator_has_seen_it(cluster):
    for run, status in ((1, 3), (2, 2)):
        cluster([experiment("Stalled", None, reason="InvalidSpec", run=run, rerun="now")])
        assert wait("50ms")[0] == status


def test_waits_for_the_new_run_through_an_outage(cluster):
    outage = "The connection to the server was refused"
    states = [experiment(rerun="after-run-1-ab"), outage, experiment(verdict="Failed", run=2, rerun="after-run-1-ab")]
    cluster(states, [results(), results(verdict="Failed", run=2)])
    assert wait()[0] == 1


@pytest.mark.parametrize(
    ("complaint", "advice"),
    [
        ("The connection to the server localhost:8080 was refused", "Set KUBECONFIG"),
        ('error: the server doesn\'t have a resource type "experiments"', "not installed"),
        ('Error from server (Forbidden): User "a" cannot get resource "experiments"', "Ask for the right"),
    ],
)
def test_a_complaint_comes_with_its_fix(cluster, complaint, advice):
    cluster([complaint])
    code, said = wait()
    assert code == 3
    assert advice in said
    assert complaint in said


@pytest.mark.parametrize("arguments", ["rerun demo --timeout 1m", "apply absent.yaml --output json"])
def test_options_of_waiting_are_refused_without_it(cluster, arguments):
    cluster([])
    assert "go with --wait" in str(CliRunner().invoke(cluster_commands.app, arguments.split()).exception)


def test_without_kubectl(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert wait() == (3, "Error: kubectl is not on the PATH. Install it, or run here with `bakeoff run`.\n")


def test_the_reader_shows_the_secret_of_a_ticket_of_the_right_kind(monkeypatch):
    tickets, asked = [], []
    replies = [{"answer": {"runs": [], "more": False}}, {"error": "No such run."}, {"answer": []}]

    def run(_, *arguments, given):
        body = json.loads(given)
        if "items" in body:
            tickets.extend(body["items"])
            return json.dumps({"metadata": {"namespace": "team"}}).encode()
        assert any(each.endswith("/proxy/v1/namespaces/team/read") for each in arguments)
        asked.append(hashlib.sha256(body["secret"].encode()).hexdigest()[:48])
        return json.dumps(replies.pop(0)).encode()

    monkeypatch.setattr(Kubectl, "run", run)
    reader = ClusterReader(None)
    assert reader.ask(ListRuns()) == Listing([], False)
    with pytest.raises(InvalidInput, match="No such run"):
        reader.ask(ListRuns())
    assert reader.ask(Prune()) == []
    made = [(each["kind"], each["metadata"]["name"]) for each in tickets]
    assert made == [("ReadTicket", f"t-{asked[1]}"), ("PruneTicket", f"p-{asked[2]}")]
