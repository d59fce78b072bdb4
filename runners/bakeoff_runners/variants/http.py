"""The `http` variant."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import msgspec

from bakeoff_core.records import notes
from bakeoff_core.records.evidence import Case, Usage
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.variants import Expect, Http
from bakeoff_llm import Meter, ModelClient
from bakeoff_llm.faults import Fatal, Outage, VariantError
from bakeoff_llm.keys import read_headers, scrub
from bakeoff_llm.retry import send_with_retries
from bakeoff_llm.variables import filled_secrets, filled_url
from bakeoff_llm.web import JSON_HEADERS, Response, transient
from bakeoff_runners.templates import Template, as_text
from bakeoff_runners.variants.http_replies import is_page, output_in, values_at

if TYPE_CHECKING:
    from yarl import URL

_URL_PUNCTUATION = "%/:?#[]@!$&'()*+,;="
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 10.0  # Seconds between requests, while another release answers.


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
        # Secrets go into the templates' own text, so that no case can ask for one.
        self._url = Template(filled_url(http.url), url=True)
        self._body = map_leaves(filled_secrets(http.body), str, Template)
        self._parse_url = URL
        self._host = origin_of(http.url).rpartition("/")[2].rpartition("@")[2]
        self._path = jmespath.compile(http.output) if http.output else None
        self._expected_path = jmespath.compile(http.expect.path) if http.expect and http.expect.path else None
        given = ({} if http.body is None else JSON_HEADERS, http.headers, read_headers(http.headers_from_env))
        self._headers = {name.title(): value for headers in given for name, value in headers.items()}
        if http.expect:  # A connection that is kept would go on reaching the same pod of the old release.
            self._headers.setdefault("Connection", "close")

    async def __call__(self, case: Case, meter: Meter, trajectory: list[Json]) -> Any:
        url = self._parse_url(quote(self._url.render(case.inputs), safe=_URL_PUNCTUATION), encoded=True)
        body = map_leaves(self._body, Template, lambda template: template.value(case.inputs))
        data = None if self._body is None else msgspec.json.encode(body)

        meter.usage.unpriced = 1  # What the service spends on a case is unknown, which is not to say free.
        meter.unknown["trajectory"] = notes.NOT_REPORTED
        request = partial(self._request, url, data, meter)
        response = await (self._await_expected(self._http.expect, request, meter) if self._http.expect else request())
        if is_page(response) and "html" not in self._headers.get("Accept", ""):
            raise VariantError(
                f"UnreadableReply: {self._host} gave a web page, such as a sign-in page. If pages are its answers, "
                f"set the header `Accept: text/html`. {scrub(response.text, 200)}"
            )
        return output_in(response, self._path)

    async def _request(self, url: "URL", data: bytes | None, meter: Meter) -> Response:
        async def send() -> tuple[Response, Usage]:
            response = await self._models.web.request(self._http.method, url, self._headers, data)
            if response.status in (429, 502, 503, 504):
                raise transient(response.status, response.headers, self._said(response))
            if response.status == 401:
                raise Fatal("AuthenticationFailed", f"Check `headersFromEnv`. {self._said(response)}")
            if 300 <= response.status < 400:
                target = scrub(response.headers.get("location", "").partition("?")[0])
                raise Fatal("BadEndpoint", f"{self._host} redirects to {target}. Put the final address in `http.url`.")
            if response.status >= 400 and self._is_expected(response):
                raise VariantError(f"HTTP {response.status}: {self._said(response)}")
            return response, Usage(calls=1)

        # Under `expect`, a silence may be another release's.
        return await send_with_retries(
            send, self._host, self._models.allowance, meter, own_silence=not self._http.expect
        )

    async def _await_expected(
        self, expect: Expect, request: Callable[[], Awaitable[Response]], meter: Meter
    ) -> Response:
        """Asks again until the right release answers. Only that last request is latency."""
        wanted, deadline, pause = as_text(expect.equals), monotonic() + expect.wait_at_most, _FIRST_PAUSE
        while True:
            try:
                response = await request()
            except Outage:
                if monotonic() >= deadline:
                    raise
            else:
                if self._is_expected(response):
                    return response
                if monotonic() >= deadline:
                    raise Fatal(
                        "UnexpectedReply",
                        f"For {expect.wait_at_most:g} s, {self._host} gave no reply with {wanted!r} in "
                        f"{expect.header or expect.path}. Check its rollout, or raise `http.expect.waitAtMost`.",
                    )
            await asyncio.sleep(min(pause, deadline - monotonic()))
            pause = min(2 * pause, _LONGEST_PAUSE)
            meter.rewind(0)

    def _is_expected(self, response: Response) -> bool:
        if (expect := self._http.expect) is None:
            return True
        if self._expected_path:
            return as_text(expect.equals) in map(as_text, values_at(response, self._expected_path))
        return as_text(expect.equals) == response.headers.get(expect.header or "")

    def _said(self, response: Response) -> str:
        return f"{self._host} answered {response.status}: {scrub(response.text, 500)}"


def origin_of(url: str) -> str:
    """The scheme, host and port of a URL that may be a template."""
    scheme, _, rest = url.partition("://")
    return f"{scheme}://{rest.replace('?', '/').partition('/')[0]}"
