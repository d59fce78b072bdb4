"""A person's labels for a random sample of one Trial's outputs."""

import codecs
import itertools
import os
import threading
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from bakeoff_core import kubeyaml, wording
from bakeoff_core.digests import digest
from bakeoff_core.errors import InvalidInput, suggest
from bakeoff_core.queries import protocol
from bakeoff_core.queries.protocol import Describe, Filter, Reader, ReadSample, Row
from bakeoff_core.queries.references import reference_to
from bakeoff_core.records.evidence import Output
from bakeoff_core.spec import Experiment, ExperimentSpec, Judge, JudgeSpec
from bakeoff_core.spec.base import Metadata
from bakeoff_core.spec.dataset import TableSource
from bakeoff_core.spec.judge import Question, questions_asked
from bakeoff_core.spec.manifests import Bundle, load_bundle
from bakeoff_core.spec.metrics import Metric
from bakeoff_core.textfiles import MIB, read_bytes
from bakeoff_llm.faults import Unavailable, VariantError
from bakeoff_runners.checks.kinds.verdicts import VerdictCheck
from bakeoff_runners.checks.selection import NothingExtracted
from bakeoff_runners.datasets import read_table
from bakeoff_runners.judges.labels import label_row, parse_label, read_labels
from bakeoff_runners.judges.prompts import Answer, Exhibit
from bakeoff_runners.templates import Template
from bakeoff_views.report import cases

DEFAULT_FILE = "labels.jsonl"
_MOST_SKIPS = 1000  # In a row. Past that, the labels not yet met are of cases that have left the dataset.
_MOST_FOLDERS = 2000
_OTHER_SIDE = {"output": "other", "other": "output"}


@dataclass(frozen=True)
class Topic:
    """One question of a Judge, and a metric that asks it."""

    experiment: Experiment
    metric: Metric
    judge: Judge
    question: Question
    folder: Path  # The Judge's.
    default_file: str = DEFAULT_FILE

    @property
    def is_inline(self) -> bool:
        """Whether the Judge is written in the metric. `judge` is then the resource that would stand for it."""
        return bool(self.metric.check.models)

    @property
    def declared_file(self) -> Path | None:
        calibration = self.judge.spec.calibration
        return self.folder / calibration.labels.path if calibration and calibration.labels.path else None

    @property
    def file(self) -> Path:
        return self.declared_file or self.folder / self.default_file

    def apart_from_others(self) -> "Topic":
        """A row does not name its Judge, so two Judges in a folder may not add to one file by default."""
        shared, own = self.folder / DEFAULT_FILE, f"labels-{self.judge.name}.jsonl"
        if self.declared_file:
            return self
        others = [
            replace(self, judge=judge).declared_file
            for bundle in _bundles_in(self.folder, ["Judge"])
            for judge, _ in bundle.judges.values()
            if judge.name != self.judge.name
        ]
        is_apart = (self.folder / own).exists() or shared in others or (None in others and not shared.exists())
        return replace(self, default_file=own) if is_apart else self


def _topics(bundle: Bundle) -> list[Topic]:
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
    return topics


def topics_of(reader: Reader, run: str, files: Sequence[Path] = ()) -> list[Topic]:
    """What a stored run's metrics asked. Labels go beside each manifest, in `files` or else under this folder."""
    stored, name = reader.ask(protocol.ReadDefinition(run)), reader.ask(Describe(run)).run.name
    experiment = Experiment(metadata=Metadata(name=name), spec=ExperimentSpec.model_validate(stored.spec))
    bundle = Bundle([(experiment, Path())])
    for judge, spec in stored.judges.items():
        bundle.judges[judge] = Judge(metadata=Metadata(name=judge), spec=JudgeSpec.model_validate(spec)), Path()
    if not (topics := _topics(bundle)):
        return []
    written = [load_bundle(files)] if files else list(_bundles_here({name, *stored.judges}))
    return [_placed(topic, written) for topic in topics]


def _bundles_here(names: Collection[str]) -> Iterator[Bundle]:
    """Of each manifest under this folder that has one of these names in it."""
    for folder, inner, _ in itertools.islice(os.walk("."), _MOST_FOLDERS):
        is_installed = Path(folder, "pyvenv.cfg").exists()
        inner[:] = sorted(each for each in inner if not (is_installed or each.startswith((".", "node_modules"))))
        yield from _bundles_in(Path(folder), names)


def _bundles_in(folder: Path, words: Collection[str]) -> Iterator[Bundle]:
    for path in sorted(folder.glob("*.[yY]*")):
        if path.suffix.lower() in (".yaml", ".yml"):
            with suppress(InvalidInput):
                text = read_bytes(path, kubeyaml.MAX_SIZE)
                if b"bakeoff.dev" in text and any(word.encode() in text for word in words):
                    yield load_bundle([path])


def _placed(topic: Topic, written: Sequence[Bundle]) -> Topic:
    """With the folder of its manifest, and the labels that the manifest names now."""
    judge, name = topic.judge, topic.experiment.name
    homes = [path for each in written for experiment, path in each.experiments if experiment.name == name]
    found = [(judge, path) for path in homes]
    if not topic.is_inline:
        found = [each.judges[judge.name] for each in written if judge.name in each.judges]
        found = [each for each in found if each[1].parent in {path.parent for path in homes}] or found
    calibration, places = None, [replace(topic, judge=each, folder=path.parent) for each, path in found]
    if len({each.file for each in places}) > 1:
        paths = wording.some([str(path) for _, path in found])
        raise InvalidInput(f"Labels for {judge.name} could go beside {paths}. Name the manifests: bakeoff ui FILE.")
    if places:
        topic, calibration = places[0].apart_from_others(), places[0].judge.spec.calibration
    else:  # A labels.jsonl here may be another Judge's.
        topic = replace(topic, default_file=f"labels-{judge.name}.jsonl")
    return replace(
        topic, judge=judge.model_copy(update={"spec": judge.spec.model_copy(update={"calibration": calibration})})
    )


def choose_topic(bundle: Bundle, judge: str | None, question: str | None, run: str | None = None) -> Topic:
    if not (topics := _topics(bundle)):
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
    return topics[0].apart_from_others()


class Choice(NamedTuple):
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
    def choices(self) -> list[Choice]:
        question = self.topic.question
        if question.pairwise:
            return [Choice("a", "A", "A is better"), Choice("b", "B", "B is better"), Choice("t", "tie", "Tie")]
        if not (levels := question.levels):
            yes, no = ("All claims", "None, or no claim") if question.counts_claims else ("Yes", "No")
            return [Choice("y", "yes", yes), Choice("n", "no", no)]
        keys = levels if any(level.strip().isdigit() for level in levels) else map(str, range(1, len(levels) + 1))
        return [Choice(key if len(key) == 1 else "", level, level) for key, level in zip(keys, levels, strict=True)]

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


def disputes(reader: Reader, topic: Topic, run: str, offset: int = 0) -> protocol.Disputes:
    """Where the run's Judge and people disagree, by the labels in the file and those that it was calibrated with."""
    file, question = topic.file, topic.question.name
    rows = read_table(TableSource(path=file.name), file.parent) if file.exists() and file.stat().st_size else []
    rows = [row for row in rows if row.get("question") == question and row.get("trial")]
    labels = [each.sampled for each in read_labels(topic.judge.spec, rows) if each.sampled] if rows else []
    return reader.ask(protocol.ReadDisputes(run, topic.metric.name, labels, offset))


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
