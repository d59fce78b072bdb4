import asyncio
import os

import pytest

import bakeoff
from bakeoff_llm import Meter, ModelClient, retry
from bakeoff_llm.allowance import Allowance
from bakeoff_llm.faults import Fatal, Unavailable, VariantError
from bakeoff_runners.usercode.sources import register
from bakeoff_runners.usercode.supervisor import UserCode
from tests.runners.producing import case, produce
from tests.stub_model import Fault, Say, StubModel

APP = """
import asyncio, ctypes, os, sys, threading, time
from concurrent.futures import ThreadPoolExecutor
import bakeoff

meeting = threading.Barrier(40)

def pid():
    print("noise")
    return os.getpid()

def meet():
    return meeting.wait(20)

def innocent():
    time.sleep(0.05)
    return "fine"

def spin():
    while True: pass

def hold_the_gil():
    ctypes.PyDLL(None).sleep(60)

async def wait():
    await asyncio.sleep(60)

def crash():
    os._exit(3)

def leave():
    sys.exit(1)

async def leave_async():
    sys.exit(1)

def fail():
    raise KeyError(os.environ["A_TOKEN"])

def odd():
    return object()

def ask(case):
    try:
        return ThreadPoolExecutor().submit(bakeoff.chat, model="m", base_url=case["url"], prompt="a b").result().text
    except Exception:
        return "swallowed"

async def ask_async(case):
    return (await bakeoff.achat(model="m", base_url=case["url"], prompt="a b")).text

class Agent:
    def execute(self, case, config):
        usage = {"input_tokens": 3, "usd": 0.5}
        return bakeoff.Result({"k": config["k"], **case}, usage=usage, trajectory=[{"role": "user"}])
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "app.py").write_text(APP)
    return tmp_path


@pytest.fixture
async def call(folder):
    async with ModelClient(Allowance()) as models, UserCode(folder, models) as code:
        yield lambda name, *args, timeout=30: code.call(
            name if ":" in name else f"app:{name}", *args, meter=Meter(), timeout=timeout
        )


async def test_one_warm_process_runs_calls_together_and_outlives_their_errors(call, capfd, monkeypatch):
    monkeypatch.setenv("A_TOKEN", "planted-token")
    first = await call("pid")
    assert sorted(await asyncio.gather(*(call("meet") for _ in range(40)))) == list(range(40))
    errors = {"leave": "SystemExit", "leave_async": "SystemExit", "odd": "not JSON"}
    for name, says in (errors | {"fail": r"KeyError: '\[hidden\]' \(app.py, line"}).items():
        with pytest.raises(VariantError, match=says):
            await call(name)
    assert await call("pid") == first != os.getpid()
    assert capfd.readouterr() == ("", "noise\nnoise\n")


@pytest.mark.parametrize("name", ["spin", "hold_the_gil", "wait"])
async def test_a_timeout_stops_the_function(call, name):
    before = await call("pid")
    with pytest.raises(VariantError, match="Timeout"):
        await call(name, timeout=0.1)
    after = await call("pid")
    if name != "wait":  # A cancelled coroutine costs no process.
        assert after != before
        with pytest.raises(ProcessLookupError):
            os.kill(before, 0)


@pytest.mark.parametrize(("name", "says"), [("crash", "Crash"), ("hold_the_gil", "Timeout")])
async def test_neighbours_are_never_blamed(call, name, says):
    await asyncio.gather(call("innocent"), call(name, "a wrong argument"), return_exceptions=True)
    calls = [call(each, timeout=0.6) for each in ("innocent", name, "innocent")]
    first, guilty, last = await asyncio.gather(*calls, return_exceptions=True)
    assert (first, str(guilty).split(":")[0], last) == ("fine", says, "fine")


@pytest.mark.parametrize("source", ["import not_installed", "def (", "import os; os._exit(1)", "g = 1"])
async def test_what_cannot_be_loaded_is_fatal(call, folder, source):
    (folder / "broken.py").write_text(source)
    with pytest.raises(Fatal, match="broken:f cannot be loaded"):
        await call("broken:f")


async def test_a_result_reports_usage(folder):
    allowance, variant = Allowance(), {"python": {"function": "app:Agent", "config": {"k": 1}}}
    output = await produce(variant, None, case({"secret": 1}, q="x"), folder=folder, allowance=allowance)
    assert (output.value, output.trajectory) == ({"k": 1, "q": "x"}, [{"role": "user"}])
    assert (output.usage.cost, allowance.spent.usd, allowance.spent.tokens) == (0.5, 0.5, 3)


async def test_a_wrong_signature_is_fatal(folder):
    with pytest.raises(Fatal, match=r"\(case, config\)"):
        await produce({"python": {"function": "app:pid"}}, None, case(), folder=folder)


@pytest.mark.parametrize("function", ["app:ask", "app:ask_async"])
async def test_chat_is_metered_for_its_case(folder, function):
    with StubModel() as stub:
        output = await produce({"python": {"function": function}}, None, case(url=stub.url), folder=folder)
    assert (output.value, output.usage.tokens) == ("a b", 4)


async def test_chats_faults_keep_their_meaning_even_if_swallowed(call, monkeypatch):
    monkeypatch.setattr(retry, "RETRY_DELAYS", ())
    with StubModel() as stub:
        for answer, fault in ((Fault(503), Unavailable), (Fault(401), Fatal)):
            stub.reply = answer
            with pytest.raises(fault):
                await call("ask", {"url": stub.url})


async def test_a_silent_model_is_not_the_functions_timeout(folder, monkeypatch):
    monkeypatch.setattr(retry, "RETRY_DELAYS", (0,))
    allowance = Allowance()
    allowance.case_timeout = 0.6

    def ask(case):
        return bakeoff.chat(model="m", base_url=case["url"], prompt="hi").text

    with StubModel() as stub:
        stub.script = [Say("late", delay=9)]
        output = await produce({"python": {"function": register(ask)}}, None, case(url=stub.url), allowance=allowance)
    assert (output.value, output.usage.calls) == ("hi", 2)


async def test_a_registered_closure_runs_here_on_a_copy(call):
    seen, given = [], {"a": 1}
    assert await call(register(lambda case: seen.append(case.pop("a")) or bakeoff.Score(1, "ok")), given) == (
        bakeoff.Score(1, "ok")
    )
    assert (seen, given) == ([1], {"a": 1})


def test_chat_outside_a_run():
    with StubModel() as stub:
        assert bakeoff.chat(model="m", base_url=stub.url, system="s", prompt="hi").text == "hi"
        assert stub.requests[0].text == "s\nhi"
