"""The calls that a `python` variant makes through its own HTTP client are like bakeoff's own."""

import re
import sqlite3
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from bakeoff_runners.usercode.hosting import addresses
from tests.client.test_python_variants import NO_REFUND, app, folder, mean, run  # noqa: F401
from tests.stub_model import Fault, Raw, StubModel, tool_call

CLIENTS = """
import asyncio, bakeoff, json, os, queue, threading, time, urllib.request
URL = os.environ["OPENAI_BASE_URL"]
KEY = {"Authorization": "Bearer the-apps-own-key"}

def by_httpx(path, body):
    import httpx
    with httpx.Client(verify=False) as client:
        return client.post(URL + path, json=body, headers=KEY).raise_for_status().text

def by_httpx2_async(path, body):
    import httpx2
    async def post():
        async with httpx2.AsyncClient(verify=False) as client:
            async with client.stream("POST", URL + path, json=body, headers=KEY) as reply:
                return "".join([text async for text in reply.raise_for_status().aiter_text()])
    return asyncio.run(post())

def by_requests(path, body):
    import requests
    reply = requests.post(URL + path, json=body, headers=KEY, stream=True)
    reply.raise_for_status()
    return b"".join(reply.iter_content(7)).decode()

def by_aiohttp(path, body):
    import aiohttp
    async def post():
        async with aiohttp.ClientSession(raise_for_status=True) as session:
            async with session.post(URL + path, json=body, headers=KEY) as reply:
                return b"".join([line async for line in reply.content]).decode()
    return asyncio.run(post())

def by_urllib(path, body):
    return urllib.request.urlopen(URL + path, json.dumps(body).encode()).read().decode()

def raw(prompt, by="by_httpx", model="m", before=(), **more):
    messages = [*before, {"role": "user", "content": prompt}] if prompt else list(before)
    return globals()[by]("/chat/completions", {"model": model, "messages": messages, **more})

def ask(*args, **more):
    return json.loads(raw(*args, **more))["choices"][0]["message"]

def quietly(*args, **more):
    try:
        return ask(*args, **more)["content"]
    except Exception:
        return "sorry"
"""
BY = ["by_httpx", "by_httpx2_async", "by_requests", "by_aiohttp"]
DOLLAR_A_TOKEN = {"inputPerMillion": 1e6, "outputPerMillion": 1e6}
PRICES = {"m": DOLLAR_A_TOKEN}
WORDS = 'data: {"choices": [{"delta": {"content": "ok"}}]}\n\n'
FINISH = 'data: {"choices": [{"delta": {}, "finish_reason": "stop"}]}\n\n'
USAGE = 'data: {"choices": [], "usage": {"prompt_tokens": 3, "completion_tokens": 4}}\n\n'
DONE = "data: [DONE]\n\n"


def stream(text):
    return lambda request: Raw(text if request.body.get("stream_options") else text.replace(USAGE, ""))


@pytest.fixture
def stub(monkeypatch):
    monkeypatch.setattr("bakeoff_llm.retry.RETRY_DELAYS", (0.001, 0.001))
    answers = {"refund": tool_call("refund_order"), "look": tool_call("look_up")}
    with StubModel(lambda request: answers.get(request.prompt, "ok")) as stub:
        monkeypatch.setenv("OPENAI_BASE_URL", stub.url)
        yield stub


def agent(*lines, before="", **fields):
    source = CLIENTS + before + "\ndef answer(case, config):\n" + "".join(f"    {line}\n" for line in lines)
    return app(source, v={})[0] | fields


def outputs(results):
    return [row["output"] for row in results.cases()]


@pytest.mark.parametrize("by", BY)
def test_each_case_has_the_cost_and_the_tool_calls_of_its_own_requests(stub, by):
    lines = f'for _ in range(case["n"]): ask("a b", "{by}")', f'if case["n"] == 1: ask("refund", "{by}")'
    results = run(agent(f'ask("a", "{by}")', *lines, 'return "ok"'), cases=4, metrics=[NO_REFUND], prices=PRICES)
    assert (results.spent.calls, stub.calls) == (11, 11)
    assert mean(results, "cost") == pytest.approx(stub.tokens / 4)
    assert mean(results, "safe") == 0.75
    assert {request.headers["Authorization"] for request in stub.requests} == {"Bearer the-apps-own-key"}


