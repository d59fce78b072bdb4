"""`bakeoff plan`: from a prompt and a dataset to an Experiment with the checks that the data calls for."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bakeoff.authoring import advice, models, profiling, prompts, reading, writing
from bakeoff.authoring.answers import AnswerKey, Commented
from bakeoff.authoring.shapes import shape_of
from bakeoff.authoring.writing import block, flow, slug
from bakeoff_core.errors import InvalidInput
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.dataset import TableSource
from bakeoff_core.spec.metrics import RESERVED
from bakeoff_core.spec.variants import ModelSettings
from bakeoff_core.wording import some
from bakeoff_runners.datasets import derived, names
from bakeoff_runners.text.texts import caseless, folded

_QUEUEING = "  limits: {concurrency: 4} # A small server queues the rest, which counts as latency. Raise it for more."
_FIRST_SAMPLE = 200
_TOKENS_FOR_A_LABEL = 1024


@dataclass(frozen=True)
class PlanRequest:
    prompt: str  # Its text, or its file.
    data: TableSource
    folder: Path  # Where the manifest will lie.
    model: ModelSettings | None = None
    expected: str | None = None
    checks: Path | None = None
    name: str | None = None
    ask_model: bool = True


class Drafter:
    def __init__(self, request: PlanRequest) -> None:
        self.request, self.model = request, models.steady(request.model or models.FALLBACK)
        self.prompt = prompts.DraftPrompt(request.prompt)
        self.source, table, self.notes, _ = reading.read(request.data, self._is_named)
        request.folder.mkdir(parents=True, exist_ok=True)  # The draft's paths are tried from there.
        self.rows = table.rows
        self.name = slug(request.name or Path(table.source.removesuffix(".gz")).stem, "experiment")
        columns = table.columns()
        unnamed = [name for name in columns if not prompts.has_field(self.prompt.typed, name)]
        expected = request.expected or (profiling.named_answers(unnamed) if len(columns) > 1 else None)
        self.shape = shape_of(table, expected, self.prompt.typed)
        self.notes += self.shape.notes
        derived.add_columns(table, self.shape.derive)
        self.prompt.fit(table.columns(), self.shape.options)
        if request.expected in self.prompt.shown:
            raise InvalidInput(f"The prompt shows {request.expected!r}, the right answers. Take it out of the prompt.")
        options = self.shape.options
        is_known = request.expected or options or self.shape.derive
        inputs = {*self.prompt.shown, *(options.columns if options else ())}
        self.profile = profiling.profile(table, self.shape.expected if is_known else None, inputs)
        self.answers = next(iter(self.profile.having("expected")), None)
        if self.answers and self.shape.is_worked and "".join(self.answers.labels).isdigit():
            self.answers.kind, self.answers.labels = "number", {}
        self.key = AnswerKey(self.answers, self.rows, self.prompt) if self.answers else None
        self.labels = self.key.labels() if self.key else []

    def _is_named(self, column: str) -> bool:
        return column == self.request.expected or prompts.has_field(self.prompt.typed, column)

    def draft(self) -> tuple[str, list[str]]:
        """A manifest that has passed every check that `run` makes before its first call, and notes on it."""
        file = self._relative(self.prompt.file) if self.prompt.file else None
        chat = self.prompt.chat(self.profile.having("input"), self.rows, file)
        self.notes += self.prompt.notes
        metrics = list(self._metrics())
        questions, functions = self._advice(judged=not any(metric.get("weight", 1) for metric, _ in metrics))
        for function in functions:
            name = slug(function.partition(":")[2], "check", _names(metrics))
            metrics.append(({"name": name, "python": {"function": function}}, "Your own check."))
        asked = {}
        for question, ask in questions.items():
            name = slug(question, "question", _names(metrics))
            asked[name] = ask
            metric = {"name": name, "judge": {"name": self.name}} | self._when(question == "correct")
            if self.answers and question != "correct":
                metrics.append((metric | {"weight": 0}, "Only reported, so that a wrong answer scores 0."))
            else:
                metrics.append((metric, ""))
        lines = [
            writing.opening("Experiment", self.name),
            "  dataset:",
            *self._dataset(),
            *self._contestants(chat),
            *(_item(*anchor) for anchor in self._anchors(bool(asked))),
            "  metrics: # `bakeoff metrics` lists every check.",
            *(_item(*metric) for metric in metrics),
            *([_QUEUEING] if self.model.get("baseUrl") or self.model["model"].startswith("ollama") else ()),
            *(self._judge(asked) if asked else ()),
        ]
        manifest = "\n".join(lines) + "\n"
        writing.check(manifest, self.request.folder)
        return manifest, [*self.notes, *self._remarks()]

    def _relative(self, path: Path | str) -> str:
        return Path(os.path.relpath(path, self.request.folder)).as_posix()

    def _dataset(self) -> Iterator[str]:
        found, source = self.profile, self.source.written()
        if self.source.path:
            source["path"] = self._relative(self.source.path)
        yield from (f"    {name}: {flow(value)}" for name, value in source.items())
        if self.shape.derive:
            yield "    derive: # Computed from each row, as Jinja expressions."
            yield from (f"      {flow(name)}: {flow(value)}" for name, value in self.shape.derive.items())
        for column in found.having("id"):
            yield f"    id: {flow(column.name)}"
        if self.answers:
            yield f"    expected: {flow(self.answers.name)} # The right answers, which no variant sees."
        if hidden := [each.name for each in found.having("hidden")]:
            yield f"    hidden: {flow(hidden)} # These may give the answer away."
        if images := [each.name for each in found.columns if each.kind == "image" and each.name in self.prompt.shown]:
            yield f"    images: {flow(images)} # Paths start at this file's folder, or at the data file's."
        if found.rows > _FIRST_SAMPLE:
            yield f"    limit: {_FIRST_SAMPLE} # A seeded sample. Delete this line to use all {found.rows:,} rows."

    def _contestants(self, chat: Json) -> Iterator[str]:
        """A model cannot guess how labels are spelt, so a prompt that does not name them gets a rival that does."""
        yield "  defaults:"
        model = self.model
        if self.labels and not models.may_think_first(model["model"]):
            model = model | {"maxTokens": _TOKENS_FOR_A_LABEL}  # A small model can ramble on for minutes.
            yield "    # maxTokens has room to explain a label. Delete it for a model that reasons at length."
        are_letters = all(len(label.strip("()")) == 1 and not label.isdigit() for label in self.labels)
        are_named = all(folded(label) in caseless(self.prompt.text) for label in self.labels)
        if self.shape.options or are_letters or are_named:
            yield f"    chat: {flow(model)}"
            yield "  variants:"
            yield "    - name: current # The baseline. Edit its prompt and run again, or copy it to try another too."
            yield block({"chat": chat}, 6)
            return
        self.notes.append("The prompt does not name every label, so a second variant, with-labels, lists them.")
        yield "    chat: # Edit the prompt and run again, or give a variant a `prompt` of its own."
        yield block(model | chat, 6)
        yield "  variants:"
        yield _item({"name": "current", "chat": {}}, "The baseline: your prompt as it is.")
        yield "    - name: with-labels"
        listed = writing.literal(", ".join(self.labels))
        system = f"{chat.get('system', '')}\nAnswer with one of these labels, and nothing else: {listed}"
        yield block({"chat": {"system": system.lstrip()}}, 6)

    def _when(self, compares: bool = True) -> Json:
        return {"when": self.answers.name} if compares and self.answers and self.answers.empty else {}

    def _metrics(self) -> Iterator[Commented]:
        if self.key:
            for metric, why in self.key.metrics():
                yield metric | self._when("allowed" not in metric and "json" not in metric), why
        elif re.search(r"\bjson\b", self.prompt.text, re.IGNORECASE):
            yield {"name": "is-json", "json": {}, "weight": 0}, "The prompt asks for JSON."

    def _advice(self, judged: bool) -> tuple[dict[str, str], list[str]]:
        request = self.request
        checks = advice.own_checks(request.checks, request.folder) if request.checks else {}
        ruled = chosen = advice.by_rule(self.answers is not None, checks)
        if request.ask_model and request.model and (judged or checks):
            settings = ModelSettings.model_validate(self.model)
            chosen = advice.by_model(settings, self.prompt.text, self.rows, checks) or advice.Advice({}, ruled.checks)
            if judged and chosen.questions:
                self.notes.append(f"{settings.model} drafted the Judge's questions. Read them before you trust them.")
            elif judged:
                self.notes.append(f"{settings.model} wrote no usable question, so the Judge has general ones.")
            if left := [name for name in checks if name not in chosen.checks]:
                self.notes.append(f"{settings.model} left out these checks: {some(left, 10)}. --no-llm takes all.")
        correct = {name: ask + self._also_right() for name, ask in ruled.questions.items() if name == "correct"}
        questions = (chosen.questions or ruled.questions) | correct
        return questions if judged else {}, chosen.checks

    def _also_right(self) -> str:
        hidden = [each.name for each in self.profile.having("hidden")]
        columns = [name for name in hidden if "correct" in names.words(name).split("_")]
        return "".join(f" These are right too: {writing.field(name)}" for name in columns)

    def _anchors(self, judged: bool) -> Iterator[Commented]:
        if self.answers and not judged:
            yield {"name": "majority", "anchor": "majority"}, "Always the commonest answer. A prompt should beat it."
        else:
            yield {"name": "bare", "anchor": "zeroShot"}, "The model with no instructions. A prompt should beat it."
        if self.answers and judged and not self.answers.empty:
            yield {"name": "oracle", "anchor": "oracle"}, "The right answers. If they score low, mend the Judge."

    def _judge(self, questions: dict[str, str]) -> Iterator[str]:
        yield "---"
        yield writing.opening("Judge", self.name)
        yield "  # A stronger model than the contestants' judges best. `bakeoff label` and `calibrate` check it."
        instructions = f"You review outputs for this task:\n\n{self.prompt.text.strip()}"
        yield block(self.model | {"instructions": instructions}, 2)
        yield "  questions: # Yes scores 1, and no 0."
        yield from (_item({"name": name, "ask": ask}, "") for name, ask in questions.items())

    def _remarks(self) -> Iterator[str]:
        answers = self.answers
        if answers is None:
            yield "No column looks like the right answers, so a Judge scores. If one is, name it with --expected."
        elif not self.request.expected:
            yield f"The right answers are taken to be in {answers.name!r}. If not, name their column with --expected."
        if not self.shape.options and self.labels and all(map(str.isdigit, self.labels)):
            yield "The labels are numbers, so a reply in words scores 0. Say in the prompt what each number means."
        if self.request.model is None:
            yield models.FALLBACK_NOTE
        yield from profiling.warnings(self.profile)


def _names(metrics: list[Commented]) -> list[str]:
    """Those that another metric cannot have."""
    return [*RESERVED, *(metric["name"] for metric, _ in metrics)]


def _item(value: Json, why: str) -> str:
    line = f"    - {flow(value)}"
    if why and len(line) + len(why) > 117:
        return f"    # {why}\n{line}"
    return f"{line} # {why}" if why else line
