"""The checks that call nothing. Each function takes a check's settings, and returns the check."""

from collections import Counter
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from bakeoff_core.records.evidence import Case, Score
from bakeoff_core.spec import metrics as settings
from bakeoff_runners.checks import near_misses, statements
from bakeoff_runners.checks.outputs import tools_called
from bakeoff_runners.checks.selection import Subject
from bakeoff_runners.templates import Template
from bakeoff_runners.text import choices, numerals, texts, values
from bakeoff_runners.text.patterns import search
from bakeoff_runners.text.values import as_text, quoted

Check = Callable[[Subject], Score]

PASS = Score(1.0)
_LONGEST_LIST = 50


def fail(reason: str) -> Score:
    return Score(0.0, reason)


def _part_shown(subject: Subject, wording: str) -> str:
    """A reason is read beside its output, so it quotes only a part that `extract` picked."""
    return "" if subject.value == subject.output.value else wording.format(quoted(subject.value))


def graded(value: float, at_least: float | None, what: str) -> Score:
    """The value itself, or with a threshold a pass or a fail."""
    if value >= (1.0 if at_least is None else at_least) - 1e-9:
        return PASS
    return Score(value, f"{what} is {value:.2f}") if at_least is None else fail(f"{what} {value:.3f} < {at_least:g}")


def exact(given: settings.Exact) -> Check:
    if given.options:
        return _right_option(Template(given.options))

    def same(actual: Any, expected: Any) -> bool:
        if given.normalize:
            return texts.squad_words(as_text(actual)) == texts.squad_words(as_text(expected))
        return values.same(actual, expected, given.strict)

    def lists_all(actual: Any, expected: list[Any]) -> bool:
        listed = (values.as_list(actual) or values.items(actual).values()) if len(expected) > 1 else [actual]
        return all(any(same(each, wanted) for each in listed) for wanted in expected) and all(
            any(same(each, wanted) for wanted in expected) for each in listed
        )

    def check(subject: Subject) -> Score:
        value, expected = subject.value, subject.expected
        if same(value, expected):
            return PASS
        if given.match == "all" and (every := values.as_list(expected)) and lists_all(value, every):
            return PASS
        reason = f"expected {quoted(expected)}" + _part_shown(subject, ", got {}")
        return near_misses.noted(reason, value, expected, given.strict)

    return check


def _right_option(options: Template) -> Check:
    def check(subject: Subject) -> Score:
        if choices.picks(as_text(subject.value), options.render(subject.case.columns), as_text(subject.expected)):
            return PASS
        return fail(f"does not pick {quoted(subject.expected)}")

    return check


def allowed(given: settings.Allowed) -> Check:
    spelling = str if given.strict else values.folded
    spellings = {spelling(each) for each in given.values if isinstance(each, str)}
    not_plain = [each for each in given.values if not isinstance(each, str) or each.startswith(("[", "{"))]
    listed = as_text(given.values)
    wording = listed if len(listed) <= _LONGEST_LIST else f"the {len(given.values):,} allowed values"

    def check(subject: Subject) -> Score:
        value = subject.value
        if isinstance(value, str) and spelling(value) in spellings:
            return PASS
        if any(values.same(value, each, given.strict) for each in (not_plain if type(value) is str else given.values)):
            return PASS
        return fail(_part_shown(subject, "{} is ") + f"not one of {wording}")

    return check


def text_to_find(template: Template, case: Case) -> str:
    text = template.render(case.columns)
    if not text.strip():
        raise ValueError("`text` is empty, and every output holds that. Fill it in, or leave such rows out with `when`")
    return text


def contains(given: settings.Contains) -> Check:
    template = None if given.text is None else Template(given.text)

    # What is forbidden is found inside a word too, as a doubt must not favour the output.
    holds = str.__contains__ if given.partial or given.negate else texts.holds_whole

    def spelling(text: str) -> str:
        return text if given.strict else texts.searchable(text)

    def check(subject: Subject) -> Score:
        text = spelling(as_text(subject.value))
        readings = {text} if given.strict else {text, texts.unemphasized(text)}
        for wanted in [text_to_find(template, subject.case)] if template else subject.expected:
            found = any(holds(reading, spelling(wanted) or wanted) for reading in readings)
            if given.as_answer:
                if not statements.asserts(as_text(subject.value), wanted):
                    return fail(f"does not give {quoted(wanted)} as its answer")
            elif found == given.negate:
                return fail(f"{'holds' if found else 'lacks'} {quoted(wanted)}")
        return PASS

    return check


def regex(given: settings.Regex) -> Check:
    def check(subject: Subject) -> Score:
        match = search(given.pattern, as_text(subject.value))
        if bool(match) != given.negate:
            return PASS
        pattern = quoted(given.pattern)
        return fail(f"{quoted(match[0])} matches the forbidden {pattern}" if match else f"no match for {pattern}")

    return check


def number(given: settings.Number) -> Check:
    tolerance = Decimal(str(given.tolerance))

    def check(subject: Subject) -> Score:
        is_cut_short = subject.output.truncated and subject.value == subject.output.value
        found = statements.number(as_text(subject.value), is_cut_short)
        if found is None and is_cut_short:
            return fail(f"expected {subject.expected}, but `maxTokens` cut the reply short of an answer")
        if found is None:
            return fail(f"expected {subject.expected}, got no number that can be read whole as its answer")
        if numerals.ARITHMETIC.subtract(found, subject.expected).copy_abs() <= tolerance:
            return PASS
        return fail(f"expected {subject.expected}, got {str(found)[:40]}")

    return check