@pytest.mark.parametrize("by", BY)
def test_a_stream_is_priced_and_the_app_gets_the_bytes_that_it_asked_for(stub, by):
    stub.reply = stream(WORDS + FINISH + USAGE + DONE)
    lines = f'assert raw("a", "{by}", stream=True) == {WORDS + FINISH + DONE!r}', 'return "ok"'
    for number in ("1", "2"):  # The second time, from the store.
        results = run(agent(*lines, before=f"# {number}", version="1"), cases=2, prices=PRICES)
        assert (mean(results, "score"), mean(results, "cost"), stub.calls) == (1, 7, 2)


def test_a_server_that_will_not_tell_a_streams_usage_still_answers(stub):
    stub.reply = lambda r: Fault(400, "Unknown: stream_options") if "stream_options" in r.body else Raw(FINISH + DONE)
    results = run(agent('raw("a", stream=True)', 'return "ok"'), cases=2, prices=PRICES)
    assert (mean(results, "score"), mean(results, "cost"), mean(results, "tokens")) == (1, None, None)


@pytest.mark.parametrize("by", BY)
def test_a_passing_fault_is_retried_and_the_app_never_sees_it(stub, by):
    stub.script = [Fault(429), Fault(0), "ok", Raw({"error": {"code": 503}}), Fault(500)]
    results = run(agent(f'return quietly("a", "{by}")'), cases=2, prices=PRICES, limits={"concurrency": 1})
    assert (mean(results, "score"), mean(results, "cost")) == (1, 2)


def test_a_fault_that_lasts_is_no_score_though_the_app_catches_it(stub):
    stub.reply = Fault(503)
    results = run(agent('return quietly("a")'), cases=2)
    assert mean(results, "score") is None


def test_a_wrong_key_stops_the_run_though_the_app_catches_it(stub):
    stub.reply = Fault(401)
    results = run(agent('return quietly("a")'), cases=2)
    assert (results.reason, mean(results, "score")) == ("AuthenticationFailed", None)


@pytest.mark.parametrize("fault", [Fault(404), Fault(400, "maximum context length is 5")])
def test_an_app_may_go_on_from_a_refusal(stub, fault):
    stub.reply = lambda request: fault if request.body["model"] == "gone" else "ok"
    results = run(agent('quietly("a", model="gone")', 'return quietly("a")'), cases=2, prices=PRICES)
    assert (mean(results, "score"), mean(results, "cost")) == (1, 2)


def test_a_stream_that_breaks_off_runs_the_app_again_and_earlier_calls_are_not_repeated(stub):
    stub.script = [tool_call("look_up"), stream(WORDS), stream(WORDS + FINISH + USAGE + DONE)]
    lines = 'ask("a")', 'return "ok" if "DONE" in raw("b", stream=True) else "cut"'
    once = {"name": "once", "toolCalls": {"atMost": 1}}
    results = run(agent(*lines), cases=1, prices=PRICES, metrics=[{"name": "right", "exact": {}}, once])
    assert (mean(results, "score"), mean(results, "cost"), stub.calls) == (1, 8, 3)
    assert "broke off" in str(results.findings)
    assert "`price`" not in str(results.findings)


@pytest.mark.parametrize(("cap", "most"), [("calls", 7), ("tokens", 700), ("usd", 700)])
def test_the_budget_holds_and_a_refused_call_is_no_score(stub, cap, most):
    variant = agent('quietly("word " * 20)', 'return quietly("word " * 20)')
    results = run(variant, cases=40, prices=PRICES, budget={cap: most}, limits={"maxTokens": 5})
    assert 0 < (stub.calls if cap == "calls" else stub.tokens) <= most
    assert not results.ready
    assert set(outputs(results)) <= {"ok"}
    assert {request.body.get("max_tokens") for request in stub.requests} == {None if cap == "calls" else 5}


def test_the_budget_holds_for_an_app_that_also_spends_unseen(stub):
    results = run(agent('ask("a")', 'ask("a", "by_urllib")', 'return "ok"'), cases=40, budget={"calls": 15})
    assert not results.ready
    assert 0 < stub.calls <= 15


