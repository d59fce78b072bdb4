"""The digests in `status.judged`: of what a verdict rests on, besides the spec.

Each is the SHA-256 of a text that kubectl can print, so that examples/gitops/step/wait.sh can make them too.
"""

import hashlib

from bakeoff_core.crds.names import RERUN, RETRY, TAGS
from bakeoff_core.spec.base import GROUP, Json

# The annotation that is "true" while an override loosens the gate or cuts the cases.
LOOSENED = f"{GROUP}/loosened"


def digest_of(resource: str, body: Json | None) -> str:
    """`resource` is its kind, as `configmaps` or `judges.bakeoff.dev`. `body` is None if there is no such object."""
    text = "" if body is None else _content(body) if resource == "configmaps" else _version(body)
    return hashlib.sha256(text.encode()).hexdigest()


def _content(config_map: Json) -> str:
    return "".join(f"{part};{_entries(config_map.get(part) or {})}" for part in ("data", "binaryData"))


def _version(body: Json) -> str:
    metadata = body["metadata"]
    annotations = metadata.get("annotations") or {}
    ours = {key: value for key, value in annotations.items() if key in (RERUN, RETRY, TAGS, LOOSENED)}
    return f"{metadata['uid']};{metadata['generation']};{_entries(ours)}"


def _entries(values: dict[str, str]) -> str:
    return "".join(f"{key}:{len(value.encode())}:{value}" for key, value in sorted(values.items()))
