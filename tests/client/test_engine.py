"""The local engine, whole: real runners against a loopback model."""

import asyncio
import csv
import random
import time
from functools import partial

import pytest

from bakeoff.local import engine
from bakeoff_core.batches import batch
from bakeoff_core.digests import digest
from bakeoff_core.errors import InvalidInput
from bakeoff_core.records.evidence import Calibration, HumanLabel
from bakeoff_core.spec import Experiment, JudgeSpec
from bakeoff_llm import retry
from bakeoff_runners.worker import lease
from tests.stub_model import Fault, StubModel

PRICE = {"inputPerMillion": 100, "outputPerMillion": 1000}


@pytest.fixture
def stub():
    with StubModel(lambda request: request.prompt.split()[-1]) as stub:
        yield stub


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(retry, "RETRY_DELAYS", (0.001, 0.001))


@pytest.fixture
def run(store, stub, tmp_path):
    async def run(cases=20, prompts=("Say {{ word }}",), judges=None, calibrations=None, fresh=False, **fields):
        chat = {"model": "openai/stub", "baseUrl": stub.url, "maxTokens": 5, "price": PRICE}
        spec = {
            "dataset": {"cases": [{"word": f"w{n}", "answer": f"w{n}"} for n in range(cases)], "expected": "answer"},
            "defaults": {"chat": chat},
            "variants": [{"name": f"v{n}", "version": "1", "chat": {"prompt": p}} for n, p in enumerate(prompts)],
            "metrics": [{"name": "accuracy", "exact": {}}],
        }
        experiment = Experiment.model_validate({"metadata": {"name": "test"}, "spec": spec | fields})
        judges = {name: JudgeSpec.model_validate(chat | judge) for name, judge in (judges or {}).items()}
        return await engine.run(engine.LocalRun(experiment, tmp_path, judges, calibrations or {}, fresh=fresh), store)

    return run


async def test_scores_counts_and_reuses(run, stub):
    card = await run(prompts=["{{ word }} please", "Say {{ word }}"])
    assert (card.best, card.spent.calls, card.spent.tokens, stub.calls) == ("v1", 40, stub.tokens, 40)
    assert card.spent.usd == pytest.approx(40 * (2 * 100 + 1000) / 1e6)
    again = await run(prompts=["{{ word }} now", "Say {{ word }}"])
    assert (again.run, again.spent.reused, stub.calls) == (2, 20, 60)
    assert (await run(fresh=True)).spent.calls == 20


async def test_an_edited_prompt_file_is_paid_for_again(run, stub, tmp_path):
    variants = [{"name": "a", "version": "1", "chat": {"promptFile": "prompt.txt"}}]
    calls = []
    for text in ("Say {{ word }}", "Say {{ word }}", "Repeat {{ word }}"):
        (tmp_path / "prompt.txt").write_text(text)
        calls.append((await run(variants=variants)).spent.calls)
    assert calls == [20, 0, 20]


@pytest.mark.parametrize(
    ("prompt", "message"), [("{{ wrod }}", "word"), ("{word}", "{{ word }}"), ("{{ answer }}", "hidden")]
)
async def test_a_bad_template_is_refused_before_any_call(run, stub, prompt, message):
    with pytest.raises(InvalidInput, match=message):
        await run(prompts=["Say {{ word }}", prompt])
    assert stub.calls == 0


async def test_a_wrong_key_gives_no_table_of_zeros(run, stub):
    stub.reply = Fault(401, "Incorrect API key")
    card = await run(cases=500)
    assert (card.phase, card.best, card.results[0].metrics) == ("Failed", None, {})
    assert "Incorrect API key" in card.message
    assert stub.calls <= 16


async def test_passing_faults_change_no_score(run, stub):
    stub.script += [Fault(503), Fault(429, headers={"retry-after-ms": "5"}), Fault(0), Fault(500)]
    card = await run()
    assert (card.results[0].missing, card.results[0].metrics["score"].mean, card.spent.calls) == (0, 1, 23)


async def test_a_dead_server_fails_the_trial_early(run, stub):
    stub.reply = Fault(503)
    card = await run(cases=1000)
    assert (card.phase, card.results[0].metrics) == ("Failed", {})
    assert "503" in card.message
    assert card.results[0].missing < 500


