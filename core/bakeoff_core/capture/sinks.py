"""Where captures go. Only a recorder's own thread calls these, so they may block."""

import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import msgspec

from bakeoff_core.records.evidence import Case
from bakeoff_core.records.traffic import ROUTE, Delivery, Receipt, Skips

if TYPE_CHECKING:
    from bakeoff_core.store import Store

TOKEN_FILE = "/var/run/secrets/bakeoff.dev/token"

_TIMEOUT_SECONDS = 5.0


class Sink(Protocol):
    always: bool  # It takes every capture, whether or not a run asks.

    def deliver(self, cases: Sequence[Case], skipped: Skips | None = None) -> Receipt: ...

    def close(self) -> None: ...


class LocalSink:
    """A store that this process opens itself. It also enforces `keep` there."""

    def __init__(self, location: str | Path, source: str, *, always: bool = False) -> None:
        self.always = always
        self._location, self._source = location, source
        self._store: Store | None = None
        self._swept = 0.0

    def deliver(self, cases: Sequence[Case], skipped: Skips | None = None) -> Receipt:
        from bakeoff_core.store import Store, captures, expiry, skips

        self._store = store = self._store or Store(self._location)
        if (now := time.time()) - self._swept > expiry.SWEEP_SECONDS:
            expiry.sweep(store, now)
            self._swept = now
        receipt = captures.receive(store, "", self._source, cases, now=now, always=self.always)
        skips.note(store, "", self._source, skipped, now=now)
        return receipt

    def close(self) -> None:
        if self._store:
            self._store.engine.dispose()
        self._store = None


class OperatorSink:
    """The operator of this cluster. The pod's token decides the namespace."""

    always = False

    def __init__(self, url: str, source: str, token_file: str | Path = TOKEN_FILE) -> None:
        self._url = url.rstrip("/") + ROUTE.format(source=source)
        self._token_file = Path(token_file)

    def deliver(self, cases: Sequence[Case], skipped: Skips | None = None) -> Receipt:
        from urllib.error import HTTPError
        from urllib.request import ProxyHandler, Request, build_opener

        body = msgspec.json.encode(Delivery(list(cases), skipped))
        request = Request(self._url, body, {"Content-Type": "application/json"})
        # Read each time, as the kubelet replaces it.
        request.add_unredirected_header("Authorization", f"Bearer {self._token_file.read_text().strip()}")
        try:
            with build_opener(ProxyHandler({})).open(request, timeout=_TIMEOUT_SECONDS) as response:
                return msgspec.json.decode(response.read(), type=Receipt)
        except HTTPError as error:
            with error:
                raise OSError(
                    f"the operator answered {error.code} {error.read(300).decode(errors='replace')}"
                ) from None

    def close(self) -> None:
        """It holds no connection."""


def operator_from_environment(source: str) -> OperatorSink | None:
    """The operator at BAKEOFF_OPERATOR_URL, if that is set."""
    url = os.environ.get("BAKEOFF_OPERATOR_URL")
    return OperatorSink(url, source, os.environ.get("BAKEOFF_TOKEN_FILE", TOKEN_FILE)) if url else None
