"""`@bakeoff.experiment` on generators and async generators."""

import asyncio
import inspect
import itertools
from functools import partial

import pytest

import bakeoff
from bakeoff import Each
from bakeoff.decorator import streams
from tests.client.commandline import enter

experiment = partial(bakeoff.experiment, "test", configs=[{"model": Each(["a", "b"])}], strategy="shadow")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    enter(tmp_path, monkeypatch)


def pieces(text, config):
    yield config["model"]
    if text == "fail":
        raise KeyError(text)
    yield from text


async def async_pieces(text, config):
    for piece in pieces(text, config):
        await asyncio.sleep(0)
        yield piece


def read(function, text):
    async def items():
        try:
            return [item async for item in function(text)]
        finally:
            await asyncio.to_thread(function.flush, 5)

    return asyncio.run(items()) if inspect.isasyncgenfunction(function) else list(function(text))


@pytest.fixture(params=[pieces, async_pieces])
def generator(request):
    return request.param


def test_a_stream_is_passed_on_then_shadowed_recorded_and_scored(generator):
    def starts_with_b(sample):
        return sample.output == "b" + sample.case["text"]

    function = experiment()(generator)
    assert read(function, "xy") == ["a", "x", "y"]
    with pytest.raises(KeyError):
        read(function, "fail")
    assert function.flush(5)
    calls = {call["text"]: (call["response"], call["response.b"], call["error"]) for call in function.calls()}
    assert calls == {"xy": ("axy", "bxy", None), "fail": (None, None, "KeyError")}
    for results in (function.compare([starts_with_b]), function.evaluate(metrics=[starts_with_b])):
        assert {each.name: each.metrics["score"].mean for each in results.results} == {"a": 0, "b": 0.5}


def test_other_strategies(generator):
    in_turn = experiment(strategy="roundRobin", record=False)(generator)
    assert [read(in_turn, "") for _ in range(3)] == [["a"], ["b"], ["a"]]
    branches = experiment(strategy="multiBranch", record=False)(generator)("x")
    branches = asyncio.run(branches) if generator is async_pieces else branches
    assert [branch.output for branch in branches] == ["ax", "bx"]


def test_a_stream_that_is_left_early_is_closed_and_is_no_evidence():
    closed = []

    @experiment()
    def endless(config):
        try:
            yield from itertools.count()
        finally:
            closed.append(config["model"])

    @experiment()
    async def async_endless(config):
        try:
            while True:
                yield 0
        finally:
            closed.append(config["model"])

    async def leave():
        items = async_endless()
        assert await anext(items) == 0
        await items.aclose()

    items = endless()
    assert next(items) == 0
    items.close()
    asyncio.run(leave())
    assert closed == ["a", "a"]
    for function in (endless, async_endless):
        assert function.flush(5)
        assert (function.stats()["unshadowed.cancelled"], function.calls()) == (1, [])


def test_send_throw_and_the_returned_value_pass_through():
    @experiment()
    def talk(config):
        heard = yield "ready"
        try:
            yield heard
        except KeyError:
            return "done"

    items = talk()
    assert (next(items), items.send("hello")) == ("ready", "hello")
    with pytest.raises(StopIteration, match="done"):
        items.throw(KeyError())
    assert (talk.stats()["unshadowed.steered"], talk.calls()) == (1, [])


def test_items_are_recorded_as_they_were_when_given():
    @experiment(strategy="single")
    def growing(config):
        state = {"words": []}
        for word in "xy":
            state["words"].append(word)
            yield state

    list(growing())
    assert growing.calls()[0]["response"] == [{"words": ["x"]}, {"words": ["x", "y"]}]


def test_a_stream_past_the_limit_is_answered_and_a_shadow_that_never_ends_is_stopped(monkeypatch):
    monkeypatch.setattr(streams, "MOST_ITEMS", 5)

    @experiment()
    def count(size, config):
        yield from range(size) if config["model"] == "a" else itertools.count()

    assert (list(count(9)), list(count(2))) == (list(range(9)), [0, 1])
    assert count.flush(5)
    assert count.stats()["unshadowed.too_long"] == 1
    assert [(call["response"], call["error.b"]) for call in count.calls()] == [([0, 1], "StreamTooLong")]
