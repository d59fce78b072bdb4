"""Tenants stay apart."""

import hashlib
import json
import secrets

import pytest

from tests.e2e.cluster import (
    HOME,
    OPERATOR,
    KubectlError,
    Namespace,
    echo_spec,
    eventually,
    kubectl,
    manifest,
    metrics,
    restricted_pod,
)

KEY = "planted-4f9d1c0b7a"
HELLO = f"""
import urllib.error, urllib.request
for token in (open("/identity/token").read(), open("/var/run/secrets/kubernetes.io/serviceaccount/token").read(), ""):
    url, headers = "http://bakeoff-operator.{HOME}.svc:8080/v1/runner", {{"Authorization": "Bearer " + token}}
    try:
        print(urllib.request.urlopen(urllib.request.Request(url, b'{{"type": "Hello"}}', headers)).status)
    except urllib.error.HTTPError as error:
        print(error.code)
"""


@pytest.fixture(scope="module")
def theirs(echo):
    """A namespace with a finished Experiment, which used a key and leaked it in an exception."""
    code = "import os\n\ndef answer(case, config):\n    raise ValueError(os.environ['MODEL_KEY'])\n"
    spec = echo_spec(echo, files=[{"configMap": "code"}], runner={"envFrom": [{"secretRef": {"name": "model"}}]})
    spec["defaults"]["chat"]["apiKeyEnv"] = "MODEL_KEY"
    spec["variants"].append({"name": "careless", "python": {"function": "app:answer"}})
    with Namespace() as namespace:
        namespace.apply(
            manifest("Secret", "model", "v1", stringData={"MODEL_KEY": KEY}),
            manifest("ConfigMap", "code", "v1", data={"app.py": code}),
        )
        namespace.experiment("private", spec)
        namespace.wait("private")
        yield namespace


def user(namespace, role):
    name = f"{namespace.name}-{role}"
    namespace.kubectl("create", "rolebinding", role, f"--clusterrole={role}", f"--user={name}")
    eventually(lambda: namespace.kubectl("auth", "can-i", "list", "experiments", f"--as={name}"))
    return f"--as={name}"


def ticket(namespace, *who, kind="ReadTicket"):
    secret = secrets.token_hex(16)
    name = {"ReadTicket": "t-", "PruneTicket": "p-"}[kind] + hashlib.sha256(secret.encode()).hexdigest()[:48]
    namespace.kubectl("create", "-f-", "--validate=false", *who, given=manifest(kind, name))
    return secret


def read(namespace, secret, query, *who):
    path = f"{OPERATOR}:api/proxy/v1/namespaces/{namespace.name}/read"
    return json.loads(kubectl("create", f"--raw={path}", "-f-", *who, given={"secret": secret, "request": query}))


def test_people_read_only_their_own_namespace(namespace, theirs):
    viewer, outsider = user(theirs, "view"), user(namespace, "edit")
    listing, prune = {"type": "ListRuns"}, {"type": "Prune", "dry_run": True}
    secret = ticket(theirs, viewer)
    assert [each["run"]["name"] for each in read(theirs, secret, listing, viewer)["answer"]["runs"]] == ["private"]
    with pytest.raises(KubectlError, match=r"(?i)forbidden"):
        read(theirs, secret, prune, viewer)
    with pytest.raises(KubectlError, match="forbidden"):
        ticket(theirs, viewer, kind="PruneTicket")

    with pytest.raises(KubectlError, match="forbidden"):
        ticket(theirs, outsider)
    own = ticket(namespace, outsider)
    with pytest.raises(KubectlError, match=r"(?i)forbidden"):
        read(theirs, own, listing, outsider)
    assert read(namespace, own, listing, outsider)["answer"]["runs"] == []
    assert "error" in read(namespace, own, {"type": "Show", "run": "private"}, outsider)
    assert read(namespace, ticket(namespace, outsider, kind="PruneTicket"), prune, outsider) == {"answer": []}


def test_an_experiment_needs_the_right_to_create_jobs(namespace, echo):
    limited, editor = user(namespace, "bakeoff-edit"), user(namespace, "edit")
    spec = echo_spec(echo, suspend=True)
    judge = {"model": "openai/stub", "questions": [{"name": "good", "ask": "Good?"}]}
    for kind, body in {"Experiment": spec, "Judge": judge, "Trial": {"experiment": "a", "variant": "right"}}.items():
        with pytest.raises(KubectlError, match="right to create Jobs"):
            namespace.kubectl("create", "-f-", limited, given=manifest(kind, "a", spec=body))
        namespace.kubectl("create", "-f-", editor, given=manifest(kind, "a", spec=body))
    namespace.kubectl("label", "experiment", "a", "team=search", limited)
    with pytest.raises(KubectlError, match="right to create Jobs"):
        namespace.kubectl("annotate", "experiment", "a", "bakeoff.dev/rerun=now", limited)
    with pytest.raises(KubectlError, match="forbidden"):
        namespace.kubectl("patch", "experiment", "a", "--subresource=status", "--type=merge", "-p{}", editor)


def test_a_pod_that_is_no_runner_is_refused(namespace):
    token = {"serviceAccountToken": {"audience": "bakeoff.dev", "path": "token"}}
    volumes, mounts = [{"name": "id", "projected": {"sources": [token]}}], [{"name": "id", "mountPath": "/identity"}]
    namespace.apply(restricted_pod("visitor", ["python", "-c", HELLO], volumes, mounts))
    eventually(lambda: namespace.get("pod", "visitor")["status"]["phase"] in ("Succeeded", "Failed"))
    assert namespace.kubectl("logs", "visitor").split() == ["403", "401", "401"]


def test_a_key_appears_nowhere(theirs):
    rows = read(theirs, ticket(theirs), {"type": "Results", "run": "private"})["answer"]
    assert sum("ValueError" in json.dumps(row) for row in rows) == 4
    for text in (
        json.dumps(rows),
        theirs.kubectl("get", "experiments,trials,configmaps,events,jobs,pods", "-ojson"),
        kubectl("-n", HOME, "logs", "deployment/bakeoff-operator"),
        metrics(),
    ):
        assert KEY not in text
    account = f"--as=system:serviceaccount:{HOME}:bakeoff-operator"
    with pytest.raises(KubectlError, match="forbidden"):
        theirs.kubectl("get", "secret", "model", account)
