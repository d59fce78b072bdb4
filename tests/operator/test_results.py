import json
from types import SimpleNamespace

from prometheus_client import CollectorRegistry, generate_latest

from bakeoff.cluster import waiting
from bakeoff_operator import metrics
from bakeoff_operator.controllers import results
from bakeoff_operator.kube.objects import CONFIG_MAP, Key
from bakeoff_operator.kube.ownership import child
from tests.operator.objects import card, experiment, made


def search(count):
    score = {"mean": 0.5, "stderr": 0.01, "low": 0.4, "high": 0.6, "cases": 100}
    entries = [
        {
            "name": f"one[k={n}]",
            "variant": "one",
            "params": {"chat.system": "é" * 300},
            "phase": "Succeeded",
            "metrics": dict.fromkeys(("score", "accuracy", "fields.total"), score),
        }
        for n in range(count)
    ]
    ends = {"best": "one[k=0]", "baseline": f"one[k={count - 1}]", "best_variant": {"name": "one"}}
    return card(phase="Succeeded", ranked_by="score", results=entries, **ends)


def test_a_small_scorecard_is_whole():
    files = results.files(search(3))
    assert (files["results.json"], files["best.yaml"]) == (search(3).model_dump_json(), "name: one\n")


def test_a_large_one_keeps_the_best_and_the_baseline_and_says_so():
    files = results.files(search(2000))
    assert sum(len(text.encode()) for text in files.values()) <= results.MOST_BYTES
    names = [each["name"] for each in json.loads(files["results.json"])["results"]]
    assert (names[:2], names[-1]) == (["one[k=0]", "one[k=1]"], "one[k=1999]")
    assert len(names) > 100
    assert "2,000 Trials are left out" in files["results.md"]


def test_whose_results_they_are():
    body = experiment()
    ours = child(body, CONFIG_MAP, "demo-results", data=results.files(search(1)))
    reborn = body | {"metadata": body["metadata"] | {"uid": "new"}}
    assert results.taken(body, made("demo-results")).reason == "ResultsNameTaken"
    assert results.taken(reborn, ours) is None
    assert (results.last_card(body, ours).best, results.last_card(reborn, ours).best) == ("one[k=0]", None)


def scrape(scorecard):
    registry = CollectorRegistry()
    registry.register(
        metrics.ScrapeCollector(lambda: metrics.of_experiment(Key.of(experiment()), scorecard, {"usd": 5}))
    )
    return generate_latest(registry).decode()


def test_series_are_bounded():
    text = scrape(search(500))
    assert len(text.splitlines()) == len(scrape(search(50)).splitlines())
    assert 'bakeoff_experiment_budget{experiment="demo",namespace="team",unit="usd"} 5.0' in text
    assert 'bound="low",experiment="demo",metric="score",namespace="team",trial="one[k=499]",variant="one"} 0.4' in text
    assert "fields.total" not in text


def test_an_unknown_price_is_not_zero():
    assert 'spent{experiment="demo",namespace="team",unit="usd"}' not in scrape(card(spent={"usd": None}))


def test_the_command_line_finds_the_results_of_the_longest_name():
    name, asked = "a" * 253, []
    kubectl = SimpleNamespace(get=lambda kind, name: asked.append(name))
    waiting._published(kubectl, card(experiment=name))
    assert asked == [results.key_of(Key.of(experiment(name=name))).name]
    assert len(asked[0]) <= 253