@pytest.mark.parametrize(
    ("more", "spec", "advice"),
    [
        ("", {"prices": PRICES}, "limits.maxTokens"),
        ("max_tokens=5", {}, "`prices`"),
        ("max_tokens=5, web_search_options={}", {"prices": PRICES}, "billed apart"),
    ],
)
def test_a_call_that_a_budget_cannot_cap_is_not_sent(stub, more, spec, advice):
    results = run(agent(f'return quietly("a", {more})'), cases=2, budget={"usd": 1000}, **spec)
    assert advice in results.message
    assert stub.calls == 0


def steps(last, **fields):
    return agent('ask("one")', 'ask("one")', f'return ask("{last}")["content"]', **fields)


def test_an_edit_pays_only_for_the_calls_that_changed(stub):
    run(steps("three", version="1"), cases=3, repeats=2, prices=PRICES)
    results = run(steps("three words now", version="1"), cases=3, repeats=2, prices=PRICES)
    assert (stub.calls, results.spent.calls) == (18 + 6, 6)
    assert (mean(results, "cost"), mean(results, "latency")) == (8, None)


def test_equal_requests_get_their_own_stored_replies(stub):
    stub.script = ["first", "second"]
    for comment in ("#", "##"):
        results = run(agent('return [quietly("a"), quietly("a")]', before=comment, version="1"), cases=1)
        assert (outputs(results), stub.calls) == ([["first", "second"]], 2)


@pytest.mark.parametrize(("first", "second"), [({}, {}), ({"version": "1"}, {"version": "2"})])
def test_a_model_at_your_own_address_is_asked_again_unless_its_version_is_the_same(stub, first, second):
    run(steps("three", **first), cases=2)
    run(steps("four", **second), cases=2)
    assert stub.calls == 12


def test_a_hosted_model_needs_no_version(stub, monkeypatch):
    monkeypatch.setitem(addresses.HOSTED, f"{stub.host}:{stub.port}", "openai")
    run(steps("three"), cases=2)
    run(steps("four"), cases=2)
    assert stub.calls == 8


def test_no_reply_is_reused_where_time_is_judged(stub):
    gate = {"rules": [{"metric": "latency", "atMost": 100}]}
    run(steps("three", version="1"), cases=2, gate=gate)
    assert mean(run(steps("four", version="1"), cases=2, gate=gate), "latency") is not None


def test_a_new_price_costs_no_call(stub):
    run(steps("three", version="1"), cases=2, prices=PRICES)
    results = run(steps("three", version="1"), cases=2, prices={"m": DOLLAR_A_TOKEN | {"outputPerMillion": 0}})
    assert (mean(results, "cost"), stub.calls) == (3, 6)


def test_no_key_is_stored(stub):
    run(steps("three", version="1"), cases=2)
    (store,) = (each for each in Path(".bakeoff").rglob("*") if each.suffix in (".db", ".sqlite", ".sqlite3"))
    with closing(sqlite3.connect(store)) as db:
        dump = "".join(db.iterdump())
    assert "chat.completion" in dump
    assert "the-apps-own-key" not in dump


def test_rewrite_changes_only_the_model_that_it_names(stub):
    rewrite = {"model": "small", "only": "m", "extra": {"seed": 1, "temperature": None}}
    variant = agent('ask("a", model="other", temperature=1)', 'return quietly("a", temperature=1)', rewrite=rewrite)
    results = run(variant, cases=1, prices={"small": DOLLAR_A_TOKEN, "other": DOLLAR_A_TOKEN})
    sent = [{name: value for name, value in each.body.items() if name != "messages"} for each in stub.requests]
    assert sent == [{"model": "other", "temperature": 1}, {"model": "small", "seed": 1}]
    assert mean(results, "cost") == 4


@pytest.mark.parametrize(("by", "only", "advice"), [("by_httpx", "n", "calls m;"), ("by_urllib", "m", "are seen")])
def test_a_rewrite_that_changes_nothing_stops_the_run(stub, by, only, advice):
    results = run(agent(f'return quietly("a", "{by}")', rewrite={"model": "small", "only": only}), cases=3)
    assert advice in results.message
    assert not results.ready


