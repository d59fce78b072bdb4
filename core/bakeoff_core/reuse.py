"""When an earlier output or verdict still stands."""

import os
import re
from collections.abc import Collection, Iterable

from bakeoff_core.digests import digest
from bakeoff_core.evidence import Snapshot
from bakeoff_core.resources import ExperimentSpec, Variant
from bakeoff_core.resources.resolve import models_of, runner_of
from bakeoff_core.resources.variants import ModelSettings

_SELF_HOSTED = ("ollama", "ollama_chat", "hosted_vllm", "vllm", "lm_studio", "llamafile", "litellm_proxy")


def redirected_providers(variables: Iterable[str]) -> list[str]:
    """The providers that these environment variables point at another endpoint."""
    matches = (re.fullmatch(r"(\w+?)_(?:API_BASE|BASE_URL)", variable) for variable in variables)
    return sorted({match[1].lower() for match in matches if match})


def redirected_here() -> list[str]:
    return redirected_providers(name for name, value in os.environ.items() if value)


def model_can_change_unseen(settings: ModelSettings, redirected: Collection[str]) -> bool:
    """Whether the weights behind the name are the user's own to swap."""
    provider, slash, _ = settings.model.partition("/")
    if not slash:
        return bool(settings.base_url or redirected)
    return bool(settings.base_url) or provider in _SELF_HOSTED or provider in redirected


def can_change_unseen(spec: ExperimentSpec, variant: Variant, snapshot: Snapshot) -> bool:
    """Whether a resolved variant's outputs may last for one run only."""
    if variant.version is not None:
        return False
    models = models_of(spec, variant)
    # Only the pod that loaded the dataset was asked what is redirected, and it may have been another variant's.
    if models and variant.runner and (variant.runner.env_from or variant.runner.image):
        return True
    own_variables = (str(each.get("name")) for each in variant.runner.env) if variant.runner else ()
    redirected = [*snapshot.redirected, *redirected_providers(own_variables)]
    return bool(variant.python or variant.http or variant.tools) or any(
        model_can_change_unseen(model, redirected) for model in models
    )


def output_key(spec: ExperimentSpec, variant: Variant, snapshot: Snapshot) -> str:
    """Equal for two resolved variants that give the same outputs for the same inputs."""
    runner = runner_of(spec, variant.name)
    return digest(
        variant.filled(exclude={"name", "runner"}),
        [model.filled() for model in models_of(spec, variant) if variant.anchor],
        [snapshot.files.get(reference) for reference in variant.reads],
        runner.behaviour() if variant.python or variant.tools else runner.env,
        snapshot.redirected,
        variant.runner.env_from if variant.runner else [],
        spec.dataset.images,
        spec.dataset.turns,
        # Worked examples carry other cases' text and answers.
        snapshot.digest if variant.chat and variant.chat.examples else None,
    )
