"""Packs files into ConfigMaps that are named by their content, and so never change under a run."""

import base64
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath

from bakeoff_core.digests import child_name
from bakeoff_core.errors import InvalidInput
from bakeoff_core.spec.base import GROUP, Json

PACKED_FOR = f"{GROUP}/packed-for"
# A ConfigMap holds 1 MiB. The API server's record of who wrote each key takes room too.
MAX_BYTES = 1_000_000
_BYTES_A_KEY = 64
NOT_IN_A_KEY = re.compile(r"[^-._a-zA-Z0-9]")


def label_for(kind: str, name: str) -> str:
    return child_name(name, unique=kind)


def require_fit(path: PurePosixPath, size: int) -> None:
    if size > MAX_BYTES:
        raise InvalidInput(
            f"{path} has {size:,} bytes, and a ConfigMap holds {MAX_BYTES:,}. Put it on a volume and name that in "
            "`files` (claim, at), read a dataset from a `url`, or leave it out with --exclude."
        )
    if NOT_IN_A_KEY.search(path.name):
        raise InvalidInput(
            f"{path}: in a ConfigMap, a file's name holds only A-Z, a-z, 0-9, -, _ and dots. Rename it, "
            "or leave it out with --exclude."
        )


def pack(files: Mapping[PurePosixPath, bytes]) -> Iterator[tuple[str, Json]]:
    """The folder and the content of each ConfigMap."""
    for folder in sorted({path.parent for path in files}):
        at = "/".join(folder.parts)
        content: Json = {}
        used = 0
        for path in sorted(path for path in files if path.parent == folder):
            size = len(files[path]) + 2 * len(path.name) + _BYTES_A_KEY
            if content and used + size > MAX_BYTES:
                yield at, content
                content, used = {}, 0
            section, value = _encoded(files[path])
            content.setdefault(section, {})[path.name] = value
            used += size
        yield at, content


def _encoded(data: bytes) -> tuple[str, str]:
    """Text stays readable, unless YAML could not hold it, or JSON's escapes could pass a request's 3 MiB."""
    text = data.decode(errors="replace")
    escaped = len(json.dumps(text)) - 2 + 5 * sum(map(text.count, "<>&"))
    if escaped > 3 * len(data) or re.search("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffd-\uffff]", text):
        return "binaryData", base64.b64encode(data).decode()
    return "data", text


def config_map(owner: Json, content: Json) -> Json:
    kind, metadata = owner["kind"], owner["metadata"]
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {
            "name": child_name(metadata["name"], "files", unique=[kind, content]),
            **({"namespace": metadata["namespace"]} if metadata.get("namespace") else {}),
            "labels": {PACKED_FOR: label_for(kind, metadata["name"])},
        },
        "immutable": True,
        **content,
    }
