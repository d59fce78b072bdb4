"""What holds for every kind of check."""

import json

import pytest
from pydantic import ValidationError

from bakeoff_core.errors import InvalidInput
from bakeoff_core.records import notes
from bakeoff_core.records.evidence import Output, Usage
from bakeoff_core.spec import JudgeSpec, metrics
from bakeoff_core.spec.base import yaml_name
from bakeoff_runners.checks import calls, check_metrics, checks_of
from bakeoff_runners.checks.base import KINDS
from bakeoff_runners.checks.kinds import check_class
from tests.check_recipes import CHECKS, MODEL, OWN_CHECKS, judged
from tests.client.authoring import here, manifest, stub  # noqa: F401 - Fixtures.
from tests.client.commandline import printed_json
from tests.runners.scoring import case, experiment, scoring
from tests.stub_model import Fault, tool_call

# ruff: noqa: F811
BAD_SETTINGS = {
    "exact": {"options": "{{ nowhere }}"},
    "allowed": {"values": []},
    "classification": {"average": "micro"},
    "contains": {"text": "{{ nowhere }}"},
    "regex": {"pattern": "("},
    "number": {"tolerance": -1},
    "fuzzy": {"atLeast": 2},
    "similarity": {"model": ""},
    "json_": {"schema": {"type": "thing"}},
    "tool_calls": {},
    "latency": {},
    "cost": {"atMost": 1, "zeroAt": 2},
    "python": {"function": "nowhere:same"},
    "judge": {"name": "nobody"},
    "plugin": {"name": "nothing"},
}
# Every kind, and each further way to write a Judge or expected tool calls.
RECIPES = [*metrics.CHECKS, *(name for name in CHECKS if name.startswith(("judge ", "tool_calls ")))]
PAID = [name for name in RECIPES if issubclass(check_class(name.split()[0]), calls.ModelCheck)]
every_kind = pytest.mark.parametrize("kind", RECIPES)


class Setup:
    """One kind's metric, with the files, the Judge and the model that it needs."""

    def __init__(self, kind, server, folder):
        self.recipe, self.server, self.folder = CHECKS[kind], server, folder
        self.metric = json.loads(
            json.dumps(self.recipe.settings).replace("SCORER", server.url).replace("gold", "answer")
        )
        self.judge = MODEL | {"baseUrl": server.url, "questions": [{"name": "fine", "ask": "Is it?"}]}
        self.spec = experiment(self.metric)
        self.judges = {name: JudgeSpec.model_validate(self.judge) for name in self.spec.judge_names}
        [self.check] = checks_of(self.spec, self.judges, {})

    async def values(self, *outputs, row=None):
        async with scoring(self.metric, folder=self.folder, judges=self.judges) as score:
            return [(await score(each, row or case(self.recipe.gold(1))))["m"].value for each in outputs]


@pytest.fixture
def setup(kind, stub, here, monkeypatch):
    (here / "checks.py").write_text(OWN_CHECKS)
    installed = calls.plugin_function
    monkeypatch.setattr(calls, "plugin_function", lambda name: "checks:same" if name == "same" else installed(name))
    stub.reply = judged
    return Setup(kind, stub, here)


def output_of(reply, **changes):
    trajectory = [tool_call(reply.tool)] if reply.tool else []
    given = {"trajectory": trajectory, "usage": Usage(usd=reply.tokens / 1000), "latency": reply.seconds}
    return Output(reply.text, **given | changes)


def test_every_kind_has_settings_behaviour_and_a_recipe():
    assert all(map(check_class, metrics.CHECKS))
    assert metrics.CHECKS.keys() == KINDS.keys() <= CHECKS.keys()


@every_kind
async def test_right_scores_1_wrong_does_not_and_an_error_scores_0(setup):
    check_metrics(setup.spec, setup.judges, [case(setup.recipe.gold(1))], ["question", "answer"], setup.folder)
    right, wrong = setup.recipe.right(1), setup.recipe.wrong(1)
    for_right, for_wrong, for_error = await setup.values(
        output_of(right), output_of(wrong), output_of(right, error="Boom")
    )
    assert for_right == 1 > for_wrong >= for_error == 0


@every_kind
async def test_it_is_missing_exactly_when_what_it_reads_is_unknown(setup):
    right = setup.recipe.right(1)
    without = {
        "trajectory": output_of(right, unknown={"trajectory": notes.UNREADABLE}),
        "cost": output_of(right, unknown={"cost": notes.UNREADABLE}),
        "latency": output_of(right, latency=None),
    }
    assert await setup.values(*without.values()) == [None if each in setup.check.reads else 1 for each in without]
    if setup.check.expects:
        assert await setup.values(output_of(right), row=case(None)) == [None]


@every_kind
def test_bad_settings_are_refused_before_any_call(setup, kind):
    kind = kind.split()[0]
    name = yaml_name(kind)
    for bad in (setup.metric[name] | {"unheardOf": 1}, BAD_SETTINGS.get(kind, "text")):
        with pytest.raises((ValidationError, InvalidInput), match=rf"metrics\.(m|0)\.{name}"):
            check_metrics(experiment({name: bad}), setup.judges, [], ["question", "answer"], setup.folder)
    assert not setup.server.calls


@every_kind
async def test_it_declares_the_models_that_it_calls(setup, kind):
    await setup.values(output_of(setup.recipe.wrong(1)))
    declared = [*setup.check.settings.models, *setup.judges.values()]
    assert bool(setup.server.calls) == bool(declared) == (kind in PAID)


@pytest.mark.parametrize("kind", PAID)
async def test_a_fault_of_its_model_is_missing(setup):
    setup.server.script = [Fault(400, "This model's maximum context length is 8 tokens.")] * 9
    assert await setup.values(output_of(setup.recipe.wrong(1))) == [None]


@pytest.mark.parametrize("kind", PAID)
@pytest.mark.parametrize("answers", [1, 2])
def test_the_forecast_covers_the_calls_and_a_second_run_is_free(setup, answers):
    def row(n):
        gold = setup.recipe.gold(n)
        return {"n": n, "answer": gold if answers == 1 else [gold, f"{gold} too"], "reply": setup.recipe.wrong(n).text}

    judging = setup.server.reply
    setup.server.reply = lambda request: request.prompt if request.body["model"] == "echo" else judging(request)
    echo = {"model": "echo", "baseUrl": setup.server.url, "prompt": "{{ reply }}"}
    spec = {
        "dataset": {"expected": "answer", "cases": [row(n) for n in range(5)]},
        "variants": [{"name": "echo", "version": "1", "chat": echo}],
        "metrics": [{"name": "m"} | setup.metric],
    }
    file = manifest(spec, **dict.fromkeys(setup.judges, setup.judge))
    forecast = printed_json("estimate", file)["total"]
    spent = printed_json("run", file)["spent"]
    assert 5 < forecast["low"]["calls"] <= spent["calls"] <= forecast["high"]["calls"]
    assert printed_json("estimate", file)["total"]["high"]["calls"] == 0
    assert printed_json("run", file)["spent"].get("calls", 0) == 0
