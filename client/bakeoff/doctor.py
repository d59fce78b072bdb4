"""Looks for what would stop a run, and names the fix. No check spends money."""

import asyncio
import os
import shutil
from collections.abc import Iterator, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Literal

import msgspec

from bakeoff.authoring.models import chosen_model
from bakeoff.cluster.kubectl import EXPERIMENTS, ClusterError, Kubectl
from bakeoff.environment import dotenv_applied
from bakeoff.estimating.inventory import models_called
from bakeoff.local import loading
from bakeoff.local.experiments import ExperimentSource
from bakeoff.readers import NoStore, local_store_location, open_reader
from bakeoff_core.errors import InvalidInput, suggest
from bakeoff_core.prices import price_of
from bakeoff_core.queries.protocol import ListRuns
from bakeoff_core.spec import ExperimentSpec, JudgeSpec
from bakeoff_core.spec.experiment import Budget
from bakeoff_core.spec.resolve import possible_variants
from bakeoff_core.spec.variants import Facts, ModelSettings, Tool
from bakeoff_core.store import StoreError
from bakeoff_core.wording import count, some
from bakeoff_llm import check_model
from bakeoff_llm.apis import chat_api_for
from bakeoff_llm.apis.base import ChatApi
from bakeoff_llm.faults import Fatal
from bakeoff_llm.keys import read_key, scrub
from bakeoff_llm.litellm_adapter import import_litellm
from bakeoff_llm.retry import Transient
from bakeoff_llm.routes import Route
from bakeoff_llm.web import Web
from bakeoff_runners.datasets.sources import public

_ANSWER_SECONDS = 10
_identity = attrgetter("model", "base_url", "api_key_env", "price", "api")


class Finding(msgspec.Struct, frozen=True):
    state: Literal["ok", "note", "fault"]
    subject: str
    message: str


class _ListedModel(msgspec.Struct):
    id: str


class _Listing(msgspec.Struct):
    data: list[_ListedModel] | None = None
    has_more: bool | None = None  # Anthropic's list comes in pages, and leaves out the short names of models.


def examine(files: Sequence[Path], *, offline: bool, cluster: bool, namespace: str | None) -> list[Finding]:
    """The cluster is asked only when `cluster` is set, so that no other context is touched unawares."""
    findings = list(_manifests(files, offline) if files else _default_model(offline))
    findings.append(_store())
    if cluster and not offline:
        findings += _cluster(namespace)
    else:
        advice = "Not checked offline." if offline else "Not checked. Add --cluster, or -n NAMESPACE."
        findings.append(Finding("note", "cluster", advice))
    return list(dict.fromkeys(findings))


def _default_model(offline: bool) -> Iterator[Finding]:
    with dotenv_applied(Path()):
        try:
            settings = chosen_model(None, None)
        except InvalidInput as error:
            yield Finding("fault", "model", str(error))
            return
        if settings:
            yield from _model(settings, offline)
        else:
            yield Finding("note", "model", "None is chosen. Give a manifest, or set BAKEOFF_MODEL for `bakeoff plan`.")


def _manifests(files: Sequence[Path], offline: bool) -> Iterator[Finding]:
    try:
        with loading.load(files) as work:
            for source in work.experiments:
                yield _dataset(source, offline)
                spec, judges = source.local_run.experiment.spec, source.local_run.judges
                with source.entered():
                    models = {_identity(each): each for each in models_called(spec, judges)}
                    for settings in models.values():
                        yield from _model(settings, offline)
                    yield from _other_keys(spec, list(judges.values()))
            used = {judge.name for source in work.experiments for judge in source.judges}
            for judge in (judge for name, judge in work.judges.items() if name not in used):
                with judge.entered():
                    yield from _model(judge.spec, offline)
    except InvalidInput as error:
        yield Finding("fault", "manifest", str(error))


def _dataset(source: ExperimentSource, offline: bool) -> Finding:
    subject, dataset = f"Experiment {source.name}", source.local_run.experiment.spec.dataset
    if offline and (dataset.url or dataset.images):
        return Finding("note", subject, "Its dataset may need the network, so it is not checked offline.")
    try:
        size = source.check()
    except InvalidInput as error:
        return Finding("fault", subject, str(error))
    return Finding("ok", subject, f"It is valid, with {'live traffic' if dataset.traffic else count(size, 'case')}.")


def _model(settings: ModelSettings, offline: bool) -> Iterator[Finding]:
    name = settings.model
    try:
        check_model(settings, Budget(), name)
        api = chat_api_for(settings)
        if route := api.route(settings):
            route.key()
            unasked = Finding("ok", name, "It lacks no key. Its server is not asked offline.")
            yield unasked if offline else asyncio.run(_served(name, route, api(settings, {})))
        else:
            yield _through_litellm(settings)
    except (InvalidInput, Fatal) as error:
        yield Finding("fault", name, str(error))
    if price := price_of(settings):
        rates = f"${price.input_per_million:g} in and ${price.output_per_million:g} out, a million tokens."
        yield Finding("ok", f"price of {name}", rates)
    else:
        fix = "Set `price: {inputPerMillion: ..., outputPerMillion: ...}` beside `model`, with 0 if it is free."
        yield Finding("note", f"price of {name}", f"Unknown, so no cost is shown or capped. {fix}")


