import msgspec
import pytest

from bakeoff_core import stats
from bakeoff_core.analysis.measures import measure
from bakeoff_core.batches import batch
from bakeoff_core.errors import InvalidInput
from bakeoff_core.queries.handlers import answer
from bakeoff_core.queries.protocol import (
    AnyQuery,
    Compare,
    Describe,
    Filter,
    ListRuns,
    Prune,
    ReadCases,
    ReadResults,
    ReadSample,
    Show,
    Worst,
)
from bakeoff_core.records.evidence import Case, Output, Result, Score, Snapshot
from bakeoff_core.records.stored import Definition, TrialRecord
from bakeoff_core.store import cases, results, runs, trials

ERROR, LOST = "error", "lost"


@pytest.fixture
def store(either_store, monkeypatch):
    monkeypatch.setattr("bakeoff_core.queries.stored._IN_BULK", 3)  # So that these few rows take several reads.
    return either_store


def add_run(store, by_trial, name="e", namespace="team", tags=(), repeats=1, group=lambda _: None):
    """`by_trial` gives each Trial's values by case id: one, or a list with one for each repeat."""
    ids = list(next(iter(by_trial.values())))
    spec = {
        "dataset": {"path": "d.csv"},
        "repeats": repeats,
        "variants": [{"name": each, "chat": {"model": f"openai/{each}", "prompt": "p"}} for each in by_trial],
        "metrics": [{"name": "m", "value": {}}],
    }
    with store.write() as db:
        values = {"fingerprint": "", "triggers": {}, "tags": list(tags), "repeats": repeats, "created_at": 1}
        run = runs.start(db, namespace, name, Definition(spec), epoch=None, **values)
        runs.update(db, run, snapshot=Snapshot("d", len(ids), ["q"]), phase="Succeeded", ended_at=2)
        cases.add(db, run, 0, [Case(each, each, {"q": each}, group=group(each)) for each in ids])
        for number, (variant, by_case) in enumerate(by_trial.items()):
            trial = TrialRecord(
                number=number, name=variant, variant=variant, params={}, origin="declared", point=variant
            )
            trials.add(db, run, trial)
            flat = [value for each in by_case.values() for value in (each if repeats > 1 else [each])]
            made = [result(trial.id, slot, value) for slot, value in enumerate(flat)]
            results.add(db, [(each, measure(each, {"m": 1})) for each in made])


def result(trial, slot, value):
    if value == LOST:
        return Result(trial, slot, missing="no connection")
    if value == ERROR:
        return Result(trial, slot, Output(error="boom"), scores={"m": Score(0)})
    return Result(trial, slot, Output(value), scores={"m": Score(value, "why")})


def ask(store, query, namespace="team"):
    """Both ways through JSON, as with a cluster."""
    found = answer(store, namespace, msgspec.json.decode(msgspec.json.encode(query), type=AnyQuery))
    return msgspec.json.decode(msgspec.json.encode(found), type=query.answer)


@pytest.mark.parametrize(
    "query",
    [
        Show("e"),
        Describe("v1"),
        Worst("e@1"),
        ReadSample("e", "m"),
        ReadResults("e"),
        ReadCases("e"),
        Compare("e@1", "e@1"),
        Prune("e"),
    ],
    ids=lambda query: type(query).__name__,
)
def test_nothing_crosses_a_namespace(store, query):
    add_run(store, {"a": {"x": 1}}, tags=["v1"])
    add_run(store, {"a": {"x": 1}}, name="theirs", namespace="other")
    ask(store, query)
    for namespace in ("other", ""):
        with pytest.raises(InvalidInput):
            ask(store, query, namespace)
    assert [run.name for run in ask(store, Prune(everything=True), "other")] == ["theirs"]
    assert ask(store, ListRuns(), "other").runs == []
    assert len(ask(store, ListRuns()).runs) == 1


