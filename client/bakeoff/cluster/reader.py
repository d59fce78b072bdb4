"""Reads a cluster's evidence with the user's Kubernetes identity.

The API server's proxy does not tell the operator who is asking. So the user creates a ticket, which takes a right in
the namespace, and then shows the secret that the ticket's name was made from.
"""

import os
import re
import secrets
import subprocess
import threading
import time
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from typing import Self, TypeVar

import msgspec

from bakeoff.cluster.kubectl import ClusterError, Kubectl, Unreachable
from bakeoff_core.crds.names import ticket_name
from bakeoff_core.errors import InvalidInput
from bakeoff_core.queries.protocol import ERRORS, Query
from bakeoff_core.spec.base import API_VERSION

R = TypeVar("R")

_RENEW_SECONDS = 5 * 60  # The operator honours a ticket for ten minutes.
_ANSWER_SECONDS = 60
_TAKEOVER_SECONDS = 15  # Nobody answers while a standby operator takes over.
_AT_ONCE = 4  # The operator checks five requests of one ticket at a time.


@dataclass(frozen=True)
class _Ticket:
    secret: str
    namespace: str
    made: float


class _Reply(msgspec.Struct):
    answer: msgspec.Raw = msgspec.Raw(b"null")
    error: str | None = None
    kind: str = ""  # Of the error.


class ClusterReader:
    def __init__(self, namespace: str | None) -> None:
        self._kubectl = Kubectl(namespace)
        self._home = os.environ.get("BAKEOFF_OPERATOR_NAMESPACE") or "bakeoff-system"
        self._tickets: dict[bool, _Ticket] = {}
        self._lock = threading.Lock()

    def ask(self, query: Query[R], /) -> R:
        with self._lock:
            ticket = self._tickets.get(query.writes)
            if ticket is None or time.time() - ticket.made > _RENEW_SECONDS:
                ticket = self._tickets[query.writes] = self._new_ticket(writes=query.writes)
        service = f"/api/v1/namespaces/{self._home}/services/bakeoff-operator:api"
        body = msgspec.json.encode({"secret": ticket.secret, "request": query})
        printed = self._post(f"{service}/proxy/v1/namespaces/{ticket.namespace}/read", body)
        reply = msgspec.json.decode(printed, type=_Reply)
        if reply.error is not None:
            raise ERRORS.get(reply.kind, InvalidInput)(reply.error)
        answer: R = msgspec.json.decode(reply.answer, type=query.answer)
        return answer

    def _post(self, path: str, body: bytes) -> bytes:
        deadline = time.monotonic() + _TAKEOVER_SECONDS
        while True:
            try:
                return Kubectl().run("create", f"--raw={path}", "--filename=-", given=body)
            except ClusterError as error:
                if not isinstance(error, Unreachable) or time.monotonic() > deadline:
                    raise self._unanswered(str(error).splitlines()[-1], type(error)) from None
            time.sleep(1)

    def _unanswered(self, cause: str, kind: type[ClusterError]) -> ClusterError:
        advice = "If it runs elsewhere, set BAKEOFF_OPERATOR_NAMESPACE."
        return kind(f"The operator in {self._home} cannot be asked. {advice}\n{cause}")

    def _new_ticket(self, *, writes: bool) -> _Ticket:
        secret, made = secrets.token_urlsafe(32), time.time()
        kind, name = "PruneTicket" if writes else "ReadTicket", ticket_name(secret, writes=writes)
        ticket = {"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}}
        [created] = self._kubectl.objects("create", "--validate=false", given=[ticket])
        return _Ticket(secret, created["metadata"]["namespace"], made)


class ProxiedReader(ClusterReader):
    """For many questions. One `kubectl proxy` carries them all.

    The proxy passes on just the one path, where a request needs the ticket's secret. So it gives the machine's other
    users nothing.
    """

    def __init__(self, namespace: str | None) -> None:
        super().__init__(namespace)
        self._proxy: tuple[subprocess.Popen[bytes], int] | None = None  # With its port.
        self._turns = threading.Semaphore(_AT_ONCE)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._start_afresh()

    def ask(self, query: Query[R], /) -> R:
        with self._turns:
            try:
                return super().ask(query)
            except _Stale:
                return super().ask(query)

    def _post(self, path: str, body: bytes) -> bytes:
        with self._lock:
            is_new = self._proxy is None
            proxy = self._proxy = self._proxy or _start_proxy(path)
        connection = HTTPConnection("127.0.0.1", proxy[1], timeout=_ANSWER_SECONDS)
        try:
            if proxy[0].poll() is not None:  # Its port may be another program's by now.
                raise ConnectionError("kubectl proxy has ended")
            connection.request("POST", path, body, {"Content-Type": "application/json"})
            response = connection.getresponse()
            status, printed = response.status, response.read()
        except (OSError, HTTPException) as error:
            status, printed = HTTPStatus.BAD_GATEWAY, str(error).encode()
        finally:
            connection.close()
        if status == HTTPStatus.OK:
            return printed
        cause = f"HTTP {status}: {printed.decode(errors='replace').strip()[:500]}"
        if status == HTTPStatus.SERVICE_UNAVAILABLE:  # The API server answers, and the operator does not.
            raise self._unanswered(cause, Unreachable)
        # A new proxy has the user's present credentials and address, and a new ticket says what is wrong with them.
        if self._proxy is proxy:
            self._start_afresh()
        is_lost = status >= HTTPStatus.INTERNAL_SERVER_ERROR
        raise self._unanswered(cause, _Stale if not is_new else Unreachable if is_lost else ClusterError)

    def _start_afresh(self) -> None:
        with self._lock:
            proxy, self._proxy = self._proxy, None
            self._tickets.clear()
        if proxy:
            with proxy[0] as process:
                process.kill()


class _Stale(Unreachable):
    """A proxy or a ticket that has worked before does not now."""


def _start_proxy(path: str) -> tuple[subprocess.Popen[bytes], int]:
    command = ["kubectl", "proxy", "--port=0", f"--accept-paths=^{path}$"]
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    assert process.stdout
    if port := re.search(rb":(\d+)\s*$", process.stdout.readline()):
        return process, int(port[1])
    with process:
        process.kill()
    raise Unreachable("`kubectl proxy` did not start. Run it yourself to see why.")