async def _served(name: str, route: Route, api: ChatApi) -> Finding:
    """Asks for the list of models, which is free."""
    web, key, place = Web(), route.key(), public(route.base)
    ollama = name.startswith("ollama")
    try:
        url = route.url("models")
        async with asyncio.timeout(_ANSWER_SECONDS):
            response = await web.request("GET", url, api.headers(key), None)
    except (Transient, TimeoutError, ValueError) as error:
        fix = "Start it with `ollama serve`." if ollama else "Start its server, or correct `baseUrl`."
        return Finding("fault", name, scrub(f"{place} does not answer ({str(error) or 'timed out'}). {fix}"))
    finally:
        await web.close()
    if response.status == 401:
        fix = f"Correct {route.key_variable}." if key else "Name the variable that holds one in `apiKeyEnv`."
        return Finding("fault", name, f"{place} refuses {'the key' if key else 'requests with no key'}. {fix}")
    try:
        listed = msgspec.json.decode(response.body, type=_Listing)
    except msgspec.DecodeError:
        listed = None
    if response.status != 200 or listed is None or not (listed.data or ollama):
        hint = "" if url.path.endswith("v1/models") else " Most addresses end in /v1."
        return Finding("note", name, f"{place} answers (HTTP {response.status}), but lists no models.{hint}")
    served = [each.id for each in listed.data or ()]
    if {route.model, f"{route.model}:latest", f"models/{route.model}"}.isdisjoint(served):
        if listed.has_more is not None and api.name == "messages":
            return Finding("ok", name, f"{place} accepts the key. Its list does not show every name.")
        fix = f"Run `ollama pull {route.model}`." if ollama else suggest(route.model, served)
        return Finding("fault", name, f"{place} does not list {route.model!r}. {fix}")
    return Finding("ok", name, f"{place} serves it.")


def _through_litellm(settings: ModelSettings) -> Finding:
    name, litellm = settings.model, import_litellm()
    if name.partition("/")[0] not in litellm.provider_list and name not in litellm.model_cost:
        hint = suggest(name.partition("/")[0], litellm.models_by_provider) if "/" in name else ""
        return Finding("fault", name, f"No provider is known for it. Write PROVIDER/MODEL, or set `baseUrl`. {hint}")
    key = read_key(settings.api_key_env, f"The model {name}") if settings.api_key_env else None
    if lacking := litellm.validate_environment(name, api_key=key, api_base=settings.base_url)["missing_keys"]:
        return Finding("fault", name, f"It needs {some(lacking)}. Set that in the shell or a .env file.")
    return Finding("ok", name, "It lacks no key. The key is not tried, as that would take a paid call.")


def _other_keys(spec: ExperimentSpec, judges: Sequence[JudgeSpec]) -> Iterator[Finding]:
    users: list[Facts | Tool] = [variant.facts for variant in possible_variants(spec)]
    users += (tool for judge in judges for tool in judge.tools)
    needed = {variable: purpose for user in users for variable, purpose in user.key_variables.items()}
    for variable, purpose in needed.items():
        try:
            read_key(variable, purpose)
            yield Finding("ok", variable, "It is set.")
        except Fatal as error:
            yield Finding("fault", variable, str(error))


def _store() -> Finding:
    location = str(local_store_location())
    place = public(location) if "://" in location else location
    if "://" not in location:
        nearest = next(each for each in (Path(location).resolve(), *Path(location).resolve().parents) if each.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            return Finding("fault", "store", f"{nearest} is no folder that you can write to. Set BAKEOFF_STORE to one.")
        if (free := shutil.disk_usage(nearest).free // 2**20) < 50:
            return Finding("fault", "store", f"Only {free} MiB are free at {place}. Free some, as by `bakeoff prune`.")
    try:
        with open_reader():
            return Finding("ok", "store", f"{place} opens.")
    except NoStore:
        return Finding("ok", "store", f"The first run will make {place}.")
    except (StoreError, InvalidInput, OSError) as error:
        return Finding("fault", "store", str(error))


def _cluster(namespace: str | None) -> Iterator[Finding]:
    try:
        Kubectl(namespace).run("get", EXPERIMENTS, "--output=name")
        yield Finding("ok", "cluster", "It answers, and you may read its Experiments.")
        with open_reader(namespace, cluster=True) as reader:
            reader.ask(ListRuns(limit=1))
        yield Finding("ok", "operator", "It answers, and you may read its evidence.")
    except (ClusterError, InvalidInput) as error:
        yield Finding("fault", "cluster", str(error))
