import json

from aiohttp import web
from aiohttp.test_utils import TestServer
from kubernetes.aio import client

from bakeoff_operator.kube.client import Kube
from bakeoff_operator.kube.objects import CONFIG_MAP


def event(kind, version):
    return json.dumps({"type": kind, "object": {"metadata": {"resourceVersion": version}}}) + "\n"


async def test_a_watch_fetches_no_content_resumes_and_starts_anew_after_410():
    too_old = json.dumps({"type": "ERROR", "object": {"kind": "Status", "metadata": {}, "code": 410}}) + "\n"
    streams = {"1": event("ADDED", "2") + event("BOOKMARK", "3"), "3": too_old, "8": event("DELETED", "9")}
    lists, accepted = iter("18"), set()

    async def handle(request):
        accepted.add(request.headers["Accept"].split(";")[1])
        if "watch" in request.query:
            return web.Response(text=streams.pop(request.query["resourceVersion"]))
        assert request.query["limit"] == "1"
        return web.json_response({"metadata": {"resourceVersion": next(lists)}})

    app = web.Application()
    app.router.add_get("/api/v1/configmaps", handle)
    async with TestServer(app) as server, client.ApiClient(client.Configuration(str(server.make_url("")))) as api:
        changes = Kube(api).changes(CONFIG_MAP, None)
        assert [(await anext(changes))["type"] for _ in range(2)] == ["ADDED", "DELETED"]
        await changes.aclose()
    assert (streams, accepted) == ({}, {"as=PartialObjectMetadataList", "as=PartialObjectMetadata"})
