"""The `http` variant."""

import asyncio
import math
import re
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlsplit

import msgspec

from bakeoff_core.errors import InvalidInput
from bakeoff_core.records import notes
from bakeoff_core.records.evidence import Case, Usage
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.credentials import VARIABLE
from bakeoff_core.spec.variants import Expect, Http
from bakeoff_llm import Meter, ModelClient
from bakeoff_llm.faults import Fatal, Outage, VariantError
from bakeoff_llm.keys import read_headers, scrub
from bakeoff_llm.retry import send_with_retries
from bakeoff_llm.variables import filled_secrets, filled_url
from bakeoff_llm.web import JSON_HEADERS, Response, transient
from bakeoff_runners.context import Context
from bakeoff_runners.forecasting import Span, Use
from bakeoff_runners.templates import Template, as_text
from bakeoff_runners.variants.base import KindRunner
from bakeoff_runners.variants.http_replies import is_page, output_in, values_at
from bakeoff_runners.variants.sizing import CaseSizer
from bakeoff_runners.variants.turn import Answerer
from bakeoff_runners.variants.validation import VariantChecker

if TYPE_CHECKING:
    from yarl import URL

_URL_PUNCTUATION = "%/:?#[]@!$&'()*+,;="
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 10.0  # Seconds between requests, while another release answers.


def _map_leaves(body: Any, kind: type, change: Callable[[Any], Any]) -> Any:
    """A JSON body, with each value of one type changed."""
    if isinstance(body, dict):
        return {key: _map_leaves(value, kind, change) for key, value in body.items()}
    if isinstance(body, list):
        return [_map_leaves(value, kind, change) for value in body]
    return change(body) if isinstance(body, kind) else body


class HttpRunner(KindRunner[Http]):
    def check(self, http: Http, checker: VariantChecker, where: str) -> None:
        import jmespath

        checker.template(VARIABLE.sub("", http.url), f"{where}.url")
        try:
            address = urlsplit(_origin_of(http.url))
            user, _, host = address.netloc.rpartition("@")
            if "{" in VARIABLE.sub("", user) + host or not address.hostname or address.port == 0:
                raise ValueError("its host must be written out, so that no case decides where requests go")
        except ValueError as error:
            raise InvalidInput(f"{where}.url: {error}.") from None
        _map_leaves(http.body, str, lambda source: checker.template(VARIABLE.sub("", source), f"{where}.body"))
        for name in (*http.headers, *http.headers_from_env):
            if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII) or not http.headers.get(name, "").isprintable():
                raise InvalidInput(f"{where}.headers: {name!r} must be one word, with a value of one line.")
            if "{{" in http.headers.get(name, ""):
                raise InvalidInput(f"{where}.headers.{name}: a header is not a template. Use `url` or `body`.")
        for field, path in {"output": http.output, "expect.path": http.expect and http.expect.path}.items():
            try:
                jmespath.compile(path or "@")
            except (ValueError, RecursionError) as error:
                raise InvalidInput(f"{where}.{field}: not JMESPath, such as answer.text. {error}") from None
        if (turns := checker.spec.dataset.turns) and turns not in checker.named:
            raise InvalidInput(
                f"{where}: a service gets one request for each case, so it cannot follow `dataset.turns`. "
                f"Name the column {turns!r} in `body` to send it all the turns, or use a python variant."
            )

    def open(self, http: Http, context: Context, stack: AsyncExitStack, examples: Sequence[Case]) -> Answerer:
        return HttpVariant(http, context.models)

    async def forecast(self, http: Http, sizer: CaseSizer, examples: Sequence[Case]) -> Span:
        """One request. No budget sees what the service spends."""
        worst = Use(1, seconds=math.inf)
        seen = sizer.as_measured(Span(high=worst, worst=worst))
        return Span(Use(1, seconds=seen.low.seconds), Use(1, seconds=seen.high.seconds), worst)


class HttpVariant:
    def __init__(self, http: Http, models: ModelClient) -> None:
        import jmespath
        from yarl import URL

        self._http, self._models = http, models
        # Secrets go into the templates' own text, so that no case can ask for one.
        self._url = Template(filled_url(http.url), url=True)
        self._body = _map_leaves(filled_secrets(http.body), str, Template)
        self._parse_url = URL
        self._host = _origin_of(http.url).rpartition("/")[2].rpartition("@")[2]
        self._path = jmespath.compile(http.output) if http.output else None
        self._expected_path = jmespath.compile(http.expect.path) if http.expect and http.expect.path else None
        given = ({} if http.body is None else JSON_HEADERS, http.headers, read_headers(http.headers_from_env))
        self._headers = {name.title(): value for headers in given for name, value in headers.items()}
        if http.expect:  # A connection that is kept would go on reaching the same pod of the old release.
            self._headers.setdefault("Connection", "close")

    async def __call__(self, case: Case, meter: Meter, trajectory: list[Json]) -> Any:
        url = self._parse_url(quote(self._url.render(case.inputs), safe=_URL_PUNCTUATION), encoded=True)
        body = _map_leaves(self._body, Template, lambda template: template.value(case.inputs))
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


def _origin_of(url: str) -> str:
    """The scheme, host and port of a URL that may be a template."""
    scheme, _, rest = url.partition("://")
    return f"{scheme}://{rest.replace('?', '/').partition('/')[0]}"
