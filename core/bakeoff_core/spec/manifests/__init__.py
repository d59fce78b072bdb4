"""From files to validated resources, refusing what a cluster would refuse, in words that name the fix."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar, get_args

import msgspec
from msgspec import Struct, field
from pydantic import BaseModel, ValidationError

from bakeoff_core import kubeyaml
from bakeoff_core.digests import whole_floats_as_ints
from bakeoff_core.errors import InvalidInput, suggest
from bakeoff_core.spec import Experiment, ExperimentSpec, Judge, Trial, Variant
from bakeoff_core.spec.base import API_VERSION, GROUP, Json
from bakeoff_core.spec.credentials import refuse_secrets
from bakeoff_core.spec.dataset import Dataset
from bakeoff_core.spec.manifests.overrides import loosened
from bakeoff_core.spec.metrics import Metric
from bakeoff_core.spec.paths import set_paths
from bakeoff_core.spec.problems import explain, type_inside
from bakeoff_core.spec.scorecard import Scorecard
from bakeoff_core.spec.teams import ClusterModel, ClusterModelSpec, SpendQuota
from bakeoff_core.spec.variants import Defaults
from bakeoff_core.textfiles import decode, read_bytes

M = TypeVar("M", bound=BaseModel)

AnyResource = Experiment | Trial | Judge | SpendQuota | ClusterModel
KINDS: dict[str, type[AnyResource]] = {kind.__name__: kind for kind in get_args(AnyResource)}
# Pydantic reuses the schema of a part that is built already. Built after the whole, each would be made twice.
_LARGE_PARTS = (Defaults, Variant, Metric, ExperimentSpec, Scorecard)

# A key has characters that no variable's name does, or else a long run of small letters and digits.
_PASTED_KEY = re.compile(r"\W|(?=[^\W_]*[a-z])(?=[^\W_]*\d)[^\W_]{20}")


class Document(Struct, frozen=True):
    path: Path
    body: Json


class Bundle(Struct):
    """What some files declare. Each path is the file that a resource came from."""

    experiments: list[tuple[Experiment, Path]] = field(default_factory=list)
    judges: dict[str, tuple[Judge, Path]] = field(default_factory=dict)
    trials: list[Trial] = field(default_factory=list)
    models: dict[str, ClusterModelSpec] = field(default_factory=dict)
    others: list[Json] = field(default_factory=list)
    loosened: set[str] = field(default_factory=set)  # The Experiments that overrides made easier to pass.

    @property
    def config_maps(self) -> dict[str, Json]:
        found = (each for each in self.others if each["kind"] == "ConfigMap" and isinstance(each.get("metadata"), dict))
        return {str(each["metadata"].get("name")): each for each in found}


def read_documents(paths: Sequence[Path]) -> list[Document]:
    """The documents of these files, and the manifests that lie directly in these folders."""
    by_file: dict[Path, list[Document]] = {}
    for path in paths:
        found = _read_folder(path) if path.is_dir() else {path: _read_file(path)}
        if not any(found.values()):
            raise InvalidInput(f"{path} holds no manifest.")
        by_file |= {file.resolve(): documents for file, documents in found.items()}
    for document in (documents := [document for each in by_file.values() for document in each]):
        if not isinstance(document.body, dict):
            raise InvalidInput(f"{document.path}: a manifest is a mapping with apiVersion, kind, metadata and spec.")
    return documents


def _read_file(path: Path) -> list[Document]:
    documents = []
    for body in kubeyaml.load_all(decode(read_bytes(path, kubeyaml.MAX_SIZE), str(path)), str(path)):
        listed = isinstance(body, dict) and body.get("kind") == "List" and isinstance(body.get("items"), list)
        documents += [Document(path, item) for item in (body["items"] if listed else [body])]
    return documents


def _read_folder(folder: Path) -> dict[Path, list[Document]]:
    """Datasets, an app's settings and a kustomization may lie beside the manifests."""
    files = (file for file in sorted(folder.glob("[!.]*")) if file.suffix.lower() in (".yaml", ".yml"))
    return {file: list(filter(_is_manifest, _read_file(file))) for file in files if file.stem != "kustomization"}


def _is_manifest(document: Document) -> bool:
    return isinstance(document.body, dict) and ("apiVersion" in document.body or "spec" in document.body)


def load_bundle(paths: Sequence[Path], overrides: Mapping[str, Any] = {}) -> Bundle:
    """Every resource in these files, with `overrides` set under each Experiment's spec, or a Judge's."""
    documents = read_documents(paths)
    bundle = _bundle(documents, overrides)
    if not overrides:
        return bundle
    try:
        written = _bundle(documents, {})
    except InvalidInput:  # Only the overrides make it whole, so there is nothing to hold them to.
        bundle.loosened = {experiment.name for experiment, _ in bundle.experiments}
    else:
        judges = [{name: judge.spec for name, (judge, _) in each.judges.items()} for each in (written, bundle)]
        pairs = zip(written.experiments, bundle.experiments, strict=True)
        bundle.loosened = {new.name for (old, _), (new, _) in pairs if loosened(old.spec, new.spec, *judges)}
    return bundle


