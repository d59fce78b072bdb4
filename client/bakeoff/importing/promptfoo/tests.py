"""promptfoo's tests: inline or in files, under `defaultTest`, and with their lists of variables spread out."""

import csv
import itertools
import math
import re
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from bakeoff.importing import documents, nunjucks, rendering, scripts, variants
from bakeoff.importing.conversion import Conversion, Unconvertible, listed, mapping, refuse_others
from bakeoff.importing.promptfoo.files import DATA, Files, is_python
from bakeoff_core.errors import InvalidInput
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.dataset import TableSource
from bakeoff_runners.datasets.tables import locate_rows
from bakeoff_runners.text.values import as_text

_KNOWN = ("vars", "assert", "options", "metadata", "description")
_ONLY_FOR_PASSING = ("threshold", "assertScoringFunction")
_OPTIONS = (
    *("prefix", "suffix", "provider", "rubricPrompt", "transform", "postprocess"),
    *("disableVarExpansion", "disableDefaultAsserts", "disableConversationVar", "runSerially"),
)
_NAMED = re.compile(r"\{\{\s*([A-Za-z_]\w*)")
_TEST_FILES = (".csv", ".xlsx", ".jsonl", *DATA, "*")
_MOST_PASSES = 5
_MOST_COMBINATIONS = 10_000
_MOST_CELLS = 1_000_000  # Tests, times their variables, metadata and assertions. A manifest could hold no more.
# A cell that starts with none of these is a text that the output must equal.
_TYPES = """agent-rubric answer-relevance bleu classifier context-faithfulness context-recall context-relevance
conversation-relevance cost equals factuality finish-reason g-eval gleu guardrails i?contains(?:-all|-any)?
(?:contains|is)-(?:html|json|sql|xml) is-refusal is-valid-(?:function|openai-function|openai-tools)-call javascript
latency levenshtein llm-rubric pi meteor model-graded-(?:closedqa|factuality) moderation perplexity(?:-score)? python
regex rouge-[lns] ruby similar(?::cosine|:dot|:euclidean)? starts-with tool-call-f1 skill-used search-rubric webhook
trajectory:(?:goal-success|tool-args-match|step-count|tool-sequence|tool-used) word-count
trace-(?:error-spans|span-count|span-duration)"""
_CELL = re.compile(rf"((?:not-)?(?:{'|'.join(_TYPES.split())}))(?:\((\d+(?:\.\d+)?)\))?(?::(.*))?", re.DOTALL)
_ALIASES = {"fn": "javascript", "eval": "javascript", "grade": "llm-rubric"}
_CELL_THRESHOLDS = {"similar": 0.8, "cost": 0.75, "latency": 0.75}


@dataclass
class Test:
    where: str
    variables: Json
    assertions: list[tuple[str, Any]]  # Where each was written, and the assertion.
    options: Json
    metadata: Json
    transforms: list[Json]
    earlier: list[Json] = field(default_factory=list)  # The turns before it in its conversation.

    @property
    def reads_in_a_run(self) -> set[str]:
        """The variables whose values are not known yet."""
        return {name for name, value in self.variables.items() if variants.is_read_in_a_run(value)}

    def prompt_text(self, template: str) -> str:
        text = rendering.prompt_text(template, {rendering.CONVERSATION: []} | self.variables)
        return f"{self.options.get('prefix') or ''}{text}{self.options.get('suffix') or ''}"


def comma_separated(text: str) -> list[str]:
    spelt = re.sub("[\r\n]", " ", text).replace('\\"', '""')
    try:
        return [item.strip() for item in next(csv.reader([spelt], skipinitialspace=True), []) if item.strip()]
    except csv.Error as error:
        raise Unconvertible(f"its list cannot be read ({error})") from None


