"""A person's labels for a random sample of one Trial's outputs."""

import codecs
import itertools
import os
import threading
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from bakeoff.labelling.topics import Topic
from bakeoff_core import kubeyaml, wording
from bakeoff_core.digests import digest
from bakeoff_core.errors import InvalidInput
from bakeoff_core.queries.protocol import Describe, Filter, Reader, ReadSample, Row
from bakeoff_core.queries.references import reference_to
from bakeoff_core.records.evidence import Output
from bakeoff_core.spec.judge import Question
from bakeoff_core.textfiles import MIB, read_bytes
from bakeoff_llm.faults import Unavailable, VariantError
from bakeoff_runners.checks.kinds.verdicts import VerdictCheck
from bakeoff_runners.checks.selection import NothingExtracted
from bakeoff_runners.judges.labels import label_row, parse_label
from bakeoff_runners.judges.prompts import Answer, Exhibit
from bakeoff_runners.templates import Template
from bakeoff_views.report import cases

_MOST_SKIPS = 1000  # In a row. Past that, the labels not yet met are of cases that have left the dataset.
_OTHER_SIDE = {"output": "other", "other": "output"}


class LabelChoice(NamedTuple):
    key: str  # On a keyboard. It is empty past the ninth level.
    label: str
    title: str


def hint_for(question: Question) -> str:
    if question.counts_claims:
        return "yes for all claims, no for none, or a share such as 2/3"
    return "A, B or tie" if question.pairwise else ", ".join(question.levels) if question.levels else "yes or no"


class Item(NamedTuple):
    """What the Judge is shown of one output, and no more."""

    case: str
    ask: str
    fields: list[tuple[str, Any]]
    answers: list[tuple[str, Output]]  # Under "output", or "A" and "B".
    has_usage: bool

    def texts(self) -> Iterator[tuple[str, str]]:
        yield from ((name, cases.shown(value, full=True)) for name, value in self.fields)
        for title, output in self.answers:
            side = f" of {title}" if len(self.answers) > 1 else ""
            if output.conversation:
                turns = [said | {"content": wording.as_text(said["content"])} for said in output.conversation]
                yield title, cases.trajectory(turns, full=True)
            else:
                yield title, cases.shown(output.value, full=True)
            if output.trajectory:
                yield f"trajectory{side}", cases.trajectory(output.trajectory, full=True)
            if self.has_usage:
                yield f"usage{side}", wording.as_text(Answer.of(output, None).usage)


def texts_of(row: Row) -> str:
    """A digest of what a label is about."""
    return digest(row.output and row.output.whole, row.baseline and row.baseline.whole)


