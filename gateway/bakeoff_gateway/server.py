"""Serves until it is told to stop, and then drains."""

import asyncio
import logging
import signal
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from importlib.util import find_spec

from aiohttp import HttpVersion11, web

from bakeoff_core import loops
from bakeoff_core.capture import Recorder, Redactor, Sink
from bakeoff_core.capture.recorder import DROPS
from bakeoff_core.errors import InvalidInput
from bakeoff_gateway.pricing import provider_at
from bakeoff_gateway.proxy import Proxy
from bakeoff_gateway.settings import GatewaySettings
from bakeoff_gateway.tap import SKIPS, Tap, copied

_log = logging.getLogger(__name__)
_LAST_CALL_SECONDS = 0.1  # For a connection that was accepted, and whose request is still on its way.


def _without_detail(record: logging.LogRecord) -> bool:
    """aiohttp's error about a malformed request quotes its headers."""
    if record.exc_info and record.exc_info[0]:
        record.msg, record.args, record.exc_info = "A request failed: %s", (record.exc_info[0].__name__,), None
    return True


_log.addFilter(_without_detail)


class Gateway:
    def __init__(self, settings: GatewaySettings, recorder: Recorder) -> None:
        self.settings, self.recorder = settings, recorder
        self.port, self.metrics_port = settings.port, settings.metrics_port
        self.requests = self.in_flight = 0
        self.closing = False
        self._tap = Tap(recorder, settings.conversation_header, provider_at(settings.upstream))
        self._proxy: Proxy | None = None

    @property
    def failures(self) -> int:
        return self._proxy.failures if self._proxy else 0

    def _figures(self) -> list[tuple[str, str, float | dict[str, int]]]:
        recorder = self.recorder
        return [
            ("requests_total", "Requests received.", self.requests),
            ("upstream_failures_total", "Requests with no whole reply from the upstream.", self.failures),
            ("captures_total", "Captures that reached the store.", recorder.captured),
            ("skips_total", "Requests that were not to be captured.", {why: recorder.skips[why] for why in SKIPS}),
            ("drops_total", "Captures that were lost.", {why: recorder.drops[why] for why in DROPS}),
            ("requests_in_flight", "Requests under way.", self.in_flight),
            ("queue_depth", "Captures that wait to be delivered.", recorder.depth),
            ("queue_bytes", "The size of those that wait to be read.", recorder.queued_bytes),
            ("sample", "The share of conversations that Experiments ask for.", recorder.sample),
            ("store_reachable", "1 if the last delivery was answered.", recorder.connected),
        ]

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        settings = self.settings
        async with AsyncExitStack() as stack:
            stack.push_async_callback(asyncio.to_thread, self.recorder.close)
            if settings.upstream:
                self._proxy = Proxy(settings.upstream, self._tap, lambda: self.closing)
                stack.push_async_callback(self._proxy.close)
            server = web.Server(
                self._handle,
                handler_cancellation=True,  # So that the upstream stops generating for a client that has left.
                auto_decompress=False,
                access_log=None,
                logger=_log,
                max_line_size=2**16,
                max_field_size=2**16,
            )
            site = await self._listen(web.ServerRunner(server, shutdown_timeout=0.1), settings.port, stack)
            self.port = site.port
            if settings.metrics_port is not None:
                from bakeoff_gateway import metrics

                application = metrics.application(settings.source, self._figures, lambda: self.closing)
                runner = web.AppRunner(application, access_log=None)
                self.metrics_port = (await self._listen(runner, settings.metrics_port, stack)).port
            yield
            await self._drain(site)

    async def _listen(self, runner: web.BaseRunner, port: int, stack: AsyncExitStack) -> web.TCPSite:
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        site = web.TCPSite(runner, self.settings.host or None, port, backlog=4096)
        await site.start()
        return site

    async def _drain(self, site: web.TCPSite) -> None:
        """From now on each reply closes its connection, which moves its client to another pod with no error."""
        self.closing = True
        await asyncio.sleep(self.settings.linger or 0)
        await site.stop()
        with suppress(TimeoutError):
            async with asyncio.timeout(self.settings.drain):
                while True:
                    await asyncio.sleep(_LAST_CALL_SECONDS)
                    if not self.in_flight:
                        break

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        self.requests += 1
        self.in_flight += 1
        try:
            if request.headers.get("Expect", "").lower() == "100-continue" and request.version == HttpVersion11:
                await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
                request.writer.output_size = 0
            response = await (self._proxy or self._sink)(request)
            if not response.prepared:
                if self.closing:
                    response.force_close()
                with suppress(ConnectionError):  # Sent here, so that a drain waits for a slow reader too.
                    await response.prepare(request)
                    await response.write_eof()
            return response
        finally:
            self.in_flight -= 1

    async def _sink(self, request: web.BaseRequest) -> web.StreamResponse:
        """For a mirror. The body is read first, because a sender that has its answer may stop sending."""
        if copy := self._tap.open(request):
            try:
                async for _ in copied(request, copy):
                    pass
            finally:
                copy.close(whole=True, mirrored=True)
        return web.Response(status=204)


def run(settings: GatewaySettings, sink: Sink, started: Callable[[Gateway], object] = lambda _: None) -> Gateway:
    """Returns after SIGTERM or SIGINT, once it has drained. A second signal ends it at once."""
    if settings.metrics_port is not None and not find_spec("prometheus_client"):
        raise InvalidInput("Metrics need the package prometheus-client. Install it, or leave out their port.")
    gateway = Gateway(settings, Recorder(sink, Redactor(settings.redact, settings.patterns)))
    # The longest that a request waits for the interpreter while the recorder's thread has it.
    sys.setswitchinterval(0.0005)

    async def serve() -> None:
        stop, loop = asyncio.Event(), asyncio.get_running_loop()

        def stopping(number: int, _: object) -> None:
            signal.signal(number, signal.SIG_DFL)
            loop.call_soon_threadsafe(stop.set)

        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, stopping)
        async with gateway.serving():
            started(gateway)
            await stop.wait()

    loops.run(serve())
    return gateway
