"""The `http` variant."""

from collections.abc import Callable
from typing import Any
from urllib.parse import quote

import msgspec

from bakeoff_core.evidence import Case, Usage
from bakeoff_core.resources.base import Json
from bakeoff_core.resources.variants import Http
from bakeoff_runners.faults import Fatal, VariantError
from bakeoff_runners.models import Meter, ModelClient
from bakeoff_runners.models.attempts import persist
from bakeoff_runners.models.keys import read_headers, scrub
from bakeoff_runners.models.web import JSON_HEADERS, Response, transient
from bakeoff_runners.templates import Template

_URL_PUNCTUATION = "%/:?#[]@!$&'()*+,;="


def map_leaves(body: Any, kind: type, change: Callable[[Any], Any]) -> Any:
    """A JSON body, with each value of one type changed."""
    if isinstance(body, dict):
        return {key: map_leaves(value, kind, change) for key, value in body.items()}
    if isinstance(body, list):
        return [map_leaves(value, kind, change) for value in body]
    return change(body) if isinstance(body, kind) else body


class HttpVariant:
    def __init__(self, http: Http, models: ModelClient) -> None:
        import jmespath
        from yarl import URL

        self._http, self._models = http, models
        self._url, self._body = Template(http.url, url=True), map_leaves(http.body, str, Template)
        self._parse_url = URL
        self._host = origin_of(http.url).rpartition("/")[2].rpartition("@")[2]
        self._path = jmespath.compile(http.output) if http.output else None
        given = ({} if http.body is None else JSON_HEADERS, http.headers, read_headers(http.headers_from_env))
        self._headers = {name.title(): value for headers in given for name, value in headers.items()}

    async def __call__(self, case: Case, meter: Meter, trajectory: list[Json]) -> Any:
        url = self._parse_url(quote(self._url.render(case.inputs), safe=_URL_PUNCTUATION), encoded=True)
        body = map_leaves(self._body, Template, lambda template: template.value(case.inputs))
        data = None if self._body is None else msgspec.json.encode(body)

        async def send() -> tuple[Response, Usage]:
            response = await self._models.web.request(self._http.method, url, self._headers, data)
            if response.status >= 300:
                raise self._failure(response)
            return response, Usage(calls=1)

        meter.usage.unpriced = 1  # What the service spends on a case is unknown, which is not to say free.
        return self._output(await persist(send, self._host, self._models.allowance, meter, own_silence=True))

    def _failure(self, response: Response) -> Exception:
        said = f"{self._host} answered {response.status}: {scrub(response.text, 500)}"
        if response.status in (429, 502, 503, 504):
            return transient(response.status, response.headers, said)
        if response.status == 401:
            return Fatal("AuthenticationFailed", f"Check `headersFromEnv`. {said}")
        if response.status < 400:
            target = scrub(response.headers.get("location", "").partition("?")[0])
            return Fatal("BadEndpoint", f"{self._host} redirects to {target}. Put the final address in `http.url`.")
        return VariantError(f"HTTP {response.status}: {said}")

    def _output(self, response: Response) -> Any:
        if self._path is None and "json" not in response.headers.get("content-type", ""):
            return response.text
        try:
            reply = msgspec.json.decode(response.body)
            value = self._path.search(reply) if self._path else reply
        except (ValueError, RecursionError) as error:
            raise VariantError(f"UnreadableReply: {scrub(f'{error}: {response.text}', 300)}") from None
        if value is None and self._path:
            raise VariantError(f"UnreadableReply: nothing at {self._http.output} in {scrub(response.text, 300)}")
        return value


def origin_of(url: str) -> str:
    """The scheme, host and port of a URL that may be a template."""
    scheme, _, rest = url.partition("://")
    return f"{scheme}://{rest.replace('?', '/').partition('/')[0]}"
