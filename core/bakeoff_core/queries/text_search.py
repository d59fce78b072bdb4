"""Finds words in a run's cases, outputs, trajectories and reasons.

The database passes over the rows whose JSON cannot hold a word. Those that are left are decoded and read, since the
JSON also has names and numbers that nobody wrote.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import msgspec
import numpy as np
import sqlalchemy as sa

from bakeoff_core.analysis.layout import Flags
from bakeoff_core.errors import InvalidInput
from bakeoff_core.queries.protocol import Line
from bakeoff_core.queries.recent import Recent
from bakeoff_core.queries.stored import StoredRun
from bakeoff_core.records.evidence import Case, Output
from bakeoff_core.records.stored import TrialRecord
from bakeoff_core.store.schema import cases, results

_BYTES_AT_A_TIME = 2_000_000
_SAMPLE = 50
_SMALLEST_ROW = 200  # What is assumed, as the first rows may have lost their text to `keep`.
_MOST_TERMS = 20
_PARTS = ("content", "agent", "tool_calls")  # Of a message.
_IMAGE = "data:image/"


class _CaseText(msgspec.Struct, gc=False):
    id: str
    inputs: dict[str, Any]
    hidden: dict[str, Any] = {}


class _OutputText(msgspec.Struct, gc=False):
    value: Any = ""
    error: str | None = ""
    thinking: str = ""
    trajectory: tuple[dict[str, Any], ...] = ()
    conversation: tuple[dict[str, Any], ...] = ()


_rows = msgspec.json.Decoder(list[tuple[int, msgspec.Raw]])
_cases = msgspec.json.Decoder(tuple[_CaseText])
_results = msgspec.json.Decoder(tuple[_OutputText | None, dict[str, str] | None, str | None])
_searches = Recent[Flags](8)


def find(run: StoredRun, trials: Sequence[TrialRecord], terms: Sequence[str]) -> Flags:
    """The slots in which every term is somewhere: in the case, or in one of these Trials' results."""
    if len(terms) > _MOST_TERMS:
        raise InvalidInput(f'A search takes at most {_MOST_TERMS} words. Put a longer passage in "quotes".')

    def search() -> Flags:
        repeats, ids = run.summary.repeats, [each.id for each in trials]
        of_cases = _Scan(run, terms, cases.c.position, cases.c.run_id, [run.summary.id], [cases.c.body])
        texts = [results.c.output, results.c.reasons, results.c.missing]
        of_results = _Scan(run, terms, results.c.slot, results.c.trial_id, ids, texts)
        found = of_cases.find(np.zeros((len(terms), run.size), bool), _cases, _of_case).repeat(repeats, axis=1)
        return of_results.find(found, _results, _of_result).all(axis=0)  # type: ignore[return-value]

    if (ended := run.summary.ended_at) is None:
        return search()
    key = run.db.engine, run.summary.id, ended, run.expired, frozenset(each.id for each in trials), frozenset(terms)
    return _searches.get(key, search)


class _Scan:
    """Some rows of one table, each with a place and some columns of JSON."""

    def __init__(
        self, run: StoredRun, terms: Sequence[str], place: Any, owner: Any, owners: list[int], columns: list[Any]
    ) -> None:
        self.engine, self.terms = run.db.engine, terms
        texts = [sa.type_coerce(each, sa.Text) for each in columns]
        row = "[" + sa.cast(place, sa.Text)
        for number, text in enumerate(texts):
            row += ("," if number else ",[") + sa.func.coalesce(text, "null")
        # SQLite is four times as quick in the order of its rows, which `+ 0` keeps it to. Its LIKE ignores case.
        is_sqlite = self.engine.dialect.name == "sqlite"
        key, like = (sa.literal_column("rowid"), sa.Column.like) if is_sqlite else (place, sa.Column.ilike)
        first, last = run.db.execute(sa.select(sa.func.min(key), sa.func.max(key)).where(owner.in_(owners))).one()
        size = run.db.scalar(sa.select(sa.func.avg(sa.func.length(row))).where(owner.in_(owners), place < _SAMPLE))
        self.starts = range(first or 0, (last or 0) + 1, _BYTES_AT_A_TIME // max(int(size or 0), _SMALLEST_ROW) + 1)
        self.query = sa.select(sa.func.aggregate_strings(row + "]]", ",")).where(
            key.between(sa.bindparam("first"), sa.bindparam("last")),
            (owner + 0 if is_sqlite else owner).in_(owners),
            sa.or_(*(like(text, _pattern(term), "/") for term in terms for text in texts)),
        )

    def find(self, found: Flags, decoder: msgspec.json.Decoder[Any], values_of: Any) -> Flags:
        """Sets the flag of each term, at each place that has it."""

        def scan(start: int) -> None:
            with self.engine.connect() as db:
                text = db.scalar(self.query, {"first": start, "last": start + self.starts.step - 1})
            rows, texts = _rows.decode(f"[{text or ''}]"), dict[int, str]()
            for flags, term in zip(found, self.terms, strict=True):
                matches: set[int] = set()
                for number, (place, columns) in enumerate(rows):
                    if place in matches:  # One Trial's result is enough.
                        continue
                    if number not in texts:
                        texts[number] = _joined(values_of(*decoder.decode(columns)))
                    if term in texts[number]:
                        matches.add(place)
                places = np.fromiter(matches, np.intp)
                flags[places[places < len(flags)]] = True  # Live traffic may have added some meanwhile.

        with ThreadPoolExecutor(2) as threads:  # The database does most of the work, and holds no lock of Python's.
            list(threads.map(scan, self.starts))
        return found


def _pattern(term: str) -> str:
    """LIKE ignores the case only of ASCII letters, so any other letter that has a case becomes a wildcard."""
    written = re.sub("[%_/]", r"/\g<0>", msgspec.json.encode(term).decode()[1:-1])
    return "%" + "".join(each if each.isascii() or each == each.upper() else "_" for each in written) + "%"


def searched_text(line: Line) -> str:
    """All in which `find` looks, in lower case."""
    of_results = (_of_result(each.output, each.reasons, each.missing) for each in line.results if each)
    return _joined([_of_case(line.case), *of_results])


def _of_case(case: Case | _CaseText) -> list[Any]:
    return [case.id, *case.inputs.values(), *case.hidden.values()]


def _of_result(output: Output | _OutputText | None, reasons: dict[str, str] | None, lost: str | None) -> list[Any]:
    if output is None:
        return [lost, *(reasons or {}).values()]
    values = [output.value, output.error, output.thinking, lost or ""]
    if reasons:
        values += reasons.values()
    if output.trajectory or output.conversation:
        values += (said[part] for said in (*output.trajectory, *output.conversation) for part in _PARTS if part in said)
    return values


def _joined(values: list[Any]) -> str:
    try:
        if _IMAGE not in (text := "\n".join(values)):
            return text.lower()
    except TypeError:  # Most are plain text, and there are millions, so that is tried first.
        pass
    return "\n".join(_texts(values)).lower()


def _texts(values: Iterable[Any]) -> Iterator[str]:
    for value in values:
        if isinstance(value, str):
            if value and not value.startswith(_IMAGE):
                yield value
        elif value is None:
            continue
        elif isinstance(value, list | dict):
            yield from _texts([*value, *value.values()] if isinstance(value, dict) else value)
        else:
            yield msgspec.json.encode(value).decode()
