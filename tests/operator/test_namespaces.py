"""Whose evidence a name holds."""

import pytest
import sqlalchemy as sa

from bakeoff_core.errors import InvalidInput
from bakeoff_core.records.evidence import Calibration, Case
from bakeoff_core.store import calibrations, captures, namespaces, runs, schema
from tests.simulation import Simulation, spec_of


def fill(store, now):
    """A run, a capture and a calibration. Gives how many outputs were paid for."""
    sim = Simulation(store)
    sim.clock.now = now
    sim.run(spec_of("a"), 3, lambda *_: 1, triggers={"retry": str(now)})
    captures.receive(store, "team", "app", [Case("1", str(now), {}, {})], now=now, always=True)
    with store.write() as db:
        calibrations.save(db, "team", "judge", "key", Calibration())
    return len(sim.produced)


def held(store, name):
    with store.read() as db:
        captured = db.scalars(sa.select(schema.captures.c.captured_at).filter_by(namespace=name))
        began = [run.created_at for run in runs.find(db, name)]
        return sorted(began), sorted(captured), calibrations.get(db, name, "judge", "key") is not None


def assign(store, uid, created_at=0, calibrated=()):
    with store.write() as db:
        return namespaces.assign(db, "team", uid, created_at, calibrated)


def adopt(store, source, uid):
    with store.write() as db:
        namespaces.adopt(db, source, uid)


def test_evidence_is_set_aside_from_a_new_namespace_until_it_is_adopted(either_store):
    store = either_store
    assign(store, "old")
    fill(store, 10)
    assert (assign(store, "old"), assign(store, "new")) == (None, "team.old")
    assert held(store, "team") == ([], [], False)
    assert fill(store, 20) == 3
    adopt(store, "team.old", "new")
    assert held(store, "team") == ([10], [10, 20], True)
    assert held(store, "team.new")[0] == [20]
    assert fill(store, 30) == 0
    with pytest.raises(InvalidInput, match="no evidence under"):
        adopt(store, "team.old", "new")


def test_evidence_that_is_adopted_first_is_never_set_aside(store):
    assign(store, "old")
    fill(store, 10)
    adopt(store, "team", "new")
    assert (assign(store, "new", 15), held(store, "team")) == (None, ([10], [10], True))


@pytest.mark.parametrize(("created_at", "own"), [(5, [10, 20]), (15, [20]), (25, [])])
def test_evidence_with_no_owner_on_record_goes_by_its_age(either_store, created_at, own):
    store = either_store
    fill(store, 10)
    fill(store, 20)
    aside = assign(store, "uid", created_at, ["judge"] if own else [])
    assert held(store, "team") == (own, own, bool(own))
    if aside:
        adopt(store, aside, "uid")
    assert held(store, "team") == ([10, 20], [10, 20], True)
    assert fill(store, 30) == 0
