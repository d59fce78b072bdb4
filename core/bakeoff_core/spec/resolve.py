"""From a variant as written, its defaults and parameters, to the variant that runs."""

import itertools
import math
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from typing import Any

from pydantic import ValidationError

from bakeoff_core.digests import digest
from bakeoff_core.errors import InvalidInput, suggest
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.experiment import ExperimentSpec
from bakeoff_core.spec.paths import get_path, set_paths
from bakeoff_core.spec.problems import explain
from bakeoff_core.spec.runner import Runner
from bakeoff_core.spec.teams import CLUSTER, at_endpoint, settings_at_endpoint
from bakeoff_core.spec.variants import ModelSettings, Variant

MAX_DECLARED_TRIALS = 10_000


def with_defaults(spec: ExperimentSpec, name: str) -> Json:
    """The variant as written, with its defaults under it and without its matrix."""
    known = [variant.name for variant in spec.variants]
    if name not in known:
        raise InvalidInput(f"There is no variant {name!r}. {suggest(name, known)}")
    variant = spec.variant(name)
    body, kind = variant.model_copy(update={"matrix": {}}).written(), variant.kind  # A matrix may be long to write.
    del body["matrix"]
    model = spec.defaults.chat.settings().written() if spec.defaults.chat else {}
    body[kind] = variant.settings.over_defaults(body[kind], spec.defaults.written().get(kind) or {}, model)
    return body


def resolve(spec: ExperimentSpec, name: str, params: Mapping[str, Any] | None = None) -> Variant:
    """The complete variant of one Trial."""
    where = f"spec.variants.{name}"
    body = with_defaults(spec, name)
    kind = spec.variant(name).kind
    for path in params or ():
        if path != "version" and not path.startswith((f"{kind}.", "rewrite.")):
            raise InvalidInput(f"{where}: the path {path!r} must start with '{kind}.', as this is a {kind} variant.")
    try:
        variant = Variant.model_validate(set_paths(body, params or {}))
    except ValidationError as error:
        raise InvalidInput(explain(error, Variant, where)) from None
    if any(model.model.startswith(CLUSTER) for model in variant.models):
        variant = _at_endpoints(spec, variant)
    if variant.rewrite and (variant.rewrite.model or "").startswith(CLUSTER):
        raise InvalidInput(
            f"{where}.rewrite.model: an app's requests go to its own address, so this cannot be a ClusterModel. "
            "Point the app at that endpoint, and write the model as it is named there."
        )
    if any(not model.model for model in variant.models):
        raise InvalidInput(f"{where}: no `model` is set. Name one here or in `defaults.chat`.")
    if variant.facts.borrows_model and not zero_shot_model(spec):
        fix = "Set `defaults.chat.model`, or add a chat variant."
        raise InvalidInput(f"{where}: the zeroShot anchor needs a model. {fix}")
    if lack := _lack(spec, variant):
        raise InvalidInput(f"{where}: {lack}")
    return variant


def _at_endpoints(spec: ExperimentSpec, variant: Variant) -> Variant:
    body = variant.written()
    if variant.team:
        body["team"]["agents"] = [at_endpoint(agent, spec.cluster_models) for agent in body["team"]["agents"]]
    else:
        body[variant.kind] = at_endpoint(body[variant.kind], spec.cluster_models)
    return Variant.model_validate(body)


def _lack(spec: ExperimentSpec, variant: Variant) -> str | None:
    if spec.user is None:
        return variant.settings.lack(spec.dataset)
    if variant.facts.role == "anchor" or variant.facts.output_columns or (variant.chat and variant.chat.replay):
        return "it has one answer for each case, so it cannot talk with the simulated user. Remove it, or `user`."
    # As with scripted turns, it needs no first message of its own.
    return variant.settings.lack(spec.dataset.model_copy(update={"turns": "user"}))


