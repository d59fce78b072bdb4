"""A gate trusts a Judge whose mistakes are small or few, and no other."""

import json
import re
from pathlib import Path

import pytest

from tests.client.commandline import bakeoff, recorded, resource, save
from tests.client.test_labelling import CALIBRATED
from tests.client.test_trusting_labels import stub  # noqa: F401

# ruff: noqa: F811

LEVELS = ["awful", "poor", "fair", "good", "great"]
OFF_BY_ONE = [(0, 1), (1, 0), (1, 2), (2, 1), (2, 3), (3, 2), (3, 4), (4, 3)] * 3
HALF_REVERSED = [(n, verdict) for n in range(5) for verdict in (n, 4 - n)] * 3
TOO_KIND = [(n, n + 1) for n in range(4)] * 6


def write_judged(stub, pairs, **question):
    """The Judge gives each labelled output the second of its pair, and the run's outputs the best verdict."""

    def reply(request):
        wanted = re.search(r"judged (\w+)!", request.text)
        return json.dumps({"reason": "", "verdict": wanted[1] if wanted else question.get("levels", ["yes"])[-1]})

    stub.reply = reply
    rows = [{"input": f"q{n}", "output": f"judged {given}!", "label": said} for n, (said, given) in enumerate(pairs)]
    Path("labels.jsonl").write_text("\n".join(map(json.dumps, rows)))
    questions = [{"name": "good", "ask": "Is it good?", **question}]
    judge = {"model": "openai/stub", "baseUrl": stub.url, "questions": questions, "calibration": CALIBRATED}
    gate = {"rules": [{"metric": "good", "atLeast": 0.5}]}
    save(recorded(metrics=[{"name": "good", "judge": {"name": "j"}}], gate=gate), resource("Judge", "j", judge))


@pytest.mark.parametrize(("pairs", "status"), [(OFF_BY_ONE, 0), (HALF_REVERSED, 1), (TOO_KIND, 1)])
def test_levels_are_judged_by_how_far_the_judge_misses(stub, pairs, status):
    named = [(LEVELS[said], LEVELS[given]) for said, given in pairs]
    write_judged(stub, named, levels=LEVELS)
    said = bakeoff("run", "e.yaml", status=status).stdout
    assert ("Gate: Inconclusive" if status else "Gate: Passed") in said


@pytest.mark.parametrize(
    ("mistake", "times", "status"), [(("yes", "no"), 5, 0), (("yes", "no"), 30, 1), (("no", "yes"), 5, 1)]
)
def test_labels_that_are_all_alike_discredit_only_a_judge_that_is_often_wrong(stub, mistake, times, status):
    write_judged(stub, [("yes", "yes")] * 55 + [mistake] * times)
    said = bakeoff("run", "e.yaml", status=status).stdout
    assert ("Gate: Inconclusive" if status else "Gate: Passed") in said
