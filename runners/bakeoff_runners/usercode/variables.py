"""The environment variables that user code reads. They are a part of what produced its outputs."""

import re
from collections.abc import Mapping

from bakeoff_core.digests import digest

ABSENT = "absent"
# These say where the code runs, and differ from shell to shell or from pod to pod.
_OF_THE_PLACE = (
    r"(?i)_|HOME|PATH|(OLD)?PWD|HOST(NAME)?|USER(NAME)?|LOGNAME|SHELL|SHLVL|TE?MP(DIR)?|COLUMNS|LINES|DISPLAY|CI"
    r"|(COLOR)?TERM\w*|PYTHON[A-Z]+|VIRTUAL_ENV|NODE_NAME|JOB_COMPLETION_INDEX|CUDA_VISIBLE_DEVICES|TRACEPARENT"
    r"|(BAKEOFF|KUBERNETES|POD|RAY|OTEL|PYTEST|XDG|SSH|CONDA|GITHUB|RUNNER|CI)_\w+"
)
_SECRET_NAME = r"(?i)(KEY|KEY_ID|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|(^|_)(PASS|PWD|PAT|AUTH|DSN|COOKIE))$"
_DOUBTFUL_NAME = r"(?i)KEY|TOKEN|SECRET|PASSW|CREDENTIAL|WEBHOOK|AUTH(?!OR(_|$))"  # As MAX_TOKENS is, or API_KEY_2.
_SECRET_PART = (
    r"(?<=://)[^/\s]+(?=@)|(?i:(key|token|secret|password|pwd|sig|signature)=)[^\s&;]+|\bsk-[\w-]{8,}"
    r"|\b(?=\w*\d)(?=\w*[a-z])(?=\w*[A-Z])\w{24,}"
)


def counts(name: str) -> bool:
    return not re.fullmatch(_OF_THE_PLACE, name) and not re.search(_SECRET_NAME, name)


def variable_digest(name: str, variables: Mapping[str, str]) -> str:
    """No secret goes into it, so that a new key costs nothing and no digest of one is stored."""
    value = variables.get(name)
    if value is None or not counts(name) or (len(value) >= 8 and re.search(_DOUBTFUL_NAME, name)):
        return ABSENT
    return digest(re.sub(_SECRET_PART, "", value))


def dotenv_digest(text: str) -> str:
    settings = dict(re.findall(r"(?m)^\s*(?:export\s+)?([A-Z][A-Z0-9_]*)\s*=\s*(.*)", text))
    return digest({name: variable_digest(name, settings) for name in settings})
