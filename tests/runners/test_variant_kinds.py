"""What every kind of variant must do, whatever it is. Each claim in its facts is held against a real run."""

from pathlib import Path

import pytest

from bakeoff.cluster.rendering import render
from bakeoff_core import crds
from bakeoff_core.records.evidence import Snapshot
from bakeoff_core.reuse import is_reusable
from bakeoff_core.spec import ExperimentSpec, Variant
from bakeoff_core.spec.resolve import resolve
from bakeoff_core.spec.variants import KINDS, Chat, Defaults, VariantKind
from bakeoff_runners.variants import RUNNERS
from tests.client.commandline import enter, printed_json, resource, save
from tests.damage.world import World
from tests.stub_model import StubModel
from tests.variant_recipes import VARIANTS

ANCHORS = {"floor": "majority", "ceiling": "oracle", "bare": "zeroShot"}


@pytest.fixture(scope="module")
def server():
    with StubModel(record=False) as server:
        yield server


@pytest.fixture(params=VARIANTS)
def world(request, tmp_path, server, monkeypatch):
    enter(tmp_path, monkeypatch)
    world = World(tmp_path, server, monkeypatch, request.param, "exact", "at_least", 0)
    world.set_mode("good")
    return world


def saved(world, version="1"):
    """One variant of the world's kind, in e.yaml. Anchors, which need a contestant, come beside one."""
    variants = [world.variants[0] | {"version": version}]
    if world.kind == "anchor":
        variants += ({"name": name, "version": version, "anchor": anchor} for name, anchor in ANCHORS.items())
    spec = world.spec() | {"variants": variants, "gate": None}
    save(resource("Experiment", "e", spec))
    return ExperimentSpec.model_validate(spec)


def test_every_kind_has_a_runner_a_recipe_and_a_place_in_the_crd():
    assert RUNNERS.keys() == set(KINDS) <= VARIANTS.keys()
    schema = crds.definition("Experiment")["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    variant = schema["properties"]["spec"]["properties"]["variants"]["items"]
    assert all(f"has(self.{kind})" in variant["x-kubernetes-validations"][0]["rule"] for kind in KINDS)


def test_a_later_kind_changes_no_stored_digest():
    released = {"name", "version", "chat", "team", "python", "http", "recorded", "anchor", "matrix", "runner"}
    assert Variant(name="v", anchor="oracle").filled().keys() == released, "Declare the new field with added(None)."
    assert Defaults().filled().keys() == {"chat", "team", "python", "http"}, "Declare the new field with added(None)."


def test_a_kind_that_says_nothing_is_never_reusable(monkeypatch):
    variant = Variant(name="v", version="1", chat=Chat(model="openai/m", prompt="?"))
    spec = ExperimentSpec.model_validate({"dataset": {"path": "cases.csv"}, "variants": [variant]})
    assert is_reusable(spec, variant, Snapshot("", 0))
    monkeypatch.setattr(Chat, "facts", VariantKind.facts)
    assert not is_reusable(spec, variant, Snapshot("", 0))


def test_its_settings_can_come_from_defaults(world):
    spec = saved(world)
    variant = spec.variants[0]
    if not variant.facts.is_recorded:
        body, kind = variant.written(), variant.kind
        moved = spec.written() | {"defaults": {kind: body[kind]}, "variants": [body | {kind: {}}]}
        assert resolve(ExperimentSpec.model_validate(moved), "base") == resolve(spec, "base")


@pytest.mark.parametrize("version", ["1", None])
def test_the_estimate_covers_each_run_and_reuse_is_as_it_says(world, version):
    spec = saved(world, version)
    for _ in ("first", "again"):
        before = world.server.calls
        forecast = printed_json("estimate", "e.yaml")
        assert world.server.calls == before
        card = printed_json("run", "e.yaml")
        low, high = (forecast["total"][end]["calls"] for end in ("low", "high"))
        assert low <= card["spent"]["calls"] <= (float("inf") if high is None else high)
    # Without a version, a model at the test's own address can change unseen.
    reusable = {each.name for each in spec.variants if version and each.facts.reuse != "never"}
    free = {each.name for each in spec.variants if each.facts.is_free or (version and each.facts.sees_calls)}
    paid = {each.name for each in spec.variants} - free - reusable
    assert {line["name"] for line in forecast["lines"] if line["reused"]} == reusable
    assert world.server.calls - before == world.cases * len(paid) * (4 if spec.user else 1)  # Two turns of each side.


def test_it_has_no_measure_that_it_disclaims(world):
    spec = saved(world)
    result = next(each for each in printed_json("run", "e.yaml")["results"] if each["name"] == "base")
    assert spec.variants[0].settings.unmeasured(spec.dataset).isdisjoint(result["metrics"])
    assert VARIANTS[world.kind].shows & {"cost", "latency"} <= result["metrics"].keys()


def test_the_doctor_finds_no_fault(world):
    saved(world)
    assert [each for each in printed_json("doctor", "e.yaml", "--offline") if each["state"] == "fault"] == []


def test_it_runs_from_the_packed_files_alone(world, tmp_path, monkeypatch):
    saved(world)
    *config_maps, experiment = render([Path("e.yaml")]).objects
    (pod := tmp_path / "pod").mkdir()
    for name, text in (item for each in config_maps for item in each["data"].items()):
        (pod / name).write_text(text)
    enter(pod, monkeypatch)
    del experiment["spec"]["files"]
    save(experiment)
    result = next(each for each in printed_json("run", "e.yaml")["results"] if each["name"] == "base")
    assert result["metrics"]["m"]["mean"] == 1
