"""`@bakeoff.experiment`: configs, injection, strategies and shadows."""

import asyncio
import inspect
import itertools
import os
import subprocess
import sys
import threading
from collections import OrderedDict
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import pytest
from pydantic import BaseModel, Field

import bakeoff
from bakeoff import Config, Each, InvalidInput

experiment = partial(bakeoff.experiment, "test", record=False)
AB = [{"model": Each(["a", "b"])}]


class Llm(BaseModel):
    model: str
    max_tokens: int = Field(5, alias="maxTokens")
    stop: list[str] = []


def configs_of(configs):
    return experiment(configs=configs)(lambda config: None).configs


def test_each_gives_every_combination_at_any_depth():
    found = configs_of([{"llm": {"model": Each(iter(["x/1", "y"]))}, "steps": [Each(range(2))]}, {}, {"name": "y-1"}])
    assert list(found) == ["x-1-0", "x-1-1", "y-0", "y-1", "config-5", "y-1-2"]
    assert found["y-0"] == {"llm": {"model": "y"}, "steps": [0]}
    assert list(configs_of({"model": Each({"c", "a", "b"})})) == ["a", "b", "c"]


def test_configs_come_from_models_files_and_folders(tmp_path):
    (tmp_path / "b.yml").write_text("model: two\n---\nmodel: three\n", encoding="utf-16")
    (tmp_path / "a.yaml").write_text("model: one\nmaxTokens: 7\n")
    (tmp_path / "notes.txt").write_text("Not a config.")

    @experiment(configs=[Llm(model="zero", maxTokens=9), tmp_path], strategy="multiBranch")
    def settings(config: Llm):
        return config.model, config.max_tokens

    outputs = {branch.id: branch.output for branch in settings()}
    assert outputs == {"config-1": ("zero", 9), "a": ("one", 7), "b": ("two", 5), "b-2": ("three", 5)}


def test_injected_parameters_are_typed_and_leave_the_signature():
    @dataclass
    class Retry:
        times: int

    @experiment(configs=[{"app": {"llm": {"model": "m"}}, "retry": {"times": "3"}}])
    def answer(
        llm: "Annotated[Llm, Config('app.llm')]",
        text: "OnlyForTypeCheckers",  # noqa: F821
        /,
        retry: Annotated[Retry, Config()],
        *rest,
        depth: Annotated[int, Config("app.depth")] = 2,
        **more,
    ):
        """Answers."""
        return llm, text, retry, rest, depth, more

    assert answer("hi", 1, x=2) == (Llm(model="m"), "hi", Retry(3), (1,), 2, {"x": 2})
    assert list(inspect.signature(answer).parameters) == ["text", "rest", "more"]
    assert (answer.__name__, answer.__doc__, list(answer.__annotations__)) == ("answer", "Answers.", ["text"])


def test_arguments_bind_as_python_binds_them():
    add = experiment(configs=[{"n": 100}])(lambda a, config, b=2, *, c=3: a + b + c + config["n"])
    assert [add(1), add(1, 10), add(c=0, a=1)] == [106, 114, 103]
    for args, kwargs in (((), {}), ((1, 2, 3), {}), ((1,), {"a": 1}), ((1,), {"d": 1}), ((1,), {"config": {}})):
        with pytest.raises(TypeError):
            add(*args, **kwargs)


def test_a_call_cannot_change_the_next_one_s_config():
    class Service:
        @experiment(configs=[{"llm": {"model": "m"}, "seen": []}])
        def count(self, config, llm: Annotated[Llm, Config()]):
            config["seen"].append(1)
            llm.stop.append("x")
            return len(config["seen"]), len(llm.stop)

    assert [Service().count(), Service().count()] == [(1, 1), (1, 1)]


@dataclass(slots=True, frozen=True)
class Slotted:
    seen: list


class Open(BaseModel, extra="allow"): ...


@pytest.mark.parametrize("holder", [Slotted, Open, OrderedDict])
def test_a_list_inside_any_kind_of_config_is_a_call_s_own(holder):
    @experiment(configs=[{"held": holder(seen=[])}])
    def note(name, config):
        seen = config["held"]["seen"] if holder is OrderedDict else config["held"].seen
        seen.append(name)
        return type(config["held"]), seen

    assert [note("first"), note("second")] == [(holder, ["first"]), (holder, ["second"])]


