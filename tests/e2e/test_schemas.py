"""The models and the API server agree. Needs kubectl, and a cluster with the CRDs."""

import subprocess
import uuid

import pytest

from bakeoff_core import kubeyaml
from bakeoff_core.errors import InvalidInput
from bakeoff_core.spec import Experiment
from bakeoff_core.spec.manifests import parse
from bakeoff_core.spec.paths import set_paths
from tests.core.test_manifests import BODY

VALID = [
    {},
    {"repeats": None, "limits.caseTimeout": 0.5, "budget.time": "1h30m"},
    {"gate.rules.0.maxRegression": "5%", "description": "y", "defaults.chat.extra": {"n": "1e-3", "stop": None}},
    {"search.space": {"chat.temperature": {"min": 0.1, "max": 1, "log": True}}},
]
INVALID = [
    ("variants.short.chat.max_tokens", 5, "unknown field"),
    ("repeats", "3", "must be of type integer"),
    ("limits.caseTimeout", "soon", "should match"),
    ("variants.short.anchor", "oracle", "exactly one of chat"),
    ("variants", [{"name": "a", "anchor": "oracle"}] * 2, "same name"),
    ("baseline", "long", "name of a variant"),
    ("dataset.cases", [], "is empty"),
    ("metrics.accuracy.exact", None, "exactly one of exact"),
    ("gate.rules.0.atLeast", 1, "exactly one of atLeast"),
    ("gate.rules.0.statistic", "p95", "percentiles"),
    ("files", [{"configMap": "a", "at": "a/../.."}], "relative path"),
    ("search.space", {"chat.temperature": {"min": 1, "max": 0.5}}, "swap them"),
]


def kubectl(*arguments, text=None):
    return subprocess.run(["kubectl", *arguments], input=text, text=True, capture_output=True, check=False)


@pytest.fixture(scope="module")
def submit():
    name = f"schemas-{uuid.uuid4().hex[:8]}"
    kubectl("create", "namespace", name).check_returncode()
    yield lambda body: kubectl("create", "-n", name, "--dry-run=server", "-oyaml", "-f-", text=kubeyaml.dump(body))
    kubectl("delete", "namespace", name, "--wait=false")


def changed(changes):
    return BODY | {"spec": set_paths(BODY["spec"], changes)}


@pytest.mark.parametrize("changes", VALID)
def test_both_accept_and_mean_the_same(submit, changes):
    reply = submit(changed(changes))
    assert reply.returncode == 0, reply.stderr
    stored = parse(Experiment, kubeyaml.load_all(reply.stdout, "reply")[0], "reply")
    assert stored.spec.written() == parse(Experiment, changed(changes), "file").spec.written()
    assert stored.status.written() == {"observedGeneration": -1}


@pytest.mark.parametrize(("path", "value", "message"), INVALID)
def test_both_refuse(submit, path, value, message):
    body = changed({path: value})
    assert message in submit(body).stderr
    with pytest.raises(InvalidInput):
        parse(Experiment, body, "file")
