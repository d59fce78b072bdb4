"""The `recorded` variant, from a column."""

from contextlib import suppress
from typing import Annotated

import msgspec

from bakeoff_core.evidence import Case, Output, Usage
from bakeoff_core.resources.dataset import Dataset
from bakeoff_core.resources.variants import Recorded
from bakeoff_runners.faults import Unavailable
from bakeoff_runners.metrics.values import as_text, is_blank
from bakeoff_runners.usercode.values import usage_of
from bakeoff_runners.variants.turn import output_of

_Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e9)]
_NO_ERROR = ("", "0", "false", "no", "none", "null")


class RecordedVariant:
    def __init__(self, recorded: Recorded, dataset: Dataset) -> None:
        self._column, self._error, self._latency = recorded.column, recorded.error_column, recorded.latency_column
        self._usage = None
        if dataset.traffic and (column := recorded.column):
            # A captured shadow's columns are response.ID, latency.ID and so on, and production's have no suffix.
            suffix = column.removeprefix("response") if column.startswith("response.") else ""
            self._error = self._error or (f"error{suffix}" if column.startswith("response") else None)
            self._latency, self._usage = self._latency or f"latency{suffix}", f"usage{suffix}"

    async def __call__(self, case: Case, repeat: int) -> Output:
        if self._column is None:
            raise Unavailable("NotRecorded: the earlier run has no output for this case")
        columns = case.columns
        if self._error and (error := as_text(columns.get(self._error))).strip().lower() not in _NO_ERROR:
            return Output(error=error, usage=Usage(unpriced=1))
        if (value := columns.get(self._column)) is None:
            raise Unavailable(f"NotRecorded: this case has nothing in {self._column!r}")
        output = Output(value, usage=Usage(unpriced=1))  # It was not free when it was made.
        if isinstance(value, dict) and value.get("role") == "assistant":
            output.value, output.trajectory = output_of(value), [value] if value.get("tool_calls") else []
        if self._latency and not is_blank(seconds := columns.get(self._latency)):
            try:
                output.latency = msgspec.convert(seconds, _Seconds, strict=False)
            except ValueError:
                raise Unavailable(f"BadCase: the column {self._latency!r} must hold seconds, such as 1.5") from None
        if self._usage:
            with suppress(ValueError):
                output.usage = usage_of(columns.get(self._usage))
        return output