def typed(llm: Annotated[Llm, Config()]): ...


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: Each("abc"), "in a list"),
        (lambda: Each([]), "no values"),
        (lambda: Each(itertools.count()), "over 1,000"),
        (lambda: experiment(configs=[{key: Each(range(100)) for key in "abcdef"}]), "over 1,000"),
        (lambda: experiment(configs=[]), "is empty"),
        (lambda: experiment(configs=["nowhere.yaml"]), "nowhere.yaml"),
        (lambda: experiment(configs=AB, strategy="round_robin"), "Did you mean 'roundRobin'"),
        (lambda: experiment(configs=AB, smaple=1), "Did you mean 'sample'"),
        (lambda: experiment(configs=AB, sample=10), "from 0 to 1"),
        (lambda: experiment(configs=AB, shared=["db"])(lambda config: 1), "no parameter 'db'"),
        (lambda: experiment(configs=AB)(lambda text: 1), "no parameter takes a config"),
        (lambda: experiment(configs=[{"lm": {}}])(typed), "needs llm. Did you mean 'lm'"),
        (lambda: experiment(configs=[{"llm": {"model": 7}}])(typed), "config-1: llm.model: .* string"),
    ],
)
def test_bad_input_is_refused_when_decorating(attempt, message):
    with pytest.raises(InvalidInput, match=message):
        attempt()


@pytest.fixture(params=["sync", "async", "own loop"])
def decorated(request):
    """Decorates a sync body as either kind of function. Gives the function, and a coroutine function that calls it."""

    def decorate(body, **options):
        async def as_async(items, config):
            return body(items, config)

        function = experiment(own_loop=request.param == "own loop", **({"configs": AB} | options))(
            body if request.param == "sync" else as_async
        )
        assert inspect.iscoroutinefunction(function) == (request.param != "sync")

        async def call(*args):
            return function(*args) if request.param == "sync" else await function(*args)

        return function, call

    return decorate


@pytest.mark.parametrize(("strategy", "answers"), [("single", "aaa"), ("roundRobin", "aba"), ("shadow", "aaa")])
async def test_who_answers(decorated, strategy, answers):
    _, call = decorated(lambda items, config: config["model"], strategy=strategy)
    assert [await call([]) for _ in answers] == list(answers)


def append_or_fail(items, config):
    items.append(config["model"])
    if config["model"] == "b":
        raise SystemExit(items)
    return items


async def test_multi_branch_returns_every_branch(decorated):
    _, call = decorated(append_or_fail, strategy="multiBranch")
    a, b = await call([0])
    assert (a.id, a.config, a.status, a.output, a.exception) == ("a", {"model": "a"}, "Succeeded", [0, "a"], None)
    assert (b.status, b.output, b.exception.code) == ("Failed", None, [0, "b"])
    assert min(a.duration, b.duration) > 0


def test_sync_branches_run_at_once_and_each_only_once():
    barrier, ran = threading.Barrier(3, timeout=30), []
    three = [{"model": Each(["a", "b", "c"])}]
    meet = experiment(configs=three, strategy="multiBranch")(lambda config: barrier.wait())
    assert sorted(branch.result() for branch in meet()) == [0, 1, 2]
    quick = experiment(configs=three, strategy="multiBranch")(lambda config: ran.append(config["model"]))
    threads = threading.active_count()
    for _ in range(2000):
        quick()
    assert sorted(ran) == sorted("abc" * 2000)
    assert threading.active_count() <= threads


@pytest.mark.parametrize("swallows", [False, True])
@pytest.mark.parametrize("hanging", ["abc", "bc", "c"])
async def test_cancelling_a_multi_branch_call_cancels_every_branch(hanging, swallows):
    cancelled = []

    @experiment(configs=[{"model": Each(["a", "b", "c"])}], strategy="multiBranch")
    async def answer(config):
        try:
            return config["model"] in hanging and await asyncio.Event().wait()
        except asyncio.CancelledError:
            cancelled.append(config["model"])
            if not swallows:
                raise

    with pytest.raises(TimeoutError):
        await asyncio.wait_for(answer(), 0.01)
    assert sorted(cancelled) == list(hanging)


async def test_a_branch_that_is_cancelled_from_within_fails_alone():
    @experiment(configs=AB, strategy="multiBranch")
    async def answer(config):
        if config["model"] == "a":
            raise asyncio.CancelledError

    assert [branch.status for branch in await answer()] == ["Failed", "Succeeded"]


async def test_shadows_have_their_own_arguments_and_keep_their_faults(decorated):
    seen, items = [], [0]
    three = [{"model": Each(["a", "b", "c"])}]
    function, call = decorated(append_or_fail, strategy="shadow", configs=three, observe=seen.extend)
    assert await call(items) is items
    assert await asyncio.to_thread(function.flush)
    assert (items, seen[1].exception.code, seen[2].output) == ([0, "a"], [0, "b"], [0, "c"])


