# ruff: noqa: F401, F811 - Fixtures are imported.
"""`plan`, then `run`, on files shaped as public benchmarks are."""

import csv
import gzip
import io
import json
import re
from itertools import cycle
from pathlib import Path

import pytest

from tests.client.authoring import here, manifest, specs, stub, write
from tests.client.commandline import bakeoff, printed_json

CITIES = ["Lima", "Oslo", "Rome", "Bern"]
ALIASES = ["City of Kings", "Christiania", "Roma", "Berne"]
LETTERS = "ABCD"
NUMBERS = range(8)


def question(n):
    return f"Which city is number {n} on the map?"


def lines(row):
    return "\n".join(json.dumps(row(n, n % 4)) for n in NUMBERS)


def table(row, header=None):
    text = io.StringIO()
    csv.writer(text).writerows([*([header] if header else []), *(row(n, n % 4) for n in NUMBERS)])
    return text.getvalue()


def turns(n, *more):
    asked = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": question(n)}]
    return [*asked, *({"role": "assistant", "content": each} for each in more)]


def plan_and_score(stub, prompt, name, content, reply, *options):
    """The score of a model that gives `reply` for a row's number and what it was sent."""
    Path(name).write_bytes(gzip.compress(content.encode()) if name.endswith(".gz") else content.encode())

    def answer(request):
        sent = "\n".join(each["content"] for each in request.body["messages"])
        return reply(int(re.search(r"number (\d)", sent)[1]), sent)

    stub.reply = answer
    bakeoff("plan", prompt, name, "--no-llm", "--model", "m", "--base-url", stub.url, "--force", *options)
    results = printed_json("run", "experiment.yaml", "--fresh")["results"]
    score = next(each for each in results if each["name"] == "current")["metrics"]["score"]
    return score["mean"]


NESTED = [{"label": letter, "text": city} for letter, city in zip(LETTERS, CITIES, strict=True)]
MULTIPLE_CHOICE = {
    "no-header.csv": table(lambda n, k: [question(n), *CITIES, LETTERS[k]]),
    "header.csv": table(lambda n, k: [question(n), *CITIES, LETTERS[k]], ["Question", *LETTERS, "Answer"]),
    "list-as-text.csv": table(lambda n, k: [question(n), str(CITIES), k], ["question", "choices", "answer"]),
    "index.jsonl": lines(lambda n, k: {"question": question(n), "choices": CITIES, "answer": k}),
    "from-one.jsonl": lines(lambda n, k: {"question": question(n), "options": CITIES, "label": str(k + 1)}),
    "text.jsonl.gz": lines(lambda n, k: {"question": question(n), "choices": CITIES, "answer": CITIES[k]}),
    "stem.jsonl": lines(lambda n, k: {"question": {"stem": question(n), "choices": NESTED}, "answerKey": LETTERS[k]}),
    "parallel.jsonl": lines(
        lambda n, k: {
            "question": question(n),
            "choices": {"text": CITIES, "label": list(LETTERS if n else "1234")},
            "answerKey": LETTERS[k] if n else "1",
            "explanation": "It is the secret one.",
        }
    ),
}


PROMPTS = ["Choose well.", "{question}", "{question}\n{choices}"]


@pytest.mark.parametrize(("name", "prompt"), list(zip(MULTIPLE_CHOICE, cycle(PROMPTS))))
def test_multiple_choice_is_scored_by_the_option_that_a_reply_picks(stub, name, prompt):
    def picking(offset):
        def reply(n, sent):
            assert "secret" not in sent
            letter = re.search(rf"^(\w)\. {CITIES[(n + offset) % 4]}$", sent, re.MULTILINE)[1]
            return f"A hard one. At first, Answer: {LETTERS[n % 4 - 1]}. But no, the answer is **{letter}**."

        return reply

    assert plan_and_score(stub, prompt, name, MULTIPLE_CHOICE[name], picking(0)) == 1
    assert stub.calls == len(NUMBERS)
    assert plan_and_score(stub, prompt, name, MULTIPLE_CHOICE[name], picking(1)) == 0


def place(n):
    return f"{CITIES[n % 4]} {n}"


def spans(n):
    return [{"text": text, "answer_start": 0} for text in (f"{ALIASES[n % 4]} {n}", place(n))]


PARAGRAPHS = [{"context": "A map.", "qas": [{"question": question(n), "answers": spans(n)}]} for n in NUMBERS]
OPEN = {
    "any-of.jsonl": lines(lambda n, k: {"question": question(n), "answer": [ALIASES[k], place(n)]}),
    "spans.jsonl": lines(lambda n, k: {"q": question(n), "answers": {"text": [place(n)], "answer_start": [0]}}),
    "paragraphs.json": json.dumps({"version": "1", "data": [{"title": "Maps", "paragraphs": PARAGRAPHS}]}),
    "examples.json": json.dumps(
        {"note": "", "examples": [{"input": question(n), "target": place(n)} for n in NUMBERS]}
    ),
    "joined.jsonl": lines(lambda n, k: {"input": question(n), "output": place(n), "text": f"Q: {n} A: {place(n)}"}),
    "lines.json": lines(lambda n, k: {"input": question(n), "target": place(n)}),
    "chat.jsonl": lines(lambda n, k: {"messages": turns(n, place(n))}),
    "ideal.jsonl": lines(lambda n, k: {"input": turns(n), "ideal": place(n)}),
    "speakers.jsonl": lines(
        lambda n, k: {"conversations": [{"from": "human", "value": question(n)}, {"from": "gpt", "value": place(n)}]}
    ),
    "two-answers.csv": table(lambda n, k: [question(n), place(n), place(n)], ["Q", "Best Answer", "Correct Answers"]),
    "two-columns.tsv": "\n".join(f"{question(n)}\t{place(n)}" for n in NUMBERS),
}


