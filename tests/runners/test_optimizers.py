"""Every optimizer through the local engine, with the real libraries, on a task with a planted better instruction."""

import asyncio
import re
import zlib
from collections import Counter

import pytest

from bakeoff.local import engine
from bakeoff_core.errors import InvalidInput
from bakeoff_core.spec import Experiment
from bakeoff_core.store import Store
from bakeoff_llm import retry
from bakeoff_runners.optimizers.previews import preview
from bakeoff_runners.optimizers.texts import Texts
from tests.stub_model import Fault, Say, StubModel, tool_call

START, PLANTED = "Repeat {{ word }}", "SHOUT {{ word }}"
CASES = 20
ALGORITHMS = ["gepa", "copro", "miprov2", "agent", "fewShot"]


def student(request):
    """It answers in capitals when told to or shown how, and otherwise only now and then."""
    word = re.findall(r"w\d+x", request.prompt)[-1]
    shown = request.body["model"] == "imitator" and len(request.messages) > 6
    return word.upper() if "SHOUT" in request.text or shown or int(word[1:-1]) % 4 == 0 else word


class Teacher:
    """It proposes a text that loses the variable, one that is no better, and then the planted one, in any dialect."""

    def __init__(self, texts=("Loses the word.", "Kindly repeat {{ word }}", PLANTED)):
        self.texts, self.made = texts, 0

    def __call__(self, request):
        if request.body.get("tools"):
            done = sum(message["role"] == "tool" for message in request.messages)
            if done == len(self.texts):
                return f"That one is best.\ncall-{done}"
            return tool_call("evaluate", texts={"chat.prompt": self.texts[done]}, reason=f"Idea {done}.")
        fields = [name for name in re.findall(r"\[\[ ## (\w+) ## \]\]`", request.prompt) if name != "completed"]
        if fields and "proposed_instruction" not in fields:
            return f"[[ ## {fields[0]} ## ]]\nWords."
        # MIPROv2 discards the first text that it asks for, so these go round.
        text, self.made = self.texts[self.made % len(self.texts)], self.made + 1
        return "\n".join(f"[[ ## {name} ## ]]\n{text}" for name in fields) or f"Capitals matter.\n```\n{text}\n```"


@pytest.fixture
def model():
    with StubModel(student) as stub:
        yield stub


@pytest.fixture
def proposer():
    with StubModel(Teacher()) as stub:
        yield stub


def experiment(model_url, proposer_url, algorithm, search=None, **fields):
    rewriting = {"space": {"chat.prompt": {"text": {}}}, "proposer": {"model": "openai/big", "baseUrl": proposer_url}}
    name = "imitator" if algorithm == "fewShot" else "small"
    spec = {
        "dataset": {"cases": [{"word": f"w{n}x", "answer": f"W{n}X"} for n in range(CASES)], "expected": "answer"},
        "defaults": {"chat": {"model": f"openai/{name}", "baseUrl": model_url}},
        "variants": [{"name": "a", "chat": {"prompt": START}}],
        "metrics": [{"name": "accuracy", "exact": {"strict": True}}],
        "search": {"algorithm": algorithm, "trials": 7}
        | ({} if algorithm == "fewShot" else rewriting)
        | (search or {}),
    }
    return {"apiVersion": "bakeoff.dev/v1alpha1", "kind": "Experiment", "metadata": {"name": "tune"}} | {
        "spec": spec | fields
    }


@pytest.fixture
def job(model, proposer, tmp_path):
    def job(algorithm, search=None, **fields):
        manifest = experiment(model.url, proposer.url, algorithm, search, **fields)
        return engine.LocalRun(Experiment.model_validate(manifest), tmp_path)

    return job


def words_in(requests):
    return {word.lower() for request in requests for word in re.findall(r"w\d+x", str(request.body), re.IGNORECASE)}


def holdout_of(job):
    return {case.inputs["word"] for case in job.prepare()[1][14:]}


def outcome(card):
    return card.best, card.search.stopped, sorted((r.number, r.name, r.parent, r.cases) for r in card.results)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
async def test_it_finds_the_planted_answer_and_resumes_to_the_same(algorithm, job, model, proposer, tmp_path, capfd):
    job = job(algorithm)
    with Store(tmp_path / "whole") as store:
        card = await engine.run(job, store)
    best = card.result(card.best)
    assert (card.phase, best.split, best.metrics["score"].mean, best.parent) == ("Succeeded", "holdout", 1, "a")
    if algorithm == "fewShot":
        by_id = {case.id: case.inputs["word"] for case in job.prepare()[1]}
        shown = {by_id[id_] for result in card.results for id_ in result.params.get("chat.examples", ())}
        assert len(best.params["chat.examples"]) >= 3
    else:
        shown = words_in(proposer.requests)
        assert card.best_variant["chat"]["prompt"] == PLANTED
        assert card.search.original["chat.prompt"] == START
        assert not any("Loses" in request.text for request in model.requests)
    assert shown or algorithm == "copro"  # COPRO shows its proposer scores alone.
    assert not shown & holdout_of(job)
    assert not re.search(r"w\d+x", card.model_dump_json(), re.IGNORECASE)
    assert card.spent.calls == model.calls + proposer.calls
    assert capfd.readouterr() == ("", "")

    # Stopped while its first candidate is with the model, which has not answered.
    whole, halfway, loop = (model.calls, proposer.calls), asyncio.Event(), asyncio.get_running_loop()
    lost = []

    def hang_on_a_candidate(request):
        if len(request.messages) == 1 and request.prompt.startswith("Repeat"):
            return student(request)
        lost.append(request)
        loop.call_soon_threadsafe(halfway.set)
        return Say("", delay=60)

    model.reply, proposer.reply = hang_on_a_candidate, Teacher()
    with Store(tmp_path / "halves") as store:
        first = asyncio.create_task(engine.run(job, store))
        await halfway.wait()
        first.cancel()
        await asyncio.wait([first])
        model.reply = student
        again = await engine.run(job, store)
    assert (again.run, outcome(again)) == (1, outcome(card))
    assert proposer.calls == 2 * whole[1]
    assert model.calls - len(lost) == 2 * whole[0]