def test_a_search_can_vary_the_rewritten_model(stub):
    stub.reply = lambda request: "ok" if request.body["model"] == "good" else "no"
    search = {"space": {"rewrite.model": {"values": ["bad", "good"]}}}
    results = run(agent('return quietly("a")'), cases=30, search=search)
    assert {request.body["model"] for request in stub.requests} == {"m", "bad", "good"}
    assert "good" in str(results[results.best].params)


def test_a_case_that_sends_nothing_is_free_once_a_call_has_been_seen(stub):
    variant = agent('if not done: done.append(ask("a"))', 'return "ok"', before="done = []")
    results = run(variant, cases=4, prices=PRICES, metrics=[NO_REFUND], limits={"concurrency": 1})
    assert (mean(results, "cost"), mean(results, "safe")) == (0.5, 1)


@pytest.mark.parametrize(
    ("other", "cost", "safe"),
    [
        ('urllib.request.urlopen(URL[:-3] + "/health").read()', 2, 1),
        ('by_httpx("/traces/ingest", {})', 2, 1),
        ('ask("refund", "by_urllib")', None, None),
        ('by_httpx("/chat/completions", {"model": "m", "n": 1})', None, None),
        ('os.system("true")', None, None),
    ],
)
def test_what_is_not_seen_beside_a_seen_call_stays_unknown(stub, other, cost, safe):
    results = run(agent('ask("a")', other, 'return "ok"'), cases=2, prices=PRICES, metrics=[NO_REFUND])
    assert (mean(results, "cost"), mean(results, "safe")) == (cost, safe)


def test_a_tools_own_traffic_leaves_the_trajectory_known(stub):
    result = '{"role": "tool", "tool_call_id": "call-look_up", "content": by_urllib("/orders", {})}'
    variant = agent('said = ask("look")', f'return ask("", before=[said, {result}])["content"]')
    results = run(variant, cases=2, prices=PRICES, metrics=[NO_REFUND])
    assert (mean(results, "cost"), mean(results, "safe")) == (None, 1)


def test_a_reply_that_cannot_be_read_reaches_the_app_and_its_cost_is_unknown(stub):
    stub.reply = Raw("ok")
    results = run(agent('return raw("a")'), cases=2, prices=PRICES, metrics=[{"name": "right", "exact": {}}, NO_REFUND])
    assert (mean(results, "right"), mean(results, "cost"), mean(results, "safe"), stub.calls) == (1, None, None, 2)


@pytest.mark.parametrize(
    ("usage", "prices", "cost", "tokens"),
    [
        ({"input_tokens": 1, "output_tokens": 1}, PRICES, 2, 2),
        ({"input_tokens": 1, "output_tokens": 1, "usd": 9}, PRICES, 2, 2),
        ({"input_tokens": 1, "output_tokens": 1, "usd": 9}, {}, 9, 2),
        ({"input_tokens": 5, "output_tokens": 1, "usd": 9}, PRICES, 9, 6),
        ({"input_tokens": 5, "output_tokens": 1}, PRICES, None, 6),
    ],
)
def test_what_an_app_reports_is_not_counted_twice(stub, usage, prices, cost, tokens):
    results = run(agent(f'return bakeoff.Result(quietly("a"), usage={usage})'), cases=2, prices=prices)
    assert (mean(results, "cost"), mean(results, "tokens"), results.spent.calls) == (cost, tokens, 2)


WORKER = """
jobs, started = queue.Queue(), []
def work():
    while True:
        jobs.get().put(quietly("refund"))
def on_worker():
    if not started:
        started.append(threading.Thread(target=work, daemon=True).start())
    jobs.put(done := queue.Queue())
    return done.get()
"""


@pytest.mark.parametrize("start", ["", "started.append(threading.Thread(target=work, daemon=True).start())"])
def test_a_shared_threads_calls_are_in_the_budget_and_make_no_case_look_free(stub, start):
    results = run(agent("return on_worker()", before=WORKER + start), cases=6, prices=PRICES, metrics=[NO_REFUND])
    assert results.spent.usd == pytest.approx(stub.tokens)
    assert not mean(results, "safe")
    assert all(row["cost"] in (None, 1) for row in results.cases())
    assert "several cases share" in str(results.findings)
    assert "`bakeoff.chat` was called" not in f"{results.message} {list(results.cases())}"