@pytest.mark.parametrize("name", OPEN)
def test_an_open_answer_is_found_in_a_chatty_reply_and_is_never_sent(stub, name):
    assert plan_and_score(stub, "Name it.", name, OPEN[name], lambda n, _: f"Sure! That is {place(n)}, I think.") == 1
    assert stub.calls == len(NUMBERS)
    assert not any(city in json.dumps(call.body) for call in stub.requests for city in (*CITIES, *ALIASES))
    assert plan_and_score(stub, "Name it.", name, OPEN[name], lambda n, _: f"Sure! That is {place(n + 1)}.") == 0


@pytest.mark.parametrize(("name", "prompt"), [("ideal.jsonl", "{input}"), ("chat.jsonl", "{messages}")])
def test_a_conversation_is_sent_as_messages(stub, name, prompt):
    assert plan_and_score(stub, prompt, name, OPEN[name], lambda n, _: place(n)) == 1
    assert sorted((call.body["messages"] for call in stub.requests), key=str) == [turns(n) for n in NUMBERS]


@pytest.mark.parametrize(("reply", "score"), [("He is down, so -$4{}.", 1), ("He is up, so $4{}.", 0)])
def test_a_worked_answer_keeps_its_sign(stub, reply, score):
    rows = lines(lambda n, k: {"question": question(n), "answer": f"2 - 3 is less.\n#### -4{n}"})
    assert plan_and_score(stub, "{question}", "rows.jsonl", rows, lambda n, _: reply.format(n)) == score


@pytest.mark.parametrize(("reply", "score"), [("She earns **$1,23{}**.", 1), ("Answer: 123{} - 34 = 1200", 0)])
def test_worked_answers_are_numbers_however_few_differ(stub, reply, score):
    rows = lines(lambda n, k: {"question": question(n), "answer": f"Add them.\n#### 123{n % 2}"})
    assert plan_and_score(stub, "{question}", "rows.jsonl", rows, lambda n, _: reply.format(n % 2)) == score


@pytest.mark.parametrize(("extra", "score"), [("", 1), (" ]", 0)])
def test_a_sequence_of_symbols_must_be_whole(stub, extra, score):
    rows = lines(lambda n, k: {"input": question(n), "target": "] " * (n % 2) + ")"})
    reply = "Let me see. So the answer is {})" + extra
    assert plan_and_score(stub, "{input}", "rows.jsonl", rows, lambda n, _: reply.format("] " * (n % 2))) == score


def test_only_the_last_answer_line_counts_where_the_prompt_asks_for_one(stub):
    prompt, rows = 'End with "Answer: ...". {input}', OPEN["lines.json"]
    assert plan_and_score(stub, prompt, "r.jsonl", rows, lambda n, _: f"Answer: {place(n)}\nNo.\nAnswer: Ur") == 0
    assert plan_and_score(stub, prompt, "r.jsonl", rows, lambda n, _: f"Answer: Ur\nNo.\nAnswer: {place(n)}") == 1


def test_a_fluent_but_wrong_long_answer_scores_0(stub):
    rows = table(lambda n, k: [question(n), f"It is {place(n)}, as any good map of the world shows."], ["q", "answer"])

    def reply(n, sent):
        if sent == question(n):
            return "It is Ur, of course."
        return json.dumps({"reason": "So.", "verdict": "no" if "agree in substance" in sent else "yes"})

    assert plan_and_score(stub, "{q}", "rows.csv", rows, reply) == 0


def test_profile_counts_the_first_row_of_a_file_with_no_header():
    found = printed_json("profile", write("rows.csv", MULTIPLE_CHOICE["no-header.csv"]))
    assert (found["rows"], [each["name"] for each in found["columns"]]) == (8, ["question", *LETTERS, "answer"])


def test_columns_that_cannot_be_guessed_are_asked_for():
    write("rows.csv", table(lambda n, k: [question(n), CITIES[k], ALIASES[k]]))
    assert "--columns" in bakeoff("plan", "Say.", "rows.csv", status=2).stderr
    bakeoff("plan", "Say {q}.", "rows.csv", "--columns", "q,answer,note")
    assert specs(Path("experiment.yaml").read_text())[0]["dataset"]["columns"] == ["q", "answer", "note"]


