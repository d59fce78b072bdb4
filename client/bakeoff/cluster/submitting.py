"""Changes what is in a cluster."""

import re
import secrets
from collections.abc import Iterable, Sequence

from bakeoff.cluster.configmaps import PACKED_FOR, label_for
from bakeoff.cluster.kubectl import EXPERIMENTS, Kubectl
from bakeoff_core.crds.names import RERUN, RETRY
from bakeoff_core.errors import InvalidInput, suggest
from bakeoff_core.resources.base import API_VERSION, Json


def apply(kubectl: Kubectl, objects: Sequence[Json]) -> list[Json]:
    """Applies rendered objects, and gives them as the cluster has them. If it would refuse one, it gets none."""
    kubectl.apply([each for each in objects if each["kind"] == "Namespace"])
    kubectl.apply(objects, "--dry-run=server")
    ours = [each for each in objects if each["apiVersion"] == API_VERSION and each["kind"] != "Trial"]
    before = {_uid(each): _generation(each) for each in kubectl.objects("get", "--ignore-not-found", given=ours)}
    applied = kubectl.apply(objects)
    owners = [each for each in applied if each["apiVersion"] == API_VERSION and each["kind"] != "Trial"]
    edited = [each for each in owners if before.get(_uid(each)) != _generation(each)]
    judges = {each["metadata"]["name"] for each in edited if each["kind"] == "Judge"}
    for owner in owners:
        home = Kubectl(owner["metadata"]["namespace"])
        _tidy(home, owner, objects)
        # A Judge's edit leaves the Experiment's generation as it was, so `wait` needs another sign that a run is due.
        if owner not in edited and judges_of(owner) & judges:
            ask_for_run(home, owner, keep=True)
    return applied


def judges_of(experiment: Json) -> set[str]:
    return {metric["judge"]["name"] for metric in experiment["spec"].get("metrics", ()) if "judge" in metric}


def _uid(resource: Json) -> str:
    return str(resource["metadata"]["uid"])


def _generation(resource: Json) -> int:
    return int(resource["metadata"]["generation"])


def _tidy(kubectl: Kubectl, owner: Json, objects: Iterable[Json]) -> None:
    """Its packed files go when it does, and those that it no longer names go now."""
    kind, name = owner["kind"], owner["metadata"]["name"]
    label = label_for(kind, name)
    packed = [each for each in objects if (each["metadata"].get("labels") or {}).get(PACKED_FOR) == label]
    reference = {"apiVersion": API_VERSION, "kind": kind, "name": name, "uid": _uid(owner)}
    # Whole, so that it also restores what was collected with an earlier owner of the same name.
    owned = [each | {"metadata": each["metadata"] | {"ownerReferences": [reference]}} for each in packed]
    kubectl.apply(owned, "--field-manager=bakeoff-owner")
    sources = owner["spec"].get("calibration", owner["spec"]).get("files", ())
    unnamed = ",".join(f"metadata.name!={each['configMap']}" for each in sources if "configMap" in each)
    kubectl.run("delete", "configmaps", f"--selector={PACKED_FOR}={label}", f"--field-selector={unnamed}")


def find(kubectl: Kubectl, name: str) -> Json:
    if (experiment := kubectl.get(EXPERIMENTS, name)) is None:
        known = [each["metadata"]["name"] for each in kubectl.objects("get", EXPERIMENTS)]
        where = kubectl.namespace or "the context's namespace"
        raise InvalidInput(f"There is no Experiment {name!r} in {where}. {suggest(name, known)}")
    return experiment


def ask_for_run(kubectl: Kubectl, experiment: Json, *, keep: bool) -> None:
    """The value names the run that it replaces, so that any later `wait` knows not to read that one."""
    value = f"after-run-{experiment.get('status', {}).get('run', 0)}-{secrets.token_hex(4)}"
    kubectl.run(
        "annotate", "--overwrite", EXPERIMENTS, experiment["metadata"]["name"], f"{RETRY if keep else RERUN}={value}"
    )


def replaced_run(experiment: Json) -> int:
    """The latest run that `ask_for_run` has replaced, or -1."""
    annotations = experiment["metadata"].get("annotations", {})
    matches = (re.match(r"after-run-(\d+)-", annotations.get(key, "")) for key in (RERUN, RETRY))
    return max((int(match[1]) for match in matches if match), default=-1)
