"""Kubernetes objects as plain JSON: their kinds, keys and common fields."""

from datetime import UTC, datetime
from typing import NamedTuple
from urllib.parse import quote

from bakeoff_core.spec.base import API_VERSION, Json


class Kind(NamedTuple):
    api_version: str
    name: str

    @property
    def plural(self) -> str:
        return f"{self.name.lower()}s"

    def path(self, namespace: str | None, name: str | None = None) -> str:
        root = "apis" if "/" in self.api_version else "api"
        steps = [*(("namespaces", namespace) if namespace else ()), self.plural, *([name] if name else ())]
        return "/".join(["", root, self.api_version, *(quote(step, safe="") for step in steps)])


EXPERIMENT = Kind(API_VERSION, "Experiment")
JUDGE = Kind(API_VERSION, "Judge")
TRIAL = Kind(API_VERSION, "Trial")
SPEND_QUOTA = Kind(API_VERSION, "SpendQuota")
CLUSTER_MODEL = Kind(API_VERSION, "ClusterModel")
READ_TICKET = Kind(API_VERSION, "ReadTicket")
PRUNE_TICKET = Kind(API_VERSION, "PruneTicket")
JOB = Kind("batch/v1", "Job")
RAY_JOB = Kind("ray.io/v1", "RayJob")
RAY_CLUSTER = Kind("ray.io/v1", "RayCluster")
DEPLOYMENT = Kind("apps/v1", "Deployment")
STATEFUL_SET = Kind("apps/v1", "StatefulSet")
DAEMON_SET = Kind("apps/v1", "DaemonSet")
NAMESPACE = Kind("v1", "Namespace")
SERVICE = Kind("v1", "Service")
POD = Kind("v1", "Pod")
CONFIG_MAP = Kind("v1", "ConfigMap")
EVENT = Kind("v1", "Event")
TOKEN_REVIEW = Kind("authentication.k8s.io/v1", "TokenReview")


class Key(NamedTuple):
    kind: Kind
    namespace: str
    name: str

    @classmethod
    def of(cls, body: Json) -> "Key":
        return cls(Kind(body["apiVersion"], body["kind"]), body["metadata"]["namespace"], body["metadata"]["name"])

    @property
    def path(self) -> str:
        return self.kind.path(self.namespace, self.name)

    def __str__(self) -> str:
        return f"{self.kind.name} {self.namespace}/{self.name}"


def seconds(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()


def timestamp(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def created(body: Json) -> float:
    return seconds(body["metadata"]["creationTimestamp"])


def is_deleted(body: Json) -> bool:
    """It may stay in sight for long: until its finalizers are gone or, for a pod, until its node answers."""
    return "deletionTimestamp" in body["metadata"]


def annotations(body: Json) -> dict[str, str]:
    return body["metadata"].get("annotations") or {}


def true_condition(body: Json, name: str) -> Json | None:
    conditions = body.get("status", {}).get("conditions") or []
    return next((each for each in conditions if (each["type"], each["status"]) == (name, "True")), None)
