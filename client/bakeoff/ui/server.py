"""The server and its guards. Each screen is drawn in a thread, as a reader blocks."""

import asyncio
import secrets
import socket
import webbrowser

from aiohttp import web
from aiohttp.typedefs import Handler

from bakeoff.ui import routes
from bakeoff.ui.base import Redirect, Screen, Visit, WebApp
from bakeoff_core.errors import InvalidInput
from bakeoff_views.page import templates

_ADDRESS = "127.0.0.1"
_USUAL_PORT = 7437
_HEADERS = {
    "Content-Security-Policy": f"{templates.policy(served=True)}; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def new_base() -> str:
    """The token starts every path. In a cookie, it would also be sent to every other server on this machine."""
    return f"/{secrets.token_urlsafe(18)}/"


def listen(port: int | None) -> socket.socket:
    """With no port named, the usual one, or else any that is free."""
    try:
        return socket.create_server((_ADDRESS, _USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return listen(0)
        raise InvalidInput(f"Port {port} cannot be used ({error.strerror}). Choose another with --port.") from None


async def serve(app: WebApp, listener: socket.socket, *, browser: bool) -> None:
    """Until it is cancelled."""
    origin = f"http://{_ADDRESS}:{listener.getsockname()[1]}"
    # Other users can read a browser's command line, so that gets an address which works only once.
    openings = {new_base()} if browser else set()
    runner = web.AppRunner(_application(app, openings), access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        print(origin + app.base, flush=True)
        for opening in list(openings):
            await asyncio.to_thread(webbrowser.open, origin + opening)
        await asyncio.Event().wait()
    finally:
        await runner.cleanup()


def _application(app: WebApp, openings: set[str]) -> web.Application:
    base = app.base

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        # Any port will do, so that one can be forwarded. Another name is that of a site which points itself here.
        host = request.headers.get("Host", "")
        if host.partition(":")[0] not in (_ADDRESS, "localhost"):
            raise web.HTTPForbidden(text="bakeoff ui answers only at 127.0.0.1 and localhost.")
        if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
            raise web.HTTPForbidden(text="bakeoff ui takes no request from another site.")
        if request.path in openings:
            openings.remove(request.path)
            raise web.HTTPSeeOther(base)
        if not secrets.compare_digest(f"{request.path}/".encode(errors="replace")[: len(base)], base.encode()):
            raise web.HTTPForbidden(text="This address lacks the token. Open the one that `bakeoff ui` printed last.")
        if request.path == base[:-1]:
            raise web.HTTPSeeOther(base)
        return await handler(request)

    def handler_of(screen: Screen) -> Handler:
        async def handle(request: web.Request) -> web.Response:
            form = {name: value for name, value in (await request.post()).items() if isinstance(value, str)}
            visit = Visit(request.match_info.get("name", ""), request.query, form)
            status, page = await asyncio.to_thread(routes.answer, app, screen, visit)
            if isinstance(page, Redirect):
                raise web.HTTPSeeOther(page.address)
            return web.Response(status=status, text=page, content_type="text/html")

        return handle

    async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(_HEADERS)

    served = web.Application(middlewares=[guard])
    served.on_response_prepare.append(add_headers)
    served.router.add_routes(
        web.route(method, base + path, handler_of(screen)) for method, path, screen in routes.table()
    )
    return served
