"""Which question of which Judge is labelled, and the file that its labels go to."""

import itertools
import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from operator import attrgetter
from pathlib import Path

from bakeoff_core import kubeyaml, wording
from bakeoff_core.errors import InvalidInput, suggest
from bakeoff_core.queries import protocol
from bakeoff_core.queries.protocol import Describe, Reader
from bakeoff_core.spec import Experiment, ExperimentSpec, Judge, JudgeSpec
from bakeoff_core.spec.base import Metadata
from bakeoff_core.spec.dataset import TableSource
from bakeoff_core.spec.judge import Question, questions_asked
from bakeoff_core.spec.manifests import Bundle, load_bundle
from bakeoff_core.spec.metrics import Metric
from bakeoff_core.textfiles import read_bytes
from bakeoff_runners.datasets import read_table
from bakeoff_runners.judges.labels import read_labels

DEFAULT_FILE = "labels.jsonl"
_MOST_FOLDERS = 2000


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


def read_disputes(reader: Reader, topic: Topic, run: str, offset: int = 0) -> protocol.Disputes:
    """Where the run's Judge and people disagree, by the labels in the file and those that it was calibrated with."""
    file, question = topic.file, topic.question.name
    rows = read_table(TableSource(path=file.name), file.parent) if file.exists() and file.stat().st_size else []
    rows = [row for row in rows if row.get("question") == question and row.get("trial")]
    labels = [each.sampled for each in read_labels(topic.judge.spec, rows) if each.sampled] if rows else []
    return reader.ask(protocol.ReadDisputes(run, topic.metric.name, labels, offset))
