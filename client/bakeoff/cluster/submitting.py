"""Changes what is in a cluster."""

import secrets
from collections.abc import Iterable, Sequence

from bakeoff.cluster.configmaps import PACKED_FOR, label_for
from bakeoff.cluster.kubectl import EXPERIMENTS, Kubectl
from bakeoff_core.crds.names import RERUN, RETRY
from bakeoff_core.errors import InvalidInput, suggest
from bakeoff_core.spec.base import API_VERSION, Json


def apply(kubectl: Kubectl, objects: Sequence[Json]) -> list[Json]:
    """Applies rendered objects, and gives them as the cluster has them. If it would refuse one, it gets none."""
    kubectl.apply([each for each in objects if each["kind"] == "Namespace"])
    kubectl.apply(objects, "--dry-run=server")
    applied = kubectl.apply(objects)
    owners = [each for each in applied if each["apiVersion"] == API_VERSION and each["kind"] != "Trial"]
    for owner in owners:
        _own_packed_files(Kubectl(owner["metadata"]["namespace"]), owner, objects)
    return applied


def _own_packed_files(kubectl: Kubectl, owner: Json, objects: Iterable[Json]) -> None:
    """Makes it the owner of its packed ConfigMaps, and deletes those that it no longer names."""
    kind, name = owner["kind"], owner["metadata"]["name"]
    label = label_for(kind, name)
    packed = [each for each in objects if (each["metadata"].get("labels") or {}).get(PACKED_FOR) == label]
    reference = {"apiVersion": API_VERSION, "kind": kind, "name": name, "uid": owner["metadata"]["uid"]}
    # Applied whole, to restore any that were deleted with an earlier owner of the same name.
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
    note = f"{RETRY if keep else RERUN}={secrets.token_hex(8)}"
    kubectl.run("annotate", "--overwrite", EXPERIMENTS, experiment["metadata"]["name"], note)
