"""Runs kubectl, and turns its errors into a cause and a fix."""

import json
import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass

from bakeoff_core.errors import InvalidInput
from bakeoff_core.spec.base import GROUP, Json

EXPERIMENTS = f"experiments.{GROUP}"
_REQUEST_SECONDS = 120


class ClusterError(OSError):
    """The cluster could not be asked, or refused. Its message is shown as it is."""


class Unreachable(ClusterError):
    """Asking again may work."""


# The first that matches counts.
_ERRORS: list[tuple[str, type[Exception], str]] = [
    (
        r"localhost:8080|current-context|context .*(not found|does not exist)|context was not found",
        ClusterError,
        "kubectl has no cluster to talk to. Set KUBECONFIG, or choose one with `kubectl config use-context`.",
    ),
    (
        rf"(no matches for kind|doesn't have a resource type).*({GROUP}|experiments|judges)",
        ClusterError,
        "bakeoff is not installed in this cluster. Install its chart: `helm install bakeoff charts/bakeoff`.",
    ),
    ("Unauthorized|must be logged in", ClusterError, "The cluster does not accept your credentials. Log in again."),
    (
        r"(?i)forbidden:(?! (may|must|field))|\(Forbidden\)",
        ClusterError,
        "The cluster does not allow this. Ask for the right below, which bakeoff's view and edit roles may hold.",
    ),
    (
        r"is invalid|\(Invalid\)|\(BadRequest\)|not declared in schema|not match the namespace|namespaces .* not found",
        InvalidInput,
        "The cluster refused the input.",
    ),
    (
        "was refused|connection refused|Unable to connect|ServiceUnavailable|InternalError|Timeout|EOF|TooManyRequests",
        Unreachable,
        "The cluster does not answer. Check it with `kubectl cluster-info`.",
    ),
]


@dataclass(frozen=True)
class Kubectl:
    namespace: str | None = None  # None for the context's.

    def run(self, *arguments: str, given: str | bytes = "") -> bytes:
        """Its standard output."""
        scope = [f"--namespace={self.namespace}"] if self.namespace else []
        try:
            done = subprocess.run(
                ["kubectl", *scope, *arguments],
                input=given.encode() if isinstance(given, str) else given,
                capture_output=True,
                timeout=_REQUEST_SECONDS,
            )
        except FileNotFoundError:
            raise ClusterError("kubectl is not on the PATH. Install it, or run here with `bakeoff run`.") from None
        except subprocess.TimeoutExpired:
            raise Unreachable(f"The cluster did not answer within {_REQUEST_SECONDS} s.") from None
        if done.returncode:
            raise _explained(done.stderr.decode(errors="replace"))
        return done.stdout

    def get(self, kind: str, name: str) -> Json | None:
        return next(iter(self.objects("get", "--ignore-not-found", "--", kind, name)), None)

    def objects(self, verb: str, *arguments: str, given: Sequence[Json] | None = None) -> list[Json]:
        """The objects that a command prints. `given` are sent as its file."""
        if given is not None and not given:
            return []
        listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": given}) if given else ""
        printed = self.run(verb, "--output=json", *(["--filename=-"] if given else []), *arguments, given=listed)
        found = json.loads(printed) if printed.strip() else {"items": []}  # It prints nothing, an object, or a List.
        return list(found.get("items", [found]))

    def apply(self, objects: Sequence[Json], *options: str) -> list[Json]:
        """On the server, as a client-side apply copies each object into an annotation of at most 256 KiB."""
        return self.objects("apply", "--server-side", "--force-conflicts", *options, given=objects)


def _explained(stderr: str) -> Exception:
    # Lines such as `E0102 10:00:00.000000 ...` are kubectl's log of its own retries.
    lines = [line for line in stderr.strip().splitlines() if not re.match(r"[EWI]\d{4} ", line)]
    said = "\n".join(lines)[:2000]
    for pattern, kind, advice in _ERRORS:
        if re.search(pattern, said):
            return kind(f"{advice}\nkubectl: {said}")
    return ClusterError(f"kubectl: {said}")
