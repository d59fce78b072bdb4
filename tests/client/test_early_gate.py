"""A gate that stops early, as a user meets it."""

from pathlib import Path

import pytest

from tests.client.commandline import bakeoff, enter, printed_json, resource, save, words
from tests.stub_model import StubModel


@pytest.fixture
def stub(tmp_path, monkeypatch):
    """Only the prompt `old` is always right. Any other is wrong on every second case."""
    enter(tmp_path, monkeypatch)
    Path("cases.csv").write_text("n,gold\n" + "".join(f"{n},yes\n" for n in range(200)))

    def reply(request):
        prompt, number = request.prompt.split()
        return "yes" if prompt == "old" or int(number) % 2 else "no"

    with StubModel(reply) as server:
        write(server, "new")
        yield server


def write(stub, prompt):
    model = {"model": "openai/stub", "baseUrl": stub.url}
    prompts = {"old": "old {{ n }}", "new": prompt + " {{ n }}"}
    spec = {
        "dataset": {"path": "cases.csv", "expected": "gold"},
        "variants": [{"name": name, "version": "1", "chat": model | {"prompt": prompts[name]}} for name in prompts],
        "metrics": [{"name": "accuracy", "exact": {}}],
        "gate": {"rules": [{"metric": "accuracy", "maxRegression": 0.02}]},
    }
    save(resource("Experiment", "gate", spec))


def test_it_is_estimated_reported_and_never_paid_for_twice(stub):
    assert "Calls: 32 to 400." in (estimate := words(bakeoff("estimate", "e.yaml").stdout))
    assert "The gate stops once its verdict is clear: after 16 cases at the low end" in estimate
    assert "Calls: 400." in words(bakeoff("estimate", "e.yaml", "--all-cases").stdout)

    report = words(bakeoff("run", "e.yaml", status=1).stdout)
    card, paid = printed_json("show"), stub.calls
    cases = card["gate"]["early"]["cases"]
    assert f"Gate: Failed for new. Decided after {cases} of 200 cases, which saved {400 - paid} outputs" in report
    assert 2 * cases <= paid == card["spent"]["calls"] <= 2 * cases + 16 < 200
    assert "no" in bakeoff("cases", "--failing").stdout

    assert "Calls: 0." in words(bakeoff("estimate", "e.yaml").stdout)
    again = printed_json("run", "e.yaml", status=1)
    assert (again["gate"]["rules"], stub.calls) == (card["gate"]["rules"], paid)

    whole = printed_json("run", "e.yaml", "--all-cases", status=1)
    assert (whole["gate"]["early"], whole["gate"]["attempt"], stub.calls) == (None, 1, 400)


def test_a_diff_of_runs_that_reached_different_cases_rules_no_regression_out(stub):
    bakeoff("run", "e.yaml", status=1)
    write(stub, "newer")
    bakeoff("run", "e.yaml", status=1)
    said = words(bakeoff("diff", "--fail-on-regression", status=1).output)
    assert "stopped early, so only the cases that both runs reached are compared" in said
    assert printed_json("diff", "old", "new")["pairs"][0]["broke"] >= 5


def test_an_experiment_with_classes_runs_every_case(stub):
    metrics = "metrics=[{name: accuracy, exact: {}}, {name: f1, classification: {}}]"
    Path("cases.csv").write_text("n,gold\n" + "".join(f"{n},{'no' if n < 3 else 'yes'}\n" for n in range(200)))
    card = printed_json("run", "e.yaml", "--set", metrics, status=1)
    assert (card["verdict"], card["gate"]["early"], stub.calls) == ("Failed", None, 400)
