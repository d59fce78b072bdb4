"""Finds words in a run's cases, outputs, trajectories and reasons.

The database passes over the rows whose JSON cannot hold a word. Those that are left are decoded and read, since the
JSON also has names and numbers that nobody wrote.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import msgspec
import numpy as np
import sqlalchemy as sa

from bakeoff_core.analysis.layout import Flags
from bakeoff_core.queries.protocol import Line
from bakeoff_core.queries.recent import Recent
from bakeoff_core.queries.stored import StoredRun
from bakeoff_core.records.evidence import Case, Output
from bakeoff_core.records.stored import TrialRecord
from bakeoff_core.store.schema import cases, results

_AT_A_TIME = 1000
_MESSAGE_PARTS = ("content", "agent", "tool_calls")
_searches = Recent[Flags](8)


class _CaseText(msgspec.Struct, gc=False):
    id: str
    inputs: dict[str, Any]
    hidden: dict[str, Any] = {}


class _OutputText(msgspec.Struct, gc=False):
    value: Any = None
    error: str | None = None
    thinking: str = ""
    trajectory: tuple[dict[str, Any], ...] = ()
    conversation: tuple[dict[str, Any], ...] = ()


def find(run: StoredRun, trials: Sequence[TrialRecord], terms: Sequence[str]) -> Flags:
    """The slots in which every term is somewhere: in the case, or in one of these Trials' results."""

    def search() -> Flags:
        found = np.ones(run.size * run.summary.repeats, bool)
        for term in sorted(terms, key=len, reverse=True):  # The longest is likely to leave the fewest.
            found = _Search(run, term).among(found, trials)
        return found

    if (ended := run.summary.ended_at) is None:
        return search()
    key = run.db.engine, run.summary.id, ended, run.expired, frozenset(each.id for each in trials), frozenset(terms)
    return _searches.get(key, search)


class _Search:
    def __init__(self, run: StoredRun, term: str) -> None:
        self.run, self.term = run, term
        # LIKE ignores the case only of ASCII letters, so any other letter that has a case becomes a wildcard.
        written = msgspec.json.encode(term).decode()[1:-1]
        parts = (each if each.isascii() or each == each.upper() else None for each in written)
        self.pattern = "%" + "".join("/" + each if each in ("%", "_", "/") else each or "_" for each in parts) + "%"

    def among(self, wanted: Flags, trials: Sequence[TrialRecord]) -> Flags:
        repeats = self.run.summary.repeats
        of_cases = self._reader(cases.c.position, cases.c.run_id, [cases.c.body], tuple[int, _CaseText], self._in_case)
        texts = [results.c.output, results.c.reasons, results.c.missing]
        shape = tuple[int, _OutputText | None, dict[str, str] | None, str | None]
        of_results = self._reader(results.c.slot, results.c.trial_id, texts, shape, self._in_result)
        in_cases = np.zeros(self.run.size, bool)
        open_cases = wanted.reshape(-1, repeats).any(axis=1)
        for start in range(0, len(in_cases), _AT_A_TIME):
            in_cases[of_cases(self.run.summary.id, start, open_cases[start : start + _AT_A_TIME])] = True
        found = in_cases.repeat(repeats) & wanted
        # Trials' results for the same slots were stored together, so they are read together.
        for start in range(0, len(found), _AT_A_TIME):
            some = slice(start, start + _AT_A_TIME)
            for trial in trials:
                found[of_results(trial.id, start, wanted[some] & ~found[some])] = True
        return found & wanted

    def _reader(
        self, place: sa.Column[int], owner: sa.Column[int], columns: Sequence[Any], shape: Any, has: Callable[..., bool]
    ) -> Callable[[int, int, Flags], list[int]]:
        """A function that gives the places, among some from a start on, whose rows have the term."""
        db, texts = self.run.db, [sa.type_coerce(each, sa.Text) for each in columns]
        like = sa.ColumnOperators.like if db.dialect.name == "sqlite" else sa.ColumnOperators.ilike
        escape = "/" if db.dialect.name != "sqlite" or "/" in self.pattern else None
        row = "[" + sa.cast(place, sa.Text)
        for text in texts:
            row += "," + sa.func.coalesce(text, "null")
        joined = sa.select(sa.func.aggregate_strings(row + "]", ",")).where(
            owner == sa.bindparam("owner"),
            sa.or_(*(like(text, self.pattern, escape) for text in texts)),  # type: ignore[arg-type]
        )
        of_range = joined.where(place.between(sa.bindparam("first"), sa.bindparam("last")))
        of_few = joined.where(place.in_(sa.bindparam("places", expanding=True)))
        decode = msgspec.json.Decoder(list[shape]).decode

        def read(owner: int, start: int, wanted: Flags) -> list[int]:
            if not len(places := start + np.flatnonzero(wanted)):
                return []
            if len(places) < len(wanted) / 3:
                text = db.scalar(of_few, {"owner": owner, "places": places.tolist()})
            else:
                text = db.scalar(of_range, {"owner": owner, "first": int(places[0]), "last": int(places[-1])})
            return [each[0] for each in decode(f"[{text}]") if has(*each)] if text else []

        return read

    def _in_case(self, _: int, case: _CaseText) -> bool:
        return self._is_in(_of_case(case))

    def _in_result(self, _: int, output: _OutputText | None, reasons: dict[str, str] | None, lost: str | None) -> bool:
        return self._is_in(_of_result(output, reasons, lost))

    def _is_in(self, values: list[Any]) -> bool:
        return self.term in "\n".join(_texts(values)).lower()


def searched_text(line: Line) -> str:
    """All in which `find` looks, in lower case."""
    of_results = (_of_result(each.output, each.reasons, each.missing) for each in line.results if each)
    return "\n".join(_texts([_of_case(line.case), *of_results])).lower()


def _of_case(case: Case | _CaseText) -> list[Any]:
    return [case.id, *case.inputs.values(), *case.hidden.values()]


def _of_result(output: Output | _OutputText | None, reasons: dict[str, str] | None, lost: str | None) -> list[Any]:
    values: list[Any] = [lost, *reasons.values()] if reasons else [lost]
    if output:
        values += output.value, output.error, output.thinking
        for said in (*output.trajectory, *output.conversation):
            values += map(said.get, _MESSAGE_PARTS)
    return values


def _texts(values: Iterable[Any]) -> Iterator[str]:
    for value in values:
        if isinstance(value, str):
            if value and not value.startswith("data:image/"):
                yield value
        elif value is None:
            continue
        elif isinstance(value, list | dict):
            yield from _texts([*value, *value.values()] if isinstance(value, dict) else value)
        else:
            yield msgspec.json.encode(value).decode()
