"""As much of an API server as a pass needs. Like the real one, it refuses a write that names an old version."""

import itertools
import time
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.test_utils import TestServer
from kubernetes.aio import client

from bakeoff_operator.kube.objects import Kind, timestamp


class ApiServer:
    def __init__(self):
        self.objects = {}  # By path.
        self.before_status = lambda: None
        self._numbers = itertools.count(1)

    def put(self, body):
        metadata, number = body["metadata"], str(next(self._numbers))
        new = {"name": metadata.get("generateName", "") + number, "uid": number}
        body["metadata"] = metadata = {"creationTimestamp": timestamp(time.time()), **new, **metadata}
        metadata["resourceVersion"] = number
        self.objects[Kind(body["apiVersion"], body["kind"]).path(metadata.get("namespace"), metadata["name"])] = body
        return body

    def all(self, kind):
        return [body for body in self.objects.values() if body["kind"] == kind]

    @asynccontextmanager
    async def connected(self):
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", self._handle)
        async with TestServer(app) as server, client.ApiClient(client.Configuration(str(server.make_url("")))) as api:
            yield api

    async def _handle(self, request):
        path = request.path
        if request.method in ("POST", "PUT"):
            return web.json_response(self.put(await request.json()))
        if request.method == "PATCH":
            self.before_status()
            body, patch = self.objects[path.removesuffix("/status")], await request.json()
            values = {step["path"]: step["value"] for step in patch}
            if values.get("/metadata/resourceVersion") not in (None, body["metadata"]["resourceVersion"]):
                return web.json_response({"message": "The object has been modified."}, status=409)
            body["status"] = values["/status"]
            return web.json_response(self.put(body))
        if "limit" in request.query:
            wanted = dict(each.split("=") for each in request.query.get("labelSelector", "").split(",") if each)
            inside = [body for at, body in self.objects.items() if at.rpartition("/")[0] == path]
            items = [body for body in inside if wanted.items() <= body["metadata"].get("labels", {}).items()]
            return web.json_response({"metadata": {}, "items": items})
        found = self.objects.pop(path, None) if request.method == "DELETE" else self.objects.get(path)
        return web.json_response(found or {"message": "Not found."}, status=200 if found else 404)
