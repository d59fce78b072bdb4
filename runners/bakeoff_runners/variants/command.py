"""The `command` variant: one process for each case."""

import asyncio
import errno
import os
import shutil
import signal
import time
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import cast

import msgspec

from bakeoff_core.errors import InvalidInput
from bakeoff_core.records.evidence import Case, Usage
from bakeoff_core.records.wire import Amount
from bakeoff_core.reuse import ANY_FILE
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.reasons import Reason
from bakeoff_core.spec.variants import Command
from bakeoff_core.textfiles import packing_advice
from bakeoff_llm import Meter
from bakeoff_llm.faults import Fatal, Unavailable, VariantError
from bakeoff_llm.keys import scrub
from bakeoff_runners.context import Context
from bakeoff_runners.forecasting import Span, Use
from bakeoff_runners.variants.base import KindRunner
from bakeoff_runners.variants.command_files import SourceFiles
from bakeoff_runners.variants.sizing import CaseSizer
from bakeoff_runners.variants.turn import Answerer
from bakeoff_runners.variants.validation import VariantChecker

LARGEST_OUTPUT = 4 * 2**20
_MOST_UNSEEN_CASES = 10  # An app may answer its first cases with no call.
_KEPT_ERRORS = 64 * 2**10  # Of the end of its stderr. More is kept than shown, so that no key is cut in two.
_SHOWN_ERRORS = 1500
_SECONDS_TO_DRAIN = 5.0  # Only a process that left its group can hold the pipes open.
_NO_ROOM = (errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE)


class CommandRunner(KindRunner[Command]):
    def check(self, command: Command, checker: VariantChecker, where: str) -> None:
        if not checker.has_own_image and (problem := _why_it_cannot_start(command.run[0], checker.folder)):
            raise InvalidInput(f"{where}.run: {problem}")

    def open(self, command: Command, context: Context, stack: AsyncExitStack, examples: Sequence[Case]) -> Answerer:
        return CommandVariant(command, context, stack)

    async def forecast(self, command: Command, sizer: CaseSizer, examples: Sequence[Case]) -> Span:
        """Every one of its calls may be reused."""
        return msgspec.structs.replace(await super().forecast(command, sizer, examples), low=Use())


def _why_it_cannot_start(program: str, folder: Path) -> str | None:
    path = folder / program
    if shutil.which(path if "/" in program else program):
        return None
    if os.access(path, os.X_OK) and path.is_file():
        return f"{program} is not on PATH. Write ./{program} for the file beside the manifest."
    if os.access(path, os.R_OK) and path.is_file():
        return f"{program} is not executable. Put its interpreter first, as in [sh, {program}]."
    if " " in program:
        return f"there is no program {program!r}. No shell reads it, so list each word, as in [node, agent.js]."
    advice = f"Install it, or set the variant's `runner.image` for a cluster. {packing_advice()}"
    return f"there is no program {program!r} here. {advice.strip()}"


