"""HTTP for model endpoints, `http` variants and tools: one pool of connections, and what each status means."""

import math
import time
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from bakeoff_core.spec.reasons import Reason
from bakeoff_llm.faults import Fatal
from bakeoff_llm.keys import scrub
from bakeoff_llm.retry import Transient

if TYPE_CHECKING:
    from aiohttp import ClientResponse, ClientSession
    from yarl import URL

JSON_HEADERS = {"Content-Type": "application/json"}
LARGEST_RESPONSE = 64 * 2**20


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes
    pieces: Sequence[tuple[float, bytes]] = ()  # The body as it arrived, each piece with its `perf_counter` time.

    @property
    def text(self) -> str:
        return self.body.decode(errors="replace")


class Web:
    """Connects on first use. It keeps no cookie, and follows no redirect, which would carry keys elsewhere."""

    def __init__(self) -> None:
        self._session: ClientSession | None = None

    @property
    def session(self) -> "ClientSession":
        if self._session is None:
            import aiohttp

            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0),
                cookie_jar=aiohttp.DummyCookieJar(),
                timeout=aiohttp.ClientTimeout(total=None, sock_connect=20),
            )
        return self._session

    async def request(self, method: str, url: "URL", headers: Mapping[str, str], body: bytes | None) -> Response:
        """One attempt. Raises Transient if no whole response came."""
        import aiohttp

        proxy = proxy_for(url.scheme, url.host_port_subcomponent)
        try:
            async with self.session.request(
                method, url, headers=headers, data=body, proxy=proxy, allow_redirects=False
            ) as response:
                pieces = await _pieces(response)
                return Response(response.status, response.headers, b"".join(each for _, each in pieces), pieces)
        except (aiohttp.ClientConnectorCertificateError, aiohttp.InvalidURL) as error:
            raise Fatal(Reason.BAD_ENDPOINT, scrub(f"{url.host} cannot be used: {error}")) from None
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise Transient("NoConnection", f"{url.host_port_subcomponent}: {_cause(error)}") from None
        except (aiohttp.ClientError, OSError) as error:
            detail = f"{url.host_port_subcomponent}: {_cause(error)}"
            raise Transient("ConnectionLost", detail, maybe_billed=True) from None
        except ValueError as error:  # Such as a password in the URL beside an Authorization header.
            raise Fatal(Reason.BAD_ENDPOINT, scrub(f"{url.host} cannot be used: {error}")) from None

    async def close(self) -> None:
        if self._session:
            await self._session.close()
            self._session = None


async def _pieces(response: "ClientResponse") -> list[tuple[float, bytes]]:
    pieces, size = [], 0
    while piece := await response.content.readany():
        pieces.append((time.perf_counter(), piece))
        if (size := size + len(piece)) > LARGEST_RESPONSE:
            detail = f"{response.url.host} sent over {LARGEST_RESPONSE >> 20} MiB in one response"
            raise Transient("BadResponse", detail, maybe_billed=True)
    return pieces


def _cause(error: Exception) -> str:
    # Some of aiohttp's errors quote the whole URL, whose query can hold a key or a case's text.
    return str(getattr(error, "strerror", None) or type(error).__name__)


@lru_cache(maxsize=256)
def proxy_for(scheme: str, host: str) -> str | None:
    """aiohttp's `trust_env` would look this up again for every request, in a thread, and send .netrc's passwords."""
    from urllib.request import getproxies, proxy_bypass

    proxy = None if proxy_bypass(host) else getproxies().get(scheme)
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def transient(status: int, headers: Mapping[str, str], detail: str) -> Transient:
    """For a status that is worth another attempt."""
    kind = "RateLimited" if status == 429 else f"HTTP {status}"
    turned_away = status in (409, 429, 503, 529)
    return Transient(kind, detail, maybe_billed=not turned_away, retry_after=retry_after(headers))


def retry_after(headers: Mapping[str, str]) -> float | None:
    from email.utils import mktime_tz, parsedate_tz

    for header, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        value = headers.get(header, "")
        try:
            seconds = mktime_tz(date) - time.time() if (date := parsedate_tz(value)) else float(value) * unit
        except (ValueError, OverflowError):
            continue
        if math.isfinite(seconds) and seconds > 0:
            return seconds
    return None
