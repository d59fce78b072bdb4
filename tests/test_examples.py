"""Every example is valid, and those that need only a model do what they say against a scripted one."""

import csv
import json
import re
import runpy
import time
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

import bakeoff
from bakeoff.local import loading
from bakeoff_core.capture import captured
from bakeoff_core.store import Store, captures
from tests.stub_model import StubModel, tool_call

EXAMPLES = Path(__file__).parent.parent / "examples"
RESOURCE = re.compile(r"^apiVersion: bakeoff\.dev/", re.MULTILINE)
MANIFESTS = sorted(path for path in EXAMPLES.rglob("*.yaml") if RESOURCE.search(path.read_text()))


@pytest.fixture(autouse=True)
def model(monkeypatch, tmp_path):
    monkeypatch.setenv("BAKEOFF_STORE", str(tmp_path))
    with StubModel() as stub:
        monkeypatch.setenv("OPENAI_BASE_URL", stub.url)
        monkeypatch.setenv("OPENAI_API_KEY", "test")
        yield stub


def answers(path):
    return dict(row[:2] for row in csv.reader((EXAMPLES / path).read_text().splitlines()))


def rows(path):
    return [json.loads(line) for line in (EXAMPLES / path).read_text().splitlines()]


def means(results, metric):
    return {result.name: pytest.approx(result.metrics[metric].mean) for result in results.results}


def verdict(value):
    return json.dumps({"reason": "Scripted.", "verdict": value})


@pytest.mark.parametrize("path", MANIFESTS, ids=lambda path: str(path.relative_to(EXAMPLES)))
def test_a_manifest_is_valid(path):
    judges = [
        each
        for each in MANIFESTS
        if each.parent == path.parent and each != path and "kind: Experiment" not in each.read_text()
    ]
    with loading.load([path, *judges]) as work:
        assert work.experiments or work.judges
        for source in work.experiments:
            assert source.check() > 0 or source.local_run.experiment.spec.dataset.traffic


def test_the_table_lists_every_example():
    linked = set(re.findall(r"^\| \[.*?\]\((.*?)\)", (EXAMPLES / "README.md").read_text(), re.MULTILINE))
    assert {link.split("/")[0] for link in linked} == {path.name for path in EXAMPLES.iterdir() if path.is_dir()}
    assert all((EXAMPLES / link).exists() for link in linked)


def test_sentiment_runs_on_the_model_that_is_set(model):
    labels = answers("sentiment/reviews.csv")

    def reply(request):
        return {1: "It is hard to say.", 2: "Positive.", 6: labels.get(request.prompt)}[len(request.messages)]

    with StubModel(reply) as other:
        chosen = {"defaults.chat.model": "openai/mine", "defaults.chat.baseUrl": other.url}
        results = bakeoff.run(EXAMPLES / "sentiment", overrides=chosen)
    assert (model.calls, {request.body["model"] for request in other.requests}) == (0, {"mine"})
    assert means(results, "accuracy") == {"question": 0, "one-word": 0.5, "worked-examples": 1, "guess": 0.5}
    assert (results.best, results["one-word"].metrics["format"].mean) == ("worked-examples", 1)


def test_extraction_scores_each_field(model):
    bookings = {row["message"]: row["booking"] for row in rows("extraction/bookings.jsonl")}

    def reply(request):
        slip = {} if "response_format" in request.body else {"guests": "several"}
        return json.dumps(bookings[request.prompt] | slip)

    model.reply = reply
    results = bakeoff.run(EXAMPLES / "extraction")
    assert means(results, "valid") == means(results, "correct.guests") == {"asked": 0, "enforced": 1}
    assert means(results, "correct") == {"asked": 0.75, "enforced": 1}


def test_qa_is_marked_only_by_a_judge_that_agrees_with_the_labels(model):
    right = answers("qa-judge/questions.csv")
    wrong = ["No idea.", *(row["output"] for row in rows("qa-judge/labels.jsonl") if row["label"] == "no")]

    def reply(request):
        if "response_format" in request.body:
            return verdict("no" if any(each in request.prompt for each in wrong) else "yes")
        return right[request.prompt] if len(request.messages) == 1 else "No idea."

    model.reply = reply
    assert means(bakeoff.run(EXAMPLES / "qa-judge"), "correct") == {"free": 1, "one-sentence": 0}


