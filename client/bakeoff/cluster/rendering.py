"""From manifests and the files beside them to objects that a cluster can run."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from bakeoff.cluster.packing import Choice, Needs, Packer
from bakeoff.local import loading
from bakeoff.local.engine import LocalRun
from bakeoff_core.crds.names import LOOSENED, TAGS
from bakeoff_core.errors import InvalidInput
from bakeoff_core.redact_messages import texts_in
from bakeoff_core.spec import Experiment, ExperimentSpec, Judge, JudgeSpec, Trial
from bakeoff_core.spec.base import API_VERSION, Json
from bakeoff_core.spec.credentials import refuse_signed_dataset
from bakeoff_core.spec.manifests import load_bundle
from bakeoff_core.spec.resolve import possible_variants
from bakeoff_runners.checks import hidden_columns
from bakeoff_runners.datasets import load_cases
from bakeoff_runners.datasets.images import image_path
from bakeoff_runners.datasets.sources import SCHEMES
from bakeoff_runners.variants.command_files import named_files


@dataclass
class Rendered:
    objects: list[Json]  # Each after those that it needs.
    notes: list[str]


def render(
    paths: Sequence[Path], settings: Sequence[str] = (), tags: Sequence[str] = (), choice: Choice | None = None
) -> Rendered:
    """Raises InvalidInput for all that `bakeoff validate` would, and for a file that cannot be packed."""
    if listed := next((tag for tag in tags if "," in tag), None):
        raise InvalidInput(f"--tag {listed!r}: a tag holds no comma. Repeat --tag for each one.")
    bundle = load_bundle(paths, loading.parse_settings(settings))
    packer = Packer(bundle, choice or Choice())
    resources = []
    with loading.load(paths, settings, tags=tags, for_cluster=True) as work:
        for judge, path in bundle.judges.values():
            work.judges[judge.name].check()
            resources.append(body := _body(judge))
            if calibration := judge.spec.calibration:
                needs = Needs(calibration.files, calibration.labels, functions=_tools([judge.spec]))
                packer.pack(body, body["spec"]["calibration"], needs, path, work.judges[judge.name].folder)
        for (experiment, path), source in zip(bundle.experiments, work.experiments, strict=True):
            refuse_signed_dataset(experiment.spec.dataset.url)
            source.check()
            resources.append(body := _body(experiment))
            if tags:
                written = experiment.metadata.annotations.get(TAGS, "").split(",")
                all_tags = dict.fromkeys(filter(None, [*written, *tags]))
                body["metadata"].setdefault("annotations", {})[TAGS] = ",".join(all_tags)
            if source.local_run.loosened:
                body["metadata"].setdefault("annotations", {})[LOOSENED] = "true"
            packer.pack(body, body["spec"], _needs(source.local_run), path, source.local_run.folder)
    packer.check_includes()
    for name in bundle.models:
        packer.notes.append(
            f"The ClusterModel {name} is left out, as it is the whole cluster's. Apply it with kubectl."
        )
    return Rendered([*bundle.others, *packer.made.values(), *resources, *map(_body, bundle.trials)], packer.notes)


def _body(resource: Experiment | Judge | Trial) -> Json:
    written = resource.written()
    return {"apiVersion": API_VERSION, "kind": resource.kind, "metadata": written["metadata"], "spec": written["spec"]}


def _tools(judges: Iterable[JudgeSpec]) -> list[str]:
    return [tool.python for judge in judges for tool in judge.tools if tool.python]


def _needs(local_run: LocalRun) -> Needs:
    spec, judges = local_run.experiment.spec, local_run.judges.values()
    variants = list(possible_variants(spec))
    prompts = {name for variant in variants for name in variant.facts.prompt_files}
    prompts |= {name for metric in spec.metrics for name in metric.check.files}
    # An image of its own brings its code, which a stale copy from here would shadow.
    plain = [variant for variant in variants if not variant.has_own_image]
    functions = {name for variant in plain for name in variant.facts.functions}
    functions |= {*(name for metric in spec.metrics for name in metric.check.functions), *_tools(judges)}
    settings = set(texts_in([variant.written()[variant.kind] for variant in plain if variant.facts.is_own_code]))
    for command in {tuple(variant.facts.command) for variant in variants}:  # An image's own files have absolute paths.
        settings |= {*command, *named_files(command, local_run.folder.resolve())}
    return Needs(spec.files, spec.dataset, set(_images(spec, local_run.folder)), prompts, functions, settings)


def _images(spec: ExperimentSpec, folder: Path) -> Iterator[str]:
    """The paths of the sampled cases' images. They stand in the dataset, so they cannot be rewritten."""
    if not (columns := spec.dataset.images) or spec.dataset.traffic:
        return
    unread = spec.model_copy(update={"dataset": spec.dataset.model_copy(update={"images": []})})
    for case in load_cases(unread, hidden_columns(spec), folder)[1]:
        cells = texts_in([(case.inputs | case.hidden)[column] for column in columns])
        local = (cell for cell in cells if cell and not cell.startswith((*SCHEMES, "data:")))
        yield from (image_path(cell, spec.dataset, folder) for cell in local)
