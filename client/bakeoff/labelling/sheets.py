"""The sample to label as a spreadsheet, for someone with no terminal, and their answers back from it.

A row's id says which output it showed, so a spreadsheet may change the other cells. They only show whether a sort has
parted the ids from their texts.
"""

import csv
import io
import itertools
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from bakeoff import exporting
from bakeoff.labelling.session import Session, hint_for, texts_of
from bakeoff.labelling.topics import Topic
from bakeoff_core import wording
from bakeoff_core.digests import digest
from bakeoff_core.errors import InvalidInput
from bakeoff_core.queries.protocol import NoSuchRun, Reader, Row, RunPruned, Show
from bakeoff_core.spec import Scorecard
from bakeoff_core.textfiles import MIB, read_bytes
from bakeoff_runners.datasets import workbooks
from bakeoff_runners.datasets.sources import optional
from bakeoff_runners.judges.labels import parse_label

SUFFIXES = (".xlsx", ".csv")
MOST_ROWS = 10_000

_ID, _LABEL, _ASK = "review id", "your label", "to answer"
_ID_PARTS = re.compile(r"r(\d{1,9})-([0-9a-f]{6})-[0-9a-f]{12}")  # The run, the Trial, and what was shown.
_LONGEST_CELL = 16_000  # Excel holds 32,767 UTF-16 units, and a character may take two.
_LONGEST_LIST = 255
_MOST_PROBLEMS = 10
_LARGEST_FILE = 1024 * MIB


def _id_of(session: Session, row: Row) -> str:
    shown = digest(session.topic.question.name, row.case.id, texts_of(row))
    return f"r{session.number}-{digest(session.trial)[:6]}-{shown[:12]}"


def write(session: Session, path: Path, count: int) -> int:
    """The outputs that are still wanted for `count` labels. Gives their number."""
    if path.exists():
        raise InvalidInput(f"{path} exists, and may hold someone's answers. Read it with --from, or name a new file.")
    if not path.parent.is_dir():
        raise InvalidInput(f"--to {path} must name a file in a folder that exists.")
    if (wanted := min(count, session.size) - session.labelled) <= 0:
        raise InvalidInput(f"{session.labelled:,} of {session.size:,} outputs have a label already. Raise --count.")
    if wanted > MOST_ROWS:
        raise InvalidInput(f"A sheet holds at most {MOST_ROWS:,} outputs. Lower --count.")
    rows = [_cells(session, row) for row in itertools.islice(session.unlabelled(), wanted)]
    names = list({name: None for row in rows for name in row})
    if path.suffix.lower() == ".csv":
        exporting.write(exporting.Sheet(dict.fromkeys(names, str), iter([rows])), "csv", path)
    else:
        path.write_bytes(_workbook(names, rows, [each.label for each in session.choices], session))
    return len(rows)


def _cells(session: Session, row: Row) -> dict[str, str]:
    item = session.shown(row)
    cells = {_ID: _id_of(session, row), _LABEL: "", _ASK: f"{item.ask}\n({hint_for(session.topic.question)})"}
    for name, text in item.texts():
        for start in range(0, len(text), _LONGEST_CELL):
            column = f"{name} (part {start // _LONGEST_CELL + 1})" if start else name
            while column in cells or _plain(column) in map(_plain, (_ID, _LABEL)):
                column = f"other {column}"
            cells[column] = text[start : start + _LONGEST_CELL]
    return cells