def fuzzy(given: settings.Fuzzy) -> Check:
    def tokens(text: str) -> Counter[str]:
        return Counter(texts.squad_words(text)) if given.normalize else texts.tokens(text)

    def check(subject: Subject) -> Score:
        got, wanted = tokens(as_text(subject.value)), tokens(subject.expected)
        shared = (got & wanted).total()
        f1 = 2 * shared / (got.total() + wanted.total()) if shared else 0.0
        return graded(f1, given.at_least, "token overlap")

    return check


def json(given: settings.JsonCheck) -> Check:
    first_fault = None
    if given.schema_ is not None:
        from bakeoff_runners.checks.schemas import fault_finder

        first_fault = fault_finder(given.schema_)

    def check(subject: Subject) -> Score:
        try:
            parsed = values.parse_json("" if subject.value is None else subject.value)
        except ValueError as error:
            return fail(f"the output {error}")
        fault = first_fault(parsed) if first_fault else None
        return fail(fault) if fault else PASS

    return check


def field_scores(subject: Subject, strict: bool) -> tuple[Score, dict[tuple[str, ...], Score]]:
    """The `fields` check, and its score for each field."""
    try:
        parsed = values.find_json(subject.value)
        if not isinstance(parsed, dict):
            raise ValueError("is not a JSON object")
    except ValueError as error:
        return fail(f"the output {error}"), dict.fromkeys(subject.expected, fail(""))
    scores = {}
    for path, expected in subject.expected.items():
        got: Any = parsed
        for key in path:
            got = got.get(key) if isinstance(got, dict) else None
        right = values.is_blank(got) if values.is_blank(expected) else values.same(got, expected, strict)
        shown = "nothing" if got is None else quoted(got, 40)
        scores[path] = PASS if right else fail(f"expected {quoted(expected, 40)}, got {shown}")
    wrong = [f"{'.'.join(path)}: {score.reason}" for path, score in scores.items() if not score.value]
    return Score((len(scores) - len(wrong)) / len(scores), "; ".join(wrong[:5])), scores


def _share_held(part: dict[str, Any], holder: dict[str, Any], absent_are: str) -> Score:
    if not part:
        return fail("the output lists nothing")
    if absent := [item for key, item in part.items() if key not in holder]:
        return Score((len(part) - len(absent)) / len(part), f"{absent_are}: {quoted(absent, 160)}")
    return PASS


def recall(_: settings.NoSettings) -> Check:
    return lambda subject: _share_held(subject.expected, values.items(subject.value), "missed")


def precision(_: settings.NoSettings) -> Check:
    return lambda subject: _share_held(values.items(subject.value), subject.expected, "not expected")


def tool_calls(given: settings.ToolCalls) -> Check:
    def check(subject: Subject) -> Score:
        called = tools_called(subject.output)
        faults = [f"never called {name}" for name in given.required if name not in called]
        faults += [f"called {name}" for name in given.forbidden if name in called]
        if given.at_most is not None and len(called) > given.at_most:
            faults.append(f"made {len(called)} tool calls, over {given.at_most}")
        return fail("; ".join(faults)) if faults else PASS

    return check


def _ceiling(given: settings.Ceiling, used: float | None, wording: str, unknown: str) -> Score:
    if used is None:
        return Score(None, unknown)
    if given.zero_at is not None:
        return Score(max(1 - used / given.zero_at, 0.0), wording.format(used) if used >= given.zero_at else "")
    assert given.at_most is not None
    return PASS if used <= given.at_most + 1e-12 else fail(f"{wording.format(used)}, over {given.at_most:g}")


def latency(given: settings.Ceiling) -> Check:
    return lambda subject: _ceiling(given, subject.output.latency, "took {:.3g} s", "The latency was not measured.")


def cost(given: settings.Ceiling) -> Check:
    def check(subject: Subject) -> Score:
        if "cost" in subject.output.unknown:
            return Score(None, "The cost is unknown: return `bakeoff.Result(output, usage=...)` to report it.")
        return _ceiling(
            given, subject.output.usage.cost, "cost ${:.3g}", "The cost is unknown: set the model's `price`."
        )

    return check


def as_score(given: Any, reason: str = "") -> Score:
    """A bool or a number in 0..1. Anything else, NaN included, is missing."""
    if isinstance(given, int | float) and 0 <= given <= 1:
        return Score(float(given), reason)
    return Score(None, f"A score is true, false or a number from 0 to 1, not {repr(given)[:80]}.")


def value(_: settings.NoSettings) -> Check:
    def check(subject: Subject) -> Score:
        given = subject.value
        if isinstance(given, str):
            text = texts.folded(given)
            given = text == "true" if text in ("true", "false") else float(text)
        return as_score(given)

    return check


PLAIN: dict[str, Callable[[Any], Check]] = {
    "json_": json,
    **{each.__name__: each for each in (exact, allowed, contains, regex, number, fuzzy, recall, precision)},
    **{each.__name__: each for each in (tool_calls, latency, cost, value)},
}
