"""The names in a cluster that the operator and the command line must agree on."""

import hashlib

from bakeoff_core.digests import child_name
from bakeoff_core.spec.base import GROUP

RERUN, RETRY, TAGS = f"{GROUP}/rerun", f"{GROUP}/retry", f"{GROUP}/tags"
RESULTS_SUFFIX = "-results"

_LONGEST_NAME = 253


def results_name(experiment: str) -> str:
    """Of its ConfigMap."""
    fits = len(experiment + RESULTS_SUFFIX) <= _LONGEST_NAME
    return (experiment if fits else child_name(experiment, unique=None)) + RESULTS_SUFFIX


def ticket_name(secret: str, *, writes: bool) -> str:
    return ("p-" if writes else "t-") + hashlib.sha256(secret.encode()).hexdigest()[:48]
