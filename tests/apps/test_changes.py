"""Changing an app, or the requests that it makes."""

from pathlib import Path

import pytest

from tests.apps.tickets import assert_counted_as_billed, python, rows_of
from tests.provider import FORGETFUL


def edit(name, old, new):
    Path(name).write_text(Path(name).read_text().replace(old, new))


def test_an_edit_to_the_last_of_three_steps_makes_a_third_of_the_calls(serve, run):
    provider = serve()
    agent = python("three_steps:answer", version="1")
    before = run(agent)
    assert provider.total.calls == 3 * 64

    edit("three_steps.py", "Polish", "Finish")
    after = run(agent)
    assert (provider.total.calls, after.spent.calls) == (4 * 64, 64)
    assert all(request.prompt.startswith("Finish") for request in provider.requests[3 * 64 :])
    for old, new in zip(rows_of(before), rows_of(after), strict=True):
        assert new.output.value == old.output.value.replace("Polish", "Finish")
        assert (new.measures["cost"], new.measures.get("latency")) == (pytest.approx(old.measures["cost"]), None)

    run(agent)
    assert provider.total.calls == 4 * 64


@pytest.mark.parametrize("library", ["openai", "anthropic", "google", "openai_agents"])
def test_stored_replies_drive_a_tool_loop_again(serve, run, library):
    provider = serve()
    agent = python(f"on_{library}:answer_async", version="1")
    run(agent, cases=12)
    Path("shop.py").write_text(Path("shop.py").read_text() + "\nEDITED = True\n")
    again = run(agent, cases=12)
    assert (again.spent.calls, again.spent.reused) == (0, 0)
    assert_counted_as_billed(rows_of(again), provider)


def test_a_rewritten_model_is_sent_and_priced(serve, run):
    provider = serve()
    rewrite = {"model": "my-model", "only": "gpt-5.4", "extra": {"temperature": 0.5}}
    prices = {"my-model": {"inputPerMillion": 3, "outputPerMillion": 7}}
    results = run(python("on_openai:answer", rewrite=rewrite), cases=12, prices=prices)
    assert_counted_as_billed(rows_of(results), provider)
    sent = {(request.body["model"], request.body.get("temperature")) for request in provider.requests}
    assert sent == {("my-model", 0.5), ("text-embedding-3-small", None)}


def test_a_model_that_is_named_in_the_path_is_rewritten(serve, run):
    provider = serve()
    prices = {"my-model": {"inputPerMillion": 3, "outputPerMillion": 7}}
    results = run(python("on_google:answer", rewrite={"model": "my-model"}), cases=4, prices=prices)
    assert_counted_as_billed(rows_of(results), provider)
    assert {turn.model for turn in provider.turns} == {"my-model"}


def test_a_search_finds_the_cheapest_model_that_does_the_job(serve, run):
    provider = serve()
    models = ["gpt-5.4-mini", FORGETFUL]
    results = run(
        python("on_openai_agents:answer_async"),
        cases=48,
        metrics=[{"name": "right", "exact": {}}],
        search={
            "algorithm": "grid",
            "space": {"rewrite.model": {"values": models}},
            "pareto": ["cost"],
            "holdout": 0.5,
        },
        gate={"rules": [{"metric": "right", "atLeast": 0.8}]},
    )
    assert results.best_variant["rewrite"] == {"model": "gpt-5.4-mini"}
    assert {turn.model for turn in provider.turns} == {"gpt-5.4", *models}
