"""A person's labels for a random sample of one Trial's outputs."""

import codecs
import os
from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path

import msgspec

from bakeoff_core.digests import digest
from bakeoff_core.errors import InvalidInput, suggest
from bakeoff_core.queries.protocol import Describe, Filter, Reader, ReadSample, Row
from bakeoff_core.queries.references import reference_to
from bakeoff_core.spec import Experiment, Judge
from bakeoff_core.spec.base import Metadata
from bakeoff_core.spec.judge import Question, questions_asked
from bakeoff_core.spec.manifests import Bundle
from bakeoff_core.spec.metrics import Metric
from bakeoff_core.textfiles import MIB, read_bytes
from bakeoff_llm.faults import Unavailable
from bakeoff_runners.checks.kinds.verdicts import VerdictCheck
from bakeoff_runners.checks.selection import NothingExtracted
from bakeoff_runners.judges.labels import label_row
from bakeoff_runners.judges.prompts import Exhibit

DEFAULT_FILE = "labels.jsonl"
_MOST_SKIPS = 1000  # In a row. Past that, the labels not yet met are of cases that have left the dataset.


@dataclass(frozen=True)
class Topic:
    """One question of a Judge, and a metric that asks it."""

    experiment: Experiment
    metric: Metric
    judge: Judge
    question: Question
    folder: Path  # The Judge's.

    @property
    def is_inline(self) -> bool:
        """Whether the Judge is written in the metric. `judge` is then the resource that would stand for it."""
        return bool(self.metric.check.models)

    @property
    def declared_file(self) -> Path | None:
        calibration = self.judge.spec.calibration
        return self.folder / calibration.labels.path if calibration and calibration.labels.path else None


def choose_topic(bundle: Bundle, judge: str | None, question: str | None, run: str | None = None) -> Topic:
    topics = []
    for experiment, manifest in bundle.experiments:
        for metric in experiment.spec.metrics:
            if metric.judge and metric.judge.name is None:
                asked = questions_asked([metric], {})[metric.name]
                name = metric.name.lower().replace("_", "-").rstrip("-")
                inline = Judge(metadata=Metadata(name=name), spec=asked.judge)
                topics.append(Topic(experiment, metric, inline, asked.question, manifest.parent))
            elif metric.judge and metric.judge.name in bundle.judges:
                found, path = bundle.judges[metric.judge.name]
                asked = questions_asked([metric], {found.name: found.spec})[metric.name]
                topics.append(Topic(experiment, metric, found, asked.question, path.parent))
    if not topics:
        raise InvalidInput("Give the manifests of an Experiment and of a Judge that one of its metrics names.")
    name = (run or "").partition("@")[0]
    topics = [topic for topic in topics if topic.experiment.name == name] or topics
    for option, wanted, name_of in (
        ("--judge", judge, attrgetter("judge.name")),
        ("--question", question, attrgetter("question.name")),
        ("--run", None, attrgetter("experiment.name")),
    ):
        names = list(dict.fromkeys(map(name_of, topics)))
        if wanted is not None and wanted not in names:
            raise InvalidInput(f"{option}: no metric uses {wanted!r}. {suggest(wanted, names)}")
        if wanted is None and len(names) > 1:
            raise InvalidInput(f"Choose with {option}: {', '.join(names)}.")
        topics = [topic for topic in topics if wanted in (None, name_of(topic))]
    return topics[0]


class _Earlier(msgspec.Struct):
    question: object = None
    trial: object = None
    case: object = None
    output: object = None
    other: object = None


class Session:
    """The sample's order is fixed, so a later session meets the same outputs and passes over those with a label."""

    def __init__(self, reader: Reader, topic: Topic, run: str | None, variant: str | None, path: Path | None) -> None:
        self.topic, self._reader = topic, reader
        self.path = path or topic.declared_file or topic.folder / DEFAULT_FILE
        if self.path.suffix != ".jsonl":
            raise InvalidInput(f"Labels are added to a .jsonl file, which {self.path} is not. Name one with --to.")
        outline = reader.ask(Describe(run or topic.experiment.name))
        self.run = reference_to(outline.run)
        if outline.run.phase != "Succeeded":
            raise InvalidInput(
                f"{self.run} did not finish, so its outputs are no fair sample. Name another with --run."
            )
        self.expected = topic.metric.expected or outline.expected
        self._query = ReadSample(self.run, topic.metric.name, Filter(variant), topic.question.pairwise)
        first = reader.ask(msgspec.structs.replace(self._query, limit=1))
        self.trial, self.size = first.trials[0], first.total
        if not self.size:
            raise InvalidInput(f"{self.trial} has no output that {topic.metric.name} applies to. Try --variant.")
        self._earlier = _read_earlier(self.path, topic.question.name, self.trial)
        self.path.touch()  # A file that cannot be written is found out before anyone answers.
        self.labelled = sum(map(self._has_label, self._met()))

    def unlabelled(self) -> Iterator[Row]:
        """First the outputs that changed since their label, then new ones, and last those that were skipped."""
        met = self._met()
        yield from (row for row in met if row.case.id in self._earlier and not self._has_label(row))
        yield from self._rows(len(met))
        yield from (row for row in met if row.case.id not in self._earlier)

    def _rows(self, offset: int) -> Iterator[Row]:
        while rows := self._reader.ask(msgspec.structs.replace(self._query, offset=offset)).rows:
            offset += len(rows)
            yield from rows

    def _met(self) -> list[Row]:
        """The sample, as far as earlier sessions went."""
        met: list[Row] = []
        unseen, end = set(self._earlier), 0
        for row in self._rows(0) if unseen else ():
            met.append(row)
            if row.case.id in unseen:
                unseen.remove(row.case.id)
                end = len(met)
            if not unseen or len(met) > end + _MOST_SKIPS:
                break
        return met[:end]

    def _has_label(self, row: Row) -> bool:
        texts = digest(row.output and row.output.whole, row.baseline and row.baseline.whole)
        return texts in self._earlier.get(row.case.id, ())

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

    def record(self, row: Row, label: str) -> None:
        """It is on disk when this returns."""
        assert row.output
        expected = row.case.columns.get(self.expected or "")
        labelled = label_row(self.topic.judge.spec, self.topic.question, label, row, expected, self.judged(row))
        with self.path.open("a+b") as file:
            file.seek(max(file.tell() - 1, 0))
            line_is_open = file.read(1) not in (b"", b"\n")
            file.write(b"\n" * line_is_open + msgspec.json.encode(labelled) + b"\n")
            file.flush()
            os.fsync(file.fileno())
        self.labelled += 1


def _read_earlier(path: Path, question: str, trial: str) -> dict[str, set[str]]:
    """By case: a digest of each output that has a label."""
    lines = read_bytes(path, 1024 * MIB).removeprefix(codecs.BOM_UTF8).splitlines() if path.exists() else []
    found: dict[str, set[str]] = {}
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                row = msgspec.json.decode(line, type=_Earlier)
            except (ValueError, msgspec.DecodeError):
                raise InvalidInput(
                    f"{path}, line {number}: this is not a JSON object in UTF-8, so no label can be added. Mend it."
                ) from None
            if (row.question, row.trial) == (question, trial):
                found.setdefault(str(row.case), set()).add(digest(row.output, row.other))
    return found
