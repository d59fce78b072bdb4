"""The names and digests in a cluster that the operator and the command line must agree on."""

import hashlib

from bakeoff_core.digests import child_name
from bakeoff_core.spec.base import GROUP, Json

RERUN, RETRY, TAGS = f"{GROUP}/rerun", f"{GROUP}/retry", f"{GROUP}/tags"
LOOSENED = f"{GROUP}/loosened"  # It is "true" while an override loosens the gate or cuts the cases.
RESULTS_SUFFIX = "-results"

_LONGEST_NAME = 253


def results_name(experiment: str) -> str:
    """Of its ConfigMap."""
    fits = len(experiment + RESULTS_SUFFIX) <= _LONGEST_NAME
    return (experiment if fits else child_name(experiment, unique=None)) + RESULTS_SUFFIX


def ticket_name(secret: str, *, writes: bool) -> str:
    return ("p-" if writes else "t-") + hashlib.sha256(secret.encode()).hexdigest()[:48]


def digest_of(resource: str, body: Json | None) -> str:
    """For `status.judged`. `resource` is as `configmaps` or `judges.bakeoff.dev`. `body` is None if there is none.

    It is the SHA-256 of a text that kubectl can print, so that examples/gitops/step/wait.sh can make it too.
    """
    if body is None:
        text = ""
    elif resource == "configmaps":
        text = "".join(f"{part};{_entries(body.get(part) or {})}" for part in ("data", "binaryData"))
    else:
        metadata = body["metadata"]
        annotations = metadata.get("annotations") or {}
        ours = {key: value for key, value in annotations.items() if key in (RERUN, RETRY, TAGS, LOOSENED)}
        text = f"{metadata['uid']};{metadata['generation']};{_entries(ours)}"
    return hashlib.sha256(text.encode()).hexdigest()


def _entries(values: dict[str, str]) -> str:
    return "".join(f"{key}:{len(value.encode())}:{value}" for key, value in sorted(values.items()))
