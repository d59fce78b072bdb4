"""The `recorded` variant, from a column."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from typing import Any

from bakeoff_core.errors import InvalidInput
from bakeoff_core.prices import Tariff
from bakeoff_core.records import notes
from bakeoff_core.records.evidence import Case, Output, Usage
from bakeoff_core.records.traffic import BranchColumns
from bakeoff_core.spec.dataset import Dataset
from bakeoff_core.spec.variants import Price, Recorded
from bakeoff_llm.faults import Unavailable
from bakeoff_llm.thinking import thinking_in
from bakeoff_runners.checks.outputs import is_reply, output_of, set_thinking_aside
from bakeoff_runners.context import Context
from bakeoff_runners.templates import check_column
from bakeoff_runners.text.values import as_text, is_blank, parse_cell
from bakeoff_runners.usercode.values import usage_of
from bakeoff_runners.variants.base import KindRunner, Producer
from bakeoff_runners.variants.validation import VariantChecker

_NO_ERROR = re.compile(r"\s*(0+([.,]0*)?|false|no|none|null|nan|\[\]|\{\})?\s*", re.IGNORECASE)
# In these formats a cell that was never filled in is blank. In the others it is null, and "" is an empty answer.
_HAS_NO_NULL = re.compile(r"\.(csv|tsv|xlsx)(\.gz)?$", re.IGNORECASE)
_NO_TRAJECTORY = {"trajectory": notes.NOT_REPORTED}


class RecordedRunner(KindRunner[Recorded]):
    def check(self, recorded: Recorded, checker: VariantChecker, where: str) -> None:
        if recorded.column and (recorded.variant or recorded.if_none):
            raise InvalidInput(f"{where}: `variant` and `ifNone` go with `run`. Remove them, as this reads a column.")
        for field, column in recorded.columns.items():
            check_column(column, f"{where}.{field}", [*checker.visible, *checker.hidden])

    def producer(self, recorded: Recorded, context: Context, stack: AsyncExitStack, _: Sequence[Case]) -> Producer:
        """Its usage and latency are the recorded ones."""
        return RecordedVariant(recorded, context.spec.dataset, context.spec.prices)


class RecordedVariant:
    def __init__(self, recorded: Recorded, dataset: Dataset, prices: Mapping[str, Price]) -> None:
        self._tariffs = {name: Tariff(price) for name, price in prices.items()}
        self._column, self._error, self._latency = recorded.column, recorded.error_column, recorded.latency_column
        self._blank_is_null = bool(_HAS_NO_NULL.search(dataset.path or (dataset.url or "").partition("?")[0]))
        self._usage = recorded.usage_column
        if dataset.traffic and recorded.column:
            branch = BranchColumns.beside(recorded.column)
            self._error = self._error or (branch.error if branch.response == recorded.column else None)
            self._latency, self._usage = self._latency or branch.latency, self._usage or branch.usage

    async def __call__(self, case: Case, repeat: int) -> Output:
        if self._column is None:
            raise Unavailable("NotRecorded: the earlier run has no output for this case")
        columns = case.columns
        if self._error and not _NO_ERROR.fullmatch(error := as_text(columns.get(self._error))):
            return Output(error=error, usage=Usage(unpriced=1), unknown=dict(_NO_TRAJECTORY))
        value = columns.get(self._column)
        if value is None or (is_blank(value) and self._blank_is_null):
            raise Unavailable(f"NotRecorded: this case has nothing in {self._column!r}")
        output = Output(value, usage=Usage(unpriced=1))  # It was not free when it was made.
        _read_messages(output, is_one_turn="messages" in columns)
        set_thinking_aside(output)
        if self._latency and not is_blank(seconds := columns.get(self._latency)):
            output.latency = _seconds(seconds, self._latency)
        if self._usage:
            with suppress(ValueError):
                output.usage = usage_of(parse_cell(columns.get(self._usage)))
                self._price(output.usage, parse_cell(columns.get("request") or {}))
        return output

    def _price(self, usage: Usage, request: Any) -> None:
        """The gateway knows list prices only in front of a known provider."""
        tariff = self._tariffs.get(as_text(request.get("model"))) if isinstance(request, dict) else None
        if tariff and usage.input_tokens and usage.output_tokens:
            usage.usd, usage.unpriced = tariff.cost(usage.input_tokens, usage.output_tokens), 0


def _read_messages(output: Output, is_one_turn: bool) -> None:
    """An answer alone does not say which tools were called before it, unless it is the reply to the case's messages."""
    value = output.value
    if is_reply(value):
        output.value, output.thinking = output_of(value), thinking_in(value)
        if value.get("tool_calls"):
            output.trajectory = [value]
        if output.trajectory or is_one_turn:
            return
    elif isinstance(value, list) and value and is_reply(value[-1]) and all(isinstance(each, dict) for each in value):
        output.value, output.thinking, output.trajectory = output_of(value[-1]), thinking_in(value[-1]), value
        return
    output.unknown = dict(_NO_TRAJECTORY)


def _seconds(cell: Any, column: str) -> float:
    with suppress(ValueError):
        if 0 <= (seconds := float(as_text(cell))) < math.inf:
            return seconds
    raise Unavailable(f"BadCase: the column {column!r} must hold seconds, such as 1.5")