def test_a_cases_own_thread_is_tied_to_it(stub):
    lines = 'helper = threading.Thread(target=ask, args=("a",))', "helper.start(), helper.join()", 'return "ok"'
    assert mean(run(agent(*lines), cases=8, prices=PRICES), "cost") == 2


def test_embeddings_are_priced_and_left_out_of_a_rewrite(stub):
    lines = 'by_httpx("/embeddings", {"model": "e", "input": "a b c"})', 'return quietly("a", model="big")'
    results = run(agent(*lines, rewrite={"model": "m"}), cases=2, prices=PRICES | {"e": DOLLAR_A_TOKEN})
    assert mean(results, "cost") == 5


def test_a_function_that_is_given_as_an_object_is_seen_too(stub):
    import httpx

    def answer(case):
        with httpx.Client(verify=False) as client:
            body = {"model": "m", "messages": [{"role": "user", "content": "a"}]}
            return client.post(f"{url}/chat/completions", json=body).json()["choices"][0]["message"]["content"]

    url = stub.url
    assert mean(run({"name": "v", "python": {"function": answer}}, cases=3, prices=PRICES), "cost") == 2


POST = """
def post(path, body, **options):
    import requests
    return requests.post(URL + path, json=body, **options).text
HELLO = {"model": "m", "messages": [{"role": "user", "content": "a"}]}
"""


def program(*lines):
    Path("program.py").write_text(CLIENTS.replace("bakeoff, ", "") + POST + "\n".join(lines))
    return {"name": "v", "command": {"run": [sys.executable, "program.py"]}}


@pytest.mark.parametrize(
    ("kind", "where", "ending"),
    [
        ("python", "headers={'Authorization': 'Bearer ' + key}", "return bakeoff.Result({'a': [said]}, trajectory=t)"),
        ("python", "headers={'X-Goog-Api-Key': key}", "raise ValueError(said)"),
        ("python", "params={'key': key}", "return said"),
        ("python", "params={'api_key': key}", "return said"),
        ("python", "headers={'Helicone-Auth': 'Bearer ' + key}", "return said"),
        ("command", "headers={'Ocp-Apim-Subscription-Key': key}", "print(said)"),
        ("command", "headers={'api-key': key}", "print(said)"),
        ("command", "headers={'x-api-key': key}", "raise ValueError(said)"),
    ],
)
def test_a_key_that_the_provider_quotes_is_hidden(stub, kind, where, ending):
    key = f"madeUp{abs(hash((kind, where)))}"
    stub.reply = Fault(400, f"bad request for {key}")
    lines = f"key = {key[::-1]!r}[::-1]", f"said = post('/chat/completions', HELLO, {where})"
    lines += "t = [{'role': 'assistant', 'content': said}]", ending
    results = run(agent(*lines, before=POST) if kind == "python" else program(*lines), cases=1)
    assert "bad request for [hidden]" in str(list(results.cases()))
    assert not any(key.encode() in each.read_bytes() for each in Path(".bakeoff").rglob("*") if each.is_file())


def test_a_key_that_an_aiohttp_session_holds_is_hidden(stub):
    stub.reply = Fault(400, "bad request for madeUp4aSession")
    send = """
async def send():
    import aiohttp
    async with aiohttp.ClientSession(headers={"X-Api-Key": "madeUp4aSession"}) as session:
        return await (await session.post(URL + "/chat/completions", json=HELLO)).text()
"""
    assert "for [hidden]" in outputs(run(agent("return asyncio.run(send())", before=POST + send), cases=1))[0]


@pytest.mark.parametrize("key", ["test", "not-needed"])
def test_a_stand_in_for_a_key_stays_in_the_output(stub, key):
    lines = f"post('/chat/completions', HELLO, headers={{'api-key': {key!r}}})", f"return 'a {key}'"
    assert outputs(run(agent(*lines, before=POST), cases=1)) == [f"a {key}"]


