"""A function given as an object is run again when state that it reads has changed."""

import re

import pytest

import bakeoff


def with_pattern(word):
    pattern = re.compile(word)
    return lambda case: pattern.pattern


def with_bound_match(word):
    match = re.compile(word).match
    return lambda case: "ok" if match("ok") else "no"


def with_attribute(word):
    def answer(case):
        return answer.word

    answer.word = word
    return answer


@pytest.mark.parametrize("make", [with_pattern, with_bound_match, with_attribute])
def test_only_unchanged_state_is_reused(make, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("BAKEOFF_STORE", raising=False)

    def run(word):
        results = bakeoff.run(
            {
                "name": "e",
                "dataset": {"cases": [{"n": 1, "gold": "ok"}], "expected": "gold"},
                "variants": [{"name": "v", "version": "1", "python": {"function": make(word)}}],
                "metrics": [{"name": "right", "exact": {}}],
            }
        )
        return results["v"].metrics["right"].mean, results.spent.reused

    assert [run(word) for word in ("ok", "ok", "no")] == [(1, 0), (1, 1), (0, 0)]
