import json

import numpy as np
import pytest

from bakeoff_core.stats import agreement, bounded_interval
from bakeoff_core.stats.judges import corrected_interval


def verdicts(shared_data, name, judge, order="original"):
    with (shared_data / "judges" / f"{name}.jsonl").open(encoding="utf-8") as lines:
        rows = [json.loads(line) for line in lines]
    return [str(row["label"]) for row in rows], [str(row["verdicts"][judge][order]) for row in rows]


@pytest.mark.parametrize(
    ("name", "judge", "order", "correct", "kappa"),
    [
        ("llmbar", "GPT-4/Vanilla", "original", 347, 0.6565),
        ("llmbar", "GPT-4/Metrics_Reference", "swapped", 370, 0.7660),
        ("llmbar", "ChatGPT/Vanilla", "original", 170, -0.1837),
        ("llmbar", "PaLM2/Vanilla", "original", 285, 0.3670),
        ("mtbench", "GPT-4/Vanilla_NoRules", "swapped", 165, 0.6501),
        ("mtbench", "PaLM2/Metrics_Reference", "original", 133, 0.3583),
    ],
)
def test_reference_kappas(shared_data, name, judge, order, correct, kappa):
    labels, said = verdicts(shared_data, name, judge, order)
    found = agreement(labels, said)
    assert found.accuracy.mean == pytest.approx(correct / len(labels))
    assert found.kappa.mean == pytest.approx(kappa, abs=5e-5)
    assert found.kappa.low < kappa < found.kappa.high


def test_confusion_goes_from_label_to_verdict():
    found = agreement(["yes", "yes", "no", "no"], ["yes", "yes", "yes", "unsure"])
    assert found.confusion == {"no": {"unsure": 1, "yes": 1}, "yes": {"yes": 2}}


def test_one_class_shows_no_agreement_beyond_chance():
    assert agreement(["yes"] * 9, ["yes"] * 9).kappa == (0, 0, -1, 1)


@pytest.mark.parametrize("n", [30, 100])
@pytest.mark.parametrize(("rate", "errors"), [(0.5, 0.02), (0.5, 0.3), (0.15, 0.05)])
def test_coverage_of_kappa(rate, errors, n):
    said_rate = rate * (1 - errors) + (1 - rate) * errors
    truth = 1 - errors / (rate * (1 - said_rate) + (1 - rate) * said_rate)
    rng = np.random.default_rng(0)
    labels = rng.random((300, n)) < rate
    said = labels ^ (rng.random(labels.shape) < errors)
    kappas = [agreement(*pair).kappa for pair in zip(labels.astype(str), said.astype(str), strict=True)]
    assert np.mean([each.low <= truth <= each.high for each in kappas]) >= 0.94


@pytest.mark.parametrize(
    ("name", "judge", "widest"),
    [
        ("llmbar", "GPT-4/Metrics_Reference", 0.85),
        ("llmbar", "ChatGPT/Vanilla", 1.01),
        ("llmbar", "Falcon/Vanilla", 1.01),
        ("mtbench", "GPT-4/Metrics_Reference", 0.95),
        ("mtbench", "ChatGPT/Vanilla_NoRules", 1.0),
    ],
)
def test_corrected_interval_covers_the_human_rate_and_beats_labels_alone(shared_data, name, judge, widest):
    human, judged = (np.array(column) == "1" for column in verdicts(shared_data, name, judge))
    rng = np.random.default_rng(0)
    samples = [rng.choice(len(human), 100, replace=False) for _ in range(400)]
    corrected = np.array([corrected_interval(judged, judged[sample], human[sample]) for sample in samples])
    alone = np.array([bounded_interval(human[sample]) for sample in samples])
    assert np.mean((corrected[:, 2] <= human.mean()) & (human.mean() <= corrected[:, 3])) >= 0.94
    assert np.diff(corrected[:, 2:]).mean() <= widest * np.diff(alone[:, 2:]).mean()


@pytest.mark.parametrize(("labels", "rate"), [(20, 0.6), (100, 0.6), (100, 0.95)])
def test_a_lenient_judge_is_corrected_to_the_true_rate(labels, rate):
    rng = np.random.default_rng(0)
    humans = rng.random((500, 2000)) < rate
    judges = humans | (rng.random(humans.shape) < 0.3)
    found = np.array([corrected_interval(j, j[:labels], h[:labels]) for j, h in zip(judges, humans, strict=True)])
    assert found[:, 0].mean() == pytest.approx(rate, abs=0.015)
    assert np.mean((found[:, 2] <= rate) & (rate <= found[:, 3])) >= 0.94


def test_with_every_output_labelled_the_judge_is_not_needed():
    assert corrected_interval([1, 1, 0], [1, 1, 0], [1, 0, 0]) == bounded_interval([1, 0, 0])
