"""A server on loopback that stands between a program and its models. Each case has an address of its own."""

import asyncio
import itertools
import os
import secrets
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress

import aiohttp
from aiohttp import web
from yarl import URL

from bakeoff_core.records import notes
from bakeoff_core.records.evidence import Usage
from bakeoff_core.records.wire import Amount
from bakeoff_core.spec.reasons import Reason
from bakeoff_llm.faults import Fatal, OutOfBudget, Unavailable
from bakeoff_llm.keys import note_app_keys, scrub
from bakeoff_llm.web import LARGEST_RESPONSE, Web, proxy_for
from bakeoff_runners.seen.calls import CaseCalls, SeenCalls
from bakeoff_runners.usercode.exchanges import (
    BODY_HEADERS,
    FREE_PATH,
    READING_METHODS,
    Ending,
    Received,
    Send,
    StreamCopy,
    Substitute,
    refusal,
)
from bakeoff_runners.usercode.hosting.addresses import ADDRESSES, is_other_service
from bakeoff_runners.usercode.hosting.credentials import keys_in, keys_in_environment

_OF_ONE_CONNECTION = ("host", "connection", "keep-alive", "accept-encoding", "expect", "upgrade", *BODY_HEADERS)
_GEMINI_VERSION = "/v1beta"  # GEMINI_API_BASE has it, and Google's own variable does not.


class CommandProxy:
    """It listens from its first use. A request without its secret gets a 404, and goes nowhere."""

    def __init__(self, seen: SeenCalls, client: Web) -> None:
        self._seen, self._client = seen, client
        self._secret = secrets.token_urlsafe(24)
        self._cases: dict[str, CaseCalls] = {}
        self._numbers = itertools.count()
        self._starting = asyncio.Lock()
        self._runner: web.ServerRunner | None = None
        self._upstreams = {provider: _upstream(provider) for provider in ADDRESSES}
        note_app_keys(keys_in_environment())

    @asynccontextmanager
    async def serving(self, calls: CaseCalls) -> AsyncIterator[dict[str, str]]:
        """The variables that point SDKs at this case's address. Afterwards, a request to it belongs to no case."""
        name = f"{next(self._numbers)}-{secrets.token_hex(4)}"
        base = f"http://127.0.0.1:{await self._port()}/{self._secret}/{name}"
        variables = {each: f"{base}/{provider}" for provider, (_, *names) in ADDRESSES.items() for each in names}
        variables["GEMINI_API_BASE"] += _GEMINI_VERSION
        for each in ("no_proxy", "NO_PROXY"):
            variables[each] = ",".join(
                filter(None, (os.environ.get(each) or os.environ.get(each.swapcase()), "127.0.0.1"))
            )
        self._cases[name] = calls
        try:
            yield variables
        finally:
            del self._cases[name]
            await calls.settle()

    async def close(self) -> None:
        if self._runner:
            await self._runner.cleanup()

    async def _port(self) -> int:
        async with self._starting:
            if self._runner is None:
                server = web.Server(self._handle, handler_cancellation=True, access_log=None)
                self._runner = web.ServerRunner(server, shutdown_timeout=0.1)
                await self._runner.setup()
                await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start()
        return int(self._runner.addresses[0][1])

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        secret, name, provider, rest = (*request.rel_url.raw_path[1:].split("/", 3), "", "", "")[:4]
        if not secrets.compare_digest(secret.encode(), self._secret.encode()) or provider not in self._upstreams:
            return web.Response(status=404)
        calls = self._cases.get(name)
        try:
            return await self._serve(request, self._upstreams[provider], rest, calls)
        except (web.HTTPException, ConnectionError):  # The request is too large, or the program has left.
            raise
        except Exception as error:  # Our own fault must not become the app's score.
            fault = Unavailable(scrub(f"{type(error).__name__}: a call could not be relayed: {error}"))
            for each in [calls] if calls else self._seen.under_way:
                each.fault = each.fault or fault
            answer = refusal(str(fault))
            return web.Response(status=answer.status, headers=answer.headers, body=answer.body)

    async def _serve(
        self, request: web.BaseRequest, upstream: URL, rest: str, calls: CaseCalls | None
    ) -> web.StreamResponse:
        url = upstream.with_path(f"{upstream.raw_path.rstrip('/')}/{rest}", encoded=True, keep_query=True)
        body = await request.clone(client_max_size=LARGEST_RESPONSE).read()
        forward = _Forward(request, url.extend_query(request.query), body, self._client)
        ending: Substitute | Ending = Ending.UNREAD
        note_app_keys(keys_in(request.headers, request.rel_url.raw_query_string))
        address = f"{url.origin()}{url.path}"
        if request.method == "POST" and not is_other_service(address, request.headers):
            # The program may leave at the last event of a stream, and what it was sent must still be counted.
            relayed = asyncio.create_task((calls or self._seen).relay(address, body, forward.send))
            try:
                ending = await asyncio.shield(relayed)
            except asyncio.CancelledError:
                if not forward.has_replied:
                    relayed.cancel()
                raise
        if ending is Ending.UNREAD:
            ending = await self._pass_on(
                forward, calls, request.method in READING_METHODS or FREE_PATH.search(url.path)
            )
        return forward.response(ending)

    async def _pass_on(self, forward: "_Forward", calls: CaseCalls | None, is_free: object) -> Substitute | Ending:
        allowance, affected = self._seen.context.models.allowance, [calls] if calls else list(self._seen.under_way)
        if is_free:
            await forward.send(Send(streams=True))
            return Ending.AS_RECEIVED
        try:
            if cap := next((name for name in ("usd", "tokens") if name in allowance.capped), None):
                raise Fatal(
                    Reason.UNKNOWN_SPEND,
                    f"The app sends its provider a request that cannot be read, so `budget.{cap}` cannot cap it. "
                    "Cap `budget.calls` instead.",
                )
            await allowance.reserve(Amount(calls=1))
        except (Fatal, OutOfBudget) as fault:
            for each in affected:
                each.fault = fault
            return refusal(str(fault))
        for each in affected:
            each.leave_unknown(notes.UNREADABLE_CALL, "cost", "tokens", "trajectory")
        was_throttled = False
        try:
            was_throttled = (await forward.send(Send(streams=True))).status == 429
        finally:
            allowance.settle(Amount(calls=1), Usage() if was_throttled else Usage(calls=1, unpriced=1))
        return Ending.AS_RECEIVED


