"""`bakeoff plan`: from a prompt and a dataset to an Experiment with the checks that the data calls for."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

from bakeoff.authoring import advice, models, profiling, prompts, reading, writing
from bakeoff.authoring.profiling import Column, Profile
from bakeoff.authoring.shapes import shape_of
from bakeoff.authoring.writing import block, flow, slug
from bakeoff_core.errors import InvalidInput
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.dataset import TableSource
from bakeoff_core.spec.metrics import RESERVED
from bakeoff_core.spec.variants import ModelSettings
from bakeoff_core.wording import some
from bakeoff_runners.datasets import derived, names
from bakeoff_runners.templates import Template, check_template
from bakeoff_runners.text.values import as_text, caseless, folded, is_blank

_QUEUEING = "  limits: {concurrency: 4} # A small server queues the rest, which counts as latency. Raise it for more."
_FIRST_SAMPLE = 200
_TOKENS_FOR_A_LABEL = 1024
_SHORT_ANSWER = 40  # Characters. A longer answer can be right in many wordings.
_OPTION_FIELDS = ("choices", "options")  # In a prompt, either stands for the options, whatever their columns are.
_LATEX = re.compile(r"\\(?:[dt]?frac|sqrt|pi|infty|left|circ|cdot|times)(?![a-z])|\w\^[{\d]")
_ASKS_FOR_A_MARK = re.compile(r"""(["'`*]|\b(with|as|form|format|line)\W+)(the |final )*answer( is|:)|\\boxed""", re.I)
_ANSWER_OR_ALL = {"regex": r"(?is)(?:.*answer\W*(?:is\b|:))?[:\s]*(.+)"}

Commented = tuple[Json, str]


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


@dataclass
class Draft:
    manifest: str = ""
    notes: list[str] = field(default_factory=list)


def plan(request: PlanRequest) -> Draft:
    """The manifest has passed every check that `run` makes before its first call."""
    return _Planner(request).draft()


class _Planner:
    def __init__(self, request: PlanRequest) -> None:
        self.request, self.model = request, models.steady(request.model or models.FALLBACK)
        self.typed, self.file = prompts.read_prompt(request.prompt)
        self.source, table, self.notes, _ = reading.read(request.data, self._is_named)
        request.folder.mkdir(parents=True, exist_ok=True)  # The draft's paths are tried from there.
        self.rows, self.name = (
            table.rows,
            slug(request.name or Path(table.source.removesuffix(".gz")).stem, "experiment"),
        )
        columns = table.columns()
        unnamed = [name for name in columns if not prompts.has_field(self.typed, name)]
        expected = request.expected or (profiling.named_answers(unnamed) if len(columns) > 1 else None)
        self.shape = shape_of(table, expected, self.typed)
        self.notes += self.shape.notes
        derived.add_columns(table, self.shape.derive)
        self.prompt = self._template(table.columns())
        self.shown = Template(self.prompt).columns
        if request.expected in self.shown:
            raise InvalidInput(f"The prompt shows {request.expected!r}, the right answers. Take it out of the prompt.")
        options = self.shape.options
        is_known = request.expected or options or self.shape.derive
        inputs = {*self.shown, *(options.columns if options else ())}
        self.profile: Profile = profiling.profile(table, self.shape.expected if is_known else None, inputs)
        self.answers = next(iter(self.profile.having("expected")), None)
        rarest_first = reversed(self.answers.labels if self.answers else {})  # The commonest spelling is kept.
        self.labels = sorted({folded(label): label.strip() for label in rarest_first}.values())
        if options:
            self.labels = options.labels
        elif self._is_mathematics():
            self.labels = []

    def _is_mathematics(self) -> bool:
        if self.answers is None or self.answers.kind not in ("text", "label"):
            return False
        texts = [as_text(row.get(self.answers.name)) for row in self.rows]
        formulas = [text for text in texts if "\\boxed" in text or (len(text) <= 80 and _LATEX.search(text))]
        asks_for_a_box = "\\boxed" in self.typed and any(re.search(r"\d", text) for text in texts)
        return asks_for_a_box or len(formulas) >= len(texts) / 10

    def _is_named(self, column: str) -> bool:
        return column == self.request.expected or prompts.has_field(self.typed, column)

    def _template(self, columns: list[str]) -> str:
        options = self.shape.options
        stand_ins = [name for name in _OPTION_FIELDS if options and name not in map(str.casefold, columns)]
        prompt = prompts.as_template(self.typed, [*columns, *stand_ins])
        if options:
            whole = options.columns if len(options.columns) == 1 else []
            for name in (*stand_ins, *whole):
                prompt = prompts.replaced(prompt, name, options.template)
        if columns:
            check_template(prompt, "The prompt", columns)
        return prompt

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
        return Draft(manifest, [*self.notes, *self._remarks()])

    def _relative(self, path: Path | str) -> str:
        return Path(os.path.relpath(path, self.request.folder)).as_posix()

    def _chat(self) -> Json:
        history = self._history()
        if self.prompt != self.typed:
            self.notes.append("The prompt's fields are rewritten as {{ column }}.")
        if unfilled := prompts.unfilled(self.prompt):
            self.notes.append(f"No column is named as {some(unfilled)}, so the model is sent that as it is.")
        self._add_inputs(history)
        self.shown = Template(self.prompt).columns
        if history and not self.shown:  # The conversation asks the question, so the prompt is an instruction.
            self.notes.append(f"The messages in {history!r} are sent as a conversation, after the prompt.")
            return ({"system": self.prompt.strip()} if self.prompt.strip() else {}) | {"history": history}
        if self.file and self.prompt != self.typed:
            self.notes.append(
                f"The manifest has its own copy of the prompt. Edit that one: {self.file} is no longer read."
            )
        kept = self.file if self.prompt == self.typed else None
        chat = {"promptFile": self._relative(kept)} if kept else {"prompt": self.prompt}
        return chat | ({"history": history} if history else {})

    def _history(self) -> str | None:
        """The column of messages to send as such. The prompt's field for one that awaits a reply is taken out."""
        for column in self.profile.having("input"):
            if column.kind != "messages":
                continue
            conversations = (derived.structured(row.get(column.name)) for row in self.rows)
            if all(each[-1]["role"] != "assistant" for each in conversations if each):
                self.prompt = prompts.replaced(self.prompt, column.name, "")
                self.shown = Template(self.prompt).columns
            if column.name not in self.shown:
                return column.name
        return None

    def _add_inputs(self, history: str | None) -> None:
        options = self.shape.options
        listed = options.columns if options else []
        inputs = [each.name for each in self.profile.having("input") if each.kind != "empty"]
        added = [name for name in inputs if name not in listed]
        if added and not history and self.shown <= set(listed):
            with_nulls = [name for name in added if any(row.get(name) is None for row in self.rows)]
            self.prompt = f"{self.prompt.rstrip()}\n\n{writing.fields(added, with_nulls)}"
            self.notes.append(f"The prompt names no column, so it now ends with {some(added, 10)}.")
        if options and self.shown.isdisjoint(listed) and ".choices" not in self.prompt:
            self.prompt = f"{self.prompt.rstrip()}\n\n{options.template}"
            if not self._asks_for_a_mark():
                which = "label of every right option" if options.several else "right option's label"
                self.prompt += f"\nAnswer with the {which}."
            self.notes.append("The prompt does not show the options, so it now ends with them.")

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
        if images := [each.name for each in found.columns if each.kind == "image" and each.name in self.shown]:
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
        if self.shape.options or are_letters or all(folded(label) in caseless(self.prompt) for label in self.labels):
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
        if self.answers:
            for metric, why in self._comparisons(self.answers):
                yield metric | self._when("allowed" not in metric and "json" not in metric), why
        elif re.search(r"\bjson\b", self.prompt, re.IGNORECASE):
            yield {"name": "is-json", "json": {}, "weight": 0}, "The prompt asks for JSON."

    def _comparisons(self, answers: Column) -> Iterator[Commented]:
        texts = [as_text(cell) for row in self.rows if not is_blank(cell := row.get(answers.name))]
        if options := self.shape.options:
            yield {"name": "accuracy", "exact": {"options": options.template}}, "The reply picks the right option."
        elif self._is_mathematics():
            yield {"name": "accuracy", "math": {}}, "The reply's answer is mathematically equal to the right one."
        elif self.labels:
            picks = {"name": "accuracy", "exact": {}, "extract": {"oneOf": self.labels}}
            yield picks, "The reply picks the right label."
            yield (
                {"name": "valid", "weight": 0, "allowed": {"values": self.labels}},
                "Only reported: it is a label and no more.",
            )
        elif answers.kind == "number":
            yield {"name": "accuracy", "number": {"tolerance": 0}}, "The reply's marked or last number is right."
        elif answers.kind == "object":
            yield {"name": "fields", "fields": {}}, "The share of fields that are right. Each is reported too."
            yield {"name": "is-json", "weight": 0, "json": {}}, "Only reported: the reply is JSON and nothing else."
        elif answers.kind == "list" and not self._are_alternatives(answers):
            listed = {"when": answers.name} if "[]" in texts else {}
            yield {"name": "recall", "recall": {}} | listed, "The share of the expected items that the reply lists."
            yield {"name": "precision", "precision": {}} | listed, "The share of its items that were expected."
        elif self._is_a_sequence(answers):
            whole = {"name": "accuracy", "exact": {}, "extract": _ANSWER_OR_ALL}
            yield whole, "What follows the reply's last `answer is`, or else all of it, is the right answer."
        elif self._length(answers) <= _SHORT_ANSWER:
            which = "one of the right answers" if answers.kind == "list" else "the right answer"
            yield {"name": "has-answer", "contains": {"asAnswer": True}}, f"The reply gives {which}."
            yield {"name": "overlap", "weight": 0, "fuzzy": {}}, "Only reported: it holds little else."
        else:
            yield {"name": "overlap", "weight": 0, "fuzzy": {}}, "Only reported: words shared with the right answer."

    def _asks_for_a_mark(self) -> bool:
        return bool(_ASKS_FOR_A_MARK.search(self.typed))

    def _cells(self, column: Column) -> list[Any]:
        return [derived.structured(cell) for row in self.rows if not is_blank(cell := row.get(column.name))]

    def _length(self, answers: Column) -> float:
        """The mean, of the shortest answer where several are right."""
        if answers.kind != "list":
            return answers.length
        return fmean(min(len(as_text(each)) for each in cell) for cell in self._cells(answers))

    def _are_alternatives(self, answers: Column) -> bool:
        """Whether any one item of a list is right, as against all of them together."""
        are_texts = all(cell and all(isinstance(each, str) for each in cell) for cell in self._cells(answers))
        asks_for_all = re.search(r"\b(list|json|array)\b", self.typed, re.IGNORECASE)
        is_answers = re.search("answer|ideal|alias|reference|accept|target", names.words(answers.name))
        return are_texts and bool(is_answers) and not asks_for_all

    def _is_a_sequence(self, answers: Column) -> bool:
        """Whether the answers are symbols, or the input's own words in a new order. Then only all of it is right."""

        def is_one(row: Json) -> bool:
            words = re.findall(r"\w+", answer := as_text(row.get(answers.name) or ""))
            given = " ".join(as_text(row.get(name)) for name in self.shown)
            is_plain = not re.search(r"[.,:;!?]", answer)
            return not words or (is_plain and set(words) <= set(re.findall(r"\w+", given)))

        is_quoted = answers.length <= _SHORT_ANSWER and re.search(r"\w", answers.example)
        return answers.kind == "text" and not is_quoted and all(map(is_one, self.rows))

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
        correct = {name: ask + self._also_right() for name, ask in ruled.questions.items() if name == "correct"}
        questions = (chosen.questions or ruled.questions) | correct
        return questions if judged else {}, chosen.checks

    def _also_right(self) -> str:
        columns = [
            each.name for each in self.profile.having("hidden") if "correct" in names.words(each.name).split("_")
        ]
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
        yield block(self.model | {"instructions": f"You review outputs for this task:\n\n{self.prompt.strip()}"}, 2)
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


def _item(value: Json, why: str) -> str:
    line = f"    - {flow(value)}"
    if why and len(line) + len(why) > 117:
        return f"    # {why}\n{line}"
    return f"{line} # {why}" if why else line
