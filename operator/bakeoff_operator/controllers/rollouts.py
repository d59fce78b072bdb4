"""Keeps a run to one release of each Service of its namespace that its variants call."""

import asyncio
import re

from bakeoff_core.coordinator import LiveRun
from bakeoff_core.redact_messages import texts_in
from bakeoff_core.spec import ExperimentSpec
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.reasons import Reason
from bakeoff_core.spec.resolve import runner_of, with_defaults, zero_shot_model
from bakeoff_operator.context import OperatorContext
from bakeoff_operator.controllers import releases
from bakeoff_operator.controllers.releases import Release
from bakeoff_operator.kube.objects import DAEMON_SET, DEPLOYMENT, POD, SERVICE, STATEFUL_SET, Key, Kind
from bakeoff_operator.stalls import Blocker

_HOST = re.compile(r"https?://(?:[^/@]*@)?(\[[0-9a-f:]+\]|[a-z0-9.-]+)", re.IGNORECASE)
_MODEL_ADDRESS = ("_BASE_URL", "_API_BASE")


def hosts(spec: ExperimentSpec, name: str) -> set[str]:
    """The hosts of the URLs that are written in a variant, its defaults, matrix, search space and variables."""
    variant = spec.variant(name)
    facts = variant.facts
    if facts.is_free:
        return set()
    model = zero_shot_model(spec) if facts.borrows_model else None
    variables = [
        each.get("value")
        for each in runner_of(spec, name).env
        if facts.uses_environment or str(each.get("name")).endswith(_MODEL_ADDRESS)
    ]
    space = [each.written() for each in spec.search.space.values()] if spec.search and spec.searched == name else []
    written = [with_defaults(spec, name)[variant.kind], variant.matrix, space, variables, model and model.base_url]
    return {match[1].lower().strip("[].") for text in texts_in(written) if (match := _HOST.match(text))}


def answers_at(service: Json, host: str) -> bool:
    """By any of the names that the cluster's DNS gives it, or one of its pods if it is headless, or by its address."""
    name, namespace = service["metadata"]["name"], service["metadata"]["namespace"]
    addresses = service["spec"].get("clusterIPs", ())
    pod = r"([^.]+\.)?" if "None" in addresses else ""
    return host in addresses or bool(re.fullmatch(rf"{pod}{name}(\.{namespace}(\.svc(\..+)?)?)?", host))


class Rollouts:
    """For one pass over one Experiment."""

    def __init__(self, context: OperatorContext, experiment: Key) -> None:
        self._context = context
        self._experiment = experiment
        self._listed: dict[tuple[Kind, str], list[Json]] = {}

    async def discard_if_released(self) -> None:
        """Call it before the run is planned, continued or replaced: any of those may put its outputs to use."""
        key, evidence = self._experiment, self._context.evidence
        live = await asyncio.to_thread(lambda: evidence.coordinator().latest(key.namespace, key.name))
        if live and live.record.ended_at is None and live.record.status.revisions:
            spec = await asyncio.to_thread(ExperimentSpec.model_validate, live.record.definition.spec)
            await self._discard_if_changed(live, await self._releases(spec))

    async def awaited(self, live: LiveRun, spec: ExperimentSpec) -> Blocker | None:
        """What an unfinished run has to wait for. If nothing, it is held to the releases that answer now."""
        found, grace = await self._releases(spec), self._context.settings.stall_after.rollout
        if await self._discard_if_changed(live, found):
            return Blocker(Reason.ROLLOUT_IN_PROGRESS, "A rollout began during the run, which starts again.", grace)
        new = {variant: release for variant, release in found.items() if variant not in live.record.status.revisions}
        for variant, release in new.items():
            if release.rollout:
                message = f"The variant {variant} waits for a rollout: {release.rollout}."
                return Blocker(Reason.ROLLOUT_IN_PROGRESS, message, grace)
        if new:
            await asyncio.to_thread(live.note_revisions, {name: release.revision for name, release in found.items()})
        return None

    async def _discard_if_changed(self, live: LiveRun, found: dict[str, Release]) -> bool:
        noted = live.record.status.revisions
        changed = [name for name, release in found.items() if noted.get(name, release.revision) != release.revision]
        if changed:
            await asyncio.to_thread(live.discard, changed)
        return bool(changed)

    async def _releases(self, spec: ExperimentSpec) -> dict[str, Release]:
        """For each variant that names any address, as a Service may be made for it at any time."""
        found = {}
        for variant in spec.variants:
            if named := hosts(spec, variant.name):
                services = [service for service in await self._list(SERVICE) if service["spec"].get("selector")]
                called = [service for service in services if any(answers_at(service, host) for host in named)]
                each = [await self._behind(service["spec"]["selector"]) for service in called]
                rollout = next((release.rollout for release in each if release.rollout), None)
                found[variant.name] = Release(",".join(sorted(release.revision for release in each)), rollout)
        return found

    async def _behind(self, selector: dict[str, str]) -> Release:
        # Workloads first, so that no pod of an earlier release is missed.
        workloads = [each for kind in (DEPLOYMENT, STATEFUL_SET, DAEMON_SET) for each in await self._list(kind)]
        pods = await self._list(POD, ",".join(f"{key}={value}" for key, value in selector.items()))
        return releases.behind(selector, workloads, pods)

    async def _list(self, kind: Kind, labels: str = "") -> list[Json]:
        if (kind, labels) not in self._listed:
            found = await self._context.kube.find(kind, self._experiment.namespace, labelSelector=labels)
            self._listed[kind, labels] = found
        return self._listed[kind, labels]
