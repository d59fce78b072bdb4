"""Catches requests to models in the HTTP clients that SDKs are built on. It imports none of them itself."""

import functools
import io
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from types import SimpleNamespace
from typing import Any
from urllib.parse import urlsplit

from bakeoff_runners.usercode.exchanges import BODY_HEADERS, FREE_PATH, Send, Substitute
from bakeoff_runners.usercode.hosting.host import current_call
from bakeoff_runners.usercode.hosting.model_calls import Accounting, Exchange, Incoming

_IN_PROCESS = ("MockTransport", "ASGITransport", "WSGITransport")


def _untouched(path: str) -> AbstractContextManager[None]:
    return Accounting() if FREE_PATH.search(path) else nullcontext()


def _lowered(headers: Mapping[str, str]) -> dict[str, str]:
    return {name.lower(): value for name, value in headers.items()}


def _without_body_headers(headers: Any) -> list[tuple[str, str]]:
    return [(name, value) for name, value in headers if name.lower() not in BODY_HEADERS]


def _content(reply: Incoming | Substitute) -> Any:
    """Its bytes, or the pieces that are still to come."""
    return reply.body if isinstance(reply, Substitute) else reply.pieces


def _patch_httpx(httpx: Any) -> None:
    class Stream(httpx.SyncByteStream, httpx.AsyncByteStream):  # type: ignore[misc]
        def __init__(self, incoming: Incoming) -> None:
            self._pieces, self.close, self.aclose = incoming.pieces, incoming.close, incoming.close

        def __iter__(self) -> Any:
            return iter(self._pieces)

        def __aiter__(self) -> Any:
            return aiter(self._pieces)

    def exchange_for(request: Any) -> Exchange | None:
        url, body = request.url, getattr(request, "_content", None)  # A body that is streamed has none.
        origin = f"{url.scheme}://{url.netloc.decode()}"
        return Exchange.of(request.method, origin, url.path, url.query.decode(), dict(request.headers.items()), body)

    def changed(request: Any, step: Send) -> Any:
        if step.body is None and step.path is None:
            return request
        url = request.url.copy_with(path=step.path) if step.path else request.url
        headers, body = _without_body_headers(request.headers.multi_items()), step.body or request.content
        return httpx.Request("POST", url, headers=headers, content=body, extensions=request.extensions)

    def response_of(reply: Incoming | Substitute) -> Any:
        content, native = _content(reply), getattr(reply, "native", None)
        if native and isinstance(content, bytes) and not native.is_stream_consumed:
            native.stream = httpx.ByteStream(content)
            return native
        stream = Stream(reply) if isinstance(reply, Incoming) and not isinstance(content, bytes) else None
        return httpx.Response(
            reply.status,
            headers=_without_body_headers(native.headers.multi_items() if native else reply.headers.items()),
            stream=stream or httpx.ByteStream(content),
            extensions=native.extensions if native else None,
        )

    def incoming(got: Any, step: Send, decoded: Callable[[], Any], close: str) -> Incoming:
        """A whole reply that needs no decoding is read past its Response, so that the app can be given that."""
        headers = dict(got.headers.items())
        if step.streams or "content-encoding" in headers or got.is_stream_consumed:
            return Incoming(got.status_code, headers, decoded(), getattr(got, close), got)
        return Incoming(got.status_code, headers, got.stream, getattr(got.stream, close), got)

    class Transport:
        def __init__(self, inner: Any) -> None:
            self._inner = inner

        def __getattr__(self, name: str) -> Any:
            return getattr(self._inner, name)

        def handle_request(self, request: Any) -> Any:
            def send(step: Send) -> Incoming:
                got = self._inner.handle_request(changed(request, step))
                return incoming(got, step, got.iter_bytes, "close")

            if (exchange := exchange_for(request)) and (reply := exchange.run(send)):
                return response_of(reply)
            with _untouched(request.url.path):
                return self._inner.handle_request(request)

        async def handle_async_request(self, request: Any) -> Any:
            async def send(step: Send) -> Incoming:
                got = await self._inner.handle_async_request(changed(request, step))
                return incoming(got, step, got.aiter_bytes, "aclose")

            if (exchange := exchange_for(request)) and (reply := await exchange.run_async(send)):
                return response_of(reply)
            with _untouched(request.url.path):
                return await self._inner.handle_async_request(request)

    def watching(find: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
        @functools.wraps(find)
        def watched(client: Any, url: Any) -> Any:
            inner = find(client, url)
            return Transport(inner) if current_call()[0] and type(inner).__name__ not in _IN_PROCESS else inner

        return watched

    for client in (httpx.Client, httpx.AsyncClient):
        client._transport_for_url = watching(client._transport_for_url)


class _File(io.RawIOBase):
    """A reply's pieces, as the file that urllib3 reads."""

    def __init__(self, incoming: Incoming) -> None:
        self._incoming, self._unread = incoming, b""

    def read(self, size: int | None = -1) -> bytes:
        if size is None or size < 0:
            piece, self._unread = self._unread + b"".join(self._incoming.pieces), b""
        else:
            unread = self._unread or next(self._incoming.pieces, b"")
            piece, self._unread = unread[:size], unread[size:]
        return piece

    def close(self) -> None:
        self._incoming.close()
        super().close()


def _patch_requests(requests: Any) -> None:
    from urllib3 import HTTPResponse

    original = requests.adapters.HTTPAdapter.send

    @functools.wraps(original)
    def watched(adapter: Any, request: Any, *args: Any, **options: Any) -> Any:
        url, body = urlsplit(request.url), request.body.encode() if isinstance(request.body, str) else request.body

        def send(step: Send) -> Incoming:
            changed = request.copy()
            changed.url, changed.body = url._replace(path=step.path or url.path).geturl(), step.body or body
            changed.prepare_content_length(changed.body)
            got = original(adapter, changed, *args, **options)
            return Incoming(got.status_code, _lowered(got.headers), got.iter_content(None), got.close, got)

        origin = f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
        exchange = Exchange.of(request.method, origin, url.path, url.query, request.headers, body)
        if not exchange or not (reply := exchange.run(send)):
            with _untouched(url.path):
                return original(adapter, request, *args, **options)
        content, native = _content(reply), getattr(reply, "native", None)
        is_coming = isinstance(reply, Incoming) and not isinstance(content, bytes)
        raw = HTTPResponse(
            _File(reply) if is_coming else io.BytesIO(content),  # type: ignore[arg-type]
            dict(_without_body_headers(reply.headers.items())),
            reply.status,
            reason=native.reason if native else None,
            preload_content=False,
        )
        return adapter.build_response(request, raw)

    requests.adapters.HTTPAdapter.send = watched


def _patch_aiohttp(aiohttp: Any) -> None:
    import asyncio

    from multidict import CIMultiDict, CIMultiDictProxy

    original = aiohttp.ClientSession._request

    class Response(aiohttp.ClientResponse):  # type: ignore[misc]
        """One with no connection. aiohttp has no public way to make it."""

        def __init__(self, url: Any, reply: Incoming | Substitute) -> None:
            self.method, self.status, self._url, self._real_url = "POST", reply.status, url, url
            self.reason = native.reason if (native := getattr(reply, "native", None)) else ""
            self._headers = CIMultiDictProxy(CIMultiDict(_without_body_headers(reply.headers.items())))
            self._request_info = aiohttp.RequestInfo(url, "POST", CIMultiDictProxy(CIMultiDict()), url)
            self._cache: dict[str, Any] = {}
            self._traces, self._loop = (), asyncio.get_running_loop()
            never_paused = SimpleNamespace(_reading_paused=False, connected=True, resume_reading=lambda **_: None)
            self.content = aiohttp.StreamReader(never_paused, 2**40, loop=self._loop)
            self._filling = None
            if isinstance(content := _content(reply), bytes):
                self.content.feed_data(content)
                self.content.feed_eof()
            else:
                self._filling = asyncio.create_task(self._fill(reply))

        async def _fill(self, incoming: Any) -> None:
            try:
                async for piece in incoming.pieces:
                    self.content.feed_data(piece)
                self.content.feed_eof()
            except Exception as error:
                self.content.set_exception(error)
            finally:
                await incoming.close()

        def _notify_content(self) -> None:
            if self._filling:
                self._loop.call_soon(self._filling.cancel)  # After its first step, so that it always closes.
            super()._notify_content()

    @functools.wraps(original)
    async def watched(session: Any, method: str, address: Any, **options: Any) -> Any:
        if not current_call()[0] or method.upper() != "POST":
            return await original(session, method, address, **options)
        url, headers = session._build_url(address), CIMultiDict(options.get("headers") or {})
        if (body := options.get("data")) is None and options.get("json") is not None:
            body = session.json_serialize(options["json"])
            headers.setdefault("content-type", "application/json")
        body = body.encode() if isinstance(body, str) else body
        headers.popall("content-length", None)

        async def send(step: Send) -> Incoming:
            target = url.with_path(step.path, keep_query=True) if step.path else url
            changes = {"data": step.body or body, "json": None, "headers": headers, "raise_for_status": False}
            got = await original(session, method, target, **options | changes | {"auto_decompress": True})

            async def close() -> None:
                got.release()

            return Incoming(got.status, _lowered(got.headers), got.content.iter_any(), close, got)

        origin = str(url.origin()) if url.absolute else ""
        query = url.update_query(options.get("params") or {}).raw_query_string
        all_headers = CIMultiDict([*headers.items(), *session.headers.items()])
        exchange = Exchange.of(method, origin, url.path, query, all_headers, body)
        if not exchange or not (reply := await exchange.run_async(send)):
            with _untouched(url.path):
                return await original(session, method, address, **options)
        response = Response(url, reply)
        check = session.raise_for_status if options.get("raise_for_status") is None else options["raise_for_status"]
        if callable(check):
            await check(response)
        elif check:
            response.raise_for_status()
        return response

    aiohttp.ClientSession._request = watched


PATCHES: dict[str, Callable[[Any], None]] = {
    "httpx": _patch_httpx,
    "httpx2": _patch_httpx,
    "requests": _patch_requests,
    "aiohttp": _patch_aiohttp,
}
