"""Starts a library's process, and answers it from the seam and the proposer."""

import asyncio
import os
import sys
import tempfile
from asyncio.subprocess import DEVNULL, PIPE
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import msgspec

from bakeoff_core.records.wire import Conclude
from bakeoff_core.spec.resolve import resolve
from bakeoff_llm.faults import Fatal
from bakeoff_llm.litellm_adapter import litellm_variables
from bakeoff_runners.optimizers.api import Candidate, Seam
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


async def search(process: asyncio.subprocess.Process, seam: Seam, propose: Propose) -> Conclude:
    assert process.stdin
    answer: Brief | Scores | str = _brief(seam)
    leader = seam.leader
    while True:
        if not process.stdin.is_closing():  # If it has died, `_next` says why.
            process.stdin.write(line(answer))
        match await _next(process):
            case End(why, crashed):
                if crashed:
                    raise Fatal("OptimizerFailed", f"{seam.search.algorithm} stopped with a fault. {why}")
                return Conclude(seam.leader, why)
            case ProposerRequest(messages):
                seam.stop_if_full()  # Or a proposal would be paid for that could not be tried.
                leader = seam.leader
                system = [each["content"] for each in messages if each["role"] == "system"]
                rest = [each for each in messages if each["role"] != "system"]
                said = await propose([{"role": "system", "content": "\n\n".join([*system, seam.texts.rules])}, *rest])
                answer = said.get("content") or ""
            case Try() as request:
                parent = seam.trials.get(Candidate(request.parent).key) if request.parent else leader
                answer = await _scores(seam, request, parent)
                seam.stop_if_perfect()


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


def _brief(seam: Seam) -> Brief:
    spec = seam.spec
    assert spec.searched
    return Brief(
        seam.search.algorithm,
        seam.texts.start,
        [seam.shown(position) for position in range(len(seam.cases))],
        len(seam.compared),
        seam.search.trials,
        spec.seed,
        takes_examples=obstacle_to_examples(spec, resolve(spec, spec.searched)) is None,
    )


async def _scores(seam: Seam, request: Try, parent: str | None) -> Scores:
    """A library needs a number for every case. These steer it, and are never stored or reported."""
    candidate = Candidate(request.texts, [seam.cases[position].id for position in request.examples])
    found = await seam.evaluate(candidate, request.positions, parent, request.reason)
    if found.problem:  # Last place is the only way to tell a library to drop a candidate.
        return Scores([0.0] * len(request.positions), [{"feedback": found.problem}] * len(request.positions))
    return Scores(
        [found.mean or 0.0 if score is None else score for score in found.scores],
        [seam.account(position, result) for position, result in zip(request.positions, found.results, strict=True)],
    )