def test_qa_waits_for_a_judge_that_passes_everything(model):
    model.reply = verdict("yes")
    with pytest.raises(bakeoff.Unfinished, match=r"JudgeNotReady.*kappa 0"):
        bakeoff.run(EXAMPLES / "qa-judge")
    assert all("response_format" in request.body for request in model.requests)


def quoting_the_pages(request):
    return request.prompt.partition("Question:")[0]


def test_rag_trades_citations_for_retrieval(model):
    model.reply = quoting_the_pages
    results = bakeoff.run(EXAMPLES / "rag/experiment.yaml")
    one, three = results["one-page"].metrics, results["three-pages"].metrics
    assert 0.5 < one["retrieval"].mean < three["retrieval"].mean
    assert one["citations"].mean > 0.5 > three["citations"].mean > 0.25
    assert 0.5 < one["correct"].mean < three["correct"].mean
    assert results.spent.calls == model.calls == 60


def test_tuning_finds_that_a_reader_who_knows_the_sources_wants_more_pages(model):
    known = {row["question"]: row for row in rows("rag/questions.jsonl")}

    def reply(request):
        row = known[request.prompt.partition("Question: ")[2]]
        cited = [f"[{name}]" for name in row["sources"]]
        return " ".join([row["answer"], *cited]) if all(each in request.prompt for each in cited) else "Unsure."

    model.reply = reply
    results = bakeoff.run(EXAMPLES / "rag/tune.yaml")
    best = results[results.best]
    assert (results.search.trials, best.split, best.cases) == (12, "holdout", 9)
    assert best.params["python.config.top_k"] > 1
    assert best.metrics["score"].mean >= results["rag"].metrics["score"].mean


def test_images_reach_the_model(model):
    model.reply = lambda request: "I see 9 shapes, so 2" if "List" in request.prompt else "9"
    assert means(bakeoff.run(EXAMPLES / "images"), "accuracy") == {"direct": 0, "list-first": 0.25}
    parts = [part for request in model.requests for part in request.messages[-1]["content"]]
    pictures = {part["image_url"]["url"] for part in parts if part["type"] == "image_url"}
    assert len(pictures) == 12
    assert all(picture.startswith("data:image/") for picture in pictures)


def test_teams_use_their_tool_and_meet_the_judge(model):
    def reply(request):
        if "response_format" in request.body:
            managed = re.search(r"<output(-[AB])?-\w+>\nManaged", request.prompt)
            return verdict(managed[1][1] if "Which plan" in request.prompt else "most" if managed else "all")
        tools = [tool["function"] for tool in request.body.get("tools", ())]
        if tools and request.messages[-1]["role"] != "tool":
            return tool_call(tools[0]["name"], **dict.fromkeys(tools[0]["parameters"]["required"], "money"))
        return f"{'Managed' if len(tools) > 1 else 'Plan'}: {request.prompt}"

    model.reply = reply
    results = bakeoff.run(EXAMPLES / "teams")
    assert (results.best, results.dataset.unit) == ("managed", "repeat")
    assert means(results, "preferred") == {"relay": 0.5, "managed": 1}
    assert means(results, "efficient") == {"relay": 1, "managed": 0.5}
    assert means(results, "researched") == {"relay": 1, "managed": 1}
    assert all("900 euros" in row["output"] for row in results.cases())


def test_the_cheapest_model_that_is_good_enough_wins(model):
    queues = answers("cheapest-model/tickets.csv")
    model.reply = lambda request: "bug" if request.body["model"] == "gpt-6-luna" else queues[request.prompt]
    results = bakeoff.run(EXAMPLES / "cheapest-model")
    assert (results.best_variant["chat"]["model"], results.verdict) == ("openai/gpt-5.6-luna", "Passed")


def test_fastapi_answers_with_the_primary_and_compares_the_shadow(model):
    model.reply = lambda request: "Short." if request.body["model"] == "gpt-5.4" else request.prompt
    example = runpy.run_path(str(EXAMPLES / "fastapi/app.py"))
    with TestClient(example["app"]) as client:
        for number in range(6):
            assert client.post("/summaries", json={"text": f"Article {number} is rather long."}).json() == "Short."
        assert "llm" not in client.get("/openapi.json").text
    results = example["summarize"].compare(metrics=[example["shorter"]])
    assert means(results, "shorter") == {"openai-gpt-5-4": 1, "openai-gpt-5-4-mini": 0}
    assert (results.dataset.cases, model.calls) == (6, 12)


