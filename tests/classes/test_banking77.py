"""The figures equal scikit-learn's on a real dataset."""

import csv
import re
from collections import Counter, defaultdict

import pytest

from tests.client.commandline import enter, printed_json, resource, save

# What f1_score of scikit-learn 1.9.1 gives for these guesses, with `labels` set to the 77 classes.
REFERENCE = {"macro": 0.6367828880554681, "weighted": 0.6752183068208163}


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
    assert {average: found[average]["mean"] for average in REFERENCE} == pytest.approx(REFERENCE, abs=1e-12)
    assert len(names) == len(found["macro"]["classes"]) == 77
    pairs = list(zip(truth, said, strict=True))
    for name, ours in found["macro"]["classes"].items():
        hits, cases, predicted = pairs.count((name, name)), truth.count(name), said.count(name)
        expected = [hits / predicted, hits / cases, 2 * hits / (cases + predicted), cases]
        means = [ours[each]["mean"] for each in ("precision", "recall", "f1")]
        assert [*means, ours["cases"]] == pytest.approx(expected, abs=1e-12)