def _workbook(names: Sequence[str], rows: Sequence[dict[str, str]], labels: list[str], session: Session) -> bytes:
    file = io.BytesIO()
    with optional("xlsxwriter", "sheets", "--to").Workbook(file, {"in_memory": True}) as book:
        sheet, cell = book.add_worksheet("Review"), {"text_wrap": True, "valign": "top"}
        # As text, or Excel would make a date of the answer 2/3.
        to_fill = book.add_format(cell | {"num_format": "@", "bg_color": "#FFF8DC", "border": 1})
        sheet.set_column(0, 0, 12, book.add_format(cell | {"font_color": "#767676"}))
        sheet.set_column(1, 1, 14)
        sheet.set_column(2, 2, 30, plain := book.add_format(cell))
        sheet.set_column(3, len(names) - 1, 60, plain)
        sheet.set_row(0, None, book.add_format({"bold": True}))
        sheet.freeze_panes(1, 2)
        for line, row in enumerate([dict(zip(names, names, strict=True)), *rows]):
            for column, name in enumerate(names):
                if text := row.get(name):
                    _write_text(sheet, line, column, text)
            if line:
                sheet.write_blank(line, 1, None, to_fill)
        if len(",".join(labels)) <= _LONGEST_LIST and not any(mark in "".join(labels) for mark in ',"'):
            only_these = not session.topic.question.counts_claims
            sheet.data_validation(1, 1, len(rows), 1, {"validate": "list", "source": labels, "show_error": only_these})
    return file.getvalue()


def _write_text(sheet: Any, line: int, column: int, text: str) -> None:
    """Never as a formula, a number or a link. XlsxWriter would take text in <r> tags for markup of its own."""
    sheet.write_string(line, column, f"{text} " if text.startswith("<r>") else text)


class Imported(NamedTuple):
    sessions: list[Session]  # One for each run and Trial that the sheet has.
    added: int
    replaced: int  # Of those: the ones that took the place of another label.
    same: int
    blank: int


def read(reader: Reader, topic: Topic, path: Path, run: str | None, to: Path | None) -> Imported:
    """Saves all of the sheet's labels, or, if any cannot be used, none."""
    problems: list[tuple[int, str]] = []
    answers: dict[tuple[str, str], dict[str, tuple[int, str]]] = defaultdict(dict)
    blank, beside = 0, {}
    for line, id_, typed, cells in _answers(path):
        beside[line] = cells
        if not str(typed).strip():
            blank += bool(id_)
        elif not (parts := _ID_PARTS.fullmatch(id_)):
            problems.append((line, f"it has a label, and its `{_ID}` is not one that bakeoff wrote."))
        else:
            try:
                label = parse_label(topic.question, typed)
            except InvalidInput:
                problems.append((line, f"{str(typed)[:80]!r} is no label. Write {hint_for(topic.question)}."))
                continue
            other, earlier = answers[parts[1], parts[2]].setdefault(id_.rpartition("-")[2], (line, label))
            if earlier != label:
                problems.append((line, f"row {other} has the same `{_ID}` and another label. Keep one."))
    found: list[tuple[Session, list[tuple[Row, str]]]] = []
    for (number, trial), left in answers.items():
        session, labels, rows = _session(reader, topic, run, number, trial, to), [], {}
        for row in itertools.islice(session.sample(), session.labelled + 2 * MOST_ROWS):
            if answer := left.pop(_id_of(session, row).rpartition("-")[2], None):
                labels.append((row, session.unswapped(row, answer[1])))
                rows[answer[0]] = row
            if not left:
                break
        found.append((session, labels))
        moved = f"its texts are those of another `{_ID}`. Undo the sort, and sort all columns together."
        problems += [(line, moved) for line in _misplaced(session, rows, beside)]
        lacks = f"{session.run} has no such output for the question {topic.question.name}. Check --run and --question."
        problems += [(line, lacks) for line, _ in left.values()]
    if problems:
        listed = "".join(f"\n  row {line}: {problem}" for line, problem in sorted(problems)[:_MOST_PROBLEMS])
        raise InvalidInput(f"{path}: nothing was saved, because of {wording.count(len(problems), 'row')}.{listed}")
    if not found:
        raise InvalidInput(f"{path} has no answer in the column `{_LABEL}`. Was it saved after it was filled in?")
    added = replaced = same = 0
    for session, labels in found:
        new = [(row, label) for row, label in labels if session.label_of(row) != label]
        added, same = added + len(new), same + len(labels) - len(new)
        replaced += sum(session.label_of(row) is not None for row, _ in new)
        session.record(new)
    return Imported([session for session, _ in found], added, replaced, same, blank)