class Session:
    """The sample's order is fixed, so a later session meets the same outputs and passes over those with a label.

    Any thread may call `next`, `item` and `answer`.
    """

    def __init__(self, reader: Reader, topic: Topic, run: str | None, variant: str | None, path: Path | None) -> None:
        self.topic, self._reader, self.path = topic, reader, path or topic.file
        if self.path.suffix != ".jsonl":
            raise InvalidInput(
                f"Labels are added to a .jsonl file, which {self.path} is not. Name one with `bakeoff label --to`."
            )
        outline = reader.ask(Describe(run or topic.experiment.name))
        self.run, self.number = reference_to(outline.run), outline.run.number
        if outline.run.phase != "Succeeded":
            raise InvalidInput(
                f"{self.run} did not finish, so its outputs are no fair sample. Name another with --run."
            )
        self.expected = topic.metric.expected or outline.expected
        self._query = ReadSample(self.run, topic.metric.name, Filter(variant), topic.question.pairwise)
        first = reader.ask(self._query)
        self.trial, self.size = first.trials[0], first.total
        if not self.size:
            raise InvalidInput(f"{self.trial} has no output that {topic.metric.name} applies to. Try --variant.")
        self._lock = threading.RLock()
        self._rows = first.rows  # As far as the sample has been read.
        self._texts: dict[str, str] = {}  # By case.
        self._earlier: dict[str, dict[str, Any]] = {}  # By case, then by the digest of what was read: its label.
        self._stamp: tuple[int, int] | None = None  # Of the file, when it was last read.
        self._read_file()

    @property
    def labelled(self) -> int:
        return sum(self.label_of(row) is not None for row in self._met())

    @property
    def choices(self) -> list[LabelChoice]:
        question = self.topic.question
        if question.pairwise:
            return [
                LabelChoice("a", "A", "A is better"),
                LabelChoice("b", "B", "B is better"),
                LabelChoice("t", "tie", "Tie"),
            ]
        if not (levels := question.levels):
            yes, no = ("All claims", "None, or no claim") if question.counts_claims else ("Yes", "No")
            return [LabelChoice("y", "yes", yes), LabelChoice("n", "no", no)]
        keys = levels if any(level.strip().isdigit() for level in levels) else map(str, range(1, len(levels) + 1))
        return [
            LabelChoice(key if len(key) == 1 else "", level, level) for key, level in zip(keys, levels, strict=True)
        ]

    def next(self, skipped: Collection[str] = ()) -> Item | None:
        with self._lock:
            self._drop_expired()
            return next((self.shown(row) for row in self.unlabelled() if row.case.id not in skipped), None)

    def item(self, case: str) -> Item:
        return self.shown(self._row(case))

    def answer(self, case: str, typed: str) -> None:
        """Takes the label as an Item has the sides. It is on disk when this returns."""
        row = self._row(case)
        self.record([(row, self.unswapped(row, parse_label(self.topic.question, typed)))])

    def unlabelled(self) -> Iterator[Row]:
        """First the outputs that changed since their label, then new ones, and last those that were skipped."""
        met = self._met()
        yield from (row for row in met if row.case.id in self._earlier and self.label_of(row) is None)
        yield from self.sample(len(met))
        yield from (row for row in met if row.case.id not in self._earlier)

    def sample(self, start: int = 0) -> Iterator[Row]:
        for place in range(start, self.size):
            with self._lock:
                if place >= len(self._rows):
                    self._rows += self._reader.ask(msgspec.structs.replace(self._query, offset=len(self._rows))).rows
            yield from self._rows[place : place + 1]

    def _drop_expired(self) -> None:
        """A server keeps a session for days, and may not show text that the store has deleted."""
        with self._lock:
            if (size := self._reader.ask(msgspec.structs.replace(self._query, limit=1)).total) != self.size:
                self.size, self._rows, self._texts = size, [], {}

    def _row(self, case: str) -> Row:
        self._drop_expired()
        near = itertools.islice(self.sample(), len(self._met()) + _MOST_SKIPS)
        if (row := next((each for each in near if each.case.id == case), None)) is None:
            raise InvalidInput(f"The sample of {self.trial} has not come to a case {case[:80]!r}.")
        return row

    def _met(self) -> list[Row]:
        """The sample, as far as labels go."""
        self._read_file()
        met: list[Row] = []
        unseen, end = set(self._earlier), 0
        for row in self.sample() if unseen else ():
            met.append(row)
            if row.case.id in unseen:
                unseen.remove(row.case.id)
                end = len(met)
            if not unseen or len(met) > end + _MOST_SKIPS:
                break
        return met[:end]

    def _read_file(self) -> None:
        """Someone else may be adding to it."""
        with self._lock:
            stamp = ((status := self.path.stat()).st_size, status.st_mtime_ns) if self.path.exists() else None
            if stamp != self._stamp:
                earlier: dict[str, dict[str, Any]] = {}
                for each in _saved(self.path, self.topic.question):
                    if each.trial == self.trial:
                        earlier.setdefault(str(each.case), {})[digest(each.output, each.other)] = each.label
                self._earlier, self._stamp = earlier, stamp

    def label_of(self, row: Row) -> Any:
        if row.case.id not in self._texts:
            self._texts[row.case.id] = texts_of(row)
        return self._earlier.get(row.case.id, {}).get(self._texts[row.case.id])

    def _is_swapped(self, row: Row) -> bool:
        """People favour a position too, so which answer comes first is drawn for each case."""
        return self.topic.question.pairwise and int(digest(row.case.id, "side"), 16) % 2 == 1

    def unswapped(self, row: Row, label: str) -> str:
        return _OTHER_SIDE.get(label, label) if self._is_swapped(row) else label

    def shown(self, row: Row) -> Item:
        question, sees = self.topic.question, self.topic.judge.spec.sees
        fields = list(row.case.inputs.items()) if "input" in sees else []
        expected = row.case.columns.get(self.expected or "")
        if "expected" in sees and question.sees_expected and expected is not None:
            fields.append(("expected", expected))
        judged = self.judged(row)
        if judged and judged.context is not None and not ("input" in sees and question.context in row.case.inputs):
            fields.append(("context", judged.context))
        outputs = filter(None, [row.baseline, row.output] if self._is_swapped(row) else [row.output, row.baseline])
        answers = []
        for title, output in zip(("A", "B") if question.pairwise else ("output",), outputs, strict=True):
            parts = [
                "conversation",
                *(["trajectory"] * ("trajectory" in sees)),
                *(["usage", "latency"] * ("usage" in sees)),
            ]
            answers.append((title, Output(output.value, **{part: getattr(output, part) for part in parts})))
        try:
            ask = Template(question.wording).render(row.case.columns)
        except VariantError as error:
            raise InvalidInput(
                f"The question {question.name!r} does not fit the cases of {self.run}: {error}"
            ) from None
        return Item(row.case.id, ask, fields, answers, "usage" in sees)

    def judged(self, row: Row) -> Exhibit | None:
        """What the metric shows its Judge, where that is only a part of the output, or has a context."""
        topic = self.topic
        if topic.question.pairwise or not (topic.question.context or topic.metric.extract):
            return None
        assert row.output
        check = VerdictCheck(topic.metric, topic.experiment.spec, {topic.judge.name: topic.judge.spec}, {})
        try:
            subjects, _ = check.selection.subjects(row.case, row.output)
        except (NothingExtracted, Unavailable):
            return None
        return check.exhibit(subjects[0])

    def record(self, labels: Iterable[tuple[Row, str]]) -> None:
        """They are on disk when this returns. With none, it shows that the file can be written."""
        judge, question = self.topic.judge.spec, self.topic.question
        rows = [
            label_row(judge, question, label, row, row.case.columns.get(self.expected or ""), self.judged(row))
            for row, label in labels
        ]
        with self._lock, self.path.open("a+b") as file:
            file.seek(max(file.tell() - 1, 0))
            line_is_open = bool(rows) and file.read(1) not in (b"", b"\n")
            file.write(b"\n" * line_is_open + msgspec.json.Encoder().encode_lines(rows))
            file.flush()
            os.fsync(file.fileno())

    def advice(self) -> str:
        """What to do with the labels next."""
        topic, first = self.topic, ""
        if topic.is_inline:
            first = f"To use them, give the metric `judge: {{name: {topic.judge.name}}}`, and add this to the manifest:"
            first += f"\n{self.resource}\n"
        elif topic.declared_file is None or topic.declared_file.resolve() != self.path.resolve():
            first = f"To use them, give the Judge `calibration: {{labels: {{path: {self.path.name}}}}}`.\n"
        return f"{first}`bakeoff calibrate` then measures the Judge, and the next run corrects its scores."

    @property
    def resource(self) -> str:
        """Only a Judge that is a resource can be calibrated. It reuses the verdicts of the one in the metric."""
        judge, labels = self.topic.judge, {"labels": {"path": self.path.name}}
        head = {"apiVersion": judge.api_version, "kind": judge.kind, "metadata": {"name": judge.name}}
        return f"---\n{kubeyaml.dump(head | {'spec': judge.spec.written() | {'calibration': labels}})}"


class _Saved(msgspec.Struct):
    question: object = None
    label: object = None
    trial: object = None
    case: object = None
    output: object = None
    other: object = None


def _saved(path: Path, question: Question) -> Iterator[_Saved]:
    lines = read_bytes(path, 1024 * MIB).removeprefix(codecs.BOM_UTF8).splitlines() if path.exists() else []
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                row = msgspec.json.decode(line, type=_Saved)
            except (ValueError, msgspec.DecodeError):
                raise InvalidInput(
                    f"{path}, line {number}: this is not a JSON object in UTF-8, so no label can be added. Mend it."
                ) from None
            if row.question == question.name:
                yield row