def zero_shot_model(spec: ExperimentSpec) -> ModelSettings | None:
    """The model that the zeroShot anchor asks: the default one, or else the first that a variant names."""
    written = [spec.defaults.chat] if spec.defaults.chat else []
    merged_variants = (Variant.model_validate(with_defaults(spec, variant.name)) for variant in spec.variants)
    models = itertools.chain(written, (model for variant in merged_variants for model in variant.models))
    first = next((model.settings() for model in models if model.model), None)
    return first and settings_at_endpoint(first, spec.cluster_models)


def models_of(spec: ExperimentSpec, variant: Variant) -> list[ModelSettings]:
    """The models that a resolved variant calls."""
    model = zero_shot_model(spec) if variant.facts.borrows_model else None
    return [model] if model else list(variant.models)


def runner_of(spec: ExperimentSpec, name: str | None) -> Runner:
    """A variant's runner over the Experiment's."""
    own = spec.variant(name).runner if name else None
    return own.over(spec.runner) if own else spec.runner


def declared_points(spec: ExperimentSpec) -> Iterator[tuple[str, Json]]:
    """The variant and the parameters of each Trial that the spec declares."""
    if sum(math.prod(map(len, variant.matrix.values())) for variant in spec.variants) > MAX_DECLARED_TRIALS:
        raise InvalidInput(f"spec.variants: the matrices give over {MAX_DECLARED_TRIALS:,} Trials. Use `search`.")
    for variant in spec.variants:
        matrix = dict(sorted(variant.written().get("matrix", {}).items()))
        for path, values in matrix.items():
            if not values:
                raise InvalidInput(f"spec.variants.{variant.name}.matrix.{path}: list at least one value.")
        points = [dict(zip(matrix, values, strict=True)) for values in itertools.product(*matrix.values())]
        if matrix and variant.name == spec.baseline_name:
            points = _with_as_written(spec, variant.name, points)
        yield from ((variant.name, point) for point in points)


def _with_as_written(spec: ExperimentSpec, name: str, points: list[Json]) -> list[Json]:
    """The baseline is the variant as written. Where only its matrix completes it, the first combination stands in."""
    try:
        as_written = digest(resolve(spec, name).filled())
    except InvalidInput:
        return points
    return [{}, *(point for point in points if digest(resolve(spec, name, point).filled()) != as_written)]


def value_as_written(spec: ExperimentSpec, name: str, path: str) -> Any:
    """What a path holds with no parameter set. Raises InvalidInput for a path that the variant does not have."""
    return get_path(Variant.model_validate(with_defaults(spec, name)).filled(), path)


def _adds_a_key(spec: ExperimentSpec, name: str, path: str) -> bool:
    """A sampler may add to `extra` or to `config`, unless the key looks like a misspelling of one that is there."""
    parent, _, key = path.rpartition(".")
    if ".extra." in path or (path == "rewrite.model" and spec.search and spec.search.sampled):
        return True
    in_config = spec.search and spec.search.sampled and parent == f"{spec.variant(name).kind}.config"
    return bool(in_config and not get_close_matches(key, value_as_written(spec, name, parent)))


def searched_prompt_file(spec: ExperimentSpec) -> str | None:
    return next(iter(resolve(spec, spec.searched).facts.prompt_files), None) if spec.searched else None


def possible_variants(spec: ExperimentSpec) -> Iterator[Variant]:
    """Every declared Trial's variant, and one for each choice and bound of a search: all that is checked up front."""
    for name, params in declared_points(spec):
        yield resolve(spec, name, params)
    if spec.search and spec.searched:
        for path, dimension in spec.search.space.items():
            try:
                if not _adds_a_key(spec, spec.searched, path):
                    value_as_written(spec, spec.searched, path)
            except InvalidInput as error:
                raise InvalidInput(f"spec.search.space.{error} Give it a starting value in the variant.") from None
            written = dimension.written()
            for value in written.get("values") or [written[end] for end in ("min", "max") if end in written]:
                try:
                    yield resolve(spec, spec.searched, {path: value})
                except InvalidInput:
                    continue  # That proposal fails alone, when it is made.
