"""When an earlier output or verdict still stands."""

import os
import re
from collections.abc import Collection, Iterable, Mapping

from bakeoff_core.digests import digest
from bakeoff_core.records.evidence import Snapshot
from bakeoff_core.spec import ExperimentSpec, Variant
from bakeoff_core.spec.metrics import SCORE, is_time
from bakeoff_core.spec.resolve import models_of, runner_of
from bakeoff_core.spec.teams import ModelEndpoint, cluster_names
from bakeoff_core.spec.variants import ModelSettings

# For this long, a hosted model's name is trusted to mean the model that last answered under it.
TRUSTED_SECONDS = 86400.0
# Among what a Trial read: any of the project's data files, with the time at which it may have read them.
ANY_FILE = "*"
_ADDRESS = re.compile(r"(\w+?)_(?:API_BASE|BASE_URL|API_URL|OPENAI_ENDPOINT)")
_SELF_HOSTED = ("ollama", "ollama_chat", "hosted_vllm", "vllm", "lm_studio", "llamafile", "litellm_proxy")


def redirected_providers(variables: Iterable[str]) -> list[str]:
    """The providers that these environment variables point at another endpoint."""
    matches = (re.fullmatch(r"(\w+?)_(?:API_BASE|BASE_URL)", variable) for variable in variables)
    return sorted({match[1].lower() for match in matches if match})


def redirected_here() -> list[str]:
    return redirected_providers(name for name, value in os.environ.items() if value)


def addresses_here() -> dict[str, str]:
    """A digest of each address that the environment gives a provider, under $NAME."""
    return {f"${name}": digest(value) for name, value in os.environ.items() if value and _ADDRESS.fullmatch(name)}


def addresses_of(models: Iterable[ModelSettings], addresses: Mapping[str, str]) -> dict[str, str]:
    """Those of these addresses that requests to these models may go to. A bare name may be any provider's."""
    prefixes = tuple(
        f"${model.model.partition('/')[0].partition('_')[0].upper()}_" if "/" in model.model else "$"
        for model in models
        if not model.base_url
    )
    return {name: address for name, address in addresses.items() if name.startswith(prefixes)}


def model_can_change_unseen(settings: ModelSettings, redirected: Collection[str]) -> bool:
    """Whether the weights behind the name are the user's own to swap."""
    provider, slash, _ = settings.model.partition("/")
    if not slash:
        return bool(settings.base_url or redirected)
    return bool(settings.base_url) or provider in _SELF_HOSTED or provider in redirected


def _can_change_unseen(spec: ExperimentSpec, variant: Variant, snapshot: Snapshot) -> bool:
    """Whether a resolved variant's outputs may last for one run only."""
    if variant.version is None and variant.facts.reuse != "unchanged":
        return True
    models = models_of(spec, variant) if variant.version is None else []
    if spec.user and spec.user.version is None:
        models.append(spec.user)
    # Only the pod that loaded the dataset was asked what is redirected, and it may have been another variant's.
    if models and variant.runner and (variant.runner.env_from or variant.runner.image):
        return True
    own_variables = (str(each.get("name")) for each in variant.runner.env) if variant.runner else ()
    redirected = [*snapshot.redirected, *redirected_providers(own_variables)]
    return any(model_can_change_unseen(model, redirected) for model in models)


def is_reusable(spec: ExperimentSpec, variant: Variant, snapshot: Snapshot) -> bool:
    """Whether later runs may reuse a resolved variant's outputs."""
    facts = variant.facts
    # A file that came with an edit to the space was not read at the start, so nothing vouches for its content.
    all_read = all(name in snapshot.files for name in facts.prompt_files)
    return facts.reuse != "never" and all_read and not _can_change_unseen(spec, variant, snapshot)


def output_key(spec: ExperimentSpec, variant: Variant, snapshot: Snapshot) -> str:
    """Equal for two resolved variants that give the same outputs for the same inputs."""
    runner, facts = runner_of(spec, variant.name), variant.facts
    unpriced = variant.model_copy(update={variant.kind: variant.settings.without_prices()}) if facts.models else variant
    return digest(
        unpriced.filled(exclude={"name", "runner"}),
        [model.filled() | {"price": None} for model in models_of(spec, variant) if facts.borrows_model],
        [snapshot.files.get(reference) for reference in variant.reads],
        runner.behaviour() if facts.uses_environment else runner.env,
        snapshot.redirected,
        variant.runner.env_from if variant.runner else [],
        spec.dataset.images,
        spec.dataset.turns,
        # Worked examples carry other cases' text and answers.
        snapshot.digest if facts.example_ids else None,
        *([snapshot.withheld] if facts.borrows_model and snapshot.withheld else []),
        *([spec.user.filled(exclude={"price", "api_key_env"}), spec.dataset.hidden] if spec.user else []),
        *(endpoint.filled(exclude={"price"}) for endpoint in _endpoints_in_config(spec, variant)),
    )


def _endpoints_in_config(spec: ExperimentSpec, variant: Variant) -> list[ModelEndpoint]:
    """The ClusterModels that a variant's own code is given by name, to pass to `bakeoff.chat`."""
    names = set(cluster_names(variant.python.config)) if variant.python else set()
    return [spec.cluster_models[name] for name in sorted(names & spec.cluster_models.keys())]


def price_key(spec: ExperimentSpec, variant: Variant) -> str:
    if endpoints := _endpoints_in_config(spec, variant):
        return digest(
            [each.filled() for each in endpoints], {name: each.filled() for name, each in spec.prices.items()}
        )
    if variant.facts.sees_calls and spec.prices:
        return digest({name: price.filled() for name, price in spec.prices.items()})
    return digest([model.price and model.price.filled() for model in models_of(spec, variant)])


def timed_metrics(spec: ExperimentSpec) -> set[str]:
    """Those whose values depend on how long an output took."""
    checks = {metric.name for metric in spec.metrics if "latency" in metric.check.reads}
    gated = {rule.metric for rule in spec.gate.rules} if spec.gate else set()
    measures = {name for name in gated if spec.is_own_measure(name) and is_time(name)}
    return {"latency", *measures, *checks, *([SCORE] if checks & spec.weights.keys() else [])}


def needs_latency(spec: ExperimentSpec) -> bool:
    """Whether a score, the gate or the search depends on how long outputs take."""
    named = {rule.metric for rule in spec.gate.rules} if spec.gate else set()
    return timed_metrics(spec) != {"latency"} or "latency" in (*named, *(spec.search.pareto if spec.search else ()))


def compares_latency(spec: ExperimentSpec) -> bool:
    """Whether the gate compares the candidate's times with the baseline's."""
    relative = {rule.metric for rule in spec.gate.rules if rule.relative} if spec.gate else set()
    return not relative.isdisjoint(timed_metrics(spec))
