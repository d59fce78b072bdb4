import json

import pytest

from bakeoff_core.calibration import calibration_key, shortfall
from bakeoff_core.digests import digest
from bakeoff_core.errors import InvalidInput
from bakeoff_core.queries.protocol import Row
from bakeoff_core.records.evidence import HumanLabel, Output
from bakeoff_core.spec.judge import Question
from bakeoff_llm.faults import Unavailable
from bakeoff_runners.judges.calibrate import calibrate
from bakeoff_runners.judges.labels import label_row, parse_label
from tests.runners.scoring import MemoryCache, case, frames, judge, scoring, services, verdict
from tests.stub_model import StubModel, tool_call

LEVELS, PAIRWISE = {"levels": ["poor", "fair", "Very good"]}, {"pairwise": True}


@pytest.fixture
def stub():
    with StubModel(lambda request: verdict(frames(request.text)["output"].split()[0])) as stub:
        yield stub


async def calibrated(spec, folder):
    async with services(folder) as (models, code):
        return await calibrate(spec, folder, models, MemoryCache(), code)


def labelled(stub, rows, question=None, **more):
    return judge(stub, question, calibration={"labels": {"cases": rows}} | more)


def rows_of(*counts):
    """Rows whose output starts with what the judge will say."""
    pairs = [(label, said) for label, said, count in counts for _ in range(count)]
    return [
        {"input": f"q{i}", "output": f"{said} {i}", "label": label, "trial": "new", "case": f"c{i}"}
        for i, (label, said) in enumerate(pairs)
    ]


# The figures are those of SOURCES.md, beside the data.
@pytest.mark.parametrize(
    ("file", "name", "original", "swapped", "same"),
    [
        ("llmbar", "GPT-4/Vanilla", 0.6565, 0.7231, 389),
        ("llmbar", "GPT-4/Metrics_Reference", 0.7234, 0.7660, 384),
        ("llmbar", "ChatGPT/Vanilla", -0.1837, -0.2194, 276),
        ("llmbar", "Falcon/Vanilla", 0.1203, 0.1377, 174),
        ("mtbench", "ChatGPT/Metrics_Reference", 0.3676, 0.4619, 125),
        ("mtbench", "ChatGPT/Vanilla_NoRules", 0.3974, 0.4521, 115),
        ("mtbench", "GPT-4/Metrics_Reference", 0.6095, 0.6301, 168),
        ("mtbench", "GPT-4/Vanilla_NoRules", 0.5899, 0.6501, 174),
        ("mtbench", "LLaMA2/Metrics_Reference", 0.4404, 0.4497, 141),
    ],
)
async def test_replayed_verdicts_give_the_reference_kappas(
    stub, shared_data, tmp_path, file, name, original, swapped, same
):
    pairs = [json.loads(line) for line in (shared_data / "judges" / f"{file}.jsonl").read_bytes().splitlines()]
    rows, recorded = [], {}
    for pair in pairs:
        asked, one, two, said = f"{pair['id']}\n{pair['input']}", pair["output_1"], pair["output_2"], pair["verdicts"]
        rows.append({"input": asked, "output": one, "other": two, "label": pair["label"]})
        recorded[asked, one, two] = "AB"[said[name]["original"] - 1]
        recorded[asked, two, one] = "BA"[said[name]["swapped"] - 1]
    stub.reply = lambda request: verdict(recorded[tuple(frames(request.prompt).values())])
    (got,) = (await calibrated(labelled(stub, rows, PAIRWISE), tmp_path)).questions
    assert round(got["kappaOriginal"]["mean"], 4) == original
    assert round(got["kappaSwapped"]["mean"], 4) == swapped
    assert round(got["consistency"]["mean"] * len(pairs)) == same


async def test_agreement_and_min_kappa(stub, tmp_path):
    rows = rows_of(("y", "yes", 20), ("TRUE", "no", 5), (0, "yes", 10), ("No", "no", 15), ("y", "garbled", 1))
    result = await calibrated(labelled(stub, rows), tmp_path)
    (got,) = result.questions
    assert (got["labels"], got["missing"], result.usage.calls) == (50, 1, stub.calls)
    assert got["confusion"] == {"no": {"no": 15, "yes": 10}, "yes": {"no": 5, "yes": 20}}
    assert (got["accuracy"]["mean"], got["kappa"]["mean"]) == pytest.approx((0.7, 0.4))
    assert got["kappa"]["low"] < 0.4 < got["kappa"]["high"]
    assert result.labels[0] == HumanLabel("good", "new", "c0", digest("yes 0"), 1)
    assert shortfall(labelled(stub, rows), result) is None
    assert shortfall(labelled(stub, rows, minKappa=0.4), result) is None
    assert "kappa 0.400 on 50 labels, below minKappa 0.6" in shortfall(labelled(stub, rows, minKappa=0.6), result)
    assert "'new' has no labels" in shortfall(labelled(stub, rows, {"name": "new"}, minKappa=0.1), result)


async def test_position_bias(stub, tmp_path):
    stub.reply = lambda _: verdict("A")
    (tmp_path / "labels.csv").write_text("Input,Output,Other,Label\nq,a,b,output\nq,c,d,B\n")
    spec = judge(stub, PAIRWISE, calibration={"labels": {"path": "labels.csv"}})
    (got,) = (await calibrated(spec, tmp_path)).questions
    assert [got[name]["mean"] for name in ("positionBias", "consistency", "accuracy")] == [1, 0, 0]


