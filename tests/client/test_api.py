"""`bakeoff.run` and its results."""

import asyncio
import re
import signal
import threading
from pathlib import Path

import pandas as pd
import pytest

import bakeoff
from tests.client import commandline
from tests.stub_model import Fault, StubModel, tool_call

WORDS = [{"word": f"w{n}", "gold": f"W{n}"} for n in range(12)]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    commandline.enter(tmp_path, monkeypatch)


def same(case):
    return case["word"]


async def upper(case):
    return case["word"].upper()


def right(sample):
    return sample.output == sample.expected


def spec(**more):
    return {"dataset": {"cases": WORDS, "expected": "gold"}, "variants": [same, upper], "metrics": [right]} | more


def test_a_path_a_dict_and_a_model_agree():
    manifest = commandline.recorded()
    commandline.save(manifest)
    given = ["e.yaml", Path("e.yaml"), manifest, manifest["spec"], bakeoff.Experiment.model_validate(manifest)]
    for each in given:
        results = bakeoff.run(each, overrides={"variants.old.recorded.column": "gold", "description": "no"})
        assert (results.best, results["new"].metrics["accuracy"].mean, results.description) == ("old", 0.95, "no")
    assert commandline.printed_json("show") == results.model_dump(mode="json")


async def test_it_runs_where_a_loop_is_running():
    assert bakeoff.run(spec()).best == (await bakeoff.arun(spec(), tags=["v1"])).best == "upper"
    assert "v1" in commandline.bakeoff("list").stdout


def test_a_function_can_stand_wherever_one_is_named():
    class Repeater:
        def execute(self, case, config):
            return case["word"].upper() * config["times"]

    def shout(word: str) -> str:
        return word.upper()

    def reply(request):
        return request.prompt if request.messages[-1]["role"] == "tool" else tool_call("shout", word=request.prompt)

    with StubModel(reply) as stub:
        agent = {"name": "a", "model": "openai/stub", "baseUrl": stub.url}
        variants = [
            {"name": "short", "python": lambda case: case["word"]},
            {"name": "object", "python": {"function": Repeater()}, "matrix": {"python.config.times": [1, 2]}},
            {"name": "team", "team": {"task": "{{ word }}", "agents": [agent | {"tools": [shout]}]}},
        ]
        results = bakeoff.run(spec(variants=variants, metrics=[{"name": "ok", "python": right}]))
    scores = {result.name: result.metrics["ok"].mean for result in results.results}
    assert scores == {"short": 0, "object[times=1]": 1, "object[times=2]": 0, "team": 1}


def test_a_judge_can_be_given_apart():
    with StubModel('{"reason": "Fine.", "verdict": "yes"}') as stub:
        asks = {"model": "openai/stub", "baseUrl": stub.url, "questions": [{"name": "ok", "ask": "Is it right?"}]}
        judge = commandline.resource("Judge", "marker", asks)
        commandline.save(judge, path="judge.yaml")
        for given in (judge, "judge.yaml"):
            results = bakeoff.run(spec(metrics=[{"name": "ok", "judge": {"name": "marker"}}]), judges=[given])
            assert results["same"].metrics["ok"].mean == 1


def test_frames_go_in_and_come_out():
    frame = pd.DataFrame(WORDS).assign(number=[None, *range(11)])
    results = bakeoff.run(spec(dataset={"cases": frame, "expected": "gold"}))
    trials, cases = results.to_frame(), results.to_frame(cases=True)
    assert trials["right"].to_dict() == {"upper": 1, "same": 0}
    assert 0 < trials.loc["upper", "right.delta.low"] < trials.loc["upper", "right.delta"] == 1
    assert (len(cases), cases["case.number"].isna().sum()) == (24, 2)
    assert set(cases[cases["metrics.right"] == 1]["output"]) == {row["gold"] for row in WORDS}


def test_a_notebook_gets_tables_in_which_text_stays_text():
    markup = "<img src=x onerror=alert(1)>"
    variants = [same, {"name": "m", "python": lambda case, config: "", "matrix": {"python.config.x": ["<b>", "&"]}}]
    results = bakeoff.run(spec(description=markup, variants=variants))
    page = results._repr_html_()
    assert "&lt;img src=x onerror=alert(1)&gt;" in page
    assert re.search(r"<td>m\[[^<]*&lt;b&gt;", page)
    assert not {"img", "b"} & set(re.findall(r"<(\w+)", page))
    assert "| same (baseline" in str(results)


def test_a_failed_gate_is_a_result_and_a_failed_run_is_raised():
    results = bakeoff.run(spec(gate={"candidate": "same", "rules": [{"metric": "right", "atLeast": 0.9}]}))
    assert (results.verdict, results.ready) == ("Failed", False)
    with StubModel(Fault(401, "Incorrect API key")) as stub, pytest.raises(bakeoff.Unfinished, match="API key") as end:
        bakeoff.run(commandline.chatting(stub))
    assert (end.value.results.phase, end.value.results.best) == ("Failed", None)


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        (spec(metrcs=[]), {}, "Did you mean 'metrics'"),
        (spec(description=same), {}, "description: a function can be"),
        (spec(description=object()), {}, "not JSON data"),
        (spec(), {"tags": "v1"}, "are lists"),
        (spec(), {"tags": ["previous"]}, "reserves"),
        ("nowhere.yaml", {}, "nowhere.yaml"),
        (42, {}, "a path, a dict or a model"),
    ],
)
def test_bad_input_is_refused(given, options, message):
    with pytest.raises(bakeoff.InvalidInput, match=message):
        bakeoff.run(given, **options)


def test_an_interrupted_run_goes_on():
    seen = []

    async def slow(case):
        seen.append(case["word"])
        if len(seen) == 6:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            await asyncio.Event().wait()
        return case["word"].upper()

    given = spec(variants=[slow], limits={"concurrency": 1})
    with pytest.raises(KeyboardInterrupt):
        bakeoff.run(given)
    results = bakeoff.run(given)
    assert (results.run, results["slow"].metrics["right"].mean, len(seen)) == (1, 1, 13)


def test_the_manual_s_example_runs(capsys):
    manual = (Path(__file__).parents[2] / "docs/python.md").read_text()
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], {})
    assert capsys.readouterr().out == "shout 1.0\n"


def test_a_notebook_spells_out_a_shortened_name_and_cases_are_a_list():
    def echo(case, config):
        return case["word"]

    variant = {"name": "echo", "python": echo, "matrix": {"python.config.a_long_setting": [1, 2]}}
    dataset = {"cases": [{"word": "a", "gold": "a"}], "expected": "gold"}
    results = bakeoff.run({"dataset": dataset, "variants": [variant], "metrics": [{"name": "right", "exact": {}}]})
    assert "a_long_setting=2</td>" in results._repr_html_()
    assert results.cases()[1]["output"] == "a"
