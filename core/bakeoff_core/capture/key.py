"""The secret key for made-up values and conversations' names. It stays out of the store, so they cannot be reversed."""

import hashlib
import logging
import os
import secrets
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from bakeoff_core.digests import digest
from bakeoff_core.errors import InvalidInput

KEY_VARIABLE = "BAKEOFF_REDACTION_KEY"
_SHORTEST = 16

_log = logging.getLogger(__name__)


@cache
def shared_key() -> bytes | None:
    """The key that this process shares with other and later ones, or None if it cannot share one."""
    if given := os.environ.get(KEY_VARIABLE, "").strip():
        if len(given) < _SHORTEST:
            raise InvalidInput(f"{KEY_VARIABLE} could be guessed. Give it {_SHORTEST} random characters or more.")
        return hashlib.sha256(os.fsencode(given)).digest()
    if os.environ.get("BAKEOFF_OPERATOR_URL"):  # A pod's files are not those of the other replicas.
        return None
    from platformdirs import user_state_path

    try:
        return hashlib.sha256(_read_or_make(user_state_path("bakeoff") / "redaction-key")).digest()
    except OSError as error:
        _log.warning("No key can be kept (%s), so each process makes up other values. Set %s.", error, KEY_VARIABLE)
        return None


def conversation_of(*marks: Any) -> str:
    """A name for the conversation that these JSON values identify. With none, a conversation of one turn."""
    if not marks:
        return secrets.token_hex(16)
    # Keyed, as a mark may be an address, or a message from which a detail was taken out.
    return hashlib.blake2b(digest(*marks).encode(), key=shared_key() or b"", digest_size=16).hexdigest()


def _read_or_make(path: Path) -> bytes:
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # If workers start together, only one can link its finished file into place. Its mode is 0600.
        with tempfile.NamedTemporaryFile(dir=path.parent, buffering=0) as draft, suppress(FileExistsError):
            draft.write(secrets.token_hex(32).encode())
            os.fsync(draft.fileno())
            os.link(draft.name, path)
    return path.read_bytes().strip()
