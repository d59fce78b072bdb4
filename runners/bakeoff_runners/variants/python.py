"""The `python` variant."""

from typing import Any

from bakeoff_core.evidence import Case
from bakeoff_core.resources.base import Json
from bakeoff_core.resources.variants import Python
from bakeoff_runners.context import Context
from bakeoff_runners.faults import Fatal, VariantError
from bakeoff_runners.models import Meter
from bakeoff_runners.usercode.types import Result, Score


class PythonVariant:
    def __init__(self, python: Python, context: Context) -> None:
        assert python.function
        self._function, self._config, self._code = python.function, python.config, context.code
        self._after_case: tuple[Json, ...] | None = None

    async def __call__(self, case: Case, meter: Meter, trajectory: list[Json]) -> Any:
        if self._after_case is None:
            self._after_case = await self._arguments_after_case(meter)
        timeout = self._code.models.allowance.case_timeout
        value = await self._code.call(self._function, case.inputs, *self._after_case, meter=meter, timeout=timeout)
        if isinstance(value, Score):
            raise VariantError("TypeError: a Score is for a check. A variant returns its output, or a Result")
        if isinstance(value, Result):
            trajectory += value.trajectory or ()
            return value.output
        return value

    async def _arguments_after_case(self, meter: Meter) -> tuple[Json, ...]:
        positional = (await self._code.describe(self._function, meter=meter)).positional
        if 2 in positional:
            return (self._config,)
        if 1 in positional and not self._config:
            return ()
        raise Fatal("InvalidSpec", f"{self._function} must take (case, config), or just (case) if it has no config.")