def test_references(store):
    for name, tags in (("sent", ["v1", "both"]), ("sent", []), ("sentiment", ["both", "2024"]), ("rag", [])):
        add_run(store, {"a": {"x": 1}}, name, tags=tags)
    meant = {"": "rag@1", "sent": "sent@2", "sent@1": "sent@1", "senti": "sentiment@1", "v1": "sent@1", "@1": "rag@1"}
    meant |= {"sent@both": "sent@1", "2024": "sentiment@1"}
    found = {reference: ask(store, Show(reference)).run for reference in meant}
    assert {reference: f"{run.name}@{run.number}" for reference, run in found.items()} == meant
    for reference, said in (("se", "sent or sentiment"), ("both", "sent@both"), ("sent@9", "2, 1"), ("rga", "'rag'")):
        with pytest.raises(InvalidInput, match=said):
            ask(store, Show(reference))
    assert [ask(store, ListRuns(limit=3, offset=offset)).more for offset in (0, 1)] == [True, False]


def test_errors_and_missing_results_come_first(store):
    add_run(store, {"a": {"fine": 1, "half": 0.5, "lost": LOST, "zero": 0, "error": ERROR}})
    assert [row.case.id for row in ask(store, Worst()).rows] == ["error", "lost", "zero", "half", "fine"]
    assert [ask(store, Worst(only=only)).total for only in ("failing", "errors")] == [4, 2]
    assert [row.case.id for row in ask(store, Worst(offset=2, limit=1)).rows] == ["zero"]


def test_cases_are_paired_by_id_whatever_their_order_and_repeats(store):
    add_run(store, {"a": {"gone": 1, "up": 0, "down": 1, "same": 1, "lost": 1}})
    later = {"lost": [LOST, LOST], "same": [1, 1], "down": [1, 0], "up": [1, 1], "added": [0, 0]}
    add_run(store, {"a": later}, repeats=2)
    found = ask(store, Compare())
    [pair] = found.pairs
    assert (pair.cases, pair.fixed, pair.broke, pair.lost, found.regressed) == (3, 1, 1, 1, 1)
    assert pair.metrics[0].difference["delta"] == pytest.approx(0.5 / 3)
    [broken] = pair.broken_cases
    assert (broken.before.case.id, broken.after.case.id, broken.after.repeat) == ("down", "down", 1)
    assert [(change.path, change.before, change.after) for change in found.changes] == [("repeats", 1, 2)]


def test_a_group_is_one_unit(store):
    ids = [f"{group}{n}" for group in "abc" for n in range(10)]
    values = {"old": dict.fromkeys(ids, 0), "new": {each: int(each < "c") for each in ids}}
    add_run(store, values, group=lambda each: each[0])
    [pair] = ask(store, Compare("old", "new#1")).pairs
    assert pair.metrics[0].difference["low"] == pytest.approx(stats.bounded_interval([1, 1, 0], lowest=-1).low)
    assert [(change.path, change.after) for change in pair.changes] == [("chat.model", "openai/new")]


def test_a_regression_counts_however_many_trials_are_shown(store):
    add_run(store, {f"t{n}": {"x": 1} for n in range(12)})
    add_run(store, {f"t{n}": {"x": int(n < 5)} for n in range(12)})
    found = ask(store, Compare())
    assert (found.compared, found.regressed, [pair.broke for pair in found.pairs]) == (12, 7, [1] * 5)
    assert ask(store, Compare(trials=Filter(model="t2"))).regressed == 0


def test_a_sample_is_shuffled_stable_and_blind(store):
    values = {f"c{n}": [1, 0] for n in range(30)} | {"error": [ERROR, 1]}
    add_run(store, {"a": values}, repeats=2)
    add_run(store, {"a": dict(reversed(values.items()))}, repeats=2)
    first, second = (ask(store, ReadSample(run, "m")).rows for run in ("e@1", "e@2"))
    assert [row.case.id for row in first] == [row.case.id for row in second] != list(values)[:30]
    assert len(first) == 30
    assert not any(row.repeat or row.measures or row.reasons for row in first)


def test_a_page_is_bounded_in_bytes_and_never_empty():
    assert len(batch(["x" * 100] * 50, limit=50, room=250)) == 3
    assert len(batch(["x" * 100], limit=50, room=1)) == 1