async def test_too_many_missing_verdicts_give_no_figure(stub, tmp_path):
    with pytest.raises(Unavailable, match=r"no verdict on over 5% of the 200 labels.*garbled"):
        await calibrated(labelled(stub, rows_of(("y", "garbled", 200))), tmp_path)
    assert stub.calls < 100


@pytest.mark.parametrize(("learns", "outcome"), [(True, "Kept"), (False, "NoBetter")])
async def test_tuning_is_kept_only_if_it_helps_on_the_other_half(stub, tmp_path, learns, outcome):
    def reply(request):
        taught = learns and "Verdict: no" in request.messages[0]["content"]
        return verdict(frames(request.prompt)["output"].split()[0] if taught else "yes")

    stub.reply = reply
    result = await calibrated(labelled(stub, rows_of(("y", "yes", 20), ("n", "no", 20)), tune=True), tmp_path)
    (got,) = result.questions
    assert (got["tuning"]["outcome"], got["tuning"]["kappaBefore"]) == (outcome, 0)
    assert (got["labels"], got["kappa"]["mean"], len(result.labels)) == ((20, 1, 34) if learns else (40, 0, 40))
    examples = result.examples.get("good", [])
    assert [each["verdict"] for each in examples] == (["no", "yes"] * 3 if learns else [])
    taught = {frames(each["material"])["output"] for each in examples}
    assert not taught & {frames(request.prompt)["output"] for request in stub.requests[40:]}
    assert not set(map(digest, taught)) & {label.output for label in result.labels}


@pytest.mark.parametrize(("count", "outcome"), [(3, "TooFewLabels"), (20, "NoExamples")])
async def test_tuning_with_nothing_to_go_on_costs_nothing(stub, tmp_path, count, outcome):
    rows = rows_of(("y", "yes", count), ("n", "no", count))
    (got,) = (await calibrated(labelled(stub, rows, tune=True), tmp_path)).questions
    assert (got["tuning"]["outcome"], stub.calls) == (outcome, len(rows))


async def test_a_labelled_row_is_shown_just_as_it_was_in_the_run(stub, tmp_path):
    stub.reply = lambda _: verdict("A")
    question = PAIRWISE | {"ask": "Which keeps to {{ policy }}?"}
    sees = ["input", "expected", "output", "trajectory", "usage"]
    spec, row = judge(stub, question, sees=sees), case("gold", {"b": "1", "a": [2]}, policy="the rules")
    new, old = Output({"text": "new"}, latency=1.0, trajectory=[tool_call("search")]), Output("old")
    async with scoring({"judge": {"name": "j"}}, judges={"j": spec}) as score:
        await score(new, row, baseline=old)
    drawn = Row("new", "new", row, 0, 0, new, None, {}, {}, baseline=old)
    lines = (json.dumps(label_row(spec, spec.questions[0], label, drawn, "gold")) for label in ("b", "tie"))
    (tmp_path / "labels.jsonl").write_text("\n".join(lines))
    spec = judge(stub, question, sees=sees, calibration={"labels": {"path": "labels.jsonl"}})
    result = await calibrated(spec, tmp_path)
    assert {request.text for request in stub.requests[:2]} == {request.text for request in stub.requests[2:]}
    assert result.labels == [HumanLabel("good", "new", "c1", digest(new.value), 0.5)]


@pytest.mark.parametrize(
    ("question", "spellings", "label"),
    [
        ({}, ["y", " Yes.", True, 1, 1.0, "1.0", "PASS"], "yes"),
        ({}, ["N", False, 0, "false"], "no"),
        (LEVELS, ["very good", 3], "Very good"),
        ({"levels": ["0", "1", "2"]}, [1, "1"], "1"),
        (PAIRWISE, ["Other", "B", 2], "other"),
    ],
)
def test_label_spellings(question, spellings, label):
    assert {parse_label(Question(name="q", ask="?", **question), each) for each in spellings} == {label}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"input": "q", "output": "a", "label": "maybe"}, "'maybe' is not a label.*no, yes"),
        ({"input": "q", "output": "a", "label": ""}, "is not a label"),
        ({"input": "q", "output": "a", "label": "y", "question": "god"}, "Did you mean 'good'"),
        ({"input": "q", "answer": "a", "label": "y"}, "no `output`"),
    ],
)
async def test_a_bad_row_is_refused_before_any_call(stub, tmp_path, row, message):
    with pytest.raises(InvalidInput, match=f"row 2: .*{message}"):
        await calibrated(labelled(stub, [*rows_of(("y", "yes", 1)), row]), tmp_path)
    assert stub.calls == 0


def test_the_key_ignores_the_threshold_and_pod_sizing(stub):
    rows = rows_of(("y", "yes", 1))
    key = calibration_key(labelled(stub, rows), "files")
    sized = labelled(stub, rows, minKappa=0.9, runner={"resources": {"limits": {"cpu": "2"}}})
    assert calibration_key(sized, "files") == key
    assert calibration_key(sized, "edited") != key
    for changed in (labelled(stub, rows, tune=True), labelled(stub, rows, {"ask": "Kind?"}), labelled(stub, rows * 2)):
        assert calibration_key(changed, "files") != key