def test_plan_takes_an_encoding(stub):
    Path("rows.csv").write_text("q,answer\n5 €?,café\n", encoding="windows-1252")
    assert "--encoding" in bakeoff("plan", "{q}", "rows.csv", status=2).stderr
    bakeoff("plan", "{q}", "rows.csv", "--encoding", "windows-1252", "--model", "m", "--base-url", stub.url)
    bakeoff("run", "experiment.yaml")
    assert {call.prompt for call in stub.requests} == {"5 €?"}


@pytest.mark.parametrize("contestant", [{"chat": {"prompt": "Q: {{ Q }}"}}, {"python": {"function": "app:answer"}}])
def test_the_zero_shot_anchor_is_not_sent_a_second_answer(stub, contestant):
    spec = {
        "dataset": {"path": write("rows.csv", OPEN["two-answers.csv"]), "expected": "Best Answer"},
        "defaults": {"chat": {"model": "m", "baseUrl": stub.url}},
        "variants": [{"name": "mine", **contestant}, {"name": "bare", "anchor": "zeroShot"}],
        "metrics": [{"name": "right", "exact": {}}],
    }
    write("app.py", "def answer(case, config):\n    return 'Ur'\n")
    bakeoff("run", manifest(spec))
    assert {call.prompt.removeprefix("Q: ") for call in stub.requests} == set(map(question, NUMBERS))


@pytest.mark.parametrize("dataset", [{"hidden": ["b"]}, {"derive": {"a": "b | lower"}}])
def test_a_prompt_may_not_show_a_hidden_column_or_the_source_of_an_answer(dataset):
    spec = {
        "dataset": {"cases": [{"q": "Who?", "a": "me", "b": "Me"}], "expected": "a", **dataset},
        "variants": [{"name": "mine", "chat": {"model": "openai/gpt-5.4", "prompt": "{{ q }} {{ b }}"}}],
        "metrics": [{"name": "right", "exact": {}}],
    }
    assert "'b' is hidden from variants" in bakeoff("validate", manifest(spec), status=2).stderr


def test_copies_of_three_rows_cannot_pass_a_gate():
    def verdict(rows, status):
        spec = {
            "dataset": {"cases": rows, "id": "id", "expected": "a"},
            "variants": [{"name": "mine", "recorded": {"column": "out"}}],
            "metrics": [{"name": "right", "exact": {}}],
            "gate": {"rules": [{"metric": "right", "atLeast": 0.95}]},
        }
        return bakeoff("run", manifest(spec), status=status).output

    assert "Inconclusive" in verdict([{"id": n, "q": question(n % 3), "a": "x", "out": "x"} for n in range(120)], 1)
    assert "Passed" in verdict([{"id": n, "q": question(n), "a": "x", "out": "x"} for n in range(120)], 0)


TEAMS = ["Support", "Tech Support", "Billing", "Other"]


@pytest.mark.parametrize(
    ("prompt", "answer", "right", "wrong"),
    [
        (
            "Use \\boxed{}.",
            lambda n: f"\\frac{{{n}}}{{9}}",
            "\\boxed{{\\dfrac{{{n}}}{{9}}}}",
            "\\frac{{{n}}}{{9}}? \\boxed{{7}}",
        ),
        ("Say yes or no.", lambda n: n % 2 == 1, ["No.", "Yes."], ["Yes.", "No."]),
        ("Positive or negative?", lambda n: n % 2, ["Negative", "Positive"], ["Positive", "Negative"]),
        ("Which team?", lambda n: TEAMS[n % 4] + " " * (n // 4), TEAMS, ["Tech Support", "Support"]),
        ("How much?", lambda n: f"1.00{n},75", "100{n}.75", "1.00{n}"),
        ("Where?", lambda n: [place(n)], [f"It is {place(n)}." for n in NUMBERS], [" or ".join(map(place, NUMBERS))]),
    ],
)
def test_a_draft_tells_right_replies_from_wrong_ones(stub, prompt, answer, right, wrong):
    def saying(replies):
        return lambda n, _: replies.format(n=n) if isinstance(replies, str) else replies[n % len(replies)]

    rows = lines(lambda n, _: {"question": question(n), "answer": answer(n)})
    assert plan_and_score(stub, prompt, "rows.jsonl", rows, saying(right)) == 1
    assert plan_and_score(stub, prompt, "rows.jsonl", rows, saying(wrong)) == 0


def test_plan_says_how_it_reads_an_answer_that_could_be_a_place_or_a_text():
    write("rows.csv", table(lambda n, k: [question(n), 3, 2, 0, 1, k], ["question", *LETTERS, "answer"]))
    assert "taken as an option's text" in " ".join(bakeoff("plan", "{question}", "rows.csv").output.split())


def test_several_options_can_be_right_together(stub):
    rows = table(lambda n, k: [question(n), *CITIES, "AC" if k else "B"], ["question", *LETTERS, "answer"])
    prompt = '{question} End with "Answer: X".'
    assert plan_and_score(stub, prompt, "r.csv", rows, lambda n, _: "Answer: A, C") == 0.75
    assert all(call.prompt.endswith("D. Bern") for call in stub.requests)
