import asyncio
import json
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tests.client.commandline import bakeoff, enter, printed_json, recorded, resource, save
from tests.stub_model import Fault, StubModel

YES = json.dumps({"reason": "Fine.", "verdict": "yes"})
LABELS = 30
RUN = 2  # The Experiment's outputs are two texts, so it needs two verdicts.


@pytest.fixture
def stub(tmp_path, monkeypatch):
    enter(tmp_path, monkeypatch)
    with StubModel(YES) as stub:
        yield stub


def write(stub, budget=None, calibration=None, **more):
    rows = [{"input": f"q{n}", "output": f"a{n}", "label": "yn"[n % 2]} for n in range(LABELS)]
    judge = {
        "model": "openai/stub",
        "baseUrl": stub.url,
        "maxTokens": 50,
        "price": {"inputPerMillion": 10, "outputPerMillion": 10},
        "sees": ["output"],
        "questions": [{"name": "good", "ask": "Is it good?"}],
        "calibration": {"labels": {"cases": rows}} | (calibration or {}),
    }
    experiment = recorded(metrics=[{"name": "good", "judge": {"name": "critic"}}], budget=budget)
    save(experiment, resource("Judge", "critic", judge | more))


def test_a_calibration_is_inside_the_runs_budget_and_goes_on_when_that_is_raised(stub):
    write(stub, {"calls": 10})
    for _ in range(2):
        card = printed_json("run", "e.yaml", status=3)
        assert (stub.calls, card["spent"]["calls"]) == (10, 10)
        assert (card["phase"], card["reason"]) == ("Stalled", "BudgetExhausted")
    card = printed_json("run", "e.yaml", "--set", f"budget.calls={LABELS + 1}", status=3)
    assert (card["reason"], card["spent"]["calls"], stub.calls) == ("BudgetExhausted", LABELS + 1, LABELS + 1)

    # The run that stalled leaves nothing for another calibration.
    more_labels = "judges.critic.calibration.labels.cases.0.output=new"
    bakeoff("run", "e.yaml", "--set", f"budget.calls={LABELS + 1}", "--set", more_labels, status=3)
    assert stub.calls == LABELS + 1

    card = printed_json("run", "e.yaml", "--set", "budget.calls=100")
    assert card["spent"]["calls"] == stub.calls == LABELS + RUN


@pytest.mark.parametrize(("cap", "most"), [("usd", 0.03), ("tokens", 3000)])
def test_dollars_and_tokens_cap_a_calibration(stub, cap, most):
    write(stub, {cap: most})
    card = printed_json("run", "e.yaml", status=3)
    assert card["reason"] == "BudgetExhausted"
    assert 0 < stub.tokens <= 3000
    assert (card["spent"]["tokens"], card["spent"]["usd"]) == (stub.tokens, pytest.approx(stub.tokens / 1e5))


def test_time_caps_a_calibration(stub):
    stub.delay = 0.3
    write(stub, {"time": "100ms"})
    assert printed_json("run", "e.yaml", status=3)["reason"] == "BudgetExhausted"
    assert stub.calls < LABELS


def test_a_judge_has_a_budget_of_its_own(stub):
    write(stub, calibration={"budget": {"calls": 12}})
    for _ in range(2):
        assert "`calibration.budget` (calls 12)" in bakeoff("calibrate", "e.yaml", status=3).stderr
    assert stub.calls == 12
    write(stub, calibration={"budget": {"calls": LABELS}})
    bakeoff("calibrate", "e.yaml")
    assert stub.calls == LABELS


def test_a_spent_quota_keeps_the_verdicts_and_shows_their_cost(stub):
    stub.reply, stub.script = Fault(429, code="insufficient_quota"), [YES] * 20
    write(stub)
    assert printed_json("run", "e.yaml", status=3)["spent"]["calls"] == stub.calls
    stub.reply, stub.calls = YES, 0
    bakeoff("run", "e.yaml")
    assert stub.calls == LABELS - 20 + RUN


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_calibration_keeps_its_verdicts_and_its_spend(stub, how):
    waiting, all_wait = [], threading.Event()

    async def hang(request):
        waiting.append(request)
        if len(waiting) == 8:
            all_wait.set()
        await asyncio.sleep(600)

    stub.reply, stub.script = hang, [YES] * 16
    write(stub, {"calls": 100})
    with subprocess.Popen([sys.executable, "-m", "bakeoff", "run", "e.yaml"], stdout=subprocess.DEVNULL) as process:
        all_wait.wait(60)
        process.send_signal(how)
    stub.reply = YES
    assert printed_json("run", "e.yaml")["spent"]["calls"] == stub.calls == LABELS + 8 + RUN


def test_a_calibration_does_not_outlive_the_judges_address(stub, monkeypatch):
    write(stub, baseUrl=None, version="1")
    monkeypatch.setenv("OPENAI_BASE_URL", stub.url)
    bakeoff("calibrate", "e.yaml")
    with StubModel(YES) as other:
        monkeypatch.setenv("OPENAI_BASE_URL", other.url)
        for _ in range(2):
            bakeoff("calibrate", "e.yaml")
        assert other.calls == LABELS


def test_a_calibration_does_not_outlive_the_judges_tools(stub):
    write(stub, version="1", tools=[{"python": "lookups:find"}])
    for answer, calls in (("old", LABELS), ("old", LABELS), ("newer", 2 * LABELS)):
        Path("lookups.py").write_text(f'def find(word: str):\n    """Looks it up."""\n    return "{answer}"\n')
        bakeoff("calibrate", "e.yaml")
        assert stub.calls == calls