IMPATIENT = """
SLOW = {"model": "slow", "messages": [{"role": "user", "content": "a"}]}
def with_requests():
    post("/chat/completions", SLOW, timeout=0.3)
def with_httpx():
    import httpx
    httpx.post(URL + "/chat/completions", json=SLOW, timeout=0.3, verify=False)
def with_aiohttp():
    import aiohttp
    async def send():
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(0.3)) as session:
            await session.post(URL + "/chat/completions", json=SLOW)
    asyncio.run(send())
def with_fallback(first):
    try:
        first()
    except Exception:
        return quietly("a", "by_requests")
"""


def slow_model(request):
    time.sleep(1.5 if request.body["model"] == "slow" else 0)
    return "ok"


@pytest.mark.parametrize("client", ["requests", "httpx", "aiohttp", "command"])
def test_an_apps_own_timeout_leads_to_its_fallback_at_an_unknown_cost(stub, client):
    stub.reply = slow_model
    if client == "command":
        variant = program(IMPATIENT, "print(with_fallback(with_requests))")
    else:
        variant = agent(f"return with_fallback(with_{client})", before=POST + IMPATIENT)
    results = run(variant, cases=1, prices=PRICES | {"slow": DOLLAR_A_TOKEN}, metrics=[NO_REFUND])
    assert (outputs(results), stub.calls, results.spent.usd) == (["ok"], 2, None)
    assert (mean(results, "cost"), mean(results, "tokens"), mean(results, "safe")) == (None, None, 1)
    assert "stopped waiting" in str(results.findings)


def test_an_apps_own_timeout_that_escapes_is_no_score(stub):
    stub.reply = slow_model
    assert mean(run(agent("with_requests()", before=POST + IMPATIENT), cases=1), "score") is None


@pytest.mark.parametrize(("path", "body"), [("/tickets/messages", "HELLO"), ("/embeddings", "{'model': 'm'}")])
def test_another_services_request_is_neither_rewritten_nor_retried(stub, path, body):
    stub.script = [Raw("down", status=503)]
    lines = f"said = post({path!r}, {body})", 'ask("a")', "return said"
    results = run(agent(*lines, before=POST, rewrite={"model": "small", "only": "m"}), cases=1)
    assert (outputs(results), [each.body["model"] for each in stub.requests]) == (["down"], ["m", "small"])


def test_a_model_with_no_price_is_named_as_the_cause(stub):
    assert "no known price" in str(run(agent('return quietly("a")'), cases=2).findings)


def test_what_was_only_reserved_is_not_shown_as_spent(stub):
    stub.script = [Fault(0)]
    spec = {"prices": PRICES, "budget": {"usd": 10_000}, "limits": {"maxTokens": 500}}
    results = run(agent('return quietly("a")'), cases=2, **spec)
    assert (results.spent.usd, results.spent.tokens, results.spent.calls) == (pytest.approx(4), 4, 3)
    assert 500 < results.spent.reserved["tokens"] == pytest.approx(results.spent.reserved["usd"])
    assert "the budget counts $" in str(results.findings)


