"""Finds passwords and keys that are written into a spec, which is stored and shown."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote_plus

from bakeoff_core.errors import InvalidInput
from bakeoff_core.spec.base import Json

# In place of a secret: the name of the environment variable that holds it.
VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}", re.ASCII)

_URL = re.compile(
    r"(?P<scheme>[\w+.:-]{1,60}://)(?:(?P<user>[^/?#]*)@)?(?P<place>[^?]*)(?:\?(?P<query>.*))?", re.DOTALL
)
_SECRET_NAME = (
    r"(?:(?:api|access|secret|private|subscription|functions|auth|app|master|license|client|account)key(?:id)?"
    r"|(?:api|access|auth|ad|refresh|session|security|bearer|private|hf|id)token"
    r"|secret|password|passwd|passphrase|credentials?|authorization|cookie|signature)$|^(?:pwd|pass|sig|jwt)$"
)
# These name a secret as often as something else, so the value decides.
_DOUBTFUL_NAME = r"(?<!cache)(?<!idempotency)(?<!page)(?:key|token|auth)$|^code$"
_KEY_LIKE = r"(?=.*\d)(?=.*[A-Za-z])[\w.~+/=%-]{8,}|[\w.~+/=%-]{20,}|sk-[\w-]+|\w+ [\w.~+/=-]{16,}"
# One setting of a connection string, as in "host=h password='a b'" or "Server=h;User Id=a;Pwd=b".
_SETTING = re.compile(r"""\s*(?P<name>[\w.-]+(?: \w+)?)\s*=\s*(?P<value>'[^']*'|"[^"]*"|\{[^}]*\}|[^\s;,&]*)[;,&]?""")
_GO_DSN = re.compile(r"[^\s:@/]+:(?P<password>\S*)@(?:tcp|unix)\(")
# Whoever has such an address can post to it, so the token in its path is a key.
_WEBHOOK = re.compile(r"hook|^api\.telegram\.org/bot", re.IGNORECASE)
_PATH_TOKEN = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w:@-]{20,}|(?=.*[a-z])(?=.*[A-Z])[A-Za-z]{24,}")
_LONGEST_ADDRESS = 4000
_URL_FIELDS = ("baseUrl", "url", "address")
_REQUEST_FIELDS = ("extra", "headers", "body", "config", "env")
_VARIANT_SECTIONS = {"variants", "defaults", "params", "space"}

_USE_VARIABLE = "Write ${MY_SECRET} in its place"
_FIXES = {
    "headers": "Name its variable in `headersFromEnv`",
    "config": "Have your code read it from an environment variable",
    "env": "Use `valueFrom` or `envFrom` with a Secret",
    "address": "Take it out, and give Ray its token in RAY_AUTH_TOKEN",
}


def names_secret(name: str) -> bool:
    """Whether a header, a parameter or a field of this name may hold a secret."""
    return bool(re.search(_SECRET_NAME, _bare(name)) or re.search(_DOUBTFUL_NAME, _bare(name)))


def _bare(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name[-200:].lower())


def _is_written_out(value: str) -> bool:
    """Whether it is neither blank, nor taken from a variable or a case."""
    return bool(value.strip()) and not VARIABLE.search(value) and "{{" not in value


def _is_secret(name: str, value: str) -> bool:
    if not (names_secret(name) and _is_written_out(value)):
        return False
    return bool(re.search(_SECRET_NAME, _bare(name)) or re.fullmatch(_KEY_LIKE, value[:1000]))


def _secret_in(url: str) -> str | None:
    """The part of a URL that holds a secret, in words."""
    if (parts := _URL.fullmatch(url)) is None:
        return None
    user, colon, password = (parts["user"] or "").partition(":")
    if _is_written_out(password if colon and password else user):
        return "the password"
    for parameter in (parts["query"] or "").split("&"):
        name, _, value = parameter.partition("=")
        if _is_secret(unquote_plus(name), value):
            return f"the parameter {name[:40]!r}"
    return None


def _secret_in_address(text: str) -> str | None:
    """The same for a text that is a URL or a connection string. Prose is neither."""
    if what := _secret_in(text):
        return what
    if (dsn := _GO_DSN.match(text)) and _is_written_out(dsn["password"]):
        return "the password"
    is_url = _URL.fullmatch(text)  # JDBC puts settings after it.
    settings = list(_settings_in(text.partition(";")[2] if is_url else text))
    for name, value in settings if is_url or len(settings) > 1 else ():
        if _is_secret(name, value):
            return f"the setting {name[:40]!r}"
    return None


