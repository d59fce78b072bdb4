"""How the operator marks what it makes, and knows it again."""

from bakeoff_core.digests import child_name
from bakeoff_core.spec.base import GROUP, Json
from bakeoff_operator.kube.objects import EXPERIMENT, JUDGE, Key, Kind, annotations

MANAGED_BY = "app.kubernetes.io/managed-by"
MANAGED = f"{MANAGED_BY}=bakeoff"
OWNER = f"{GROUP}/owner"
OWNER_UID = f"{GROUP}/owner-uid"

_OWNERS = {kind.name: kind for kind in (EXPERIMENT, JUDGE)}
_LONGEST_LABEL = 63


def child_metadata(owner: Json) -> Json:
    """The labels and annotations of a child. The owner's own are left out: GitOps tools would claim the child."""
    key = Key.of(owner)
    short = key.name if len(key.name) <= _LONGEST_LABEL else child_name(key.name, unique=None)
    return {
        "labels": {
            MANAGED_BY: "bakeoff",
            OWNER_UID: owner["metadata"]["uid"],
            f"{GROUP}/{key.kind.name.lower()}": short,
        },
        "annotations": {OWNER: f"{key.kind.name}/{key.name}"},
    }


def reference(body: Json) -> Json:
    metadata = body["metadata"]
    return {"apiVersion": body["apiVersion"], "kind": body["kind"], "name": metadata["name"], "uid": metadata["uid"]}


def child(owner: Json, kind: Kind, name: str, notes: dict[str, str] | None = None, **content: object) -> Json:
    metadata: Json = child_metadata(owner) | {
        "name": name,
        "namespace": owner["metadata"]["namespace"],
        "ownerReferences": [reference(owner) | {"controller": True}],
    }
    metadata["annotations"] |= notes or {}
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, **content}


def children_of(owner: Json) -> str:
    """A label selector."""
    return f"{OWNER_UID}={owner['metadata']['uid']}"


def controller(body: Json) -> Json:
    """The reference to the object that controls this one; empty if none does."""
    return next((each for each in body["metadata"].get("ownerReferences") or () if each.get("controller")), {})


def made_for(body: Json) -> Key | None:
    """The Experiment or Judge for which the operator made this object."""
    kind, _, name = annotations(body).get(OWNER, "").partition("/")
    return Key(_OWNERS[kind], body["metadata"]["namespace"], name) if kind in _OWNERS and name else None