def read_tests(config: Json, files: Files, result: Conversion) -> list[Test]:
    default = mapping(_in_place(config.get("defaultTest"), files), "defaultTest")
    tests: list[Test] = []
    columns: set[str] = set()
    for layers in _layered(config, files, result):
        try:
            tests += _spread([("defaultTest", default), *layers], files, result)
        except (Unconvertible, nunjucks.NunjucksError) as error:
            result.lose(layers[-1][0], f"the whole test, as {error}")
            result.lost_a_test = True
            continue
        columns.update(tests[-1].variables, tests[-1].metadata)
        if len(tests) * (len(columns) + len(tests[-1].assertions)) > _MOST_CELLS:
            raise InvalidInput(f"its tests give over {_MOST_CELLS:,} values. Import a few, and use `dataset.path`.")
    if not tests:
        raise InvalidInput("no test could be converted.")
    return tests


def _layered(config: Json, files: Files, result: Conversion) -> Iterator[list[tuple[str, Any]]]:
    """Each test's layers, as (place, content) pairs. A scenario's test has two: an item of `config`, and the test."""
    scenarios = [each for entry in listed(config.get("scenarios")) for each in listed(_in_place(entry, files))]
    for entry in _entries(config.get("tests") or ([] if scenarios else [{}]), files, result):
        yield [entry]
    for number, given in enumerate(scenarios, 1):
        where = f"scenario {number}"
        scenario = result.fields(given, where, ("config", "tests", "description"))
        shared, own = (list(_entries(scenario.get(key) or [{}], files, result)) for key in ("config", "tests"))
        for (_, data), (place, test) in itertools.product(shared, own):
            yield [(where, data), (f"{where} {place}", test)]


def _spread(layers: list[tuple[str, Any]], files: Files, result: Conversion) -> list[Test]:
    variables: Json = {}
    options: Json = {}
    metadata: Json = {}
    assertions: list[tuple[str, Any]] = []
    for where, given in layers:
        layer = mapping(given, where)
        refuse_others(layer, (*_KNOWN, *_ONLY_FOR_PASSING))
        result.fields(layer, where, _KNOWN)
        for each in listed(layer.get("vars")):
            variables |= mapping(_in_place(each, files), f"{where}: `vars`")
        options |= mapping(layer.get("options"), f"{where}: `options`")
        metadata |= {"description": layer["description"]} if layer.get("description") else {}
        metadata |= mapping(layer.get("metadata"), f"{where}: `metadata`")
        assertions += [(where, assertion) for assertion in listed(layer.get("assert"))]
    if "storeOutputAs" in options:
        raise InvalidInput("with `storeOutputAs`, tests feed each other. Write the chain as one `python` variant.")
    refuse_others(options, _OPTIONS)
    if options.get("disableDefaultAsserts"):
        assertions = [each for each in assertions if each[0] != layers[0][0]]
    transforms = files.transforms(options.get("transform") or options.get("postprocess"))
    combinations = _combinations(variables, options, files)
    return [Test(layers[-1][0], each, assertions, options, metadata, transforms) for each in combinations]


def _entries(given: Any, files: Files, result: Conversion) -> Iterator[tuple[str, Any]]:
    for number, entry in enumerate(listed(given), 1):
        config = None
        if isinstance(entry, dict) and "path" in entry:
            config, entry = entry.get("config"), str(entry["path"])
        if not isinstance(entry, str):
            yield f"test {number}", entry
        elif is_python(entry):
            yield from _generated(entry, config, files)
        elif "://" in entry.removeprefix("file://") or not entry.lower().endswith(_TEST_FILES):
            result.lose(f"test {number}", "its tests come from code or a service; save them as CSV, JSON or YAML")
            result.lost_a_test = True
        else:
            for file in files.named(entry):
                yield from _file_entries(file, result)


def _generated(reference: str, config: Any, files: Files) -> Iterator[tuple[str, Any]]:
    name = reference.removeprefix("file://")
    if not files.may_run_code:
        raise InvalidInput(f"its tests come from {name}. If you trust that code, import it with --run-code.")
    try:
        function = files.function(reference, "generate_tests")
        arguments = [] if config is None else [files.read_in(config)]
        with redirect_stdout(sys.stderr):  # Standard output may be the manifest.
            tests = msgspec.json.encode(scripts.call(str(files.destination / function), *arguments))
        entries = msgspec.json.decode(tests, type=list[Json])
    except (Exception, SystemExit) as error:
        raise InvalidInput(f"{name} must return a list of tests. {type(error).__name__}: {error}") from None
    for number, entry in enumerate(entries, 1):
        yield f"{name} test {number}", entry


