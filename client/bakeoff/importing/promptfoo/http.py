"""promptfoo's http provider, as an `http` variant."""

import json
import re
from typing import Any
from urllib.parse import urlsplit

from bakeoff.importing import documents, nunjucks, scripts
from bakeoff.importing.conversion import SECRET, Conversion, Unconvertible, mapping, refuse_others, refuse_secrets
from bakeoff_core.spec.base import Json

_KNOWN = ("url", "method", "headers", "body", "queryParams", "transformResponse", "responseParser", "maxRetries")
_VARIABLE = re.compile(r"(.*?)\{\{\s*env\.(\w+)\s*\}\}")


def http_settings(id_: str, config: Json, where: str, result: Conversion) -> Json:
    """Its `url`, `query` and `body` are still Nunjucks."""
    refuse_others(config, _KNOWN)
    url = str(config.get("url") or id_)
    address = urlsplit(url)
    if address.scheme not in ("http", "https") or not address.netloc or "{" in address.netloc:
        raise Unconvertible("its address is a template, or not http; write the host out")
    query = mapping(config.get("queryParams"), "its `queryParams`")
    if address.username or any(SECRET.search(pair.partition("=")[0]) for pair in address.query.split("&")):
        raise Unconvertible("its address holds a key, which is not copied; send that in a header")
    refuse_secrets([query, config.get("body")])
    method = str(config.get("method", "GET")).upper()
    if method not in ("GET", "POST", "PUT"):
        raise Unconvertible("its `method` is not GET, POST or PUT")
    headers = {str(name): str(value) for name, value in mapping(config.get("headers"), "its `headers`").items()}
    body = None if method == "GET" else config.get("body")
    kind = next((value for name, value in headers.items() if name.lower() == "content-type"), None)
    if body is not None and ("application/json" not in kind if kind else isinstance(body, str)):
        raise Unconvertible("its `body` is not JSON; write a `python` variant")
    if isinstance(body, str):
        body = documents.json_or_none(body) or body
    output = _output(config.get("transformResponse") or config.get("responseParser"))
    found = {"url": url, "query": query, "method": method, "body": body, "output": output}
    return {name: value for name, value in (found | _headers(headers, where, result)).items() if value}


def _headers(given: dict[str, str], where: str, result: Conversion) -> Json:
    fixed, from_environment = {}, {}
    for name, value in given.items():
        variable = _VARIABLE.fullmatch(value)
        if variable and not variable[1]:
            from_environment[name] = variable[2]
        elif variable or SECRET.search(name):
            stem = variable[2] if variable else re.sub(r"\W", "_", name.upper())
            from_environment[name] = f"{stem}_HEADER"
            result.change(where, f"put the whole value of the header {name} in the variable {stem}_HEADER")
        elif "{{" in value:
            raise Unconvertible(f"its header {name} is a template; write a `python` variant")
        else:
            fixed[name] = value
    return {"headers": fixed, "headersFromEnv": from_environment}


def _output(code: Any) -> str | None:
    """A `transformResponse`, as JMESPath."""
    if not code:
        return None
    expression = re.sub(r"^\s*\(json(, *\w+)*\) *=> *", "", str(code))
    steps = scripts.steps_of(expression, "json")
    if steps is None or any(step in scripts.METHODS for step in steps):
        raise Unconvertible("its `transformResponse` does more than pick a part of `json`; write a `python` variant")
    path = ""
    for step in steps:
        if isinstance(step, int):
            path += f"[{step}]"
        else:
            path += "." + (step if step.isascii() and step.isidentifier() else json.dumps(step))
    return path.removeprefix(".") or "not_null(output, @)"  # promptfoo unwraps a reply that has an `output`.


def body_sent(body: Any, values: Json) -> Any:
    """A text that spells a JSON object or list is sent as that."""

    def filled(template: str) -> Any:
        text = nunjucks.render(template, values)
        parsed = documents.json_or_none(text)
        return parsed if isinstance(parsed, dict | list) else text

    sent = documents.map_texts(body, filled)
    if isinstance(sent, str):
        raise Unconvertible("its `body` is not JSON once it is filled in; write it as a mapping")
    return sent
