"""Assertions of one kind share a metric, which reads each case's value from a column."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import msgspec

from bakeoff.authoring.writing import field, literal, slug, unused
from bakeoff.importing.conversion import Conversion, Unconvertible, listed, mapping
from bakeoff.importing.nunjucks import NunjucksError
from bakeoff.importing.promptfoo.assertions import Assertions, Check
from bakeoff.importing.promptfoo.tests import Test
from bakeoff_core.errors import InvalidInput
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.metrics import RESERVED
from bakeoff_core.wording import some
from bakeoff_runners.text.values import as_text

_MOST_METRICS = 100


def build_metrics(tests: list[Test], cases: list[Json], assertions: Assertions, result: Conversion) -> list[Json]:
    """Also adds the columns that the metrics read to `cases`, and any Judge to `result`."""
    groups: dict[tuple[bytes, int], dict[int, Any]] = defaultdict(dict)
    places = defaultdict(list)
    named = set()  # The titles that the config gave.
    for row, test in enumerate(tests):
        seen: Counter[bytes] = Counter()
        for where, assertion in _flattened(test.assertions, result):
            try:
                check = assertions.check(assertion, test, where)
            except (Unconvertible, InvalidInput, NunjucksError) as error:
                result.lose(where, f"{assertion.get('type', 'an assertion')}: {str(error).rstrip('.')}")
                continue
            title = str(assertion.get("metric") or assertion["type"])
            if assertion.get("metric"):
                named.add(title)
            shape = msgspec.json.encode([title, assertion.get("weight", 1), check._replace(value=None)])
            seen[shape] += 1
            groups[shape, seen[shape]][row] = check.value
            places[shape, seen[shape]].append(where)
    found: dict[str, Json] = {}
    names = defaultdict(list)
    for key, values in groups.items():
        title, weight, parts = msgspec.json.decode(key[0])
        if len(found) == _MOST_METRICS:
            for where in places[key]:
                result.lose(where, f"{title}: an Experiment has at most {_MOST_METRICS} metrics")
            continue
        name = slug(f"{title}-limit" if title in RESERVED else title, "check", [*RESERVED, *found])
        found[name] = {"name": name} | _metric(name, Check(*parts), values, cases, result)
        found[name] |= {} if weight == 1 else {"weight": weight}
        names[title].append(name)
    for title, split in names.items():
        if title in named and len(split) > 1:
            how = f"its assertions became {len(split)} metrics, which are reported apart: {some(split, 10)}"
            result.change(f"metric {title}", how)
    return list(found.values())


def _flattened(assertions: list[tuple[str, Any]], result: Conversion) -> Iterator[tuple[str, Json]]:
    for where, given in assertions:
        assertion = mapping(given, f"{where}: an assertion")
        if assertion.get("type") != "assert-set":
            yield where, assertion
        elif "threshold" in assertion or "weight" in assertion:
            result.lose(where, "an assert-set with a `threshold` or a `weight`")
        else:
            result.fields(assertion, f"{where}, assert-set", ("type", "assert", "metric"))
            result.change(where, "each member of an assert-set counts on its own in `score`")
            yield from _flattened([(where, member) for member in listed(assertion.get("assert"))], result)


def _metric(name: str, check: Check, values: dict[int, Any], cases: list[Json], result: Conversion) -> Json:
    def column(stem: str, cells: dict[int, Any]) -> str:
        added = unused(stem.replace("-", "_"), {name for case in cases for name in case})
        for row, cell in cells.items():
            cases[row][added] = cell
        return added

    first = next(iter(values.values()))
    shared = all(value == first for value in values.values())
    needs_column = check.kind in ("exact", "similarity") or (check.kind == "python" and first is not None)
    own = column(f"want_{name}", values) if needs_column or not shared else None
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
    if len(values) < len(cases):
        # As a flag, a value such as "no" or "0" would turn the metric off.
        readable = own and all(len(as_text(value).strip()) > len("false") for value in values.values())
        metric["when"] = own if readable else column(f"check_{name}", dict.fromkeys(values, True))
    return metric


def _judge(settings: Json, question: Json, result: Conversion) -> str:
    """Adds the question to the Judge with these settings, or to a new one. Returns the Judge's name."""
    alike = (name for name, judge in result.judges.items() if judge == settings | {"questions": judge["questions"]})
    name = next(alike, None) or slug(f"{result.name[:40]}-grader", "grader", result.judges)
    result.judges.setdefault(name, settings | {"questions": []})["questions"].append(question)
    return name