class CommandVariant:
    def __init__(self, command: Command, context: Context, stack: AsyncExitStack) -> None:
        from bakeoff_runners.seen.calls import SeenCalls
        from bakeoff_runners.seen.proxy import CommandProxy

        self._run, self._folder, self._allowance = command.run, context.folder.absolute(), context.models.allowance
        self._seen = SeenCalls(context)
        self._unseen_cases_left = min(context.snapshot.size, _MOST_UNSEEN_CASES)
        self._one_at_a_time = asyncio.Lock()
        self._proxy = CommandProxy(self._seen, context.models.web)
        stack.push_async_callback(self._proxy.close)
        self._sources, self._opened = SourceFiles(command.run, self._folder), str(time.time())

    async def __call__(self, case: Case, meter: Meter, trajectory: list[Json]) -> str:
        """Its calls may go past bakeoff. Until one is seen, a budget or a quota can only count each case as a call."""
        if self._may_spend_unseen:
            async with AsyncExitStack() as turn:
                with meter.waiting():
                    await turn.enter_async_context(self._one_at_a_time)
                if self._may_spend_unseen and self._unseen_cases_left > 0:
                    return await self._try_alone(case, meter, trajectory)
        if self._may_spend_unseen:
            self._require_cap_on_calls()
            await self._count_case(meter)
        return await self._run_case(case, meter, trajectory)

    @property
    def _may_spend_unseen(self) -> bool:
        return bool(self._allowance.capped) and not self._seen.any_seen

    async def _try_alone(self, case: Case, meter: Meter, trajectory: list[Json]) -> str:
        """It is counted only when it has ended, so cases that ran together would all start on the room for one."""
        with meter.waiting():
            await self._allowance.require_room()
        try:
            answer = await self._run_case(case, meter, trajectory)
        except VariantError:
            await self._count_if_unseen(meter)
            raise
        await self._count_if_unseen(meter)
        return answer

    async def _count_if_unseen(self, meter: Meter) -> None:
        if self._may_spend_unseen:
            await self._count_case(meter)
            self._unseen_cases_left -= 1
            if self._unseen_cases_left <= 0:
                self._require_cap_on_calls()

    async def _count_case(self, meter: Meter) -> None:
        with meter.waiting():
            await self._allowance.reserve(Amount(calls=1))
        self._allowance.settle(Amount(calls=1), Usage(calls=1, unpriced=1))

    def _require_cap_on_calls(self) -> None:
        allowance = self._allowance
        if "calls" in (allowance.quota_caps or allowance.capped):
            return
        if allowance.quota_caps:
            lack, fix = "and no SpendQuota caps `calls`", "have `calls` added to the quota"
        else:
            lack, fix = f"so `budget.{allowance.capped[0]}` cannot hold", "set `budget.calls`, which counts its cases"
        raise Fatal(
            Reason.UNKNOWN_SPEND,
            f"None of the calls of {self._run[0]} are seen, {lack}. Have it take its provider's address from the "
            f"environment, or {fix}.",
        )

    async def _run_case(self, case: Case, meter: Meter, trajectory: list[Json]) -> str:
        calls = self._seen.of_case(case, meter)

        async def attempt() -> str:
            # What it reads cannot be seen, so a run that stops is not continued after an edit to any file.
            meter.reads = {ANY_FILE: self._opened} | self._sources.digests()
            async with self._proxy.serving(calls) as addresses:
                return await self._answer(case, addresses, meter)

        try:
            return await calls.run(attempt)
        finally:
            calls.conclude(trajectory)

    async def _answer(self, case: Case, addresses: Mapping[str, str], meter: Meter) -> str:
        timeout, program = self._allowance.case_timeout, self._run[0]
        with meter.waiting():  # Cases that start together wait for each other here.
            process = await self._start(addresses)
        deadline = meter.latency + timeout  # That clock stands still while its calls wait for limits and retries.
        try:
            process.send(msgspec.json.encode(case.inputs) + b"\n")
            while not process.ended.done():
                if (left := deadline - meter.latency) <= 0:
                    raise VariantError(f"Timeout: {program} did not finish in {timeout:g} s{process.end_of_stderr()}")
                await asyncio.wait([process.ended], timeout=max(left, 0.05))
        finally:
            with meter.waiting():
                await process.close()
        return process.answer(program)

    async def _start(self, addresses: Mapping[str, str]) -> "_Process":
        try:
            _, process = await asyncio.get_running_loop().subprocess_exec(
                _Process, *self._run, cwd=self._folder, env={**os.environ, **addresses}, start_new_session=True
            )
        except OSError as error:
            if error.errno in _NO_ROOM:
                raise Unavailable(f"NoProcess: {error.strerror}. Lower `limits.concurrency`.") from None
            problem = _why_it_cannot_start(self._run[0], self._folder) or f"{error.strerror}. Check its #! line."
            raise Fatal(Reason.INVALID_SPEC, f"The command cannot start: {problem}") from None
        return process


class _Process(asyncio.SubprocessProtocol):
    """It hears of the exit itself, where asyncio's Process would also wait for a child that holds the pipes."""

    def __init__(self) -> None:
        loop = asyncio.get_running_loop()
        self.ended: asyncio.Future[None] = loop.create_future()  # It has exited, or has written too much.
        self._closed: asyncio.Future[None] = loop.create_future()
        self._output, self._errors = bytearray(), bytearray()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.SubprocessTransport, transport)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self._errors += data
            del self._errors[:-_KEPT_ERRORS]
        elif len(self._output) <= LARGEST_OUTPUT:
            self._output += data
            if len(self._output) > LARGEST_OUTPUT:
                self.process_exited()

    def process_exited(self) -> None:
        if not self.ended.done():
            self.ended.set_result(None)

    def connection_lost(self, error: Exception | None) -> None:
        self._closed.set_result(None)

    def send(self, data: bytes) -> None:
        stdin = cast(asyncio.WriteTransport, self._transport.get_pipe_transport(0))
        if not stdin.is_closing():  # It need not read its case.
            stdin.write(data)
            stdin.close()

    async def close(self) -> None:
        """Ends every process of its group, and reads what they had written."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._transport.get_pid(), signal.SIGKILL)
        try:
            await asyncio.wait([self._closed], timeout=_SECONDS_TO_DRAIN)
        finally:
            self._transport.close()

    def answer(self, program: str) -> str:
        if len(self._output) > LARGEST_OUTPUT:
            raise VariantError(f"OutputTooLarge: {program} wrote over 4 MiB to stdout. Write logs to stderr.")
        if status := self._transport.get_returncode():
            how = f"exited with {status}" if status > 0 else f"was ended by signal {-status}"
            raise VariantError(f"CommandFailed: {program} {how}{self.end_of_stderr()}")
        try:
            return self._output.decode().rstrip("\r\n")
        except UnicodeDecodeError:
            raise VariantError(f"UnreadableOutput: what {program} wrote to stdout is not UTF-8 text") from None

    def end_of_stderr(self) -> str:
        said = scrub(self._errors.decode(errors="replace"), limit=2 * _KEPT_ERRORS).strip()
        return f". Its stderr ends:\n{said[-_SHOWN_ERRORS:]}" if said else ""
