"""Starts a library's process, and answers its requests for scores and proposals."""

import asyncio
import os
import sys
import tempfile
from asyncio.subprocess import DEVNULL, PIPE
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import msgspec

from bakeoff_core.records.wire import Conclude
from bakeoff_core.spec.reasons import Reason
from bakeoff_core.spec.resolve import resolve
from bakeoff_llm.faults import Fatal
from bakeoff_llm.litellm_adapter import litellm_variables
from bakeoff_runners.optimizers.api import Candidate, SearchApi
from bakeoff_runners.optimizers.libraries.messages import Brief, End, ProposerRequest, Scores, Try, line
from bakeoff_runners.optimizers.proposer import Propose
from bakeoff_runners.optimizers.validation import obstacle_to_examples

_LONGEST_LINE = 2**28
_LONGEST_SILENCE = 600.0


@asynccontextmanager
async def library(algorithm: str) -> AsyncIterator[asyncio.subprocess.Process]:
    with tempfile.TemporaryDirectory() as cache:
        # A replay must take the same steps, also where a library walks a set.
        settings = {"PYTHONHASHSEED": "0", "DSPY_CACHEDIR": cache} | litellm_variables()
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "bakeoff_runners.optimizers.libraries", algorithm),
            stdin=PIPE,
            stdout=PIPE,
            stderr=DEVNULL,
            env=os.environ | settings,
            limit=_LONGEST_LINE,
            start_new_session=True,  # Ctrl-C is for the runner, which then ends this.
        )
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            await process.communicate()


async def search(process: asyncio.subprocess.Process, api: SearchApi, propose: Propose) -> Conclude:
    assert process.stdin
    answer: Brief | Scores | str = _brief(api)
    leader = api.leader
    while True:
        if not process.stdin.is_closing():  # If it has died, `_next` says why.
            process.stdin.write(line(answer))
        match await _next(process):
            case End(why, crashed):
                if crashed:
                    raise Fatal(Reason.OPTIMIZER_FAILED, f"{api.search.algorithm} stopped with a fault. {why}")
                return Conclude(api.leader, why)
            case ProposerRequest(messages):
                api.stop_if_full()  # Or a proposal would be paid for that could not be tried.
                leader = api.leader
                system = [each["content"] for each in messages if each["role"] == "system"]
                rest = [each for each in messages if each["role"] != "system"]
                said = await propose([{"role": "system", "content": "\n\n".join([*system, api.texts.rules])}, *rest])
                answer = said.get("content") or ""
            case Try() as request:
                parent = api.trials.get(Candidate(request.parent).key) if request.parent else leader
                answer = await _scores(api, request, parent)
                api.stop_if_perfect()


async def _next(process: asyncio.subprocess.Process) -> Try | ProposerRequest | End:
    assert process.stdout
    try:
        said = await asyncio.wait_for(process.stdout.readline(), _LONGEST_SILENCE)
    except TimeoutError:
        return End(f"It asked for nothing in {_LONGEST_SILENCE:g} s.", crashed=True)
    if not said.endswith(b"\n"):
        return End(f"Its process ended with {await process.wait()}, perhaps for lack of memory.", crashed=True)
    message: Try | ProposerRequest | End = msgspec.json.decode(said, type=Try | ProposerRequest | End)
    return message


def _brief(api: SearchApi) -> Brief:
    spec = api.spec
    assert spec.searched
    return Brief(
        api.search.algorithm,
        api.texts.start,
        [api.shown(position) for position in range(len(api.cases))],
        len(api.compared),
        api.search.trials,
        spec.seed,
        takes_examples=obstacle_to_examples(spec, resolve(spec, spec.searched)) is None,
    )


async def _scores(api: SearchApi, request: Try, parent: str | None) -> Scores:
    """A library needs a number for every case. These steer it, and are never stored or reported."""
    candidate = Candidate(request.texts, [api.cases[position].id for position in request.examples])
    found = await api.evaluate(candidate, request.positions, parent, request.reason)
    if found.problem:  # Last place is the only way to tell a library to drop a candidate.
        return Scores([0.0] * len(request.positions), [{"feedback": found.problem}] * len(request.positions))
    fallback = found.mean or 0.0
    return Scores(
        [fallback if score is None else score for score in found.scores],
        [api.outcome(position, result) for position, result in zip(request.positions, found.results, strict=True)],
    )
