"""Which run an Experiment gets, against a real store."""

import pytest

from bakeoff_core.records.wire import Pool, Refused
from bakeoff_core.spec import ExperimentSpec
from bakeoff_core.store import runs
from bakeoff_operator.api.identity import Identity
from bakeoff_operator.api.runners import run_of
from bakeoff_operator.context import OperatorContext
from bakeoff_operator.controllers import triggers
from bakeoff_operator.controllers.conditions import experiment_status
from bakeoff_operator.controllers.current_run import open_run
from bakeoff_operator.evidence import Evidence
from bakeoff_operator.kube.client import Kube
from bakeoff_operator.kube.objects import Key, timestamp
from bakeoff_operator.stalls import Blocked, blocked_by_errors
from bakeoff_operator.workloads.pods import RunnerScope
from tests.operator.objects import NOW, SETTINGS, card, experiment


class EmptyCluster(Kube):
    async def find(self, *_):
        return []


def context_in(folder):
    return OperatorContext(SETTINGS, EmptyCluster(api=None), Evidence(str(folder)))


def annotated(body, **notes):
    return body | {"metadata": body["metadata"] | {"annotations": {f"bakeoff.dev/{k}": v for k, v in notes.items()}}}


async def finish(context, body, began=0.0):
    """The Experiment with its first run at an end, and what that measured."""
    opened = await open_run(context, body, None, set())
    ending = {"phase": "Succeeded", "ended_at": began + 1, "created_at": began}
    with context.evidence.store().write() as db:
        runs.update(db, opened.live.id, **ending)
    for name, value in ending.items():
        setattr(opened.live.record, name, value)
    return body | {"status": experiment_status(body, card(phase="Succeeded"), NOW)}, opened


async def test_a_lost_run_is_not_paid_for_again_unasked(tmp_path):
    body, opened = await finish(context_in(tmp_path / "old"), experiment())
    empty = context_in(tmp_path / "new")
    with pytest.raises(Blocked) as held:
        await open_run(empty, body, opened.measures, set())
    assert held.value.blocker.reason == "EvidenceLost"
    assert (await open_run(context_in(tmp_path / "old"), body, opened.measures, set())).live.record.number == 1
    assert (await open_run(empty, annotated(body, rerun="now"), opened.measures, set())).live.record.phase == "Pending"


async def test_a_store_that_cannot_be_opened_is_a_condition(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(Blocked) as held, blocked_by_errors(SETTINGS.stall_after):
        await open_run(context_in(tmp_path / "file"), experiment(), None, set())
    assert held.value.blocker.reason == "StoreUnavailable"


@pytest.mark.parametrize(
    ("change", "stands"),
    [
        (lambda body: body, True),
        (lambda body: annotated(body, rerun="now"), False),
        (lambda body: experiment(body["status"], 2, schedule="* * * * *", seed=1), False),
    ],
)
async def test_a_verdict_stands_only_through_a_scheduled_run(tmp_path, change, stands):
    context = context_in(tmp_path)
    body, _ = await finish(context, experiment(schedule="* * * * *"))
    opened = await open_run(context, change(body), None, set())
    assert (opened.live.record.number, opened.follows_verdict) == (2, stands)


@pytest.mark.parametrize(
    ("began", "changes", "shown", "tick"),
    [
        (NOW - 86400, {}, True, NOW - 5 * 3600),
        (NOW - 3600, {}, True, None),
        (NOW - 86400, {"suspend": True}, True, None),
        (NOW - 86400, {}, False, None),
    ],
)
async def test_when_a_tick_is_due(tmp_path, began, changes, shown, tick):
    body = experiment(schedule="0 3 * * *", **changes)
    finished, opened = await finish(context_in(tmp_path), body, began)
    due = triggers.scheduled(finished if shown else body, ExperimentSpec(**body["spec"]), opened.live.record, NOW)
    assert due == ({"schedule": timestamp(tick)} if tick else {})


def test_tags():
    assert triggers.tags(annotated(experiment(), tags=" v1, ,main,v1")) == ["v1", "main"]


async def test_a_job_speaks_only_for_its_own_run(tmp_path):
    context, ours, theirs = context_in(tmp_path), experiment(), experiment(namespace="other")
    record = (await open_run(context, ours, None, set())).live.record
    coordinator, scope = context.evidence.coordinator(), RunnerScope("evaluate", "one", record.id, record.fingerprint)
    who = Identity("pod", Key.of(ours), "uid-team", scope)
    assert run_of(coordinator, who)[1].pool == Pool("evaluate", "one")
    for other in (
        who._replace(owner=Key.of(theirs)),
        who._replace(owner=Key.of(experiment(name="sibling"))),
        who._replace(owner_uid="an earlier object"),
        who._replace(scope=RunnerScope("evaluate", None, record.id, record.fingerprint)),
        who._replace(scope=RunnerScope("calibrate", "one", record.id, record.fingerprint)),
        who._replace(scope=RunnerScope("evaluate", "one", record.id, "of a lost store")),
        who._replace(scope=RunnerScope("evaluate", "one", 99, record.fingerprint)),
    ):
        with pytest.raises(Refused):
            run_of(coordinator, other)
