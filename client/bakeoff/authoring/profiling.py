"""What a dataset holds: each column's type and likely role, and the rows that would mislead."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, Literal

from msgspec import Struct

from bakeoff_core.errors import InvalidInput, suggest
from bakeoff_core.wording import NOTHING, count, some
from bakeoff_runners.datasets.derived import structured
from bakeoff_runners.datasets.formats import LocatedRows
from bakeoff_runners.datasets.names import answer_rank, is_id, tells_answer
from bakeoff_runners.text.texts import folded
from bakeoff_runners.text.values import as_text, is_blank, quoted
from bakeoff_views.report.blocks import Block, Bullets, Heading, Paragraph, Table

Kind = Literal["empty", "image", "messages", "object", "list", "number", "label", "text"]
Role = Literal["id", "expected", "hidden", "input"]

MOST_LABELS = 200
_SHOWN = 10
_TYPED_FROM = 2000  # Cells, spread over the column.
_NUMBER = re.compile(r"[-+]?[$€£]?(?!0\d)(\d{1,3}(,\d{3})+|\d+|(?=\.\d))(\.\d+)?([eE][-+]?\d+)?%?")
_IMAGE = re.compile(r"data:image/.*|[^?\n]*\.(png|jpe?g|webp|gif|bmp|tiff?)(\?\S*)?", re.IGNORECASE)


class Column(Struct):
    name: str
    kind: Kind
    role: Role
    empty: int
    distinct: int
    length: int  # The mean, in characters.
    example: str
    labels: dict[str, int] = {}  # Commonest first.


class Profile(Struct):
    source: str
    rows: int
    columns: list[Column]
    duplicates: list[list[int]]  # Each a set of rows with the same inputs, by their lines.
    conflicts: list[list[int]]  # Those among them whose answers differ.
    spellings: list[list[str]]  # Labels that differ only in case or spacing.
    malformed: list[str]
    unit: str = "row"

    def having(self, role: Role) -> list[Column]:
        return [column for column in self.columns if column.role == role]


def profile(
    table: LocatedRows, expected: str | None = None, shown: Collection[str] = (), malformed: Sequence[str] = ()
) -> Profile:
    """`shown` are the columns that a prompt names, which cannot be the answers."""
    if not (names := table.columns()):
        raise InvalidInput("\n".join([*malformed, f"{table.source} has no rows. Add at least one, under a header."]))
    if expected is not None and expected not in names:
        raise InvalidInput(f"--expected: {table.source} has no column {expected!r}. {suggest(expected, names)}")
    columns = [_column(name, [row.get(name) for row in table.rows]) for name in names]
    unique = (each for each in columns if each.distinct == len(table.rows) and each.name != expected)
    ids = [each for each in unique if is_id(each.name)]
    if ids and len(columns) > 1:
        ids[0].role = "id"
    others = [each for each in columns if each.role == "input"]
    answers = next((each for each in columns if each.name == expected), None) or _answers(others, shown)
    if answers:
        answers.role = "expected"
        # Of two columns, the other is the only input.
        suspects = [each for each in others if each is not answers and each.name not in shown and len(others) > 2]
        for each in suspects:
            if _gives_away(each.name, answers.name, table):
                each.role = "hidden"
    inputs = [each.name for each in columns if each.role == "input"]
    alike = defaultdict(list)
    for index, row in enumerate(table.rows):
        alike[tuple(as_text(row.get(name)) for name in inputs)].append(index)
    repeated = [indices for indices in alike.values() if len(indices) > 1]

    def conflict(indices: list[int]) -> bool:
        return answers is not None and len({folded(as_text(table.rows[at].get(answers.name))) for at in indices}) > 1

    spellings = defaultdict(list)
    for label in answers.labels if answers else ():
        spellings[folded(label)].append(label)
    return Profile(
        table.source,
        len(table.rows),
        columns,
        duplicates=[[table.numbers[at] for at in indices] for indices in repeated],
        conflicts=[[table.numbers[at] for at in indices] for indices in repeated if conflict(indices)],
        spellings=[each for each in spellings.values() if len(each) > 1],
        malformed=list(malformed),
        unit=table.unit,
    )


def named_answers(columns: Iterable[str]) -> str | None:
    """The column whose name says most clearly that it holds the answers."""
    ranked = [(rank, place, name) for place, name in enumerate(columns) if (rank := answer_rank(name))]
    return min(ranked)[2] if ranked else None


def _answers(columns: Sequence[Column], shown: Collection[str]) -> Column | None:
    free = [each for each in columns if each.name not in shown and each.kind not in ("empty", "image", "messages")]
    if len(columns) < 2:
        return None
    if named := named_answers(each.name for each in free):
        return next(each for each in free if each.name == named)
    # With no telling name, only the one column that a prompt leaves, or a last column of labels, is a fair guess.
    if shown:
        return free[0] if len(free) == 1 else None
    return columns[-1] if [each.kind == "label" for each in columns] == [False, True] else None


def _gives_away(name: str, answers: str, table: LocatedRows) -> bool:
    # Data for fine-tuning often has a column that joins the question and its answer.
    pairs = ((as_text(row.get(name)), row[answers]) for row in table.rows if not is_blank(row.get(answers)))
    ends_with_it = sum(text.rstrip().endswith(as_text(answer).strip()) for text, answer in pairs)
    return tells_answer(name) or ends_with_it > 0.9 * len(table.rows)


def _column(name: str, cells: list[Any]) -> Column:
    filled = [cell for cell in cells if not is_blank(cell)]
    counts = Counter(map(as_text, filled))
    kind = _kind(filled[:: len(filled) // _TYPED_FROM + 1], counts)
    return Column(
        name,
        kind,
        "input",
        empty=len(cells) - len(filled),
        distinct=len(counts),
        length=round(sum(len(text) * times for text, times in counts.items()) / max(len(filled), 1)),
        example=next(iter(counts), "")[:200],
        labels=dict(counts.most_common()) if kind == "label" else {},
    )


def _kind(cells: list[Any], counts: Counter[str]) -> Kind:
    if not cells:
        return "empty"
    values = list(map(structured, cells))
    if all(isinstance(value, dict) for value in values):
        return "object"
    if all(isinstance(value, list) for value in values):
        items = [item for value in values for item in value]
        return "messages" if items and all(isinstance(each, dict) and "role" in each for each in items) else "list"
    texts = [as_text(cell).strip() for cell in cells]
    if all(map(_IMAGE.fullmatch, texts)):
        return "image"
    distinct, size = len({text.strip().casefold() for text in counts}), counts.total()
    if all(map(_NUMBER.fullmatch, texts)):
        return "label" if distinct <= min(10, size / 3) and all(map(str.isdigit, texts)) else "number"
    if not any(char.isalnum() for text in texts for char in text) and any(" " in text for text in texts):
        return "text"  # Sequences of symbols, such as closing brackets.
    words = max(len(text.split()) for text in texts)
    # A small sample of many classes repeats few of them, but then they are written as codes, such as card_arrival.
    repeats = distinct <= size / 2 or (words == 1 and (distinct < size or size < 4))
    return "label" if repeats and distinct <= MOST_LABELS and words <= 6 and max(map(len, texts)) <= 80 else "text"


def warnings(found: Profile) -> Iterator[str]:
    def places(sets: list[list[int]]) -> str:
        listed = "; ".join(some(list(map(str, each)), 5) for each in sets[:5])
        return f"{found.unit}s {listed}{'; ...' if len(sets) > 5 else ''}"

    yield from found.malformed
    if found.duplicates:
        copies = sum(len(each) - 1 for each in found.duplicates)
        yield f"{count(copies, 'duplicate row')}: the inputs are the same on {places(found.duplicates)}."
    if found.conflicts:
        yield f"The same inputs have different answers on {places(found.conflicts)}. No variant can get all right."
    for each in found.spellings[:_SHOWN]:
        yield f"{some(list(map(repr, each)))} are one label, spelt in different ways."
    for column in found.having("expected"):
        if column.empty:
            yield f"{column.name!r} is empty in {count(column.empty, 'row')}, which cannot be checked against it."
        if column.labels and (share := max(column.labels.values()) / (found.rows - column.empty)) >= 0.7:
            yield f"The labels are unbalanced: always answering {next(iter(column.labels))!r} scores {share:.2f}."


def blocks(found: Profile) -> Iterator[Block]:
    yield Heading(f"{found.source}: {count(found.rows, 'row')}, {count(len(found.columns), 'column')}", 1)
    rows = [
        [c.name, c.kind, c.role, f"{c.empty:,}" if c.empty else NOTHING, f"{c.distinct:,}", quoted(c.example, 40)]
        for c in found.columns
    ]
    yield Table(["column", "type", "role", "empty", "distinct", "example"], rows, prose=(0, 1, 2, 5))
    for column in found.having("expected"):
        if labels := list(column.labels.items()):
            shares = [[label, f"{size:,}", f"{size / found.rows:.0%}"] for label, size in labels[:_SHOWN]]
            yield Table([column.name, "rows", "share"], shares)
        if rest := labels[_SHOWN:]:
            rarest = count(rest[-1][1], "row")
            yield Paragraph(f"And {count(len(rest), 'more label')}, the rarest with {rarest}.", "quiet")
    if not found.having("expected"):
        yield Paragraph("No column looks like the right answers. If one is, name it with --expected.", "quiet")
    if said := list(warnings(found)):
        yield Bullets(said)
    else:
        yield Paragraph("No duplicate or malformed row.", "good")