async def test_gepa_reads_reasons_and_rewrites_a_prompt_file(job, proposer, store, tmp_path):
    (tmp_path / "prompt.txt").write_text(START)
    (tmp_path / "checks.py").write_text(
        "import bakeoff\ndef loud(sample):\n    return bakeoff.Score(float(sample.output.isupper()), 'Too quiet.')"
    )
    variants = [{"name": "a", "chat": {"promptFile": "prompt.txt"}}]
    metrics = [{"name": "loud", "python": {"function": "checks:loud"}}]
    runs = []
    card = await engine.run(job("gepa", variants=variants, metrics=metrics), store, runs.append)
    assert "loud scored 0 of 1. Too quiet." in proposer.requests[0].prompt
    assert (card.best_variant["chat"]["prompt"], card.search.original["chat.prompt"]) == (PLANTED, START)
    assert "full marks" in card.search.stopped
    assert "Rejected before any call: 1. The last: chat.prompt loses {{ word }}." in card.search.stopped
    assert runs[0].refresh().trials[-1].reason.endswith("3 cases. Capitals matter.")


async def test_several_texts_of_a_team(job, proposer, store):
    team = {"task": START, "agents": [{"name": "solo"}]}
    space = {"team.task": {"text": {}}, "team.agents.solo.system": {"text": {}}}
    proposer.reply = lambda request: "Say {{ word }}" if "rewriting team.task" in request.text else "SHOUT it."
    card = await engine.run(job("gepa", {"space": space}, variants=[{"name": "a", "team": team}]), store)
    assert card.result(card.best).params == {"team.agents.solo.system": "SHOUT it."}
    assert any(result.params == {"team.task": "Say {{ word }}"} for result in card.results)


@pytest.mark.parametrize("algorithm", ["copro", "miprov2"])
async def test_dspy_with_several_texts_many_cases_and_an_unreadable_reply(algorithm, job, proposer, store):
    variants = [{"name": "a", "team": {"task": START, "agents": [{"name": "solo"}]}}]
    space = {"team.task": {"text": {}}, "team.agents.solo.system": {"text": {}}}
    dataset = {"cases": [{"word": f"w{n}x", "answer": f"W{n}X"} for n in range(80)], "expected": "answer"}
    proposer.reply, proposer.script = Teacher([PLANTED]), ["I would rather chat."]
    card = await engine.run(job(algorithm, {"space": space, "trials": 16}, variants=variants, dataset=dataset), store)
    assert (card.phase, card.result(card.best).metrics["score"].mean) == ("Succeeded", 1), card.message


async def test_the_start_stays_when_nothing_beats_it(job, proposer, store):
    proposer.reply = lambda request: f"Try {zlib.crc32(request.text.encode())} {{{{ word }}}}"
    card = await engine.run(job("gepa", {"trials": 3}), store)
    assert (card.phase, card.best, card.search.trials, proposer.calls) == ("Succeeded", "a", 3, 2)
    assert card.search.stopped == "It reached its 3 `trials`."


async def test_the_budget_covers_the_proposer(job, model, proposer, store):
    card = await engine.run(job("gepa", budget={"calls": 15}), store)
    assert (card.phase, card.reason, model.calls, proposer.calls) == ("Stalled", "BudgetExhausted", 14, 1)
    card = await engine.run(job("gepa", budget={"calls": 500}), store)
    assert (card.run, card.best_variant["chat"]["prompt"], proposer.calls) == (1, PLANTED, 3)
    assert max(Counter(request.text for request in model.requests).values()) == 1


@pytest.mark.parametrize(
    ("algorithm", "fault", "reason"),
    [
        ("gepa", Fault(503), "ProposerUnavailable"),
        ("gepa", Say("SHOUT {{ word }} and", "length"), "ProposerFailed"),
        ("agent", Fault(401), "AuthenticationFailed"),
        ("agent", "I have no tools.", "AgentFailed"),
    ],
)
async def test_a_broken_proposer_fails_the_run(algorithm, fault, reason, job, proposer, store, monkeypatch):
    monkeypatch.setattr(retry, "RETRY_DELAYS", (0.001,))
    proposer.reply = fault
    card = await engine.run(job(algorithm), store)
    assert (card.phase, card.reason, len(card.results)) == ("Failed", reason, 1)


