"""The files that may hold keys, and so are not sent to a cluster or to Ray."""

import re
from pathlib import PurePath

_PRIVATE = re.compile(r"\.(env|pem|key|p12|pfx)$|^id_(rsa|ecdsa|ed25519)|^kubeconfig$", re.IGNORECASE)
_SOUNDS_PRIVATE = re.compile(r"secret|credential|password|api.?key|service.?account|^(keys?|tokens?)\.", re.IGNORECASE)


def is_private(path: PurePath) -> bool:
    """Whether a relative path is one that is never sent."""
    return any(part.startswith(".") and part != ".." for part in path.parts) or bool(_PRIVATE.search(path.name))


def sounds_private(path: PurePath) -> bool:
    """Whether it takes the user's word to send it."""
    return path.suffix != ".py" and any(map(_SOUNDS_PRIVATE.search, path.parts))