# The case that comes first starts the helper, and lasts until the others have been served.
SHARED = """
import concurrent.futures, contextvars, httpx
client, jobs, results, helpers, served = httpx.AsyncClient(verify=False), [], {}, [], []
waiting, in_line = asyncio.Queue(), queue.Queue()

async def post(n):
    body = {"model": "m", "messages": [{"role": "user", "content": "refund" if n else "a"}]}
    return (await client.post(URL + "/chat/completions", json=body)).status_code

def is_first():
    helpers.append(None)
    return len(helpers) == 1

async def until(condition):
    while not condition():
        await asyncio.sleep(0.02)

async def consume():
    while True:
        n, future = await waiting.get()
        future.set_result(await asyncio.create_task(post(n)))

async def consumer(n):
    if is_first():
        helpers.append(asyncio.create_task(consume()))
    waiting.put_nowait((n, future := asyncio.Future()))
    await future

async def consume_in_context():
    while True:
        context, future = await waiting.get()
        future.set_result(await asyncio.create_task(post(0), context=context))

async def in_context(n):
    if is_first():
        helpers.append(asyncio.create_task(consume_in_context()))
    waiting.put_nowait((contextvars.copy_context(), future := asyncio.Future()))
    await future

async def batcher(n):
    jobs.append(future := asyncio.Future())
    if is_first():
        await until(lambda: len(jobs) == 3)
        status = await post(1)
        for each in jobs:
            each.set_result(status)
    await asyncio.wait_for(future, 60)

async def poll():
    while True:
        await until(lambda: jobs)
        results[jobs.pop(0)] = await post(jobs[0])

async def poller(n):
    if is_first():
        helpers.append(asyncio.create_task(poll()))
    jobs.append(n)
    await until(lambda: n in results)

def work():
    while True:
        in_line.get().put(quietly("refund"))

def on_pool():
    if is_first():
        helpers.append(pool := concurrent.futures.ThreadPoolExecutor(1))
        pool.submit(lambda: [in_line.get().put(quietly("refund")) for _ in range(3)])
    in_line.put(done := queue.SimpleQueue())
    done.get()

def in_batch():
    jobs.append(done := threading.Event())
    if is_first():
        while len(jobs) < 3:
            time.sleep(0.02)
        quietly("refund")
        [each.set() for each in jobs]
    done.wait()

async def thread_pool(n):
    await asyncio.to_thread(on_pool)

async def thread_batcher(n):
    await asyncio.to_thread(in_batch)

turns = asyncio.Semaphore(1)

async def in_turn(n):
    async with turns:
        await post(n)

async def own_tasks(n):
    await asyncio.gather(in_turn(0), asyncio.to_thread(quietly, "a"))

async def answer(case, config):
    first = not served
    served.append(None)
    await globals()[config["through"]](case["n"])
    results[None, case["n"]] = True
    if first:
        await until(lambda: all((None, n) in results for n in range(3)))
    return "ok"
"""


def sharing(through, **fields):
    return app(CLIENTS + SHARED, v={"through": through})[0] | fields


@pytest.mark.parametrize("through", ["consumer", "batcher", "poller", "thread_pool", "thread_batcher"])
def test_a_call_that_one_case_makes_for_another_counts_for_neither(stub, through):
    results = run(sharing(through), cases=3, prices=PRICES, metrics=[NO_REFUND])
    assert results.spent.calls == stub.calls > 0
    assert ([row["cost"] for row in results.cases()], mean(results, "safe")) == ([None] * 3, None)
    assert "several cases share" in str(results.findings)


def test_cases_that_share_only_a_client_and_a_semaphore_keep_their_calls(stub):
    results = run(sharing("own_tasks"), cases=3, prices=PRICES, metrics=[NO_REFUND])
    assert ([row["cost"] for row in results.cases()], mean(results, "safe")) == ([4] * 3, 1)


def test_a_worker_that_runs_each_job_in_its_cases_context_keeps_them_apart(stub):
    assert [row["cost"] for row in run(sharing("in_context"), cases=3, prices=PRICES).cases()] == [2] * 3


def test_a_worker_that_an_earlier_run_started_is_still_seen(stub):
    defined = {}
    exec(CLIENTS + WORKER, defined)
    for version in "12":
        variant = {"name": "v", "version": version, "python": {"function": lambda case: defined["on_worker"]()}}
        assert run(variant, cases=2, limits={"caseTimeout": 20}).spent.calls == 2


def test_a_shared_calls_lasting_fault_is_no_score_for_any_case(stub):
    stub.reply = Fault(503)
    assert mean(run(sharing("batcher"), cases=3), "score") is None


@pytest.mark.parametrize("kind", ["python", "command"])
@pytest.mark.parametrize("path", ["/surveys/7/responses", "/catalogue/embeddings"])
def test_another_service_may_take_a_model_and_an_input(stub, kind, path):
    stub.script = [Raw("down", status=503)]
    lines = f"said = post({path!r}, {{'model': 'm', 'input': 'a'}})", "post('/chat/completions', HELLO)"
    variant = agent(*lines, "return said", before=POST) if kind == "python" else program(*lines, "print(said)")
    results = run(variant | {"rewrite": {"model": "small", "only": "m"}}, cases=1)
    assert (outputs(results), [each.body["model"] for each in stub.requests]) == (["down"], ["m", "small"])


