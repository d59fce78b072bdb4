"""/metrics and the probes. They have a port of their own, so that every path of the main one is the upstream's."""

from collections.abc import Callable, Iterator

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

Figures = list[tuple[str, str, float | dict[str, int]]]  # Each has a name, a meaning, and a value or one per reason.


class _Collector(Collector):
    def __init__(self, source: str, figures: Callable[[], Figures]) -> None:
        self._source, self._figures = source, figures

    def collect(self) -> Iterator[Metric]:
        for name, meaning, values in self._figures():
            name, source = f"bakeoff_gateway_{name}", {"source": self._source}
            metric = Metric(name.removesuffix("_total"), meaning, "counter" if name.endswith("_total") else "gauge")
            if isinstance(values, dict):
                for reason, count in values.items():
                    metric.add_sample(name, source | {"reason": reason}, count)
            else:
                metric.add_sample(name, source, float(values))
            yield metric


def application(source: str, figures: Callable[[], Figures], closing: Callable[[], bool]) -> web.Application:
    registry = CollectorRegistry()
    registry.register(_Collector(source, figures))
    ProcessCollector(registry=registry)

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(registry), headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    async def healthy(_: web.Request) -> web.Response:
        return web.Response()

    async def ready(_: web.Request) -> web.Response:
        """It never depends on the operator or the upstream."""
        return web.Response(status=503 if closing() else 200)

    app = web.Application()
    app.add_routes([web.get("/metrics", metrics), web.get("/healthz", healthy), web.get("/readyz", ready)])
    return app
