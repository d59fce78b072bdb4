"""What the API's routes share: JSON bodies, and errors as statuses."""

import secrets
from typing import Any

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from bakeoff_core.errors import InvalidInput
from bakeoff_core.records.leader import LEADER_HEADER
from bakeoff_core.records.wire import Refused
from bakeoff_core.store import StoreError
from bakeoff_operator.api.identity import Unauthenticated
from bakeoff_operator.api.limits import TooMany
from bakeoff_operator.kube.client import ApiError

# A route that has authenticated its caller reads more, through the BodyReader.
LARGEST_BODY = 2**16

_STATUSES: dict[type[Exception], int] = {
    msgspec.DecodeError: 400,
    InvalidInput: 400,
    Unauthenticated: 401,
    Refused: 403,
    TimeoutError: 408,
    TooMany: 429,
    StoreError: 503,
    ApiError: 503,
}


def reply(value: Any, status: int = 200) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), status=status, content_type="application/json")


@web.middleware
async def _errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except tuple(_STATUSES) as error:
        status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
        response = reply({"error": str(error)}, status)
        if isinstance(error, TooMany):
            response.headers["Retry-After"] = "1"  # With this, kubectl tries again by itself.
        return response


def application(*routes: web.RouteDef) -> web.Application:
    app = web.Application(middlewares=[_errors], client_max_size=LARGEST_BODY)
    name = secrets.token_hex(8)

    async def sign(_: web.Request, response: web.StreamResponse) -> None:
        response.headers[LEADER_HEADER] = name

    app.on_response_prepare.append(sign)
    app.add_routes(routes)
    return app
