"""The bytes behind a path or a URL."""

import string
import time
from importlib import import_module
from typing import Any
from urllib.parse import quote

from bakeoff_core.errors import InvalidInput
from bakeoff_core.textfiles import MIB, require_size

RETRY_WAITS = (0.5, 1, 2, 4)  # Seconds.
_CLOUD = {"s3": "s3fs", "gs": "gcsfs", "hf": "huggingface_hub"}
SCHEMES = tuple(f"{scheme}://" for scheme in ("http", "https", *_CLOUD))


def optional(module: str, extra: str, source: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise InvalidInput(
            f"{source}: reading it needs {module}. In a checkout of bakeoff, run: pip install '.[{extra}]'"
        ) from None


def public(url: str) -> str:
    """A URL without the password or signature that it may carry."""
    scheme, _, rest = url.partition("?")[0].partition("://")
    host, slash, path = rest.partition("/")
    return f"{scheme}://{host.rpartition('@')[2]}{slash}{path}"


def download(url: str, limit: int) -> bytes:
    source, scheme = public(url), url.partition(":")[0]
    fsspec = optional("fsspec", "files", source)
    if scheme in _CLOUD:
        optional(_CLOUD[scheme], "cloud", source)
    waits = iter(RETRY_WAITS)
    while True:
        try:
            if scheme not in _CLOUD:
                return _from_the_web(fsspec, url, limit)
            return _from_s3(fsspec, url, limit) if scheme == "s3" else _read(fsspec.url_to_fs(url)[0], url, limit)
        except InvalidInput:
            raise
        except Exception as error:  # Each store has its own errors, and their text may hold the whole URL.
            cause = error.__cause__ or error
            wait = next(waits, None)
            # The clouds' own libraries have retried already.
            if wait is None or scheme in _CLOUD or not _is_transient(cause):
                reason = f"HTTP {cause.status}" if hasattr(cause, "status") else type(cause).__name__
                raise InvalidInput(
                    f"{source} cannot be fetched ({reason}). Check the address and your access."
                ) from None
            time.sleep(wait)


def _is_transient(error: BaseException) -> bool:
    import aiohttp

    if isinstance(error, aiohttp.ClientResponseError):
        return error.status in (408, 429, 500, 502, 503, 504)
    broken = (aiohttp.ClientPayloadError, aiohttp.ServerConnectionError, aiohttp.ClientOSError, TimeoutError)
    return isinstance(error, broken) and not isinstance(error, aiohttp.ClientConnectorError)


def _from_the_web(fsspec: Any, url: str, limit: int) -> bytes:
    """A signature covers the URL as it is written, so what is encoded already stays so."""
    web = fsspec.filesystem("http", encoded=True, client_kwargs={"trust_env": True})
    # A stream, as not every server serves ranges.
    return _read(web, quote(url, safe=string.punctuation), limit, block_size=0)


def _from_s3(fsspec: Any, url: str, limit: int) -> bytes:
    try:
        return _read(fsspec.url_to_fs(url)[0], url, limit)
    except import_module("botocore.exceptions").NoCredentialsError:  # A public bucket needs none.
        return _read(fsspec.url_to_fs(url, anon=True)[0], url, limit)


def _read(filesystem: Any, url: str, limit: int, **options: Any) -> bytes:
    data, source = bytearray(), public(url)
    with filesystem.open(url, "rb", **options) as file:
        require_size(file.size or 0, limit, source)
        while chunk := file.read(MIB):
            data += chunk
            require_size(len(data), limit, source)
    return bytes(data)
