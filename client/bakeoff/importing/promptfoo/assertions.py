"""One of promptfoo's assertions, as the check that passes the same outputs."""

import re
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any, NamedTuple

from bakeoff.authoring.models import may_think_first
from bakeoff.importing import checks, documents, nunjucks
from bakeoff.importing.conversion import Conversion, Unconvertible, listed, mapping, refuse_others
from bakeoff.importing.promptfoo.files import Files, is_python
from bakeoff.importing.promptfoo.prompts import Prompt
from bakeoff.importing.promptfoo.providers import Provider, grader
from bakeoff.importing.promptfoo.tests import Test, comma_separated
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.metrics import checked_pattern
from bakeoff_runners.text.values import as_text

_LONGEST_PATTERN = 5000
_KNOWN = ("type", "value", "threshold", "weight", "metric", "provider", "config", "transform", "rubricPrompt")
_CONTEXT_KEY = re.compile(r"""\bcontext(?:\[|\.get\()\s*['"](\w+)""")
_QUESTIONS = {
    "llm-rubric": "Does the output meet this rubric? ",
    "model-graded-closedqa": "Does the output meet this criterion? ",
    "g-eval": "Does the output meet these criteria? ",
    "factuality": "Is the output free of factual disagreement with this reference? ",
    "model-graded-factuality": "Is the output free of factual disagreement with this reference? ",
}
_INCLUDES = re.compile(r"""(!?)output(\.toLowerCase\(\))?\.includes\((['"])([^'"\\]+)\3\);?""")
_DIALECTS = {name: name for name in ("mysql", "bigquery", "hive", "redshift", "snowflake", "sqlite", "trino")} | {
    "mariadb": "mysql",
    "postgresql": "postgres",
    "transactsql": "tsql",
}
_EMBEDDINGS = "openai/text-embedding-3-large"


class Check(NamedTuple):
    kind: str  # A metric's check.
    settings: Json
    value: Any = None  # What may differ from case to case.


def _bundled(function: str, config: Json, value: Any = None) -> Check:
    """A function of `checks`, with the arguments that are set."""
    given = {name: each for name, each in config.items() if each is not None}
    return Check("python", {"function": f"bakeoff.importing.checks:{function}", "config": given}, value)