@pytest.mark.parametrize(("name", "cap"), [("calls", 37), ("tokens", 600), ("usd", 0.08)])
async def test_the_cap_is_never_passed_and_raising_it_repeats_no_call(run, stub, name, cap):
    stub.delay = 0.01
    fields = {"cases": 300, "limits": {"concurrency": 64}}
    card = await run(budget={name: cap}, **fields)
    usd = (stub.input_tokens * 100 + stub.output_tokens * 1000) / 1e6
    assert (card.phase, card.reason) == ("Stalled", "BudgetExhausted")
    assert cap / 2 < {"calls": stub.calls, "tokens": stub.tokens, "usd": usd}[name] <= cap
    assert card.progress.done == stub.calls
    card = await run(budget={name: cap * 100}, **fields)
    assert (card.run, card.phase, stub.calls) == (1, "Succeeded", 300)


async def test_a_cap_that_is_just_enough_finishes(run):
    assert (await run(budget={"calls": 20})).phase == "Succeeded"


async def test_an_output_is_kept_when_the_budget_ends_before_its_verdict(run, stub):
    stub.reply = lambda request: (
        '{"reason": "", "verdict": "yes"}' if "response_format" in request.body else request.prompt
    )
    judged = {
        "judges": {
            "kind": {"maxTokens": 50, "version": "1", "questions": [{"name": "polite", "ask": "Is it polite?"}]}
        },
        "metrics": [{"name": "polite", "judge": {"name": "kind"}}],
    }
    assert (await run(budget={"calls": 21}, **judged)).phase == "Stalled"
    card = await run(budget={"calls": 40}, **judged)
    assert (card.phase, card.results[0].metrics["polite"].mean, stub.calls) == ("Succeeded", 1, 40)
    assert "also a contestant" in card.findings[0]
    assert (await run(**judged)).spent.calls == 0


async def test_pairwise_questions_meet_the_baselines_output(run, stub):
    def reply(request):
        if "response_format" not in request.body:
            return request.prompt
        verdicts = request.body["response_format"]["json_schema"]["schema"]["properties"]["verdict"]["enum"]
        good_first = request.prompt.index("good w") < request.prompt.index("poor w")
        return f'{{"reason": "", "verdict": "{verdicts[0 if good_first else 1]}"}}'

    stub.reply = reply
    card = await run(
        prompts=["poor {{ word }}", "good {{ word }}"],
        judges={"j": {"maxTokens": 50, "questions": [{"name": "better", "ask": "Which?", "pairwise": True}]}},
        metrics=[{"name": "better", "judge": {"name": "j"}}],
    )
    assert [(result.name, result.metrics["better"].mean) for result in card.results] == [("v1", 1), ("v0", 0.5)]


async def test_an_interrupted_run_goes_on_from_what_finished(run, stub):
    stub.delay = 0.02
    running = asyncio.create_task(run(cases=200))
    while stub.calls < 100:  # noqa: ASYNC110 (the stub has its own loop)
        await asyncio.sleep(0.005)
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    card = await run(cases=200)
    assert (card.run, card.spent.evaluated) == (1, 200)
    assert stub.calls <= 200 + 16


async def test_limits_hold(run, stub):
    times = []
    stub.delay = 0.02
    stub.reply = lambda request: times.append(time.monotonic()) or "x"
    await run(cases=40, limits={"concurrency": 5})
    assert stub.most_in_flight == 5
    times.clear()
    await run(cases=11, fresh=True, limits={"requestsPerMinute": 1200})
    assert max(times) - min(times) > 0.25  # Ten gaps of 0.05 s; a slow machine only lengthens them.


async def test_gsm8k_replays_to_the_reference_figures(run, shared_data):
    path = shared_data / "matrices/gsm8k_4models.csv"
    names = next(csv.reader(path.read_text().splitlines()))[1:]
    card = await run(
        dataset={"path": str(path), "id": "case"},
        variants=[{"name": name, "recorded": {"column": name}} for name in names],
        baseline="175b_finetuning",
        metrics=[{"name": "correct", "value": {}}],
    )
    found = {result.name: result.metrics["correct"] for result in card.results}
    assert [(round(found[name].mean, 4), round(found[name].stderr, 4)) for name in names] == [
        (0.2168, 0.0114),
        (0.3904, 0.0134),
        (0.3472, 0.0131),
        (0.5625, 0.0137),
    ]
    gap = found["6b_verification"].vs_baseline
    assert (round(gap.delta, 4), round(gap.stderr, 4), gap.fixed, gap.broke) == (0.0432, 0.0144, 209, 152)


def test_tau_bench_repeats_give_the_published_pass_rates(store, shared_data):
    from tests.simulation import Simulation, spec_of

    rows = list(csv.reader((shared_data / "matrices/taubench_airline_gpt4o_repeats.csv").read_text().splitlines()))[1:]
    card = Simulation(store).run(spec_of("agent", repeats=4), 50, lambda _, row, repeat: float(rows[row][repeat + 1]))
    found = card.results[0].metrics["quality"]
    assert ([round(rate, 3) for rate in found.pass_all_k], round(found.stderr, 4)) == ([0.42, 0.273, 0.22, 0.2], 0.0522)


