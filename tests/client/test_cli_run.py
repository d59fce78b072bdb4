import asyncio
import base64
import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from typer.main import get_command

from bakeoff.cli import app
from bakeoff.local.loading import parse_settings
from bakeoff_core import kubeyaml
from tests.client.commandline import bakeoff, chatting, enter, printed_json, recorded, resource, save, words
from tests.stub_model import Fault, StubModel


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    enter(tmp_path, monkeypatch)


def gate(at_least, **more):
    return {"rules": [{"metric": "accuracy", "atLeast": at_least}]} | more


def test_help_loads_nothing_heavy():
    script = "import sys, bakeoff.cli; bakeoff.cli.app(['--help'], standalone_mode=False); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "typer" in loaded
    assert not {"pydantic", "sqlalchemy", "numpy", "aiohttp", "rich", "msgspec"} & set(loaded)


@pytest.mark.parametrize("command", get_command(app).commands)
def test_each_command_has_an_example(command):
    assert f"bakeoff {command}" in bakeoff(command, "--help").stdout.partition("Example")[2]


def test_a_run_names_the_winner_and_saves_its_results():
    save(recorded())
    result = bakeoff("run", "e.yaml")
    assert "new wins clearly: score 0.950" in words(result.stdout)
    assert max(map(len, result.stdout.splitlines())) <= 80
    assert ".bakeoff/results/quiz/results.md" in result.stderr
    saved = Path(".bakeoff/results/quiz")
    assert (saved / "results.md").read_text() == bakeoff("show", "-o", "md").stdout
    assert json.loads((saved / "results.json").read_text()) == printed_json("show")
    assert "column: new" in (saved / "best.yaml").read_text()


@pytest.mark.parametrize(
    ("at_least", "verdict", "status"), [(0.5, "Passed", 0), (0.94, "Inconclusive", 1), (1, "Failed", 1)]
)
def test_the_gate_sets_the_exit_status(at_least, verdict, status):
    save(recorded(gate=gate(at_least)))
    assert printed_json("run", "e.yaml", status=status)["verdict"] == verdict


def test_several_experiments_give_the_worst_status():
    save(recorded("a", gate=gate(1)), recorded("b"))
    assert [card["experiment"] for card in printed_json("run", "e.yaml", status=1)] == ["a", "b"]


def test_no_call_is_made_until_every_experiment_is_valid():
    with StubModel() as stub:
        save(chatting(stub), recorded(dataset={"path": "absent.csv"}))
        assert "absent.csv" in bakeoff("run", "e.yaml", status=2).stderr
        assert stub.calls == 0


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["e.yml"], "Did you mean 'e.yaml'"),
        (["e.yaml", "--set", "repeat=2"], "Did you mean 'repeats'"),
        (["e.yaml", "--set", "repeats"], "PATH=VALUE"),
        (["e.yaml", "--set", "dataset.expected=gould"], "gold"),
        (["e.yaml", "--variant", "neww"], "Did you mean 'new'"),
    ],
)
@pytest.mark.parametrize("command", ["run", "validate"])
def test_bad_input_is_explained(command, arguments, said):
    save(recorded())
    result = bakeoff(command, *arguments, status=2)
    assert said in result.stderr
    assert not result.stdout


def test_validate_creates_no_store():
    save(recorded())
    assert bakeoff("validate", "e.yaml").stdout == "Experiment quiz is valid: 40 cases, 2 Trials, 1 metric.\n"
    assert not Path(".bakeoff").exists()


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("3", 3),
        ("0.5", 0.5),
        ("null", None),
        ('"3"', "3"),
        ("[a, 1]", ["a", 1]),
        ("{usd: 2}", {"usd": 2}),
        ("{{ review }}", "{{ review }}"),
        ("Answer: a=b # now", "Answer: a=b # now"),
        ('"Good", or bad?', '"Good", or bad?'),
        ("[INST] {{ q }}", "[INST] {{ q }}"),
    ],
)
def test_set_reads_values_as_people_type_them(text, value):
    assert parse_settings([f"a.b={text}"]) == {"a.b": value}


