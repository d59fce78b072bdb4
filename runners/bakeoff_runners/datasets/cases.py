"""From rows to the cases of an Experiment, in their seeded order."""

import gc
import hashlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from bakeoff_core.digests import digest, whole_floats_as_ints
from bakeoff_core.errors import InvalidInput, suggest
from bakeoff_core.records.evidence import Case, Snapshot
from bakeoff_core.spec import ExperimentSpec
from bakeoff_core.spec.dataset import Dataset
from bakeoff_runners.datasets import derived, tables
from bakeoff_runners.datasets.copies import group_copies, label
from bakeoff_runners.datasets.formats import LocatedRows
from bakeoff_runners.datasets.images import data_uri, image_path
from bakeoff_runners.datasets.prompted import Prompted

_encode = msgspec.json.Encoder(order="sorted").encode


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Rows hold no cycles, and the collector would walk all of them again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@_collector_paused()
def load_cases(spec: ExperimentSpec, hidden: Collection[str], folder: Path) -> tuple[Snapshot, list[Case]]:
    """`hidden` names the columns that variants must not see, besides `dataset.expected`."""
    dataset = spec.dataset
    table, prompted = tables.locate_rows(dataset, folder), Prompted(spec, folder)
    named = {name for _, name in _named_columns(spec)}
    _match_case(table, {*named, *hidden, *prompted.columns, *prompted.histories} - set(dataset.derive))
    derived.add_columns(table, dataset.derive)
    columns = _columns(table, spec)
    answers = derived.answer_columns(dataset, hidden)
    if spec.user:  # What the simulated user is told makes a case what it is. The variant is still not given it.
        answers -= prompted.columns.intersection(dataset.hidden) - {dataset.expected}
    cases = _cases(table, spec, columns, [name for name in columns if name in answers])
    group_copies(cases, spec)
    order = _seeded_order(cases, range(len(cases)), spec.seed)[: dataset.limit]
    sample = [cases[index] for index in order]
    for at, name in prompted.printed_as_null(sample):
        raise InvalidInput(
            f"{table.place(order[at])}: {name!r} has no value, so the prompt would say null. Give it one, or put "
            "the field inside {% if %}."
        )
    if dataset.images or dataset.turns:
        for index in order:
            _expand(cases[index], dataset, folder, table.place(index))
        group_copies(sample, spec)  # Two files may hold the same image.
        order = _seeded_order(cases, order, spec.seed)
    cases = [cases[index] for index in order]
    content, size = hashlib.sha256(), 0
    for encoded in map(_encode, cases):
        content.update(encoded)
        size += len(encoded)
    snapshot = Snapshot(f"sha256:{content.hexdigest()}", len(cases), columns, case_bytes=size // len(cases))
    snapshot.majority = _majority(cases, dataset)
    snapshot.withheld = prompted.withheld(cases[0].inputs)
    return snapshot, cases


def _named_columns(spec: ExperimentSpec) -> Iterator[tuple[str, str]]:
    """Each field that names a column, and that column."""
    for field in ("id", "expected", "turns", "group", "images", "slices", "hidden"):
        named = getattr(spec.dataset, field)
        yield from ((f"dataset.{field}", name) for name in ([named] if isinstance(named, str) else named or ()))
    yield from (("gate.rules", name) for name in spec.slice_columns)


def _match_case(table: LocatedRows, named: Collection[str]) -> None:
    """A header in another letter case takes the manifest's spelling."""
    columns = table.columns()
    renamed = {}
    for name in sorted(set(named) - set(columns)):
        alike = [column for column in columns if column.casefold() == name.casefold()]
        if len(alike) == 1 and alike[0] not in named:
            renamed[alike[0]] = name
    if renamed:
        table.rows = [{renamed.get(name, name): cell for name, cell in row.items()} for row in table.rows]


def _columns(table: LocatedRows, spec: ExperimentSpec) -> list[str]:
    if not (columns := table.columns()):
        raise InvalidInput(f"spec.dataset: {table.source} has no rows. Add at least one, under any header.")
    for field, name in _named_columns(spec):
        if name not in columns:
            raise InvalidInput(f"spec.{field}: {table.source} has no column {name!r}. {suggest(name, columns)}")
    return columns


def _cases(table: LocatedRows, spec: ExperimentSpec, columns: list[str], hidden: list[str]) -> list[Case]:
    """Each row becomes its case's inputs, so that a large table is held once."""
    cases = []
    copies: dict[str, int] = {}
    ids: dict[str, int] = {}
    dataset = spec.dataset
    id_column, group_column, slice_columns = dataset.id, dataset.group, spec.slice_columns
    for index, row in enumerate(table.rows):
        if len(row) < len(columns):
            row = dict.fromkeys(columns) | row
        for name, cell in row.items():
            if type(cell) is not str:
                row[name] = whole_floats_as_ints(cell)
        id_ = label(row[id_column]) if id_column else ""
        if id_column and not id_:
            raise InvalidInput(f"{table.place(index)}: the id column {id_column!r} is empty. Give each row an id.")
        if id_column and (first := ids.setdefault(id_, index)) != index:
            raise InvalidInput(
                f"{table.place(index)}: the id {id_!r} is already on {table.unit} {table.numbers[first]}. "
                "Give each row its own."
            )
        group = (label(row[group_column]) or None) if group_column else None
        slices = {name: label(row[name]) for name in slice_columns}
        answers = {name: row.pop(name) for name in hidden}
        if answers.get(dataset.expected or "") == "#NAME?":
            raise InvalidInput(f"{table.place(index)}: the answer is #NAME?, a spreadsheet's error. Correct it.")
        key = digest(row)
        copy = copies[key] = copies.get(key, 0) + 1
        number = f"-{copy}" if copy > 1 else ""
        cases.append(Case(id_ or key[:16] + number, key + number, row, answers, group, slices))
    return cases


def _seeded_order(cases: list[Case], indices: Iterable[int], seed: int) -> list[int]:
    """By a hash of the group, then of the id, so that adding or reordering rows moves no other case."""

    def rank(name: str) -> bytes:
        return hashlib.blake2b(f"{seed}:{name}".encode(), digest_size=12).digest()

    ranks = [rank(f"group:{case.group}") + rank(case.id) if case.group else rank(case.id) for case in cases]
    return sorted(indices, key=ranks.__getitem__)


def _expand(case: Case, dataset: Dataset, folder: Path, place: str) -> None:
    """Reads a sampled case's images and turns. The key follows what an image shows, not only its name."""
    for name in filter(None, (*dataset.images, dataset.turns)):
        cells = case.inputs if name in case.inputs else case.hidden
        try:
            if name == dataset.turns:
                cells[name] = _turns(cells[name])
            elif cell := cells[name]:
                listed = cell if isinstance(cell, list) else [cell]
                images = [data_uri(image_path(each, dataset, folder), folder) for each in listed]
                cells[name] = images if isinstance(cell, list) else images[0]
        except InvalidInput as error:
            raise InvalidInput(f"{place}, column {name!r}: {error}") from None
    if dataset.images:
        case.key = digest(case.key, case.inputs)


def _turns(cell: Any) -> list[str]:
    if isinstance(cell, str) and not cell.lstrip().startswith("["):
        return [cell] if cell.strip() else []
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(cell if isinstance(cell, str) else _encode(cell or []), type=list[str])
    raise InvalidInput('turns must be a JSON list of texts, such as ["Hello", "And then?"].')


def _majority(cases: list[Case], dataset: Dataset) -> Any:
    """A tie goes to the first in the seeded order."""
    if (column := dataset.expected) is None:
        return None
    counts = Counter(_encode(answer) for case in cases if (answer := case.hidden[column]) not in (None, ""))
    return msgspec.json.decode(counts.most_common(1)[0][0]) if counts else None
