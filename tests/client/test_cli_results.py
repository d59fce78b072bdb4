from pathlib import Path

import pytest

from tests.client.commandline import bakeoff, chatting, enter, printed_json, recorded, save, words
from tests.stub_model import Fault, StubModel

EDIT = "variants.old.recorded.column=new"


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    enter(tmp_path, monkeypatch)


@pytest.fixture
def _two_runs():
    save(recorded())
    bakeoff("run", "e.yaml", "--tag", "v1")
    bakeoff("run", "e.yaml", "--set", EDIT)


@pytest.mark.parametrize("command", [["show"], ["cases"], ["diff"], ["export"], ["prune", "--keep", "1"]])
def test_reading_creates_no_store(command):
    assert "There are no results" in bakeoff(*command, status=2).stderr
    assert printed_json("list") == []
    assert not list(Path().iterdir())


@pytest.mark.usefixtures("_two_runs")
def test_list_and_show_find_runs():
    assert [(run["run"], run["best"], run["mean"]) for run in printed_json("list")] == [
        (2, "old", 0.95),
        (1, "new", 0.95),
    ]
    assert "quiz@1 (v1)" in bakeoff("list", "--tag", "v1").stdout
    assert printed_json("list", "--variant", "other") == []
    assert printed_json("show", "qu", "--tag", "v1")["run"] == 1
    assert [each["name"] for each in printed_json("show", "--variant", "new")["results"]] == ["new"]
    assert "Did you mean 'new'" in bakeoff("show", "--variant", "neww", status=2).stderr


@pytest.mark.usefixtures("_two_runs")
def test_cases_come_worst_first():
    found = printed_json("cases", "v1", "--limit", "3")
    assert [row["measures"]["score"] for row in found["rows"]] == [0, 0, 1]
    assert printed_json("cases", "v1", "--variant", "old", "--failing")["total"] == 20
    assert {row["trial"] for row in printed_json("cases", "--case", "c1")["rows"]} == {"old", "new"}
    assert "accuracy 0: expected 'right'\n" in bakeoff("cases").stdout


@pytest.mark.usefixtures("_two_runs")
def test_diff_says_what_changed_and_fails_on_a_broken_case():
    text = words(bakeoff("diff").stdout)
    assert "Better: score +0.450" in text
    assert "20 got fixed and 2 broke" in text
    assert 'recorded.column: "old" -> "new"' in text
    bakeoff("diff", "--fail-on-regression", status=1)
    bakeoff("diff", "--variant", "new", "--fail-on-regression")
    assert "quiz@1" in bakeoff("diff", "v1/old", "new", "-o", "md").stdout


def test_diff_shows_a_prompt_edit_and_an_unfinished_run_does_not_pass():
    with StubModel() as stub:
        save(chatting(stub))
        bakeoff("run", "e.yaml")
        bakeoff("run", "e.yaml", "--set", "variants.echo.chat.prompt=Please repeat this word to me: {{ word }}")
        shown = bakeoff("diff").stdout
        assert "The same: data, metrics." in shown
        assert "Changed: prompt. The same: settings." in shown
        assert "-{{ word }}\n+Please repeat" in shown
        assert len(printed_json("list", "--model", "STUB")) == 2
        assert printed_json("list", "--model", "gpt") == []
        stub.reply = Fault(401)
        bakeoff("run", "e.yaml", status=3)
        bakeoff("diff", "--fail-on-regression", status=3)


def test_model_text_stays_text():
    with StubModel("\x1b]0;title\x07[bold red]x[/] <script>y</script>") as stub:
        save(chatting(stub, cases=1))
        bakeoff("run", "e.yaml")
    assert r"\x1b]0;title\x07[bold red]x[/] <script>" in bakeoff("cases").stdout
    assert "<script" not in bakeoff("cases", "-o", "md").stdout.replace(r"\<", "")
    assert "\x1b" not in bakeoff("cases", "-o", "json").stdout


@pytest.mark.usefixtures("_two_runs")
def test_prune_spares_what_is_needed():
    bakeoff("run", "e.yaml")
    assert "Say what to remove" in bakeoff("prune", status=2).stderr
    assert "not a time" in bakeoff("prune", "--older-than", "30", status=2).stderr
    assert bakeoff("prune", "--older-than", "1d").stdout == "Removed 0 runs.\n"
    assert bakeoff("prune", "--keep", "0", "--dry-run").stdout == "Would remove 1 run: quiz@2.\n"
    assert bakeoff("prune", "quiz", "--keep", "0").stdout == "Removed 1 run: quiz@2.\n"
    bakeoff("prune", "--everything", typed="n\n", status=3)
    assert len(printed_json("list")) == 2
    bakeoff("prune", "--everything", "--yes")
    assert printed_json("list") == []


def test_diff_names_score_when_the_earlier_run_has_no_results():
    with StubModel() as stub:
        save(chatting(stub))
        bakeoff("run", "e.yaml", "--set", "variants.echo.chat.apiKeyEnv=NOT_SET", status=3)
        bakeoff("run", "e.yaml")
    assert "no case in common with a result for score" in words(bakeoff("diff").stdout)


def test_full_cases_list_each_call_of_a_team(tmp_path, monkeypatch):
    enter(tmp_path, monkeypatch)
    with StubModel() as stub:
        price = {"inputPerMillion": 0, "outputPerMillion": 10_000}
        agents = [{"name": name, "model": f"openai/{name}", "baseUrl": stub.url, "price": price} for name in "ab"]
        save(chatting(stub, 1, variants=[{"name": "pair", "team": {"task": "{{ word }}", "agents": agents}}]))
        bakeoff("run", "e.yaml")
    shown = words(bakeoff("cases", "--full").stdout)
    assert "calls 1. openai/a: tokens 1 in, 1 out, $0.010," in shown
    assert "2. openai/b: " in shown