@dataclass
class Assertions:
    variables: list[str]
    prompts: list[Prompt]
    providers: list[Provider]
    files: Files
    result: Conversion

    def check(self, assertion: Json, test: Test, where: str) -> Check:
        refuse_others(assertion, _KNOWN)
        written, threshold = str(assertion.get("type")), assertion.get("threshold")
        kind, negate = written.removeprefix("not-"), written.startswith("not-")
        transforms = self.files.transforms(assertion.get("transform"))
        self._note_thinking()
        if kind == "python":
            return self._python(assertion, test, transforms, negate)
        if kind in ("javascript", "ruby"):
            kind, value, inverted = _includes(as_text(assertion.get("value")).strip() if kind == "javascript" else "")
            return self._textual(kind, value, negate != inverted, test, transforms)
        value = self._value(assertion.get("value"), test)
        if re.fullmatch("i?contains(-any|-all)?|equals|starts-with|regex", kind):
            return self._textual(kind, value, negate, test, transforms)
        if transforms:
            raise Unconvertible("this check cannot have a `transform` of its own here; give it to the test")
        if kind in ("is-json", "contains-json"):
            schema = documents.parse_yaml(value, "its schema") if value and isinstance(value, str) else value
            return _bundled("holds_json", {"whole": kind == "is-json", "schema": schema, "negate": negate or None})
        if kind == "is-sql":
            return self._sql(mapping(value, "its `value`"), negate, where)
        if negate:
            raise Unconvertible("there is no such check here, or it cannot be turned round")
        if re.fullmatch("is-valid-(openai-tools|openai-function|function)-call", kind):
            return self._valid_calls()
        if kind in ("latency", "cost"):
            if not isinstance(threshold, int | float):
                raise Unconvertible("it has no `threshold`")
            return Check(kind, {"atMost": threshold / 1000 if kind == "latency" else threshold})
        if kind in _QUESTIONS:
            return self._graded(kind, value, assertion, test, where)
        if kind != "similar":
            raise Unconvertible("there is no such check here; write it as a `python` check or a Judge's question")
        return _similar(value, threshold, assertion.get("provider") or test.options.get("provider"))

    def _note_thinking(self) -> None:
        for provider in self.providers:
            model = (provider.chat or {}).get("model", "")
            may_show = may_think_first(model) and not re.match("openai/(o|gpt)|gemini/|vertex_ai/gemini", model)
            if (may_show or "thinking" in provider.config) and provider.config.get("showThinking") is not False:
                self.result.change(provider.where, "its thinking is not scored, as with `showThinking: false`")

    def _value(self, value: Any, test: Test) -> Any:
        if isinstance(value, list):
            return [self._value(item, test) if isinstance(item, str) else item for item in value]
        if not isinstance(value, str):
            return value
        if value.startswith("file://"):
            return self.files.value(value)
        if later := nunjucks.names_in(value) & test.reads_in_a_run:
            raise Unconvertible(f"it reads {min(later)!r}, which has a value only in a run")
        return nunjucks.render(value, test.variables)

    def _textual(self, kind: str, value: Any, negate: bool, test: Test, transforms: list[Json]) -> Check:
        negation = {"negate": True} if negate else {}
        if value is None or (value in ("", []) and kind != "equals"):
            raise Unconvertible("it has no `value`")
        if kind == "equals" and isinstance(value, dict | list):
            if transforms:
                raise Unconvertible("JSON cannot be compared after a `transform` of its own; give that to the test")
            return _bundled("equals_json", negation, nunjucks.stringify(value))
        # promptfoo searches a JSON output as it spells it, without spaces.
        if transforms or test.transforms or not all(each.gives_text for each in self.providers):
            own = {"transforms": transforms, "variables": self.variables} if transforms else {}
            return _bundled("matches", negation | own, _pattern(kind, value))
        text = as_text(value)
        # `exact` and `contains` take no blank text, and would read some others more leniently than promptfoo.
        if text and text == text.strip():
            if kind == "equals" and not negate and not text.startswith(("[", "{")):
                return Check("exact", {"strict": True}, text)
            if kind == "contains":  # Without `strict`, it would overlook more than letter case.
                return Check("contains", (negation or {"partial": True}) | {"strict": True}, text)
        return Check("regex", negation, _pattern(kind, value))

    def _python(self, assertion: Json, test: Test, transforms: list[Json], negate: bool) -> Check:
        value = as_text(assertion.get("value"))
        in_file = value.startswith("file://") and is_python(value)
        function = self.files.function(value, "get_assert") if in_file else None
        code = self.files.source(function) if function else str(self._value(value, test))
        try:
            compile(code if function else checks.function_of(code), "the assertion", "exec")
        except (SyntaxError, ValueError) as error:
            raise Unconvertible(f"its code is not valid Python ({error})") from None
        read = set(_CONTEXT_KEY.findall(code))
        is_known = len(self.prompts) == 1 and not (test.reads_in_a_run or self.prompts[0].reads_conversation)
        prompt = self.prompts[0].template if is_known else None
        if unknown := read - {"vars", "config", "test", *(["prompt"] if prompt else [])}:
            raise Unconvertible(f"it reads context[{min(unknown)!r}], which a check is not given here")
        if later := [name for name in sorted(test.reads_in_a_run) if re.search(rf"['\"]{re.escape(name)}['\"]", code)]:
            raise Unconvertible(f"it reads {later[0]!r}, whose value a check is not given here")
        config = {
            "function": function,
            "variables": self.variables,
            "config": assertion.get("config"),
            "prompt": prompt if "prompt" in read else None,
            "transforms": transforms or None,
            "threshold": assertion.get("threshold"),
            "negate": negate or None,
        }
        return _bundled("python", config, None if function else code)

    def _sql(self, given: Json, negate: bool, where: str) -> Check:
        refuse_others(given, ("databaseType", "allowedTables", "allowedColumns"))
        if (database := str(given.get("databaseType") or "MySQL").lower()) not in _DIALECTS:
            raise Unconvertible(f"its `databaseType` is not one of {', '.join(_DIALECTS)}")
        if find_spec("sqlglot") is None:
            raise Unconvertible("it needs sqlglot. In bakeoff's checkout, run `pip install '.[sql]'`, and import again")
        tables, columns = (list(map(str, listed(given.get(key)))) for key in ("allowedTables", "allowedColumns"))
        # A column that is allowed in a table may also be named without it.
        columns += [re.sub("::.*::", "::null::", column) for column in columns]
        self.result.change(where, "is-sql uses another parser than promptfoo's, so they can differ on rare syntax")
        config = {
            "dialect": _DIALECTS[database],
            "tables": list(map(_from_javascript, tables)),
            "columns": list(map(_from_javascript, dict.fromkeys(columns))),
            "negate": negate,
        }
        settings = {name: value for name, value in config.items() if value}
        return Check("python", {"function": "bakeoff.importing.sql:is_sql", "config": settings})

    def _valid_calls(self) -> Check:
        offered = [{tool.get("name"): tool.get("parameters") for tool in each.tools} for each in self.providers]
        if not offered[0] or any(each != offered[0] for each in offered):
            raise Unconvertible("the providers have no tools, or not the same ones")
        return _bundled("valid_calls", {"schemas": offered[0]})

    def _graded(self, kind: str, value: Any, assertion: Json, test: Test, where: str) -> Check:
        model = grader(assertion.get("provider") or test.options.get("provider"), self.files, self.result)
        threshold = assertion.get("threshold")
        if own_prompt := assertion.get("rubricPrompt") or test.options.get("rubricPrompt"):
            if kind != "llm-rubric":
                raise Unconvertible("only llm-rubric can have a `rubricPrompt` here")
            config = {"chat": model, "prompt": self.files.read_in(own_prompt), "variables": self.variables}
            return _bundled("rubric", config | {"threshold": threshold}, value or None)
        if kind == "g-eval" and isinstance(value, list):
            value = "\n".join(map(as_text, value))
        if not isinstance(value, str) or not value.strip():
            raise Unconvertible("its `value` is not one text")
        self.result.change("rubrics", f"{kind} is a Judge's yes/no question, in other words than promptfoo's grader's")
        if threshold is not None:
            self.result.lose(where, f"the `threshold` of {kind}, since a yes/no question has none")
        # Only llm-rubric's grader is not shown what was asked.
        sees = ["output"] if kind == "llm-rubric" else ["input", "output"]
        return Check("judge", {"ask": _QUESTIONS[kind], "model": model | {"sees": sees}}, value)


def _similar(value: Any, threshold: float | None, provider: Any) -> Check:
    if not isinstance(value, str) or not value.strip():
        raise Unconvertible("its `value` is not one text")
    if re.search("embedding|similarity|feature-extraction|voyage", str(provider)):
        raise Unconvertible("its threshold is for its own embedding model; write a `similarity` check that names it")
    return Check("similarity", {"model": _EMBEDDINGS, "atLeast": 0.75 if threshold is None else threshold}, value)


def _includes(source: str) -> tuple[str, str, bool]:
    """The assertion that `output.includes('...')` amounts to, its text, and whether it is negated."""
    match = _INCLUDES.fullmatch(source)
    if not match or "{{" in source or (match[2] and match[4] != match[4].lower()):
        raise Unconvertible("this code is not converted; write it as a `python` assertion")
    return "icontains" if match[2] else "contains", match[4], bool(match[1])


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
    r"""In JavaScript, $ is the very end, and \d, \w and \b know ASCII alone."""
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
