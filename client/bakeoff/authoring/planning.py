"""`bakeoff plan`: from a prompt and a dataset to an Experiment with the checks that the data calls for."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from bakeoff.authoring import advice, models, profiling, prompts, writing
from bakeoff.authoring.profiling import Column, Profile
from bakeoff.authoring.writing import block, flow, slug
from bakeoff_core.errors import InvalidInput
from bakeoff_core.report.wording import some
from bakeoff_core.resources.base import Json
from bakeoff_core.resources.metrics import RESERVED
from bakeoff_core.resources.variants import ModelSettings
from bakeoff_runners.datasets.formats import Rows
from bakeoff_runners.datasets.tables import locate_rows
from bakeoff_runners.metrics.values import as_text, caseless, folded, is_blank
from bakeoff_runners.templates import Template, check_template

_QUEUEING = "  limits: {concurrency: 4} # A small server queues the rest, which counts as latency. Raise it for more."
_FIRST_SAMPLE = 200
_SPARE_TOKENS = 4
_SHORT_ANSWER = 40  # Characters. A longer answer can be right in many wordings.
_LAST_NUMBER = r"(-?\d[\d,]*(?:\.\d+)?)\D*$"

Commented = tuple[Json, str]


@dataclass(frozen=True)
class Request:
    prompt: str  # Its text, or its file.
    data: str
    folder: Path  # Where the manifest will lie.
    model: ModelSettings | None = None
    expected: str | None = None
    checks: Path | None = None
    name: str | None = None
    ask_model: bool = True


@dataclass
class Draft:
    manifest: str = ""
    notes: list[str] = field(default_factory=list)


def plan(request: Request) -> Draft:
    """The manifest has passed every check that `run` makes before its first call."""
    table = locate_rows(profiling.source_of(request.data), Path())
    request.folder.mkdir(parents=True, exist_ok=True)  # The draft's paths are tried from there.
    return _Planner(request, table).draft()


class _Planner:
    def __init__(self, request: Request, table: Rows) -> None:
        self.request, self.rows, self.notes = request, table.rows, list[str]()
        self.name = slug(request.name or Path(table.source).stem, "experiment")
        self.model = models.steady(request.model or models.FALLBACK)
        self.typed, self.file = prompts.read_prompt(request.prompt)
        columns = table.columns()
        self.prompt = prompts.as_template(self.typed, columns)
        if columns:
            check_template(self.prompt, "The prompt", columns)
        self.shown = Template(self.prompt).columns
        if request.expected in self.shown:
            raise InvalidInput(f"The prompt shows {request.expected!r}, the right answers. Take it out of the prompt.")
        self.profile: Profile = profiling.profile(table, request.expected, self.shown)
        self.answers = next(iter(self.profile.having("expected")), None)
        rarest_first = reversed(self.answers.labels if self.answers else {})  # The commonest spelling is kept.
        self.labels = sorted({folded(label): label.strip() for label in rarest_first}.values())

    def draft(self) -> Draft:
        chat, metrics = self._chat(), list(self._metrics())
        questions, functions = self._advice(judged=not any(metric.get("weight", 1) for metric, _ in metrics))
        taken = [*RESERVED, *(metric["name"] for metric, _ in metrics)]
        for function in functions:
            taken.append(name := slug(function.partition(":")[2], "check", taken))
            metrics.append(({"name": name, "python": {"function": function}}, "Your own check."))
        asked = {}
        for question, ask in questions.items():
            taken.append(name := slug(question, "question", taken))
            asked[name] = ask
            metrics.append(({"name": name, "judge": {"name": self.name}} | self._when(question == "correct"), ""))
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
        return Draft(manifest, [*self.notes, *self._remarks()])

    def _relative(self, path: Path | str) -> str:
        return Path(os.path.relpath(path, self.request.folder)).as_posix()

    def _chat(self) -> Json:
        inputs = self.profile.having("input")
        history = next((each.name for each in inputs if each.kind == "messages" and each.name not in self.shown), None)
        if self.prompt != self.typed:
            self.notes.append("The prompt's fields are rewritten as {{ column }}.")
        if unfilled := prompts.unfilled(self.prompt):
            self.notes.append(f"No column is named as {some(unfilled)}, so the model is sent that as it is.")
        wanted = [each for each in inputs if each.name != history and each.kind != "empty"]
        if added := [each.name for each in wanted if not self.shown]:
            self.prompt = f"{self.prompt.rstrip()}\n\n{writing.fields(added)}"
            self.notes.append(f"The prompt names no column, so it now ends with {some(added, 10)}.")
        self.shown = Template(self.prompt).columns
        if self.file and self.prompt != self.typed:
            self.notes.append(
                f"The manifest has its own copy of the prompt. Edit that one: {self.file} is no longer read."
            )
        kept = self.file if self.prompt == self.typed else None
        chat = {"promptFile": self._relative(kept)} if kept else {"prompt": self.prompt}
        return chat | ({"history": history} if history else {})

    def _dataset(self) -> Iterator[str]:
        source, found = profiling.source_of(self.request.data), self.profile
        yield f"    url: {flow(source.url)}" if source.url else f"    path: {flow(self._relative(self.request.data))}"
        for column in found.having("id"):
            yield f"    id: {flow(column.name)}"
        if self.answers:
            yield f"    expected: {flow(self.answers.name)} # The right answers, which no variant sees."
        if images := [each.name for each in found.columns if each.kind == "image" and each.name in self.shown]:
            yield f"    images: {flow(images)} # Paths start at this file's folder."
        if found.rows > _FIRST_SAMPLE:
            yield f"    limit: {_FIRST_SAMPLE} # A seeded sample. Delete this line to use all {found.rows:,} rows."

    def _contestants(self, chat: Json) -> Iterator[str]:
        """A model cannot guess how labels are spelt, so a prompt that does not name them gets a rival that does."""
        yield "  defaults:"
        model = self.model
        if self.labels and not models.may_think_first(model["model"]):
            # A longer reply is wrong anyway, and a small model can ramble on for minutes.
            model = model | {"maxTokens": max(len(label.encode()) for label in self.labels) + _SPARE_TOKENS}
            yield "    # maxTokens has room for a label. Delete it for a model that reasons before it answers."
        if all(folded(label) in caseless(self.prompt) for label in self.labels):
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
        yield block({"chat": {"system": f"Answer with one of these labels, and nothing else: {listed}"}}, 6)

    def _when(self, compares: bool = True) -> Json:
        return {"when": self.answers.name} if compares and self.answers and self.answers.empty else {}

    def _metrics(self) -> Iterator[Commented]:
        if self.answers:
            for metric, why in self._comparisons(self.answers):
                yield metric | self._when("allowed" not in metric and "json" not in metric), why
        elif re.search(r"\bjson\b", self.prompt, re.IGNORECASE):
            yield {"name": "is-json", "json": {}, "weight": 0}, "The prompt asks for JSON."

    def _comparisons(self, answers: Column) -> Iterator[Commented]:
        texts = [as_text(cell) for row in self.rows if not is_blank(cell := row.get(answers.name))]
        if answers.kind == "label":
            yield {"name": "accuracy", "exact": {}}, "The reply is the right label, whatever its case."
            yield {"name": "valid", "weight": 0, "allowed": {"values": self.labels}}, "Only reported: it is any label."
        elif answers.kind == "number":
            yield {"name": "accuracy", "number": {"tolerance": 0}}, "The reply's last number is right."
        elif answers.kind == "object":
            yield {"name": "fields", "fields": {}}, "The share of fields that are right. Each is reported too."
            yield {"name": "is-json", "weight": 0, "json": {}}, "Only reported: the reply is JSON and nothing else."
        elif answers.kind == "list":
            listed = {"when": answers.name} if "[]" in texts else {}
            yield {"name": "recall", "recall": {}} | listed, "The share of the expected items that the reply lists."
            yield {"name": "precision", "precision": {}} | listed, "The share of its items that were expected."
        elif texts and all(re.search(r"#### *-?\d[\d,.]*\s*\Z", text) for text in texts):
            extract = {"regex": _LAST_NUMBER, "expected": True}
            yield {"name": "accuracy", "number": {}, "extract": extract}, "The last numbers of both agree."
        elif answers.length <= _SHORT_ANSWER:
            yield {"name": "has-answer", "contains": {}}, "The reply holds the right answer."
            yield {"name": "overlap", "fuzzy": {}}, "And little else."
        else:
            yield {"name": "overlap", "weight": 0, "fuzzy": {}}, "Only reported: words shared with the right answer."

    def _advice(self, judged: bool) -> tuple[dict[str, str], list[str]]:
        request = self.request
        checks = advice.own_checks(request.checks, request.folder) if request.checks else {}
        ruled = chosen = advice.by_rule(self.answers is not None, checks)
        if request.ask_model and request.model and (judged or checks):
            settings = ModelSettings.model_validate(self.model)
            chosen = advice.by_model(settings, self.prompt, self.rows, checks) or advice.Advice({}, ruled.checks)
            if judged and chosen.questions:
                self.notes.append(f"{settings.model} drafted the Judge's questions. Read them before you trust them.")
            elif judged:
                self.notes.append(f"{settings.model} wrote no usable question, so the Judge has general ones.")
            if left := [name for name in checks if name not in chosen.checks]:
                self.notes.append(f"{settings.model} left out these checks: {some(left, 10)}. --no-llm takes all.")
        correct = {name: ask for name, ask in ruled.questions.items() if name == "correct"}
        questions = (chosen.questions or ruled.questions) | correct
        return questions if judged else {}, chosen.checks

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
        yield block(self.model | {"instructions": f"You review outputs for this task:\n\n{self.prompt.strip()}"}, 2)
        yield "  questions: # Yes scores 1, and no 0."
        yield from (_item({"name": name, "ask": ask}, "") for name, ask in questions.items())

    def _remarks(self) -> Iterator[str]:
        answers = self.answers
        if answers is None:
            yield "No column looks like the right answers, so a Judge scores. If one is, name it with --expected."
        elif not self.request.expected:
            yield f"The right answers are taken to be in {answers.name!r}. If not, name their column with --expected."
        if self.request.model is None:
            yield models.FALLBACK_NOTE
        yield from profiling.warnings(self.profile)


def _item(value: Json, why: str) -> str:
    line = f"    - {flow(value)}"
    if why and len(line) + len(why) > 117:
        return f"    # {why}\n{line}"
    return f"{line} # {why}" if why else line
