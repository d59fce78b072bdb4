"""The checks that call a Python function in another process: a user's, a plugin's, or math-verify."""

import asyncio
from collections.abc import Collection
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path

from bakeoff_core.errors import InvalidInput
from bakeoff_core.records.evidence import Score
from bakeoff_core.spec import metrics
from bakeoff_llm import Meter
from bakeoff_llm.faults import FailedAssertion
from bakeoff_runners.checks import calls
from bakeoff_runners.checks.base import PASS, as_score, blaming, fail
from bakeoff_runners.checks.selection import ExpectedForm, Subject
from bakeoff_runners.context import Context
from bakeoff_runners.text import numerals
from bakeoff_runners.text.texts import folded
from bakeoff_runners.text.values import as_text, quoted
from bakeoff_runners.usercode import types as user
from bakeoff_runners.usercode.supervisor import UserCode

MATH_SECONDS = 5.0
_EQUAL = "bakeoff_runners.checks.equivalence:equal"


class FunctionCheck(calls.CallingCheck[metrics.PythonCheck | metrics.PluginCheck], kind="python"):
    @cached_property
    def function(self) -> str:
        return self.settings.functions[0]

    async def score(self, subject: Subject) -> Score:
        context, output = self.context, subject.output
        sample = user.Sample(
            case=subject.case.columns,
            expected=subject.expected,
            output=subject.value,
            trajectory=output.trajectory,
            usage=output.usage,
            unknown=frozenset(output.unknown),
        )
        meter, config, timeout = Meter(), self.settings.config, self.spec.limits.case_timeout
        try:
            given = await context.code.apply(self.function, (sample,), config, meter=meter, timeout=timeout)
        except FailedAssertion as failed:
            return fail(str(failed))
        finally:
            context.scoring_reads.update(meter.reads)
        if given is None:
            return Score(None, "The check returned None. If it only asserts, end it with `return True`.")
        return as_score(given.value, given.reason) if isinstance(given, user.Score) else as_score(given)


class EntryPointCheck(FunctionCheck, kind="plugin"):
    @cached_property
    def function(self) -> str:
        assert isinstance(self.settings, metrics.PluginCheck)
        with blaming(self.where):
            return calls.plugin_function(self.settings.name)

    def validate(self, columns: Collection[str], folder: Path) -> None:
        _ = self.function  # It raises if no package offers the name.


class MathCheck(calls.CallingCheck[metrics.NoSettings], kind="math"):
    expects = ExpectedForm(as_text, any_of=True, reads_lists=False)

    def validate(self, columns: Collection[str], folder: Path) -> None:
        if find_spec("math_verify") is None:
            raise InvalidInput(
                f"{self.where}: this check needs math-verify, which is not installed. "
                "In bakeoff's checkout, run `pip install '.[math]'`."
            )

    async def open(self, context: Context, connections: calls.Connections) -> None:
        # A process apart from users' code, which a long computation would stall.
        self._process = await connections.exits.enter_async_context(UserCode(context.folder, context.models))
        self._one_at_a_time = asyncio.Lock()  # So that the time limit is each output's own.

    async def score(self, subject: Subject) -> Score:
        is_right = await self._equal(as_text(subject.value), subject.expected)
        if is_right is None:
            return Score(None, f"The expected value {quoted(subject.expected)} cannot be read as mathematics.")
        return PASS if is_right else fail(f"expected {quoted(subject.expected)}")

    async def _equal(self, output: str, expected: str) -> bool | None:
        if output.strip() == expected.strip():
            return True
        got, wanted = numerals.alone(folded(output)), numerals.alone(folded(expected))
        if got is not None and wanted is not None:
            return got == wanted
        async with self._one_at_a_time:
            equal: bool | None = await self._process.call(_EQUAL, output, expected, meter=Meter(), timeout=MATH_SECONDS)
            return equal
