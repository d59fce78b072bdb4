"""The figures equal scikit-learn's on a real dataset. That library is no dependency, so this skips without it."""

import csv
import re
from collections import Counter, defaultdict

import pytest

from tests.client.commandline import enter, printed_json, resource, save


def guesses(rows):
    """Of a crude classifier, which learns words from every third row. It sometimes makes a label up."""
    by_word = defaultdict(Counter)
    for row in rows[::3]:
        for word in set(re.findall(r"\w+", row["text"].lower())):
            by_word[word][row["category"]] += 1
    for number, row in enumerate(rows):
        votes = Counter()
        for word in re.findall(r"\w+", row["text"].lower()):
            votes.update({name: count / by_word[word].total() for name, count in by_word[word].items()})
        yield max(sorted(votes), key=votes.get) if votes and number % 50 else "something_else"


def test_f1_and_each_class_equal_those_of_scikit_learn(shared_data, tmp_path, monkeypatch):
    reference = pytest.importorskip("sklearn.metrics")
    with (shared_data / "labelled/banking77_test.csv").open() as file:
        # Its classes are all of one size, so rows are left out to make the two averages differ.
        rows = [row for at, row in enumerate(csv.DictReader(file)) if at % 40 < 8 + at // 40 % 33]
    truth, said = [row["category"] for row in rows], list(guesses(rows))
    enter(tmp_path, monkeypatch)
    spec = {
        "dataset": {
            "cases": [row | {"said": each} for row, each in zip(rows, said, strict=True)],
            "expected": "category",
        },
        "variants": [{"name": "words", "recorded": {"column": "said"}}],
        "metrics": [{"name": average, "classification": {"average": average}} for average in ("macro", "weighted")],
    }
    save(resource("Experiment", "banking", spec))
    found, names = printed_json("run", "e.yaml")["results"][0]["metrics"], sorted(set(truth))
    for average in ("macro", "weighted"):
        assert found[average]["mean"] == pytest.approx(
            reference.f1_score(truth, said, labels=names, average=average), abs=1e-12
        )
    assert len(names) == len(found["macro"]["classes"]) == 77
    for name, *expected in zip(
        names, *reference.precision_recall_fscore_support(truth, said, labels=names), strict=True
    ):
        ours = found["macro"]["classes"][name]
        means = [ours[each]["mean"] for each in ("precision", "recall", "f1")]
        assert [*means, ours["cases"]] == pytest.approx(expected, abs=1e-12)
