"""A promptfoo config: each prompt with each provider becomes a variant, each test a case, and assertions metrics."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bakeoff.authoring import writing
from bakeoff.authoring.writing import slug, unused
from bakeoff.importing import promptfoo_assertions, promptfoo_providers
from bakeoff.importing.conversion import Conversion, Unconvertible, listed, parse_yaml, read_text
from bakeoff.importing.promptfoo_tests import Test, files_named, read_tests
from bakeoff_core.errors import InvalidInput
from bakeoff_core.resources.base import Json
from bakeoff_core.resources.experiment import MAX_VARIANTS
from bakeoff_runners.templates import Template, check_template

_KNOWN = ("description", "prompts", "providers", "targets", "tests", "defaultTest", "evaluateOptions", "$schema")
_TEXT_FILES = (".txt", ".md", ".j2", ".json", ".yaml", ".yml")
_CODE_FILES = (".js", ".cjs", ".mjs", ".ts", ".py", ".rb", ".sh", ".csv", ".jsonl")
_MOST_SLICES, _MOST_SLICE_VALUES = 8, 20


def convert(config: Json, folder: Path, prompt: str | None, result: Conversion) -> None:
    result.fields(config, "the config", _KNOWN)
    tests = read_tests(config, folder, result)
    variables = list({name: None for test in tests for name in test.variables})
    if prompt and config.get("prompts"):
        result.lose("prompts", "--prompt takes their place")
    prompts = _prompts({"raw": prompt} if prompt else config.get("prompts"), folder, variables, result)
    # promptfoo fills in a variable that a test lacks with nothing.
    cases = [dict.fromkeys(variables, "") | test.variables for test in tests]
    _add_affixes(tests, cases, prompts, result)
    dataset = _add_metadata(tests, cases)
    metrics = promptfoo_assertions.metrics(tests, cases, folder, result)
    if not any(cases):
        cases = [{"test": number} for number in range(1, len(cases) + 1)]
    providers = promptfoo_providers.providers(config.get("providers") or config.get("targets"), result)
    if len(prompts) * len(providers) > MAX_VARIANTS:
        raise InvalidInput(f"its prompts and providers give over {MAX_VARIANTS} variants. Split it.")
    variants: dict[str, Json] = {}
    for (label, chat), (provider, settings) in itertools.product(prompts.items(), providers.items()):
        parts = [label] if len(providers) == 1 else [provider] if len(prompts) == 1 else [label[:24], provider]
        name = slug("-".join(parts), "variant", variants)
        variants[name] = {"name": name, "chat": chat if len(providers) == 1 else settings | chat}
    options = result.fields(config.get("evaluateOptions"), "evaluateOptions", ("repeat", "maxConcurrency"))
    spec = {
        "description": config.get("description"),
        "repeats": options.get("repeat"),
        "limits": options.get("maxConcurrency") and {"concurrency": options["maxConcurrency"]},
        "defaults": {"chat": next(iter(providers.values()))} if len(providers) == 1 else None,
        "variants": list(variants.values()),
        "metrics": metrics,
        "dataset": dataset | {"cases": cases},
    }
    result.spec = {name: value for name, value in spec.items() if value}


def _prompts(given: Any, folder: Path, variables: list[str], result: Conversion) -> dict[str, Json]:
    """The fields of a chat, by name. Variables that only a prompt names are added to `variables`."""
    if given is None:
        result.change("prompts", "there is none, so the variables alone are sent; give one with --prompt")
        given = {"raw": writing.fields(variables)}
    if isinstance(given, dict) and not given.keys() & {"raw", "id"}:
        given = [{"id": path, "label": label} for path, label in given.items()]
    found: dict[str, Json] = {}
    for number, entry in enumerate(listed(given), 1):
        where = f"prompt {number}"
        entry = result.fields({"id": entry} if isinstance(entry, str) else entry, where, ("id", "raw", "label"))
        try:
            for stem, text in _texts(entry, folder):
                chat = _chat(text, where, variables, result)
                found[slug(str(entry.get("label") or stem or where), "prompt", found)] = chat
        except (Unconvertible, InvalidInput) as error:
            result.lose(where, str(error).rstrip("."))
    if not found:
        raise InvalidInput("no prompt could be converted. Give one with --prompt.")
    return found


def _texts(entry: Json, folder: Path) -> Iterator[tuple[str, str]]:
    """Each prompt's text, after the name of its file."""
    source = str(entry.get("raw") or entry.get("id") or "")
    path = source.removeprefix("file://")
    is_path = path != source or (not set(source) & set(" \n{") and source.endswith(_TEXT_FILES + _CODE_FILES))
    if source.startswith(("exec:", "portkey://", "langfuse://", "helicone://")) or (
        is_path and not path.endswith((*_TEXT_FILES, "*"))
    ):
        raise Unconvertible(f"{source[:80]} is not a text or chat file; write it out, or use a `python` variant")
    if not is_path:
        yield "", source
        return
    for file in files_named(source, folder):
        text = read_text(file)
        if file.suffix != ".txt":
            yield file.stem, text
            continue
        for parts, lines in itertools.groupby(
            text.replace("\r\n", "\n").split("\n"), lambda line: line.strip() == "---"
        ):
            if not parts and (part := "\n".join(lines).strip()):
                yield file.stem, part


