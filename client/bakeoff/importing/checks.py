"""The checks that an imported Experiment names where no built-in one means what promptfoo's assertion meant."""

import json
import math
import re
import textwrap
from collections.abc import Sequence
from typing import Any

import bakeoff
from bakeoff.importing import nunjucks, rendering, scripts
from bakeoff.importing.documents import json_or_none, map_texts
from bakeoff.importing.variants import context_of, variables_of
from bakeoff_core.spec.base import Json
from bakeoff_llm.faults import Fatal
from bakeoff_runners.text.patterns import search
from bakeoff_runners.usercode.types import Sample, Score


def _text(output: Any) -> str:
    return output if isinstance(output, str) else nunjucks.stringify(output)


def matches(
    sample: Sample, negate: bool = False, transforms: Sequence[Json] = (), variables: Sequence[str] = ()
) -> Score:
    """Whether the output matches the regular expression in `expected`."""
    context = context_of(sample.case, variables_of(sample.case, variables))
    try:
        output = scripts.transformed(sample.output, transforms, context)
    except (LookupError, TypeError, ValueError) as error:
        return Score(0, f"the transform failed: {type(error).__name__}: {error}")
    found = search(sample.expected, _text(output)) is not None
    return Score(1) if found != negate else Score(0, f"{'matches' if found else 'no match for'} {sample.expected!r}")


def equals_json(sample: Sample, negate: bool = False) -> bool:
    """Whether the output is the JSON value that `expected` spells."""

    def spelt(text: str) -> str:
        return json.dumps(json_or_none(nunjucks.stringify(json_or_none(text))), sort_keys=True)

    return (spelt(_text(sample.output)) == spelt(sample.expected)) != negate


def holds_json(sample: Sample, whole: bool, schema: Json | None = None, negate: bool = False) -> bool:
    """Whether the output is JSON or, if not `whole`, holds a JSON object. It must fit any schema."""
    import jsonschema
    import referencing

    text = _text(sample.output)
    if whole:
        values = [json_or_none(text)] if json_or_none(f"[{text}]") == [json_or_none(text)] else []
    else:
        values = _objects(text)
    validator = jsonschema.Draft7Validator(schema or {}, registry=referencing.Registry())
    return any(map(validator.is_valid, values)) != negate


def _objects(text: str) -> list[Any]:
    found, end = [], 0
    for opening in re.finditer(r"\{", text):
        if opening.start() >= end:
            try:
                value, end = json.JSONDecoder().raw_decode(text, opening.start())
            except (ValueError, RecursionError):
                continue
            found.append(value)
    return found


def valid_calls(sample: Sample, schemas: Json) -> Score:
    """Whether the output is calls of known tools, with arguments that fit their schemas."""
    output = sample.output
    calls = output.get("tool_calls", [{"function": output}]) if isinstance(output, dict) else output
    if not isinstance(calls, list) or not calls:
        return Score(0, "it calls no tool")
    for call in calls:
        match call:
            case {"function": {"name": name, "arguments": given}} | {"functionCall": {"name": name, "args": given}}:
                if name not in schemas or not holds_json(Sample({}, output=given), True, schemas[name]):
                    return Score(0, f"{name} is no tool, or its arguments do not fit")
            case _:
                return Score(0, "it calls no tool")
    return Score(1)


def python(
    sample: Sample,
    variables: Sequence[str],
    function: str | None = None,
    config: Json | None = None,
    prompt: str | None = None,
    transforms: Sequence[Json] = (),
    threshold: float | None = None,
    negate: bool = False,
) -> Score:
    """Calls `function`, or runs the code in `expected`, with promptfoo's `output` and `context`."""
    context: Json = context_of(sample.case, variables_of(sample.case, variables)) | {"config": config}
    if prompt is not None:
        context["prompt"] = rendering.prompt_text(prompt, context["vars"])
    try:
        output = scripts.transformed(sample.output, transforms, context)
        result = scripts.call(function, output, context) if function else _inline(sample.expected, output, context)
    except (Fatal, ImportError):
        raise
    except Exception as error:  # promptfoo fails the assertion, as when `json.loads(output)` meets prose.
        return Score(0, f"{type(error).__name__}: {error}")
    return _graded(result, threshold, negate)


def function_of(code: str) -> str:
    """The source of the function `main`, whose body or result is an assertion's code."""
    body = textwrap.dedent(code) if "\n" in code else f"return {code}"
    return f"def main(output, context):\n{textwrap.indent(body, '    ')}\n"


def _inline(code: str, output: Any, context: Json) -> Any:
    scope: dict[str, Any] = {"json": json, "math": math}
    exec(function_of(code), scope)
    return scope["main"](output, context)


def rubric(sample: Sample, chat: Json, prompt: Any, variables: Sequence[str], threshold: float | None = None) -> Score:
    """Asks a model the config's own `rubricPrompt`, about the rubric in `expected`."""
    values = variables_of(sample.case, variables) | {"output": _text(sample.output), "rubric": sample.expected}
    text = nunjucks.stringify(map_texts(prompt, lambda each: nunjucks.render(each, values)))
    messages = rendering.messages_in(rendering.prompt_text(prompt, values) if isinstance(prompt, str) else text)
    verdicts = _objects(bakeoff.chat(messages=messages, **chat).text)
    if not verdicts or not verdicts[0].keys() & {"pass", "score"}:
        raise ValueError("the grader gave no JSON with `pass` or `score`")
    return _graded(verdicts[0], threshold, negate=False)


def _graded(result: Any, threshold: float | None, negate: bool) -> Score:
    """The result's own score if that agrees with whether it passed. Otherwise 1 for a pass and 0 for a failure."""
    if isinstance(result, str):
        result = json.loads(result.lower() if result.lower() in ("true", "false") else result)
    given: Json = result if isinstance(result, dict) else {"score": result}
    passed = given.get("pass", given.get("pass_"))
    score = float(given["score"] if "score" in given else bool(passed))
    if threshold is not None:
        passed = passed in (None, True) and score >= threshold
    elif passed is None:
        passed = score > 0
    agrees = 0 < score <= 1 if passed else 0 <= score < 1
    if threshold is not None or negate or not agrees:
        score = float(bool(passed) != negate)
    return Score(score, str(given.get("reason") or ""))
