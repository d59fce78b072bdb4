"""/metrics and the probes. They have a port of their own, so that every path of the main one is the upstream's."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from bakeoff_core.capture.recorder import DROPS
from bakeoff_gateway.tap import SKIPS

if TYPE_CHECKING:
    from bakeoff_gateway.server import Gateway


class _Figures(Collector):
    def __init__(self, gateway: "Gateway") -> None:
        self._gateway = gateway

    def collect(self) -> Iterator[Metric]:
        gateway, recorder = self._gateway, self._gateway.recorder
        figures: list[tuple[str, str, float | dict[str, int]]] = [
            ("requests_total", "Requests received.", gateway.requests),
            ("upstream_failures_total", "Requests with no whole reply from the upstream.", gateway.failures),
            ("captures_total", "Captures that reached the store.", recorder.captured),
            ("skips_total", "Requests that were not to be captured.", {why: recorder.skips[why] for why in SKIPS}),
            ("drops_total", "Captures that were lost.", {why: recorder.drops[why] for why in DROPS}),
            ("requests_in_flight", "Requests under way.", gateway.in_flight),
            ("queue_depth", "Captures that wait to be delivered.", recorder.depth),
            ("queue_bytes", "The size of those that wait to be read.", recorder.queued_bytes),
            ("sample", "The share of conversations that Experiments ask for.", recorder.sample),
            ("store_reachable", "1 if the last delivery was answered.", recorder.connected),
        ]
        for name, meaning, values in figures:
            name, source = f"bakeoff_gateway_{name}", {"source": gateway.settings.source}
            metric = Metric(name.removesuffix("_total"), meaning, "counter" if name.endswith("_total") else "gauge")
            if isinstance(values, dict):
                for reason, count in values.items():
                    metric.add_sample(name, source | {"reason": reason}, count)
            else:
                metric.add_sample(name, source, float(values))
            yield metric


def application(gateway: "Gateway") -> web.Application:
    registry = CollectorRegistry()
    registry.register(_Figures(gateway))
    ProcessCollector(registry=registry)

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(registry), headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    async def healthy(_: web.Request) -> web.Response:
        return web.Response()

    async def ready(_: web.Request) -> web.Response:
        """It never depends on the operator or the upstream."""
        return web.Response(status=503 if gateway.closing else 200)

    app = web.Application()
    app.add_routes([web.get("/metrics", metrics), web.get("/healthz", healthy), web.get("/readyz", ready)])
    return app
