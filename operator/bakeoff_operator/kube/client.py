"""The client of the API server. Only this module imports the `kubernetes` package."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import aiohttp
import msgspec
from kubernetes.aio import client, config

from bakeoff_core.spec.base import Json
from bakeoff_operator.kube.objects import Key, Kind

_TIMEOUT = 20
_IN_FLIGHT = 16
_PAGE = 500
_WATCH_SECONDS = 300
_BARE = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
_BARE_LIST = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"


class ApiError(Exception):
    """Its status is 0 if the server gave no answer."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    @property
    def refused(self) -> bool:
        """Whether the same request would fail again."""
        return self.status in (400, 403, 413, 422)


async def connect() -> Any:
    if "KUBERNETES_SERVICE_HOST" in os.environ:
        config.load_incluster_config()
    else:
        await config.load_kube_config()
    return client.ApiClient()


class Kube:
    """`before_write` may raise, to keep a change from being sent."""

    def __init__(self, api: Any, before_write: Callable[[], Awaitable[None]] | None = None) -> None:
        self._api = api
        self._before_write = before_write
        self._turns = asyncio.Semaphore(_IN_FLIGHT)

    async def get(self, key: Key) -> Json | None:
        try:
            return await self._send("GET", key.path)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    async def find(self, kind: Kind, namespace: str | None, *, bare: bool = False, **selectors: str) -> list[Json]:
        """With `bare`, only each object's metadata."""
        accept = _BARE_LIST if bare else "application/json"
        query, found = {**selectors, "limit": str(_PAGE)}, list[Json]()
        while True:
            page = await self._send("GET", kind.path(namespace), query=query, headers={"Accept": accept})
            found += (item | {"apiVersion": kind.api_version, "kind": kind.name} for item in page["items"] or ())
            if not (more := page["metadata"].get("continue")):
                return found
            query["continue"] = more

    async def changes(self, kind: Kind, namespace: str | None) -> AsyncIterator[Json]:
        """For ever, the watch events from now on, with only metadata. A long break in the watch loses some."""
        path, version = kind.path(namespace), None
        while True:
            with contextlib.suppress(ApiError, aiohttp.ClientError, TimeoutError, msgspec.DecodeError):
                if version is None:
                    first = await self._send("GET", path, query={"limit": "1"}, headers={"Accept": _BARE_LIST})
                    version = first["metadata"]["resourceVersion"]
                query = {"watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": str(_WATCH_SECONDS)}
                query["resourceVersion"], headers = version, {"Accept": _BARE}
                async with await self._open("GET", path, None, query, headers, _WATCH_SECONDS + _TIMEOUT) as response:
                    async for line in response.content:
                        event = msgspec.json.decode(line, type=Json)
                        # An error, such as 410 for a version that is too old, has none. So the next watch starts anew.
                        version = event.get("object", event).get("metadata", {}).get("resourceVersion")
                        if event.get("type") in ("ADDED", "MODIFIED", "DELETED"):
                            yield event
            await asyncio.sleep(1)

    async def create(self, body: Json) -> Json:
        kind = Kind(body["apiVersion"], body["kind"])
        return await self._send("POST", kind.path(body.get("metadata", {}).get("namespace")), body)

    async def replace(self, body: Json) -> Json:
        return await self._send("PUT", Key.of(body).path, body)

    async def delete(self, body: Json) -> None:
        """Never a later object of the same name."""
        options = {"propagationPolicy": "Background", "preconditions": {"uid": body["metadata"]["uid"]}}
        try:
            await self._send("DELETE", Key.of(body).path, options)
        except ApiError as error:
            if error.status not in (404, 409):
                raise

    async def label(self, key: Key, labels: dict[str, str | None]) -> None:
        """None removes one."""
        headers = {"Content-Type": "application/merge-patch+json"}
        await self._send("PATCH", key.path, {"metadata": {"labels": labels}}, headers=headers)

    async def set_status(self, body: Json, status: Json) -> Json:
        """Fails with 409 if the object has changed since it was read, so that no verdict lands on a newer one."""
        patch = [
            {"op": "replace", "path": "/metadata/resourceVersion", "value": body["metadata"]["resourceVersion"]},
            {"op": "add", "path": "/status", "value": status},
        ]
        headers = {"Content-Type": "application/json-patch+json"}
        return await self._send("PATCH", f"{Key.of(body).path}/status", patch, headers=headers)

    async def _send(
        self, method: str, path: str, body: Any = None, query: Json | None = None, headers: Json | None = None
    ) -> Json:
        try:
            async with self._turns:
                if method != "GET" and self._before_write:
                    await self._before_write()
                async with await self._open(method, path, body, query, headers, _TIMEOUT) as response:
                    content = await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise ApiError(0, f"The API server did not answer: {error!r}") from None
        if response.status >= 400:
            message = response.reason or ""
            with contextlib.suppress(msgspec.DecodeError, KeyError):
                message = msgspec.json.decode(content)["message"]
            raise ApiError(response.status, message)
        return msgspec.json.decode(content, type=Json)

    async def _open(
        self, method: str, path: str, body: Any, query: Json | None, headers: Json | None, within: float
    ) -> aiohttp.ClientResponse:
        method, url, headers, *_ = await self._api.param_serialize(
            method, path, query_params=query, header_params=headers, auth_settings=["BearerToken"]
        )
        sent = await self._api.call_api(method, url, headers, body, _request_timeout=within)
        response: aiohttp.ClientResponse = sent.response
        return response