def _is_webhook(text: str) -> bool:
    url = _URL.fullmatch(text)
    return bool(url and _WEBHOOK.search(url["place"]) and any(map(_PATH_TOKEN.fullmatch, url["place"].split("/")[1:])))


def _settings_in(text: str) -> Iterator[tuple[str, str]]:
    """The name=value pairs that a text starts with. Between semicolons, a value may hold spaces."""
    for part in text.split(";") if _SETTING.match(text) else ():
        at = 0
        while setting := _SETTING.match(part, at):
            yield setting["name"], setting["value"].strip("'\"")
            at = setting.end()


def refuse_secrets(body: Any, source: str) -> None:
    """Raises InvalidInput, which does not quote the secret. A table's URL passes: see `without_signatures`."""
    for steps, value in _texts(body, ()):
        if found := _finding(steps, value):
            what, fix = found
            raise InvalidInput(
                f"{source}: {'.'.join(steps)[:200]}: {what} would be stored, and shown in results. {fix}, "
                "and keep the secret itself in the environment, a .env file or a Secret."
            )


def _texts(value: Any, steps: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
    """Each text of a spec, with its path. A path in a matrix, a search or a Trial counts as its steps."""
    if isinstance(value, str):
        yield steps, value
    elif isinstance(value, list):
        for item in value:
            name = item.get("name") if isinstance(item, dict) else None
            yield from _texts(item, (*steps, name) if isinstance(name, str) else steps)
    elif isinstance(value, dict):
        for key, item in value.items():
            if not _is_data(steps, key):
                yield from _texts(item, (*steps, *str(key).split(".")))


def _is_data(steps: tuple[str, ...], key: Any) -> bool:
    if not set(steps) <= {"spec", "calibration"}:
        return key in ("responseSchema", "valueFrom", "headersFromEnv")
    return key in ("metadata", "status", "dataset", "labels")


def _finding(steps: tuple[str, ...], value: str) -> tuple[str, str] | None:
    """What is secret in this text, and the way to give it."""
    named = [step for step in steps if step not in ("value", "values", "choices")]
    if not named:
        return None
    field = next((step for step in named[:-1] if step in _REQUEST_FIELDS), None)
    in_variant = not _VARIANT_SECTIONS.isdisjoint(named[:3])  # So that no kind's own fields need listing.
    is_called, address = field is None and named[-1] in _URL_FIELDS, value.strip()[:_LONGEST_ADDRESS]
    if (field or in_variant or is_called) and (what := _secret_in_address(address)):
        return what, _FIXES.get(field or named[-1], _USE_VARIABLE)
    if (field or in_variant) and not is_called and _is_webhook(address):
        return "this webhook's token", _FIXES["env" if field == "env" else "config"]
    if field is None or not _is_secret(named[-1], value):
        return None
    if field in ("body", "config", "env") and not re.fullmatch(_KEY_LIKE, value[:1000]):
        return None  # A stand-in, such as api_key: EMPTY.
    if field == "extra" and named[-2:] == ["extra", "api_key"]:
        return "this key", "Name its variable in `apiKeyEnv`"
    return "this secret", _FIXES.get(field, _USE_VARIABLE)


def without_signatures(spec: Json) -> Json:
    """An Experiment's or a Judge's spec as it is stored. Its table has been read by then, or is read from the spec."""
    if isinstance(url := spec.get("url"), str) and _secret_in(url) and (parts := _URL.fullmatch(url)):
        return spec | {"url": parts["scheme"] + parts["place"]}
    inner = (name for name in ("dataset", "calibration", "labels") if isinstance(spec.get(name), dict))
    return spec | {name: without_signatures(spec[name]) for name in inner}


def refuse_signed_dataset(url: str | None) -> None:
    """For a cluster, whose pods read the stored spec. Raises InvalidInput."""
    if url and (what := _secret_in(url)):
        raise InvalidInput(
            f"spec.dataset.url: {what} would be stored. Write ${{SIGNATURE}} in place of the password or of the "
            "whole query, and give that variable from a Secret, through `runner.envFrom`."
        )
