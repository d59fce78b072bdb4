"""`bakeoff import`: tells what a file is, and writes its conversion as a manifest."""

import glob
from collections.abc import Iterator
from pathlib import Path

from bakeoff.authoring import prompts, writing
from bakeoff.authoring.writing import block, flow, slug
from bakeoff.importing import documents, sunshower
from bakeoff.importing.conversion import Conversion
from bakeoff.importing.promptfoo import config
from bakeoff.importing.promptfoo.files import Files
from bakeoff_core.errors import InvalidInput
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.variants import ModelSettings

_ONE_A_LINE = ("metrics", "questions")


def convert(
    file: Path, prompt: str | None, model: ModelSettings | None, destination: Path, run_code: bool = False
) -> tuple[str, list[str]]:
    """A manifest that is valid in the folder `destination`, and the notes that it also starts with."""
    stem = file.resolve().parent.name if file.stem == "promptfooconfig" else file.stem
    result = Conversion(slug(stem, "imported"), model)
    if file.suffix.lower() in (".js", ".cjs", ".mjs", ".ts"):
        raise InvalidInput(f"{file} is code, which is not run here. Save the config as YAML or JSON.")
    tests_only = file.suffix.lower() in (".csv", ".xlsx", ".jsonl")
    document = None if tests_only else documents.read_document(file)
    if tests_only or isinstance(document, list):
        document = {"tests": f"file://{glob.escape(file.name)}"}
    try:
        if isinstance(document, dict) and document.get("kind") == "ExperimentSet":
            if prompt:
                raise InvalidInput("--prompt is for promptfoo's tests. An ExperimentSet has its own task.")
            sunshower.convert(document, result)
        elif isinstance(document, dict) and document.keys() & {"prompts", "providers", "targets", "tests"}:
            files = Files(file.parent, destination, run_code)
            config.convert(document, files, prompts.read_prompt(prompt)[0] if prompt else None, result)
        else:
            raise InvalidInput("this is not a promptfoo config or test file, nor a pySunshower ExperimentSet.")
        notes = list(result.notes())
        lines = [writing.comment(text) for text in (f"Imported from {file.name}.", *notes)]
        lines += _resource("Experiment", result.name, result.spec)
        for name, judge in result.judges.items():
            lines += ["---", *_resource("Judge", name, judge)]
        manifest = "\n".join(lines) + "\n"
        writing.check(manifest, file.parent)
    except InvalidInput as error:
        fault = str(error) if str(error).startswith(str(file)) else f"{file}: {error}"
        raise InvalidInput("\n".join([fault, *result.notes()])) from None
    return manifest, notes


def _resource(kind: str, name: str, spec: Json) -> Iterator[str]:
    yield writing.opening(kind, name)
    for key, value in spec.items():
        if key == "dataset":
            yield "  dataset:"
            yield from (f"    {field}: {flow(each)}" for field, each in value.items() if field != "cases")
            yield "    cases:"
            yield from (f"      - {flow(case)}" for case in value["cases"])
        elif key in _ONE_A_LINE and value:
            yield f"  {key}:"
            yield from (f"    - {flow(item)}" for item in value)
        elif key == "variants":
            yield "  variants: # The first is the baseline."
            yield block({"variants": value}, 4).partition("\n")[2]
        else:
            yield block({key: value}, 2) if isinstance(value, str) else f"  {key}: {flow(value)}"
