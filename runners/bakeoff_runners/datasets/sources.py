"""The bytes behind a path or a URL."""

from importlib import import_module
from typing import Any

from bakeoff_core.errors import InvalidInput
from bakeoff_core.textfiles import require_size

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
    options = {} if scheme in _CLOUD else {"block_size": 0}  # A stream, as not every server serves ranges.
    data = bytearray()
    try:
        filesystem, path = fsspec.url_to_fs(url)
        with filesystem.open(path, "rb", **options) as file:
            while len(data) <= limit and (chunk := file.read(2**20)):
                data += chunk
    except Exception as error:  # Each store has its own errors, and their text may hold the whole URL.
        cause = error.__cause__ or error
        reason = f"HTTP {cause.status}" if hasattr(cause, "status") else type(cause).__name__
        raise InvalidInput(f"{source} cannot be fetched ({reason}). Check the address and your access.") from None
    require_size(len(data), limit, source)
    return bytes(data)
