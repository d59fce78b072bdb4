"""Passes requests to the upstream and its replies back, byte for byte."""

import logging
import math
from collections.abc import AsyncIterator, Callable
from urllib.request import getproxies, proxy_bypass

import aiohttp
from aiohttp import web
from multidict import CIMultiDict, CIMultiDictProxy
from yarl import URL

from bakeoff_gateway.tap import Copy, Tap, copied, copied_whole

_log = logging.getLogger(__name__)
# They describe one connection and not the message: RFC 9110, section 7.6.1.
_HOP_BY_HOP = frozenset(
    (
        *("connection", "keep-alive", "proxy-connection", "proxy-authenticate", "proxy-authorization"),
        *("te", "trailer", "transfer-encoding", "upgrade", "host", "expect"),
    )
)
# Under the 5 s after which many servers close an idle connection. A POST that meets such a close cannot be retried.
_IDLE_SECONDS = 4.0
_ONE_WRITE = 2**16  # A larger body streams through, so that memory does not grow with its size.


class Proxy:
    """It never retries, follows no redirect, keeps no cookie, and sets no time limit of its own on a reply."""

    def __init__(self, upstream: str, tap: Tap, closing: Callable[[], bool]) -> None:
        self.failures = 0
        url = URL(upstream)
        self._origin, self._base = str(url.origin()), url.raw_path.rstrip("/")
        self._tap, self._closing = tap, closing
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=30),
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            auto_decompress=False,
            proxy=None if proxy_bypass(url.host or "") else getproxies().get(url.scheme),
            max_field_size=2**16,
        )

    async def close(self) -> None:
        await self._session.close()

    async def __call__(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.headers.get("Upgrade", "").lower() == "websocket" or not request.rel_url.raw_path.startswith("/"):
            return _error(501, "The bakeoff gateway carries only plain HTTP requests. Send this one to the upstream.")
        copy, whole = self._tap.open(request), False
        try:
            response, whole = await self._forward(request, copy)
            return response
        finally:
            if copy:
                copy.close(whole=whole)

    async def _forward(self, request: web.BaseRequest, copy: Copy | None) -> tuple[web.StreamResponse, bool]:
        """The response, and whether it holds all of the upstream's reply."""
        url, headers = self._url(request.rel_url.raw_path_qs), _end_to_end(request.headers)
        body: bytes | AsyncIterator[bytes] | None = None
        if request.body_exists:
            is_small = (request.content_length or math.inf) <= _ONE_WRITE
            body = await copied_whole(request, copy) if is_small else copied(request, copy)
        try:
            reply = await self._session.request(request.method, url, headers=headers, data=body, allow_redirects=False)
        except (aiohttp.ClientError, TimeoutError) as error:
            self._failed(error)
            if copy:
                copy.answered(502, {})
            return _error(502, f"The bakeoff gateway got no reply from its upstream: {type(error).__name__}."), False
        async with reply:
            if copy:
                copy.answered(reply.status, reply.headers)
            headers = _end_to_end(reply.headers)
            if reply.content.is_eof() and reply.content_length is not None:
                content = reply.content.read_nowait()  # All here already, so that one write sends it.
                if copy:
                    copy.add(content)
                return web.Response(
                    body=content or None, status=reply.status, reason=reply.reason, headers=headers
                ), True
            response = web.StreamResponse(status=reply.status, reason=reply.reason, headers=headers)
            return response, await self._relay(request, reply, response, copy)

    async def _relay(
        self, request: web.BaseRequest, reply: aiohttp.ClientResponse, response: web.StreamResponse, copy: Copy | None
    ) -> bool:
        """Whether all of the reply went through."""
        if self._closing():
            response.force_close()
        try:
            await response.prepare(request)
            while piece := await reply.content.readany():
                if copy:
                    copy.add(piece)
                if reply.content.at_eof() and not reply.content.exception():
                    break  # The last piece and the end leave in one write.
                await response.write(piece)
            await response.write_eof(piece)
        except (aiohttp.ClientError, ConnectionError) as error:
            if request.transport and not request.transport.is_closing():
                self._failed(error)
                request.transport.close()  # With no last chunk, so that the client sees the break too.
            return False
        return True

    def _url(self, target: str) -> URL:
        """The gateway's /v1 stands for the upstream's base path, if it has one."""
        if self._base and target.startswith("/v1/"):
            target = target.removeprefix("/v1")
        return URL(self._origin + self._base + target, encoded=True)

    def _failed(self, error: Exception) -> None:
        self.failures += 1
        _log.warning("The upstream failed: %s", type(error).__name__)  # Its text can quote a URL with a key.


def _end_to_end(headers: CIMultiDictProxy[str]) -> CIMultiDict[str]:
    kept = headers.copy()
    for name in (*_HOP_BY_HOP.intersection(map(str.lower, headers)), *headers.get("Connection", "").split(",")):
        kept.popall(name.strip(), None)
    return kept


def _error(status: int, message: str) -> web.Response:
    return web.json_response({"error": {"message": message, "type": "gateway_error", "code": None}}, status=status)