def _chat(text: str, where: str, variables: list[str], result: Conversion) -> Json:
    def template(source: Any) -> str:
        if not isinstance(source, str):
            raise Unconvertible("a message's content is not plain text")
        jinja = re.sub(r"(\| *)dump\b(?=[^{]{0,200}\}\})", r"\1tojson", source)
        unknown = sorted(Template(jinja).columns - set(variables))
        if special := {"env", "_conversation"}.intersection(unknown):
            raise Unconvertible(f"a template here cannot read `{min(special)}`")
        check_template(jinja, "its template", [*variables, *unknown])
        for name in unknown:
            result.change(where, f"no test sets {name!r}, so it is empty, as in promptfoo")
        variables.extend(unknown)
        return jinja

    if not text.strip():
        raise Unconvertible("it is empty")
    opening = "".join(text.split())[:7]
    if not opening.startswith(("-role:", "[{")) or opening.startswith(("[{{", "[{%")):
        return {"prompt": template(text)}
    messages = [result.fields(each, where, ("role", "content")) for each in listed(parse_yaml(text, "its messages"))]
    if any(each.get("role") not in ("system", "developer", "user", "assistant") for each in messages):
        raise Unconvertible("a message's role is not system, developer, user or assistant")
    return {"messages": [{"role": each["role"], "content": template(each.get("content"))} for each in messages]}


def _add_column(cases: list[Json], stem: str, values: list[Any]) -> str:
    name = unused(stem, cases[0])  # So far, all have the same columns.
    for case, value in zip(cases, values, strict=True):
        case[name] = value
    return name


def _add_affixes(tests: list[Test], cases: list[Json], prompts: dict[str, Json], result: Conversion) -> None:
    for side in ("prefix", "suffix"):
        if any(texts := [test.options.get(side) or "" for test in tests]):
            added = writing.field(_add_column(cases, side, texts))
            for name, chat in prompts.items():
                if "prompt" in chat:
                    chat["prompt"] = added + chat["prompt"] if side == "prefix" else chat["prompt"] + added
                else:
                    result.lose(name, f"a `{side}` cannot be joined to a list of messages")


def _add_metadata(tests: list[Test], cases: list[Json]) -> Json:
    """It becomes columns, and those with a few plain values are reported as slices."""
    slices = []
    for key in {key: None for test in tests for key in test.metadata}:
        values = [test.metadata.get(key, "") for test in tests]
        name = _add_column(cases, key, values)
        plain = key != "description" and not any(isinstance(value, list | dict) for value in values)
        if plain and 1 < len(set(values)) <= _MOST_SLICE_VALUES:
            slices.append(name)
    return {"slices": slices[:_MOST_SLICES]} if slices else {}
