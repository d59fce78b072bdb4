import asyncio

import pytest

from bakeoff_core.records import notes
from bakeoff_core.records.evidence import Output, Score
from bakeoff_core.spec.metrics import ModelCheckSettings
from bakeoff_llm.faults import Fatal, OutOfBudget
from bakeoff_runners.answer_cache import AnswerCache, all_of
from tests.runners.scoring import MemoryCache, case, scoring
from tests.stub_model import Fault, StubModel

CHECKS = """
from bakeoff_runners.usercode.types import Score

def scripted(sample, factor=1):
    if sample.output == "raise":
        raise KeyError("oops")
    if sample.output == "score":
        return Score(0.5 * factor, f"{sample.case['question']} {sample.expected}")
    return {"yes": True, "nan": float("nan"), "high": 7, "none": None}[sample.output]
"""


@pytest.mark.parametrize(
    ("flag", "applies"),
    [(flag, False) for flag in (None, "", " ", False, "FALSE", 0, "0", "No", [], "[]")]
    + [(flag, True) for flag in (True, "true", 1, "yes", "refund", ["a"])],
)
async def test_when(flag, applies):
    async with scoring({"exact": {}, "when": "flag"}) as score:
        for output in ("a", Output(error="boom")):
            assert ("m" in await score(output, case("a", flag=flag))) is applies


@pytest.mark.parametrize("answer", ["no", "0", 0])
async def test_an_answer_of_no_or_zero_is_not_false(answer):
    async with scoring({"exact": {}, "when": "answer"}) as score:
        assert await score(answer, case(answer)) == {"m": Score(1)}


async def test_a_metric_can_be_limited_to_variants():
    async with scoring({"exact": {}, "variants": ["old"]}) as score:
        assert await score("a", case("a"), variant="old") == {"m": Score(1)}
        assert await score("a", case("a"), variant="new") == {}


async def test_nothing_extracted_fails_even_a_negated_check():
    async with scoring({"contains": {"text": "x", "negate": True}, "extract": {"path": "a"}}) as score:
        assert await score("{}") == {"m": Score(0, "extract: the output has nothing at the path 'a'", notes.NO_MATCH)}


async def test_a_live_case_without_an_answer_is_missing():
    async with scoring({"exact": {}}) as score:
        got = (await score("", case("")))["m"]
    assert got.value is None
    assert "'answer' is empty" in got.reason


async def test_python_checks(tmp_path):
    (tmp_path / "scorer_checks.py").write_text(CHECKS)
    metric = {"python": {"function": "scorer_checks:scripted", "config": {"factor": 0.5}}}
    async with scoring(metric, folder=tmp_path) as score:
        assert await score("yes") == {"m": Score(1)}
        assert await score("score", case("gold")) == {"m": Score(0.25, "Why? gold")}
        for output, cause in {"raise": "oops", "nan": "nan", "high": "7", "none": "None"}.items():
            got = (await score(output))["m"]
            assert got.value is None
            assert cause in got.reason


async def test_a_check_from_an_entry_point(tmp_path, monkeypatch):
    (tmp_path / "plugged_checks.py").write_text(CHECKS)
    (info := tmp_path / "plugged-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: plugged\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[bakeoff.checks]\nmine = plugged_checks:scripted\n")
    monkeypatch.syspath_prepend(tmp_path)
    async with scoring({"plugin": {"name": "mine"}}, folder=tmp_path) as score:
        assert (await score("score"))["m"].value == 0.5


async def test_similarity_is_paid_for_once():
    with StubModel() as stub:
        model = {"model": "openai/embed", "baseUrl": stub.url}
        metrics = {"similarity": model}, {"name": "close", "similarity": model | {"atLeast": 0.4}}
        async with scoring(*metrics) as score:
            for _ in range(2):
                scores = await score("red cat", case("red dog"))
                assert (scores["m"].value, scores["close"].value) == (pytest.approx(0.5), 1)
            assert (await score("", case("red dog")))["m"].value == 0
            assert (await score(Output(error="boom"), case("red dog")))["m"].value == 0
            assert stub.calls == 1
            stub.script.append(Fault(400, "maximum context length"))
            assert (await score("long", case("red dog")))["m"].value is None


async def test_another_takes_over_when_a_shared_request_is_cancelled():
    answers, started = AnswerCache(MemoryCache(), 0, ()), asyncio.Event()

    async def hang(_):
        started.set()
        await asyncio.Event().wait()

    source = answers.source(ModelCheckSettings(model="openai/judge"))
    first = asyncio.create_task(answers.once(source, "request", hang))
    second = asyncio.create_task(answers.once(source, "request", lambda _: asyncio.sleep(0, "answer")))
    await started.wait()
    first.cancel()
    assert await second == "answer"


async def test_calls_in_flight_finish_and_the_gravest_fault_is_raised():
    finished = []

    async def end(turns, fault=None):
        for _ in range(turns):
            await asyncio.sleep(0)
        if fault:
            raise fault
        finished.append(turns)

    with pytest.raises(Fatal):
        await all_of([end(0, OutOfBudget()), end(1, Fatal("BadKey", "no")), end(9)])
    assert finished == [9]