def _bundle(documents: Sequence[Document], overrides: Mapping[str, Any]) -> Bundle:
    bundle = Bundle()
    seen: dict[tuple[str, str], Path] = {}
    for document in documents:
        path, body = document.path, document.body
        if (model_type := _model_for(body, path)) is None:
            bundle.others.append(body)
            continue
        if overrides:
            body = _overridden(body, overrides, path)
        # The API server also ignores the status of a manifest.
        resource = parse(model_type, {key: value for key, value in body.items() if key != "status"}, str(path))
        if first := seen.get((resource.kind, resource.name)):
            raise InvalidInput(f"{path}: the {resource.kind} {resource.name!r} is already in {first}. Rename one.")
        seen[resource.kind, resource.name] = path
        if isinstance(resource, Experiment):
            bundle.experiments.append((resource, path))
        elif isinstance(resource, Judge):
            bundle.judges[resource.name] = (resource, path)
        elif isinstance(resource, Trial):
            bundle.trials.append(resource)
        elif isinstance(resource, ClusterModel):
            bundle.models[resource.name] = resource.spec
        else:
            bundle.others.append(body)  # A SpendQuota holds only in a cluster.
    for name in {key.split(".")[1] for key in overrides if key.startswith("judges.")} - bundle.judges.keys():
        raise InvalidInput(f"--set judges.{name}: there is no such Judge. {suggest(name, bundle.judges)}")
    if not bundle.experiments and (stray := [key for key in overrides if not key.startswith("judges.")]):
        raise InvalidInput(f"--set {stray[0][:80]}: there is no Experiment. A Judge's path starts with judges.NAME.")
    return bundle


def _model_for(body: Json, path: Path) -> type[AnyResource] | None:
    """None for a Kubernetes document that is not bakeoff's."""
    for key, example in (("apiVersion", API_VERSION), ("kind", "Experiment")):
        if not isinstance(body.get(key), str):
            raise InvalidInput(f"{path}: a document has no `{key}`. Add one, such as `{key}: {example}`.")
    kind = body["kind"]
    if kind not in KINDS and GROUP.split(".")[0] in body["apiVersion"].lower():
        raise InvalidInput(f"{path}: kind: bakeoff has no kind {kind[:80]!r}. {suggest(kind, KINDS)}")
    return KINDS.get(kind)


def _overridden(body: Json, overrides: Mapping[str, Any], path: Path) -> Json:
    """A path is into an Experiment, unless it starts with judges.NAME."""
    metadata = body.get("metadata")
    if body["kind"] == "Experiment":
        own = {key.removeprefix("spec."): value for key, value in overrides.items() if not key.startswith("judges.")}
    elif body["kind"] == "Judge" and isinstance(metadata, dict):
        prefix = f"judges.{metadata.get('name')}."
        own = {key.removeprefix(prefix): value for key, value in overrides.items() if key.startswith(prefix)}
    else:
        return body
    try:
        return set_paths(body, {f"spec.{key}": value for key, value in own.items()})
    except InvalidInput as error:
        raise InvalidInput(f"{path}: --set {error}") from None


def parse(model_type: type[M], body: Any, source: str) -> M:
    """The validated model. As in a cluster, names are camelCase, null means unset, and "3" is not a number."""
    if not kubeyaml.nests_within(body):
        raise InvalidInput(f"{source}: {kubeyaml.TOO_DEEP}.")
    try:
        msgspec.json.encode(body, enc_hook=str)
    except (UnicodeEncodeError, TypeError) as error:  # From a command line or from Python; YAML has neither.
        raise InvalidInput(f"{source}: it holds text that is not UTF-8, or a key that is not text: {error}.") from None
    body = _without_nulls(whole_floats_as_ints(body), model_type)
    for where, variable in _variables(body, model_type):  # First, as the other messages quote the value.
        if _PASTED_KEY.search(variable[:1000]):
            raise InvalidInput(
                f"{source}: {where}: write only the name of an environment variable, such as MY_KEY. "
                "The key itself belongs in the environment, a .env file or a Secret, as the manifest is stored."
            )
    if model_type is not Dataset:
        refuse_secrets(body, source)
    if model_type is Experiment:
        for part in _LARGE_PARTS:
            part.model_rebuild()
    try:
        return model_type.model_validate(body, strict=True, by_alias=True, by_name=False)
    except ValidationError as error:
        problems = explain(error, model_type, "", body).splitlines()
        raise InvalidInput("\n".join(f"{source}: {problem}" for problem in problems)) from None


def _variables(value: Any, annotation: Any, *steps: str) -> Iterator[tuple[str, str]]:
    """The path and the text of each field that names the variable of a key."""
    if isinstance(value, str) and (steps[-1:] == ("apiKeyEnv",) or steps[-2:-1] == ("headersFromEnv",)):
        yield ".".join(steps), value
    elif isinstance(value, dict | list) and annotation not in (None, Any, Json):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _variables(item, type_inside(annotation, step), *steps, str(step))


def _without_nulls(value: Any, annotation: Any) -> Any:
    """As the API server does, drops a null that a declared field holds, and keeps those in free-form values."""
    if annotation in (None, Any, Json):
        return value
    if isinstance(value, list | tuple):
        item_type = type_inside(annotation, 0)
        return [_without_nulls(item, item_type) for item in value]
    if not isinstance(value, dict):
        return value
    typed = ((key, item, type_inside(annotation, key)) for key, item in value.items())
    return {key: _without_nulls(item, kind) for key, item, kind in typed if item is not None or kind is None}