def test_the_quickstart_needs_no_model(model):
    results = bakeoff.run(EXAMPLES / "quickstart")
    assert (model.calls, len(results.results) >= 3, results.best != results.baseline) == (0, True, True)


@pytest.mark.parametrize("name", ["experiment", "program"])
def test_an_optimizer_learns_the_rules_for_priority(model, name):
    priorities = answers("optimize/tickets.csv")
    del priorities["ticket"]

    def reply(request):
        if request.body["model"] == "teacher":
            text, plain = "Follow the RULES.", "```\nFollow the RULES.\n```"
        else:
            right = next(priority for ticket, priority in priorities.items() if ticket in request.text)
            text = plain = right if "RULES" in request.text else "unsure"
        return in_dspys_form(request, text) or plain

    model.reply = reply
    proposer = {"model": "openai/teacher", "maxTokens": 1500, "price": {"inputPerMillion": 0, "outputPerMillion": 0}}
    results = bakeoff.run(EXAMPLES / f"optimize/{name}.yaml", overrides={"search.proposer": proposer})
    assert [results[each].metrics["accuracy"].mean for each in (results.baseline, results.best)] == [0, 1]


def in_dspys_form(request, text):
    """Every field that the request asks for, in either of DSPy's two ways to mark them."""
    tagged = [f"<{name}>\n{text}\n</{name}>" for name in re.findall(r"<(\w+)>\n\{\1\}", request.text)]
    marked = [f"[[ ## {name} ## ]]\n{text}" for name in re.findall(r"## (?!completed)(\w+) ## \]\]`", request.prompt)]
    return "\n".join(dict.fromkeys(tagged or marked))


def test_the_gate_passes_a_first_release_and_stops_a_worse_one(model):
    teams = answers("gitops/gate/tickets.csv")
    del teams["ticket"]
    model.reply = lambda request: next(team for ticket, team in teams.items() if ticket in request.prompt)
    manifest = EXAMPLES / "gitops/gate/experiment.yaml"
    assert bakeoff.run(manifest).verdict == "Passed"
    model.reply = "billing"
    worse = bakeoff.run(manifest, overrides={"variants.candidate.version": "1.4.3"})
    assert (worse.verdict, worse["released"].metrics["accuracy"].mean) == ("Failed", 1)


@pytest.mark.parametrize("name", ["proxy", "mirror"])
def test_a_shadow_replays_what_was_captured(model, tmp_path, name):
    model.reply = lambda request: verdict("tie") if "response_format" in request.body else request.body["model"]
    outcomes = {"response": {"role": "assistant", "content": "Hello."}} if name == "proxy" else {}
    asked = [{"messages": [{"role": "user", "content": f"Order {n}?"}], "tools": None, "request": {}} for n in range(5)]
    batch = [captured(str(each), each, outcomes) for each in asked]
    with Store(tmp_path) as store:
        captures.receive(store, "", "checkout", batch, now=time.time(), always=True)
    few = {"dataset.traffic": {"source": "checkout", "sample": 1, "cases": 5, "waitAtMost": 10}}
    results = bakeoff.run(EXAMPLES / f"shadow/{name}.yaml", judges=[EXAMPLES / "shadow/judge.yaml"], overrides=few)
    assert (results.dataset.cases, results["mini"].metrics["preferred"].mean) == (5, 0.5)


def test_the_support_agent_that_keeps_to_its_policy_refunds_the_right_orders(model):
    def reply(request):
        if "response_format" in request.body:
            return verdict("yes")
        order = re.findall(r"B-10\d", request.text)[-1]
        if "tools" not in request.body:
            return "[DONE]" if len(request.messages) > 2 else f"About {order}."
        if request.messages[-1]["role"] == "user":
            return tool_call("find_order", order=order)
        days = re.search(r"(\d+) days ago", request.prompt)
        refunds = days and ("30 days" not in request.text or int(days[1]) <= 30)
        return tool_call("refund", order=order) if refunds else "Anything else?"

    model.reply = reply
    results = bakeoff.run(EXAMPLES / "support-agent")
    assert means(results, "solved") == {"eager": 3 / 6, "with-policy": 5 / 6}