async def test_an_outage_is_not_a_win_for_the_start(job, model, store, monkeypatch):
    monkeypatch.setattr(retry, "RETRY_DELAYS", (0.001,))
    model.reply = lambda request: Fault(503) if len(request.messages) > 1 else student(request)
    card = await engine.run(job("fewShot"), store)
    assert (card.phase, card.reason) == ("Failed", "TrialFailed")


async def test_a_dspy_program_is_compiled_and_runs_again(job, model, proposer, store, tmp_path):
    (tmp_path / "app.py").write_text(
        "import dspy\nfrom bakeoff import DspyProgram\n"
        "module = dspy.Predict(dspy.Signature('word -> answer', 'Repeat it.'))\n"
        "program = DspyProgram(module, inputs=['word'], output='answer')"
    )
    model.reply = lambda request: f"<answer>\n{student(request)}\n</answer>"
    proposer.reply = Teacher(["SHOUT it."])
    config = {"lm": {"model": "openai/small", "baseUrl": model.url}, "instructions": {}}
    variants = [{"name": "a", "python": {"function": "app:program", "config": config}}]
    space = {"python.config.instructions": {"text": {}}}
    card = await engine.run(job("gepa", {"space": space}, variants=variants), store)
    assert card.phase == "Succeeded", card.message
    assert "Repeat it." in proposer.requests[0].prompt
    assert card.best_variant["python"]["config"]["instructions"] == {"self": "SHOUT it."}
    assert card.spent.calls == model.calls + proposer.calls
    saved = experiment(model.url, "", "fewShot", variants=[card.best_variant])
    del saved["spec"]["search"]
    again = await engine.run(engine.LocalRun(Experiment.model_validate(saved), tmp_path), store)
    assert again.results[0].metrics["score"].mean == 1


@pytest.mark.parametrize(
    ("text", "objection"),
    [
        ('Say {{case["word"]}}, as {"a": 1}', None),
        ("Say it", "loses {{ word }}"),
        ("{{ word }} is {{ answer }}", "hidden column 'answer'"),
        ('{{ word }} is {{ case["answer"] }}', "hidden column 'answer'"),
        ("{{ word }} {{ other }}", "lacks"),
        ("{{ word }} {word}", "single braces"),
        ("{{ word }} {{ 9 ** 9 ** 9 }}", "template code"),
        ("{{ word }} {{", "not a valid template"),
        ("{{ word }}" + "!" * 50, "the limit is 50"),
        (" ", "empty"),
    ],
)
def test_what_a_candidate_may_be(job, text, objection):
    spec = job("gepa", {"space": {"chat.prompt": {"text": {"maxLength": 50}}}}).experiment.spec
    found = Texts(spec, None, ["word"], ["answer"]).objection({"chat.prompt": text})
    assert found is None if objection is None else objection in found


@pytest.mark.parametrize(
    ("algorithm", "search", "fields", "message"),
    [
        ("gepa", {"proposer": None}, {}, "needs a model"),
        ("gepa", {"space": {}}, {}, "name a text"),
        ("gepa", {"space": {"chat.baseUrl": {"text": {}}}}, {}, "not a text"),
        ("gepa", {"space": {"chat.prompt": {"text": {"maxLength": 3}}}}, {}, "maxLength"),
        ("gepa", {"proposer": {"command": ["true"]}}, {}, "algorithm: agent"),
        ("copro", {"pareto": ["cost"]}, {}, "raises a score"),
        ("fewShot", {}, {"variants": [{"name": "a", "python": {"function": "json:dumps"}}]}, "needs a chat variant"),
        (
            "fewShot",
            {},
            {"dataset": {"cases": [{"word": "a"}]}, "metrics": [{"name": "m", "regex": {"pattern": "a"}}]},
            "dataset.expected",
        ),
        (
            "gepa",
            {},
            {"budget": {"usd": 1}, "defaults": {"chat": {"model": "openai/gpt-4o-mini", "maxTokens": 5}}},
            "search.proposer: the price",
        ),
    ],
)
def test_a_bad_search_is_refused_before_any_call(job, algorithm, search, fields, message):
    with pytest.raises(InvalidInput, match=message):
        job(algorithm, search, **fields).prepare()


@pytest.mark.parametrize("algorithm", ["gepa", "agent", "fewShot"])
def test_a_preview_calls_nothing_and_shows_no_holdout(algorithm, job, model, proposer):
    job = job(algorithm)
    found = preview(job.experiment.spec, job.prepare()[1], job.folder)
    assert (model.calls, proposer.calls, found.proposals) == (0, 0, 6)
    if algorithm == "fewShot":
        assert (found.first_prompt, found.evaluations, found.proposer_calls) == (None, 9, 0)
    else:
        assert START in found.first_prompt
        assert not set(re.findall(r"w\d+x", found.first_prompt)) & holdout_of(job)
        assert (found.evaluations, found.proposer_input_tokens > 0) == (14, True)
