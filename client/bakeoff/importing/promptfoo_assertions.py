"""promptfoo's assertions, as metrics. Those of one kind share a metric, which reads each case's value from a column."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from bakeoff.authoring.writing import field, literal, slug, unused
from bakeoff.importing.conversion import Conversion, Unconvertible, listed, mapping, parse_yaml
from bakeoff.importing.promptfoo_providers import provider
from bakeoff.importing.promptfoo_tests import Test, comma_separated, file_value, rendered
from bakeoff_core.errors import InvalidInput
from bakeoff_core.resources.base import Json
from bakeoff_core.resources.metrics import RESERVED, checked_pattern
from bakeoff_runners.metrics.values import as_text

_MOST_METRICS = 100
_LONGEST_PATTERN = 5000
_KNOWN = ("type", "value", "threshold", "weight", "metric", "provider")
_QUESTIONS = {
    "llm-rubric": "Does the output meet this rubric? ",
    "model-graded-closedqa": "Does the output meet this criterion? ",
    "factuality": "Is the output free of factual disagreement with this reference? ",
    "model-graded-factuality": "Is the output free of factual disagreement with this reference? ",
}
_INCLUDES = re.compile(r"""(!?)output(\.toLowerCase\(\))?\.includes\((['"])([^'"\\]+)\3\);?""")
_UNFENCED = r"(?s)\A\s*([^`\s].*)"  # Our `json` check would let a code fence pass.
_EMBEDDINGS = "openai/text-embedding-3-large"


class _Check(NamedTuple):
    kind: str  # A metric's check.
    settings: Json
    value: Any = None  # What may differ from case to case.
    extract: str | None = None


def metrics(tests: list[Test], cases: list[Json], folder: Path, result: Conversion) -> list[Json]:
    """Adds the columns that they read to `cases`, and any Judge to `result`."""
    groups: dict[tuple[bytes, int], dict[int, Any]] = defaultdict(dict)
    places = defaultdict(list)
    for row, test in enumerate(tests):
        seen: Counter[bytes] = Counter()
        for where, assertion in _flattened(test.assertions, result):
            try:
                check = _convert(assertion, test, where, folder, result)
            except (Unconvertible, InvalidInput) as error:
                result.lose(where, f"{assertion.get('type', 'an assertion')}: {str(error).rstrip('.')}")
                continue
            title = str(assertion.get("metric") or assertion["type"])
            shape = msgspec.json.encode([title, assertion.get("weight", 1), check._replace(value=None)])
            seen[shape] += 1
            groups[shape, seen[shape]][row] = check.value
            places[shape, seen[shape]].append(where)
    found: dict[str, Json] = {}
    for key, values in groups.items():
        title, weight, parts = msgspec.json.decode(key[0])
        if len(found) == _MOST_METRICS:
            for where in places[key]:
                result.lose(where, f"{title}: an Experiment has at most {_MOST_METRICS} metrics")
            continue
        name = slug(f"{title}-limit" if title in RESERVED else title, "check", [*RESERVED, *found])
        found[name] = {"name": name} | _metric(name, _Check(*parts), values, cases, result)
        found[name] |= {} if weight == 1 else {"weight": weight}
    return list(found.values())


def _flattened(assertions: list[tuple[str, Any]], result: Conversion) -> Iterator[tuple[str, Json]]:
    for where, given in assertions:
        assertion = mapping(given, f"{where}: an assertion")
        if assertion.get("type") != "assert-set":
            yield where, assertion
        elif "threshold" in assertion:
            result.lose(where, "an assert-set with a `threshold`")
        else:
            result.fields(assertion, f"{where}, assert-set", ("type", "assert"))
            result.change(where, "each member of an assert-set counts on its own in `score`")
            yield from _flattened([(where, member) for member in listed(assertion.get("assert"))], result)


def _metric(name: str, check: _Check, values: dict[int, Any], cases: list[Json], result: Conversion) -> Json:
    def column(stem: str, cells: dict[int, Any]) -> str:
        added = unused(stem.replace("-", "_"), {name for case in cases for name in case})
        for row, cell in cells.items():
            cases[row][added] = cell
        return added

    first = next(iter(values.values()))
    shared = all(value == first for value in values.values()) and check.kind not in ("exact", "similarity")
    own = None if shared else column(f"want_{name}", values)
    metric: Json = {check.kind: check.settings}
    if check.kind == "contains":
        metric = {"contains": {"text": field(own) if own else literal(first)} | check.settings}
    elif check.kind == "regex" and own:
        function = {"function": "bakeoff.importing.checks:matches", "config": check.settings}
        metric = {"python": function, "expected": own}
    elif check.kind == "regex":
        metric = {"regex": {"pattern": first} | check.settings}
    elif check.kind == "judge":
        ask = check.settings["ask"] + (field(own) if own else literal(first))
        metric = {"judge": {"name": _judge(check.settings["model"], {"name": name, "ask": ask}, result)}}
    elif own:
        metric["expected"] = own
    if check.extract:
        metric["extract"] = {"regex": check.extract}
    if len(values) < len(cases):
        # As a flag, a value such as "no" or "0" would turn the metric off.
        readable = own and all(len(as_text(value).strip()) > len("false") for value in values.values())
        metric["when"] = own if readable else column(f"check_{name}", dict.fromkeys(values, True))
    return metric


def _judge(model: Json, question: Json, result: Conversion) -> str:
    """The name of the Judge that now asks it. As promptfoo's grader, it sees the output alone."""
    settings = model | {"sees": ["output"]}
    alike = (name for name, judge in result.judges.items() if judge == settings | {"questions": judge["questions"]})
    name = next(alike, None) or slug(f"{result.name[:40]}-grader", "grader", result.judges)
    result.judges.setdefault(name, settings | {"questions": []})["questions"].append(question)
    return name


def _convert(assertion: Json, test: Test, where: str, folder: Path, result: Conversion) -> _Check:
    if unknown := [key for key in assertion if key not in _KNOWN]:
        raise Unconvertible(f"its `{unknown[0]}` has no counterpart here")
    written, threshold = str(assertion.get("type")), assertion.get("threshold")
    kind, negate = written.removeprefix("not-"), written.startswith("not-")
    if kind in ("javascript", "python", "ruby"):
        return _code(as_text(assertion.get("value")).strip() if kind == "javascript" else "", negate)
    value = _value(assertion.get("value"), test, folder)
    if re.fullmatch("i?contains(-any|-all)?|equals|starts-with|regex", kind):
        return _textual(kind, value, negate)
    if negate and kind in (*_QUESTIONS, "is-json", "contains-json", "similar", "latency", "cost"):
        raise Unconvertible("this check cannot be turned round here")
    if kind in ("is-json", "contains-json"):
        schema = parse_yaml(value, "its schema") if value and isinstance(value, str) else value
        if kind == "contains-json":
            result.change(where, "contains-json checks the text from the first { to the last }")
        return _Check(
            "json", {"schema": schema} if schema else {}, None, _UNFENCED if kind == "is-json" else r"(?s)\{.*\}"
        )
    if kind in ("latency", "cost"):
        if not isinstance(threshold, int | float):
            raise Unconvertible("it has no `threshold`")
        return _Check(kind, {"atMost": threshold / 1000 if kind == "latency" else threshold})
    if kind not in (*_QUESTIONS, "similar"):
        raise Unconvertible("there is no such check here; write it as a `python` check or a Judge's question")
    if not isinstance(value, str) or not value.strip():
        raise Unconvertible("its `value` is not one text")
    grader = assertion.get("provider") or test.options.get("provider")
    if kind == "similar":
        if grader:
            result.change(where, f"similar uses {_EMBEDDINGS}, not the `provider` given")
        return _Check("similarity", {"model": _EMBEDDINGS, "atLeast": 0.75 if threshold is None else threshold}, value)
    result.change("rubrics", f"{kind} is a Judge's yes/no question, in other words than promptfoo's grader is given")
    if threshold is not None:
        result.lose(where, f"the `threshold` of {kind}, since a yes/no question has none")
    model = provider(grader, "the grader", result)[1] if grader else result.model("the grader")
    return _Check("judge", {"ask": _QUESTIONS[kind], "model": model}, value)


def _value(value: Any, test: Test, folder: Path) -> Any:
    if isinstance(value, list):
        return [_value(item, test, folder) if isinstance(item, str) else item for item in value]
    if not isinstance(value, str):
        return value
    return file_value(value, folder) if value.startswith("file://") else rendered(value, test.variables)


def _code(source: str, negate: bool) -> _Check:
    match = _INCLUDES.fullmatch(source)
    if not match or "{{" in source or (match[2] and match[4] != match[4].lower()):
        raise Unconvertible("code is not converted; write it as a `python` check, a function of a bakeoff.Sample")
    return _textual("icontains" if match[2] else "contains", match[4], negate != bool(match[1]))


def _textual(kind: str, value: Any, negate: bool) -> _Check:
    negation = {"negate": True} if negate else {}
    if value is None or (value in ("", []) and kind != "equals"):
        raise Unconvertible("it has no `value`")
    if kind == "equals" and isinstance(value, dict | list):
        if negate:
            raise Unconvertible("this check cannot be turned round for JSON")
        return _Check("exact", {"strict": True}, value, _UNFENCED)
    text = as_text(value)
    # `exact` and `contains` take no blank text, and would read some others more leniently than promptfoo.
    if text and text == text.strip():
        if kind == "equals" and not negate and not text.startswith(("[", "{")):
            return _Check("exact", {"strict": True}, text)
        if kind in ("contains", "icontains"):
            return _Check("contains", negation | ({"strict": True} if kind == "contains" else {}), text)
    return _Check("regex", negation, _pattern(kind, value))


def _pattern(kind: str, value: Any) -> str:
    def escaped(item: Any) -> str:
        return re.escape(as_text(item)).replace("\\ ", " ")

    if kind == "regex":
        return _from_javascript(as_text(value))
    if kind in ("equals", "starts-with"):
        return rf"\A{escaped(value)}" + (r"\Z" if kind == "equals" else "")
    several = kind.endswith(("-any", "-all"))
    items = list(map(escaped, comma_separated(value) if several and isinstance(value, str) else listed(value)))
    flags = "(?i)" if kind.startswith("i") else ""
    if kind.endswith("-all"):
        return rf"{flags}(?s)\A" + "".join(f"(?=.*{item})" for item in items)
    return flags + "|".join(items)


def _from_javascript(pattern: str) -> str:
    r"""There, $ is the very end, and \d, \w and \b know ASCII alone."""
    if len(pattern) > _LONGEST_PATTERN:
        raise Unconvertible(f"its pattern has over {_LONGEST_PATTERN:,} characters")
    spellings = {"$": r"\Z", "(?<": "(?P<", "[^]": r"[\s\S]"}
    tokens = r"\\.|\[\^\]|\[(?:\\.|[^\]\\])*\]|\$|\(\?<(?![=!])"
    converted = re.sub(tokens, lambda match: spellings.get(match[0], match[0]), pattern)
    converted = ("(?a)" if re.search(r"\\[dwbDWB]", pattern) else "") + converted
    try:
        return checked_pattern(converted)
    except ValueError as error:
        raise Unconvertible(f"to Python, {pattern[:60]!r} is {error}") from None