def test_an_sdks_embeddings_are_seen_at_any_address(stub, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:9/v1")
    lines = f"globals()['URL'] = {stub.url!r}", "body = {'model': 'm', 'input': 'a b c'}"
    variant = agent(*lines, "post('/embeddings', body, headers={'X-Stainless-Lang': 'python'})", before=POST)
    assert mean(run(variant, cases=1, prices=PRICES), "cost") == 3


@pytest.mark.parametrize(
    "send",
    [
        "urllib.request.urlopen(urllib.request.Request(URL + '/orders', b'{}', {'Authorization': 'Bearer ' + key}))",
        "urllib.request.urlopen(URL + '/orders?key=' + key, b'{}')",
        "post('/moderations', {}, headers={'x-api-key': key})",
        "os.environ['SHOP_TOKEN'] = key; os.system('true')",
    ],
)
def test_a_key_that_only_an_unseen_request_has_is_hidden(stub, send):
    key = f"madeUp{abs(hash(send))}"
    lines = f"key = {key[::-1]!r}[::-1]", send, "if case['n']: raise ValueError(key)", "return 'for ' + key"
    results = run(agent(*lines, before=POST), cases=2)
    assert "for [hidden]" in outputs(results)
    assert not any(key.encode() in each.read_bytes() for each in Path(".bakeoff").rglob("*") if each.is_file())


def test_a_commands_key_is_hidden_wherever_it_is_sent(stub, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "made-up-for-a-command")
    monkeypatch.setenv("SORT_KEY", "date_of_the_purchase")
    results = run(program("print(os.environ['SHOP_API_KEY'], os.environ['SORT_KEY'])"), cases=1)
    assert outputs(results) == ["[hidden] date_of_the_purchase"]


def test_seen_calls_and_those_through_chat_keep_their_order(stub):
    chat = "bakeoff.chat(model='m', base_url=URL, prompt={!r})"
    variant = agent("ask('one')", chat.format("two"), "ask('three')", chat.format("four"), "return 'ok'")
    with Path("app.py").open("a") as file:
        file.write("def in_order(sample):\n")
        file.write("    return [m['content'] for m in sample.trajectory[::2]] == ['one', 'two', 'three', 'four']\n")
    assert mean(run(variant, cases=1, metrics=[{"name": "m", "python": {"function": "app:in_order"}}]), "m") == 1


ABANDON = (
    "import requests; requests.post(URL + '/chat/completions', json=HELLO | {'stream': True}, stream=True).close()"
)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (ABANDON, "stopped reading a stream"),
        ("post('/chat/completions', {'model': 'm'})", "a POST that could not be read"),
        ("post('/chat/completions', HELLO)", "or its reply, could not be read"),
    ],
)
def test_the_cause_of_an_unknown_cost_is_named(stub, line, cause):
    stub.reply = Raw(WORDS if line == ABANDON else "ok")
    findings = str(run(agent(line, 'return "ok"', before=POST), cases=1, prices=PRICES).findings)
    assert cause in findings
    assert "`price`" not in findings


def test_an_app_may_report_what_an_abandoned_stream_cost(stub):
    stub.reply = Raw(WORDS)
    variant = agent(ABANDON, 'return bakeoff.Result("ok", usage={"input_tokens": 3, "usd": 9})', before=POST)
    assert mean(run(variant, cases=1, prices=PRICES), "cost") == 9


def test_a_budget_stop_says_what_the_next_call_needs(stub):
    results = run(agent('quietly("a", max_tokens=500)'), cases=1, prices=PRICES, budget={"usd": 100})
    assert re.search(r"may cost up to \$6\d\d\.00, and \$100\.00 is left", results.message)


@pytest.mark.parametrize(("earlier", "calls"), [("resp_1", 2), ("made-elsewhere", 1)])
def test_state_from_outside_the_case_cannot_pass_the_budget(stub, earlier, calls):
    stub.reply = Raw({"id": "resp_1", "output": [], "usage": {"input_tokens": 1, "output_tokens": 1}})
    ask = "by_httpx('/responses', {{'model': 'm', 'input': 'a', 'previous_response_id': {!r}}})".format
    results = run(agent(ask(None), ask(earlier)), cases=1, budget={"tokens": 9000}, limits={"maxTokens": 5})
    assert (stub.calls, results.reason == "BudgetExhausted") == (calls, calls == 1)