def _misplaced(session: Session, rows: dict[int, Row], beside: dict[int, dict[str, Any]]) -> list[int]:
    """The lines that show exactly what another line's id stands for. Text that was only damaged matches none."""
    written = {line: _cells(session, row) for line, row in rows.items()}
    columns = {name for line, cells in written.items() for name in cells if name in beside[line]} - {_ID, _LABEL, _ASK}

    def texts(cells: dict[str, Any]) -> tuple[str, ...]:
        return tuple(" ".join(str(cells.get(name, "")).split()) for name in columns)

    known = set(map(texts, written.values()))
    return [line for line in rows if (shown := texts(beside[line])) in known and shown != texts(written[line])]


def _session(reader: Reader, topic: Topic, run: str | None, number: str, trial: str, to: Path | None) -> Session:
    name = topic.experiment.name
    try:
        shown = reader.ask(Show(run or f"{name}@{number}"))
    except (RunPruned, NoSuchRun):
        shown = reader.ask(Show(run or name))  # It may have the same outputs.
    run = f"{shown.run.name}@{shown.run.number}"
    for result in Scorecard.model_validate_json(shown.scorecard).results:
        if digest(result.name).startswith(trial):
            return Session(reader, topic, run, result.name, to)
    raise InvalidInput(f"{run} does not have the Trial that this sheet was made from. Name its run with --run.")


def _answers(path: Path) -> Iterator[tuple[int, str, Any, dict[str, Any]]]:
    """The number, id, label and cells of each row under a header, in every sheet that has one."""
    data, has_header = read_bytes(path, _LARGEST_FILE), False
    for grid in (
        workbooks.grids(io.BytesIO(data), str(path))
        if data.startswith((b"PK", b"\xd0\xcf"))
        else _text_grids(data, path)
    ):
        columns: list[int] | None = None
        names: list[str] = []
        for line, cells in enumerate(grid, 1):
            if header := _header(cells):
                columns, names, has_header = header, list(map(str, cells)), True
            elif columns:
                id_, typed = (cells[at] if at < len(cells) else "" for at in columns)
                yield line, str(id_).strip().lower(), typed, dict(zip(names, cells, strict=False))
    if not has_header:
        raise InvalidInput(f"{path} has no columns `{_ID}` and `{_LABEL}`. Give a sheet that `label --to` wrote.")


def _plain(name: Any) -> str:
    return re.sub(r"[\W_]", "", str(name)[:200]).casefold()


def _header(cells: Sequence[Any]) -> list[int] | None:
    names, wanted = list(map(_plain, cells)), list(map(_plain, (_ID, _LABEL)))
    if not all(map(names.count, wanted)):
        return None
    if sum(map(names.count, wanted)) > len(wanted):
        raise InvalidInput(f"The sheet has `{_ID}` or `{_LABEL}` twice. Keep one column of each.")
    return list(map(names.index, wanted))


def _text_grids(data: bytes, path: Path) -> list[list[list[Any]]]:
    """Ids are ASCII, so a legacy encoding of the other cells does no harm."""
    text = data.decode(json.detect_encoding(data), errors="replace")
    csv.field_size_limit(_LARGEST_FILE)
    for delimiter in ",;\t|":
        records = partial(csv.reader, delimiter=delimiter, skipinitialspace=True)
        if any(map(_header, itertools.islice(records(io.StringIO(text, newline="")), 20))):
            reader = records(io.StringIO(text, newline=""), strict=True)
            try:
                return [list(reader)]
            except csv.Error:
                raise InvalidInput(f"{path}, line {reader.line_num}: a quote is not closed. Save it again.") from None
    return []