async def test_groups_slices_and_anchors(run):
    dice = random.Random(0)
    rows = [{"n": n, "team": n // 10, "kind": "ab"[n % 2], "label": dice.choice("xxy")} for n in range(100)]
    rows = [row | {"logged": row["label"] if row["kind"] == "a" else "z"} for row in rows]
    card = await run(
        dataset={"cases": rows, "expected": "label", "group": "team", "slices": ["kind"]},
        variants=[{"name": "log", "recorded": {"column": "logged"}}]
        + [{"name": anchor, "anchor": anchor} for anchor in ("majority", "oracle")],
        metrics=[{"name": "any", "allowed": {"values": ["x", "y"]}}],
    )
    assert (card.best, card.dataset.unit) == ("log", "group")
    assert [(each.value, each.mean, each.cases) for each in card.result("log").slices] == [("a", 1, 50), ("b", 0, 50)]
    assert any("cannot tell always giving the commonest answer" in finding for finding in card.findings)


async def test_labels_correct_a_judge_only_for_the_outputs_that_were_read(run, stub):
    """The judge says yes to all. People say yes to half, and a fifth of the cases fail."""

    def reply(request):
        if "response_format" in request.body:
            return '{"reason": "", "verdict": "yes"}'
        too_long = int(request.prompt.split("w")[-1]) >= 80
        return Fault(400, "too long", "context_length_exceeded") if too_long else request.prompt

    def labels(prompt):
        return [HumanLabel("good", "v0", f"w{n}", digest(f"{prompt} w{n}"), n % 2) for n in range(40)]

    async def corrected(prompt, labels):
        card = await run(
            prompts=[prompt + " {{ word }}"],
            dataset={"cases": [{"word": f"w{n}"} for n in range(100)], "id": "word"},
            judges={"j": {"maxTokens": 50, "questions": [{"name": "good", "ask": "Good?"}]}},
            calibrations={"j": Calibration(labels=labels)},
            metrics=[{"name": "good", "judge": {"name": "j"}}],
        )
        return card.results[0].metrics["good"].corrected

    stub.reply = reply
    assert (await corrected("Say", labels("Say"))).mean == pytest.approx(0.4)
    assert await corrected("Tell", labels("Say")) is None
    assert (await corrected("Tell", labels("Say") + labels("Tell"))).mean == pytest.approx(0.4)


async def test_a_first_release_skips_pairwise_questions(run, stub):
    card = await run(
        variants=[
            {"name": "released", "recorded": {"run": "lastPassed", "ifNone": "skip"}},
            {"name": "new", "chat": {"prompt": "{{ word }}"}},
        ],
        judges={"j": {"questions": [{"name": "better", "ask": "Which?", "pairwise": True}]}},
        metrics=[{"name": "better", "judge": {"name": "j"}}, {"name": "accuracy", "exact": {}}],
        gate={"rules": [{"metric": "better", "atLeast": 0.45}]},
    )
    assert (card.verdict, card.results[0].missing, stub.calls) == ("Passed", 0, 20)


async def test_large_outputs_are_posted_in_bounded_messages(run, stub, monkeypatch):
    sizes, send = [], engine.LocalLink.send

    async def slowly(link, request):
        sizes.append(len(getattr(request, "results", ())))
        await asyncio.sleep(0.1)
        return await send(link, request)

    monkeypatch.setattr(engine.LocalLink, "send", slowly)
    monkeypatch.setattr(lease, "batch", partial(batch, room=3000))
    stub.reply = "x" * 1000
    card = await run(cases=16)
    assert (card.result("v0").cases, stub.calls, max(sizes)) == (16, 16, 3)


async def test_a_runner_holds_few_large_cases_ahead(run, monkeypatch):
    held, send = [], engine.LocalLink.send

    async def counted(link, request):
        answer = await send(link, request)
        held.append(len(getattr(request, "holding", ())) + len(getattr(answer, "tasks", ())))
        return answer

    monkeypatch.setattr(engine.LocalLink, "send", counted)
    monkeypatch.setattr("bakeoff_core.coordinator.handlers.leasing._BYTES_AHEAD", 35_000)
    cases = [{"word": f"w{n}", "answer": "a", "page": "x" * 10_000} for n in range(60)]
    card = await run(dataset={"cases": cases, "expected": "answer"}, limits={"concurrency": 4})
    assert card.result("v0").cases == 60
    assert max(held) <= 4 + 3