def test_variant_keeps_the_baseline_and_the_meaning_of_score():
    document = recorded()
    document["spec"]["variants"].append({"name": "third", "recorded": {"column": "old"}})
    document["spec"]["metrics"].append({"name": "some", "contains": {"text": "zzz"}, "variants": ["old", "new"]})
    save(document)
    results = printed_json("run", "e.yaml", "--variant", "new")["results"]
    assert {each["name"]: each["metrics"]["score"]["mean"] for each in results} == {"new": 0.95, "old": 0.5}


@pytest.mark.parametrize("named", [{}, {"candidate": "new"}])
def test_variant_never_lets_the_baseline_pass_for_the_candidate(named):
    save(recorded(gate=gate(0.1, **named)))
    assert "--variant new" in bakeoff("run", "e.yaml", "--variant", "old", status=2).stderr
    assert printed_json("run", "e.yaml", "--variant", "old", "--set", "gate=null")["verdict"] is None


def test_dotenv_fills_in_and_never_overrides(monkeypatch):
    with StubModel() as stub:
        Path("sub").mkdir()
        save(chatting(stub, defaults={"chat": {"apiKeyEnv": "QUIZ_KEY"}}), path="sub/e.yaml")
        Path("sub/.env").write_text("QUIZ_KEY=from-file\r\n", encoding="utf-8-sig")
        bakeoff("run", "sub/e.yaml")
        assert stub.requests[-1].headers["Authorization"] == "Bearer from-file"
        assert "QUIZ_KEY" not in os.environ
        monkeypatch.setenv("QUIZ_KEY", "from-shell")
        bakeoff("run", "sub/e.yaml")
        assert stub.requests[-1].headers["Authorization"] == "Bearer from-shell"


def config_map(name, **content):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}} | content


def test_config_maps_and_claims_are_laid_out_as_in_a_pod():
    with StubModel() as stub:
        files = [{"configMap": "rows", "at": "data"}, {"claim": "prompts", "at": "prompts"}]
        document = chatting(stub, files=files, dataset={"path": "data/rows.csv", "expected": "gold"})
        chat = document["spec"]["variants"][0]["chat"]
        chat["promptFile"] = "prompts/p.txt"
        Path("prompts").mkdir()
        Path("prompts/p.txt").write_text(chat.pop("prompt"))
        save(document, config_map("rows", binaryData={"rows.csv": base64.b64encode(b"word,gold\na,a\nb,c\n").decode()}))
        assert printed_json("run", "e.yaml")["results"][0]["metrics"]["score"]["mean"] == 0.5
        assert not Path("data").exists()


def test_a_config_map_key_is_only_a_name():
    save(recorded(files=[{"configMap": "rows"}]), config_map("rows", data={"../x": "y"}))
    assert "not a file's name" in bakeoff("validate", "e.yaml", status=2).stderr


def test_a_stalled_or_failed_run_still_prints_its_json():
    with StubModel() as stub:
        save(chatting(stub, budget={"calls": 2}))
        assert printed_json("run", "e.yaml", status=3)["reason"] == "BudgetExhausted"
        stub.reply = Fault(401, "wrong key")
        card = printed_json("run", "e.yaml", "--set", "budget=null", status=3)
        assert (card["phase"], card["best"]) == ("Failed", None)


def test_a_broken_store_is_exit_3_with_json():
    save(recorded(gate=gate(0.1)))
    Path(".bakeoff").mkdir()
    Path(".bakeoff/evidence.db").write_text("not a database, though it is long enough to be taken for one" * 9)
    card = printed_json("run", "e.yaml", status=3)
    assert (card["reason"], card["verdict"]) == ("StoreUnavailable", "Inconclusive")
    assert "cannot be used" in bakeoff("show", status=3).stderr


