"""promptfoo's tests: inline or in files, under `defaultTest`, and with their lists of variables spread out."""

import csv
import glob
import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bakeoff.importing.conversion import Conversion, Unconvertible, listed, mapping, parse_yaml, read_text
from bakeoff_core.errors import InvalidInput
from bakeoff_core.resources.base import Json
from bakeoff_core.resources.dataset import Table
from bakeoff_runners.datasets.tables import locate_rows
from bakeoff_runners.faults import VariantError
from bakeoff_runners.metrics.values import as_text
from bakeoff_runners.templates import Template

_KNOWN = ("vars", "assert", "options", "metadata", "description")
_OPTIONS = ("prefix", "suffix", "provider", "disableVarExpansion")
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
    assertions: list[tuple[str, Any]]  # Each after its place.
    options: Json
    metadata: Json


def files_named(reference: str, folder: Path) -> list[Path]:
    pattern = reference.removeprefix("file://")
    matches = sorted(glob.glob(pattern, root_dir=folder, recursive=True))  # noqa: PTH207 - It may be absolute.
    return [folder / name for name in matches or [pattern]]


def comma_separated(text: str) -> list[str]:
    spelt = re.sub("[\r\n]", " ", text).replace('\\"', '""')
    try:
        return [item.strip() for item in next(csv.reader([spelt], skipinitialspace=True), []) if item.strip()]
    except csv.Error as error:
        raise Unconvertible(f"its list cannot be read ({error})") from None


def rendered(text: str, variables: Json) -> str:
    """As promptfoo renders it, with nothing for a variable that is not set."""
    try:
        template = Template(text)
        if "env" in template.columns - variables.keys():
            raise Unconvertible("a template here cannot read `env`")
        return template.render(dict.fromkeys(template.columns, "") | variables)
    except (InvalidInput, VariantError):
        raise Unconvertible(f"the template {text[:60]!r} cannot be read as Jinja") from None


def file_value(reference: str, folder: Path) -> Any:
    path = folder / reference.removeprefix("file://")
    if path.suffix in (".json", ".yaml", ".yml"):
        return parse_yaml(read_text(path), str(path))
    if path.suffix not in (".txt", ".md") or "*" in reference:
        raise Unconvertible(f"{reference[:80]} is not one text, JSON or YAML file")
    return read_text(path).strip()


def read_tests(config: Json, folder: Path, result: Conversion) -> list[Test]:
    given = config.get("defaultTest")
    default = _test("defaultTest", _in_place(given, folder), folder, result)
    tests: list[Test] = []
    columns: set[str] = set()
    for where, entry in _entries(config.get("tests") or [{}], folder, result):
        own = _test(where, entry, folder, result)
        options, metadata = default.options | own.options, default.metadata | own.metadata
        try:
            for variables in _combinations(default.variables | own.variables, options, folder):
                tests.append(Test(where, variables, default.assertions + own.assertions, options, metadata))
        except Unconvertible as error:
            result.lose(where, f"the whole test, as {error}")
        columns.update(default.variables, own.variables, metadata)
        if len(tests) * (len(columns) + len(default.assertions) + len(own.assertions)) > _MOST_CELLS:
            raise InvalidInput(f"its tests give over {_MOST_CELLS:,} values. Import a few, and use `dataset.path`.")
    if not tests:
        raise InvalidInput("no test could be converted.")
    return tests


def _entries(given: Any, folder: Path, result: Conversion) -> Iterator[tuple[str, Any]]:
    for number, entry in enumerate(listed(given), 1):
        if isinstance(entry, dict) and "path" in entry:
            entry = str(entry["path"])
        if not isinstance(entry, str):
            yield f"test {number}", entry
        elif "://" in entry.removeprefix("file://") or not entry.lower().endswith(
            (".csv", ".xlsx", ".json", ".jsonl", ".yaml", ".yml", "*")
        ):
            result.lose(f"test {number}", "its tests come from code or a service; save them as CSV, JSON or YAML")
        else:
            for file in files_named(entry, folder):
                yield from _file_entries(file, result)


def _file_entries(file: Path, result: Conversion) -> Iterator[tuple[str, Any]]:
    if file.suffix.lower() in (".json", ".yaml", ".yml"):
        for number, entry in enumerate(listed(parse_yaml(read_text(file), str(file))), 1):
            yield f"{file.name} test {number}", entry
        return
    table = locate_rows(Table(path=str(file)), Path())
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


def _in_place(given: Any, folder: Path) -> Any:
    """A mapping may be given as the file that holds it."""
    return parse_yaml(read_text(folder / given.removeprefix("file://")), given) if isinstance(given, str) else given


def _test(where: str, given: Any, folder: Path, result: Conversion) -> Test:
    test = result.fields(given, where, _KNOWN)
    described = {"description": test["description"]} if test.get("description") else {}
    return Test(
        where,
        mapping(_in_place(test.get("vars"), folder), f"{where}: `vars`"),
        [(where, assertion) for assertion in listed(test.get("assert"))],
        result.fields(test.get("options"), f"{where}, options", _OPTIONS),
        described | mapping(test.get("metadata"), f"{where}: `metadata`"),
    )


def _combinations(variables: Json, options: Json, folder: Path) -> list[Json]:
    def choices(value: Any) -> list[Any]:
        spread = isinstance(value, list) and value and isinstance(value[0], str)
        return list(map(loaded, value if spread and not options.get("disableVarExpansion") else [value]))

    def loaded(value: Any) -> Any:
        if isinstance(value, str) and value.startswith("file://"):
            value = as_text(file_value(value, folder))
        return value.removesuffix("\n") if isinstance(value, str) else value

    def resolved(row: Json) -> Json:
        """A variable may name another."""
        return {k: rendered(v, row) if isinstance(v, str) and "{{" in v else v for k, v in row.items()}

    axes = list(map(choices, variables.values()))
    if math.prod(map(len, axes)) > _MOST_COMBINATIONS:
        raise Unconvertible(f"its lists of variables give over {_MOST_COMBINATIONS:,} combinations")
    return [resolved(dict(zip(variables, values, strict=True))) for values in itertools.product(*axes)]