def _upstream(provider: str) -> URL:
    own, *variables = ADDRESSES[provider]
    address = next(filter(None, map(os.environ.get, variables)), own).rstrip("/")
    return URL(address.removesuffix(_GEMINI_VERSION) if provider == "gemini" else address)


def _end_to_end(headers: Mapping[str, str]) -> dict[str, str]:
    return {name.lower(): value for name, value in headers.items() if name.lower() not in _OF_ONE_CONNECTION}


class _Forward:
    """One request of the program's, on its way to the provider."""

    def __init__(self, request: web.BaseRequest, url: URL, body: bytes, client: Web) -> None:
        self._request, self._url, self._body, self._client = request, url, body, client
        self._last = Received()
        self._stream: web.StreamResponse | None = None

    @property
    def has_replied(self) -> bool:
        return self._stream is not None

    async def send(self, step: Send) -> Received:
        url = self._url.with_path(step.path, keep_query=True) if step.path else self._url
        copy, status, headers, failure = StreamCopy(step.hides_usage), 0, {}, None
        try:
            async with self._client.session.request(
                self._request.method,
                url,
                headers=_end_to_end(self._request.headers),
                data=step.body or self._body or None,
                proxy=proxy_for(url.scheme, url.host_port_subcomponent),
                allow_redirects=False,
            ) as reply:
                status, headers = reply.status, _end_to_end(reply.headers)
                if step.streams and status == 200:
                    self._stream = web.StreamResponse(headers=headers)
                async for piece in reply.content.iter_any():
                    await self._write(copy.add(piece))
                await self._write(copy.held)
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            failure = "NoConnection", type(error).__name__
        except (aiohttp.ClientError, OSError) as error:
            failure = "ConnectionLost", type(error).__name__
        self._last = Received(status, headers, copy.whole, self.has_replied, failure=failure)
        return self._last

    async def _write(self, piece: bytes) -> None:
        if self._stream is not None:
            with suppress(ConnectionError):  # The rest is read all the same, for its usage.
                await self._stream.prepare(self._request)
                await self._stream.write(piece)

    def response(self, ending: Substitute | Ending) -> web.StreamResponse:
        if self._stream is not None:
            if (self._last.failure or not self._last.passed_on) and self._request.transport:
                self._request.transport.close()  # So that the program sees that it broke off.
            return self._stream
        reply = ending if isinstance(ending, Substitute) else self._last
        if isinstance(reply, Received) and (reply.failure or not reply.status):
            return web.Response(status=502, text="bakeoff: the provider gave no answer.")
        return web.Response(status=reply.status, headers=reply.headers, body=reply.body)
