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
from bakeoff_core.spec.runner import Runner
from bakeoff_core.spec.variants import ModelSettings, Variant

MAX_DECLARED_TRIALS = 10_000
_PROMPTS = ("prompt", "promptFile", "messages", "replay")


def merged(under: Json, over: Json) -> Json:
    """Mappings merge; anything else in `over` replaces. A schema is one value, so it is replaced whole."""
    result = dict(under)
    for key, value in over.items():
        mergeable = isinstance(value, dict) and isinstance(under.get(key), dict) and key != "responseSchema"
        result[key] = merged(under[key], value) if mergeable else value
    return result


def with_defaults(spec: ExperimentSpec, name: str) -> Json:
    """The variant as written, with its defaults under it and without its matrix."""
    known = [variant.name for variant in spec.variants]
    if name not in known:
        raise InvalidInput(f"There is no variant {name!r}. {suggest(name, known)}")
    variant = spec.variant(name)
    body, kind = variant.model_copy(update={"matrix": {}}).written(), variant.kind  # A matrix may be long to write.
    del body["matrix"]
    if defaults := spec.defaults.written().get(kind):
        if kind == "chat" and any(body[kind].get(field) for field in _PROMPTS):
            defaults = {field: value for field, value in defaults.items() if field not in _PROMPTS}
        body[kind] = merged(defaults, body[kind])
    if kind == "team" and spec.defaults.chat:
        model = spec.defaults.chat.settings().written()
        agents = body[kind].get("agents", [])
        body[kind]["agents"] = [agent if agent.get("model") else merged(model, agent) for agent in agents]
    return body


def resolve(spec: ExperimentSpec, name: str, params: Mapping[str, Any] | None = None) -> Variant:
    """The complete variant of one Trial."""
    where = f"spec.variants.{name}"
    body = with_defaults(spec, name)
    kind = spec.variant(name).kind
    for path in params or ():
        if path != "version" and not path.startswith(f"{kind}."):
            raise InvalidInput(f"{where}: the path {path!r} must start with '{kind}.', as this is a {kind} variant.")
    try:
        variant = Variant.model_validate(set_paths(body, params or {}))
    except ValidationError as error:
        from bakeoff_core.spec.manifests import explain

        raise InvalidInput(explain(error, Variant, where)) from None
    if lack := _lack(spec, variant):
        raise InvalidInput(f"{where}: {lack}")
    return variant


def _lack(spec: ExperimentSpec, variant: Variant) -> str | None:
    if any(not model.model for model in variant.models):
        return "no `model` is set. Name one here or in `defaults.chat`."
    if chat := variant.chat:
        prompts = sum(each not in (None, False) for each in (chat.prompt, chat.prompt_file, chat.messages, chat.replay))
        if prompts > 1 or not (prompts or chat.history or spec.dataset.turns):
            return "set exactly one of chat.prompt, chat.promptFile, chat.messages and chat.replay."
    if variant.team and not (variant.team.task and variant.team.agents):
        return "a team needs a `task` and at least one of `agents`."
    if variant.python and not variant.python.function:
        return "set python.function, as module:name."
    if variant.http and not variant.http.url.startswith(("http://", "https://")):
        return "set http.url to an http:// or https:// address."
    if variant.anchor == "zeroShot" and not zero_shot_model(spec):
        return "the zeroShot anchor needs a model. Set `defaults.chat.model`, or add a chat variant."
    if variant.anchor in ("majority", "oracle") and not spec.dataset.expected:
        return f"the {variant.anchor} anchor needs `dataset.expected`."
    return None


def zero_shot_model(spec: ExperimentSpec) -> ModelSettings | None:
    """The model that the zeroShot anchor asks: the default one, or else the first that a variant names."""
    written = [spec.defaults.chat] if spec.defaults.chat else []
    merged_variants = (Variant.model_validate(with_defaults(spec, variant.name)) for variant in spec.variants)
    models = itertools.chain(written, (model for variant in merged_variants for model in variant.models))
    return next((model.settings() for model in models if model.model), None)


def models_of(spec: ExperimentSpec, variant: Variant) -> list[ModelSettings]:
    """The models that a resolved variant calls."""
    model = zero_shot_model(spec) if variant.anchor == "zeroShot" else None
    return [model] if model else variant.models


def runner_of(spec: ExperimentSpec, name: str | None) -> Runner:
    """A variant's runner over the Experiment's. Variables add up, and the variant's win."""
    own = spec.variant(name).runner if name else None
    if own is None:
        return spec.runner
    variables = {"env": [*spec.runner.env, *own.env], "envFrom": [*spec.runner.env_from, *own.env_from]}
    variables["env"] = list({each.get("name"): each for each in variables["env"]}.values())
    return Runner.model_validate(merged(spec.runner.written(), own.written()) | variables)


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
    """A sampler may add to `extra` or to `python.config`, but for what looks like a slip for a key that is there."""
    parent, _, key = path.rpartition(".")
    python = spec.search and spec.search.sampled and parent == "python.config" and spec.variant(name).python
    return ".extra." in path or bool(python and not get_close_matches(key, value_as_written(spec, name, parent)))


def searched_prompt_file(spec: ExperimentSpec) -> str | None:
    chat = resolve(spec, spec.searched).chat if spec.searched else None
    return chat.prompt_file if chat else None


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