def test_users_prints_stay_off_stdout_and_an_error_is_shown():
    Path("app.py").write_text("def answer(case, config):\n    print('noise')\n    return 1 / case['n']\n")
    spec = {
        "dataset": {"cases": [{"n": 0}, {"n": 1}]},
        "variants": [{"name": "a", "python": {"function": "app:answer"}}],
    }
    save(resource("Experiment", "code", spec))
    done = subprocess.run(
        [sys.executable, "-m", "bakeoff", "run", "e.yaml", "-o", "json"], capture_output=True, text=True
    )
    assert json.loads(done.stdout)["results"][0]["errors"] == 1
    assert "ZeroDivisionError" in done.stderr


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_keeps_what_finished(sent):
    reached = threading.Event()

    async def three_then_hang(request):
        if len(stub.requests) > 3:
            reached.set()
            await asyncio.Event().wait()
        return request.prompt

    with StubModel(three_then_hang) as stub:
        save(chatting(stub, limits={"concurrency": 1}))
        command = [sys.executable, "-m", "bakeoff", "run", "e.yaml", "-o", "json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
            assert reached.wait(60)
            process.send_signal(sent)
            printed, said = process.communicate(timeout=60)
        card = json.loads(printed)
        assert (process.returncode, card["reason"], card["progress"]["done"]) == (3, "Interrupted", 3)
        assert "Traceback" not in said
        stub.reply = lambda request: request.prompt
        assert printed_json("run", "e.yaml")["run"] == 1
        assert len(stub.requests) == 7


def test_help_cuts_no_summary_short():
    assert [line for line in bakeoff("--help").stdout.splitlines()[1:] if line.endswith("...")] == []


@pytest.mark.parametrize("anchors", [["majority"], ["majority", "oracle"]])
def test_nothing_wins_that_is_no_better_than_the_floor(anchors):
    document = recorded()
    document["spec"]["variants"] += [{"name": each, "anchor": each} for each in anchors]
    save(document)
    assert "No clear winner. new comes first" in words(bakeoff("run", "e.yaml").stdout)


def test_a_name_keeps_its_line_at_80_columns():
    document = recorded()
    document["spec"]["variants"][0]["name"] = "shared-words"
    save(document)
    assert "shared-words (baseline)" in bakeoff("run", "e.yaml").stdout


def test_the_gate_speaks_in_dollars_and_seconds():
    rules = [{"metric": "cost", "atMost": 1e-6}, {"metric": "latency", "statistic": "p95", "atMost": 30}]
    price = "variants.echo.chat.price={inputPerMillion: 1, outputPerMillion: 1}"
    with StubModel() as stub:
        save(chatting(stub, gate={"rules": rules, "confidence": 0.5}))
        said = words(bakeoff("run", "e.yaml", "--set", price, status=1).stdout)
    assert "cost at most $0.000001. The mean is $0.000002 (bounds $0.000002 to $0.000002), and must" in said
    assert "p95 latency at most 30s." in said
    assert json.loads(bakeoff("show", "-o", "json").stdout)["gate"]["rules"][0]["rule"] == "cost at most $0.000001"
    assert "echo has score" in said


def test_a_server_that_queues_earns_a_hint():
    with StubModel(delay=5) as stub:
        save(chatting(stub, cases=1, limits={"caseTimeout": "0.05s"}))
        assert "limits.concurrency" in bakeoff("run", "e.yaml", status=3).stderr


def test_a_recorded_column_has_no_latency_to_check():
    quick = {"name": "quick", "latency": {"atMost": 3}}
    save(recorded(metrics=[{"name": "accuracy", "exact": {}}, quick]))
    assert "latency of old cannot be known" in bakeoff("validate", "e.yaml", status=2).stderr
    card = printed_json("run", "e.yaml", "--set", "metrics.quick.weight=0")
    assert [(each["missing"], "quick" in each["metrics"]) for each in card["results"]] == [(0, False)] * 2


@pytest.mark.parametrize("prompt", ["prompt", "promptFile", "messages"])
def test_best_yaml_sends_its_worked_examples_without_the_dataset(prompt):
    Path("ask.txt").write_text("Say {{ word }}")
    written = {"prompt": "Say {{ word }}", "promptFile": "ask.txt"}
    written["messages"] = [{"role": "system", "content": "Hi."}, {"role": "user", "content": "Say {{ word }}"}]
    cases = [{"word": f"{n} {{{{{{ 1 }}}} {{word}} {{% if {{#\r\n", "gold": f'{{"n": {n}}}'} for n in range(20)]

    def reply(request):
        return f'{{"n": {request.prompt.split()[1]}}}' if len(request.messages) > 2 else "No idea."

    with StubModel(reply) as stub:
        variant = {"name": "echo", "chat": {"model": "openai/stub", "baseUrl": stub.url, prompt: written[prompt]}}
        more = {"variants": [variant], "dataset": {"cases": cases, "expected": "gold"}}
        save(chatting(stub, search={"algorithm": "fewShot", "trials": 2}, **more))
        bakeoff("run", "e.yaml")
        sent = max((each.messages for each in stub.requests), key=len)
        best = bakeoff("show", "--output", "yaml").stdout
        assert best == Path(".bakeoff/results/chat/best.yaml").read_text()
        save(chatting(stub, cases=1, variants=kubeyaml.load_all(best, "best.yaml")))
        bakeoff("run", "e.yaml")
        assert stub.requests[-1].messages == [*sent[:-1], {"role": "user", "content": "Say w0"}]


def test_save_to_a_file_is_refused_before_the_run():
    save(recorded())
    assert "takes a folder" in bakeoff("run", "e.yaml", "--save-to", "e.yaml", status=2).stderr
    assert not Path(".bakeoff").exists()


@pytest.mark.parametrize("key", ["sk-proj-abcdef012345", "hf_" + "aB3" * 11, "Bearer abcdef", "${MY_KEY}"])
@pytest.mark.parametrize("field", ["chat.apiKeyEnv", "http.headersFromEnv.Authorization"])
def test_a_key_in_place_of_its_variable_is_neither_stored_nor_shown(field, key):
    written = {"chat": {"model": "openai/m", "prompt": "Hi", "baseUrl": "http://127.0.0.1:1"}}
    written["http"] = {"url": "http://127.0.0.1:1"}
    kind = field.partition(".")[0]
    save(recorded(variants=[{"name": "a", kind: written[kind]}]))
    said = bakeoff("validate", "e.yaml", "--set", f"variants.a.{field}={key}", status=2).stderr
    assert (field in said, key in said) == (True, False)
    bakeoff("validate", "e.yaml", "--set", f"variants.a.{field}=my_team2_OPENAI_KEY")


def test_diff_shows_how_a_prompt_file_changed():
    with StubModel() as stub:
        document = chatting(stub)
        document["spec"]["variants"][0]["chat"] |= {"prompt": None, "promptFile": "ask.txt"}
        save(document)
        for opening in ("Be brief.", "Be kind."):
            Path("ask.txt").write_text(f"{opening}\n{{{{ word }}}}\n")
            bakeoff("run", "e.yaml")
    assert "content of ask.txt -Be brief. +Be kind. {{ word }}" in words(bakeoff("diff").stdout)


def test_a_log_s_faults_and_times_count():
    Path("log.csv").write_text("n,gold,said,failed,took\n1,a,a,,.5\n2,a,a,FALSE, 3.5\n3,a,,Timeout,60\n4,a,a,0.0,\n")
    columns = {"column": "said", "errorColumn": "failed", "latencyColumn": "took"}
    save(recorded(dataset={"path": "log.csv", "expected": "gold"}, variants=[{"name": "log", "recorded": columns}]))
    [result] = printed_json("run", "e.yaml")["results"]
    assert (result["errors"], result["missing"], result["metrics"]["accuracy"]["mean"]) == (1, 0, 0.75)
    assert result["metrics"]["latency"]["mean"] == 2
    assert (
        "recorded.errorColumn"
        in bakeoff("run", "e.yaml", "--set", "variants.log.recorded.errorColumn=x", status=2).stderr
    )
