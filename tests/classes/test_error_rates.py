"""A quick, seeded part of benchmarks/classes.py."""

import numpy as np
import pytest

from bakeoff_core.stats.classification import NO_CLASS, Figure, Predictions
from benchmarks.classes import POPULATIONS, coverage, false_passes


@pytest.mark.parametrize("name", ["2 classes, 3% rare", "5 classes", "77 classes", "3 classes, in groups of 4"])
def test_intervals_cover_the_truth(name):
    assert min(coverage(POPULATIONS[name], 150, np.random.default_rng(0)).values()) >= 0.93


def test_rules_seldom_pass_at_the_margin():
    rates = false_passes(POPULATIONS["3 classes, in groups of 4"], 120, np.random.default_rng(0))
    assert max(rates.values()) <= 0.05


def one_each(truth, predicted):
    return Predictions(3, np.array(truth), np.array(predicted), np.arange(len(truth)), np.ones(len(truth)))


@pytest.mark.parametrize("cases", [2, 5, 20, 100])
def test_an_unbroken_class_is_bounded_no_tighter_than_its_cases_allow(cases):
    truth = [0] * 500 + [1] * cases
    gap = Figure("recall", 1).gap(one_each(truth, truth), one_each(truth, truth), 0.05)
    assert gap.low == pytest.approx(0.05 ** (1 / cases) - 1, rel=0.1)


def test_an_unknown_prediction_goes_to_the_class_that_it_harms_most():
    known = one_each([0] * 50 + [1] * 20 + [2] * 2, [NO_CLASS] + [0] * 49 + [1] * 20 + [2] * 2)
    assert Figure("f1", "macro").at_worst(known, known.predicted == NO_CLASS).predicted[0] == 2
    assert Figure("precision", 1).at_worst(known, known.predicted == NO_CLASS).predicted[0] == 1