def _file_entries(file: Path, result: Conversion) -> Iterator[tuple[str, Any]]:
    if file.suffix.lower() in DATA:
        for number, entry in enumerate(listed(documents.read_document(file)), 1):
            yield f"{file.name} test {number}", entry
        return
    table = locate_rows(TableSource(path=str(file)), Path())
    for number, row in zip(table.numbers, table.rows, strict=True):
        where = f"{file.name} {table.unit} {number}"
        yield where, row if file.suffix.lower() == ".jsonl" else _from_row(row, where, result)


def _from_row(row: Json, where: str, result: Conversion) -> Json:
    test: Json = {"vars": {}, "assert": [], "options": {}, "metadata": {}}
    for column, cell in row.items():
        text, key = as_text(cell), column.removeprefix("__metadata:")
        if not column.startswith("__"):
            test["vars"][column] = text
        elif not text.strip() or column == "__metric":
            continue
        elif column.startswith("__expected"):
            test["assert"].append(_from_cell(text.strip()) | {"metric": row.get("__metric")})
        elif column in ("__prefix", "__suffix"):
            test["options"][column[2:]] = text
        elif column in ("__description", "__threshold", "__providerOutput"):
            test[column[2:]] = text
        elif key != column:
            items = [item.strip().replace("\\,", ",") for item in re.split(r"(?<!\\),", text)]
            test["metadata"][key.removesuffix("[]")] = items if key.endswith("[]") else text
        else:
            result.lose(where, f"the column {column} has no counterpart here")
    return test


def _from_cell(text: str) -> Json:
    prefix, colon, rest = text.partition(":")
    if colon and prefix in _ALIASES:
        return {"type": _ALIASES[prefix], "value": rest.strip()}
    if not (match := _CELL.fullmatch(text)):
        return {"type": "equals", "value": text}
    kind, threshold, value = match.groups()
    limit = float(threshold) if threshold else _CELL_THRESHOLDS.get(kind)
    return {"type": kind, "value": value and value.strip()} | ({} if limit is None else {"threshold": limit})


def _in_place(given: Any, files: Files) -> Any:
    """A mapping may be given as the file that holds it."""
    return documents.read_document(files.folder / given.removeprefix("file://")) if isinstance(given, str) else given


def _combinations(variables: Json, options: Json, files: Files) -> list[Json]:
    def choices(value: Any) -> list[Any]:
        if isinstance(value, str) and value.startswith("file://") and "*" in value:
            return [loaded(f"file://{file.resolve()}") for file in files.named(value)]
        spread = isinstance(value, list) and value and isinstance(value[0], str)
        return list(map(loaded, value if spread and not options.get("disableVarExpansion") else [value]))

    def loaded(value: Any) -> Any:
        if variants.is_read_in_a_run(value):
            return f"file://{files.path(value)}"
        if isinstance(value, str) and value.startswith("file://"):
            if value.endswith((".yaml", ".yml")):
                return nunjucks.stringify(files.value(value))
            return files.text(value)
        return value.removesuffix("\n") if isinstance(value, str) else value

    axes = list(map(choices, variables.values()))
    if math.prod(map(len, axes)) > _MOST_COMBINATIONS:
        raise Unconvertible(f"its lists of variables give over {_MOST_COMBINATIONS:,} combinations")
    return [_resolved(dict(zip(variables, values, strict=True))) for values in itertools.product(*axes)]


def _resolved(variables: Json) -> Json:
    """A variable may name others. One that names what is not set stays as it is written."""

    def filled(value: Any) -> Any:
        if not isinstance(value, str) or rendering.is_literal(value):
            return value
        names = set(_NAMED.findall(value)) - {"env"}
        if not names <= variables.keys():
            return value
        if any(variants.is_read_in_a_run(variables[name]) for name in names):
            raise Unconvertible("a variable names another that comes from an image or a function")
        return nunjucks.render(value, variables)

    for _ in range(_MOST_PASSES):
        variables = {name: filled(value) for name, value in variables.items()}
    return variables