async def test_the_primary_s_exception_reaches_the_caller_and_an_observer_s_does_not(decorated):
    function, call = decorated(lambda items, config: items[config["model"]], strategy="shadow", observe=int)
    with pytest.raises(KeyError, match="a"):
        await call({"b": 1})
    assert await call({"a": 2}) == 2
    await asyncio.to_thread(function.flush)
    assert function.stats() == {"unreported": 2}


async def test_an_argument_that_cannot_be_copied_is_shadowed_only_if_shared(decorated, caplog):
    for shared, stats in (([], {"unshadowed.uncopyable": 2}), (["items"], {"shadowed": 2})):
        function, call = decorated(lambda items, config: config["model"], strategy="shadow", shared=shared)
        assert [await call(threading.Lock()), await call(threading.Lock())] == ["a", "a"]
        await asyncio.to_thread(function.flush)
        assert function.stats() == stats
    assert caplog.text.count("List it in `shared`") == 1


@pytest.mark.parametrize("is_async", [False, True])
async def test_blocked_shadows_are_bounded_and_hold_up_no_caller(is_async):
    release = threading.Event()

    def body(config):
        return config["model"] == "a" or release.wait()

    async def as_async(config):
        return body(config)

    function = experiment(configs=AB, strategy="shadow", max_shadowed=3, own_loop=True)(as_async if is_async else body)
    for _ in range(50):
        assert await function() if is_async else function()
    assert (function.flush(0), function.stats()) == (False, {"unshadowed.busy": 47})
    release.set()
    assert (function.flush(), function.stats()["shadowed"]) == (True, 3)


async def test_a_hung_async_shadow_times_out_and_a_cancelled_call_frees_its_room():
    seen = []

    @experiment(configs=AB, strategy="shadow", shadow_timeout=0.01, max_shadowed=1, observe=seen.extend)
    async def answer(hang, config):
        if config["model"] == hang:
            await asyncio.Event().wait()

    with pytest.raises(TimeoutError):
        await asyncio.wait_for(answer("a"), 0.01)
    await answer("b")
    assert await asyncio.to_thread(answer.flush)
    assert [type(branch.exception) for branch in seen] == [type(None), TimeoutError]
    assert answer.stats() == {"unshadowed.cancelled": 1, "shadowed": 1}


def test_sample_leaves_calls_unshadowed():
    function = experiment(configs=AB, strategy="shadow", sample=0)(lambda config: config["model"])
    assert (function(), function.flush(), function.stats()) == ("a", True, {})


def test_it_starts_light_and_exits_past_a_hung_shadow():
    program = """
import sys, threading, bakeoff
@bakeoff.experiment("x", strategy="shadow", configs=[{"hang": bakeoff.Each([False, True])}])
def answer(config):
    return config["hang"] and threading.Event().wait()
print({"pydantic", "sqlalchemy", "aiohttp", "yaml", "numpy", "opentelemetry"} & set(sys.modules))
"""
    done = python(program.replace('"x",', '"x", record=False,') + "print(answer())")
    assert (done.stdout, done.stderr) == ("set()\nFalse\n", "")
    assert python(program).stdout == "set()\n"


def python(program):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OTEL_")}
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60, env=environment)


def test_a_files_keys_stay_text(tmp_path):
    (tmp_path / "c.yaml").write_text("n: 1\non: {y: n, 1.10: off}\n")
    function = experiment(configs=tmp_path / "c.yaml")(lambda config: config)
    assert function() == {"n": 1, "on": {"y": "n", "1.10": False}}


async def test_shadows_that_never_await_keep_off_the_callers_loop():
    seen = []

    @experiment(configs=AB, strategy="shadow", observe=seen.extend)
    async def function(config):
        return threading.get_ident()

    await function()
    await asyncio.to_thread(function.flush)
    assert len({branch.output for branch in seen}) == 2


async def test_shadows_pause_once_one_has_blocked_the_callers_loop(caplog):
    @experiment(configs=AB, strategy="shadow")
    async def function(config):
        await asyncio.sleep(0)
        threading.Event().wait(0.3 if config["model"] == "b" else 0)

    for _ in range(3):
        await function()
        await asyncio.to_thread(function.flush)
    assert function.stats() == {"shadowed": 1, "unshadowed.blocking": 2}
    assert "own_loop=True" in caplog.text


@pytest.mark.parametrize(
    "options", [{"max_shadowed": 2}, {"strategy": "shadow", "shadow_timeout": 5}, {"group": "text"}], ids=str
)
def test_an_option_that_cannot_act_is_refused(options):
    with pytest.raises(InvalidInput, match=list(options)[-1]):
        experiment(configs=AB, **options)(lambda text, config: text)
