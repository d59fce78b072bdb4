"""What a Judge should ask, and which of a user's checks apply: by rule, or as a model advises."""

import ast
import asyncio
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from bakeoff.authoring.writing import literal, slug
from bakeoff_core.errors import InvalidInput
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.variants import ModelSettings
from bakeoff_core.textfiles import MIB, read_bytes
from bakeoff_llm import Meter, ModelClient
from bakeoff_llm.allowance import Allowance
from bakeoff_llm.faults import Fatal, Unavailable, VariantError
from bakeoff_runners.judges.verdicts import object_schema
from bakeoff_runners.text.values import as_text, find_json, quoted

_MOST_QUESTIONS = 4
# A weak model also writes questions that are open, or are about nothing.
_USABLE = re.compile(r"(is|are|does|do|did|has|was|would)\b.*\b(reply|output|response|answer)\b.*\?", re.IGNORECASE)
_BRIEF = """\
You design the evaluation of a prompt. You are given the prompt, a few rows of its data, and any checks that exist.
In "questions", write two to four yes/no questions for a reviewer who reads one row and the reply to it. Each is about \
one thing that the prompt demands, fits every row, starts with "Is the reply" or "Does the reply", and has "yes" as \
its good answer. Give each a one-word "name". In "checks", name the existing checks that suit this prompt. \
Reply with JSON alone."""


class Advice(msgspec.Struct, frozen=True):
    questions: dict[str, str]  # Templates, by name.
    checks: list[str]


class _Question(msgspec.Struct):
    name: str
    ask: str


class _Advice(msgspec.Struct):
    questions: list[_Question] = []
    checks: list[str] = []


def own_checks(file: Path, folder: Path) -> dict[str, str]:
    """The docstring of each public function of one argument, by its module:name. The file is read, never run."""
    try:
        tree = ast.parse(read_bytes(file, MIB), str(file))
    except SyntaxError as error:
        raise InvalidInput(f"{file}, line {error.lineno}: this is not Python: {error.msg}.") from None
    parts = Path(os.path.relpath(file.with_suffix(""), folder)).parts
    if not all(part.isidentifier() for part in parts):
        raise InvalidInput(f"--checks: {file} must be a module beside the manifest or under it, such as checks.py.")
    found = {
        f"{'.'.join(parts)}:{node.name}": ast.get_docstring(node) or ""
        for node in tree.body
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and _is_check(node)
    }
    if not found:
        raise InvalidInput(f"--checks: {file} has no check. Write one as `def polite(sample): ...`.")
    return found


def _is_check(function: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
    given = [*function.args.posonlyargs, *function.args.args]
    if function.name.startswith("_") or not given or len(given) - len(function.args.defaults) > 1:
        return False
    return "Sample" in ast.unparse(given[0].annotation) if given[0].annotation else given[0].arg in ("sample", "s")


def by_rule(has_answers: bool, checks: Mapping[str, str]) -> Advice:
    correct = {"correct": "Does the output agree in substance with the expected answer?"}
    follows = {"follows": "Does the output do what the task asks, for this input?"}
    grounded = {"grounded": "Is the output free of claims that are false, or that contradict the input?"}
    return Advice(correct | follows if has_answers else follows | grounded, list(checks))


def by_model(model: ModelSettings, prompt: str, rows: Sequence[Json], checks: Mapping[str, str]) -> Advice | None:
    """One call. None if its reply cannot be read. Only yes/no questions about the reply are kept."""
    examples = [{name: quoted(cell, 300) for name, cell in row.items()} for row in rows[:3]]
    material = as_text({"prompt": prompt[:4000], "rows": examples, "checks": dict(checks)})
    try:
        text = asyncio.run(_ask(model, material, list(checks)))
    except (Fatal, Unavailable, VariantError) as error:
        raise Unavailable(f"{model.model} could not draft the checks. {error} To use rules alone: --no-llm.") from None
    try:
        reply = msgspec.convert(find_json(text), _Advice)
    except ValueError:
        return None
    questions: dict[str, str] = {}
    for each in reply.questions[:_MOST_QUESTIONS]:
        ask = literal(" ".join(each.ask.split()))
        if _USABLE.fullmatch(ask) and ask not in questions.values():
            questions[slug(each.name, "question", questions)] = ask
    return Advice(questions, [name for name in checks if name in reply.checks])


async def _ask(model: ModelSettings, material: str, checks: list[str]) -> str:
    text = {"type": "string"}
    schema = object_schema(
        questions={"type": "array", "items": object_schema(name=text, ask=text), "maxItems": _MOST_QUESTIONS},
        **({"checks": {"type": "array", "items": text | {"enum": checks}}} if checks else {}),
    )
    messages = [{"role": "system", "content": _BRIEF}, {"role": "user", "content": material}]
    async with ModelClient(Allowance()) as models:
        return (await models.chat(model, messages, meter=Meter(), response_schema=schema)).text
