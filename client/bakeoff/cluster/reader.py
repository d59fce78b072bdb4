"""Reads a cluster's evidence with the user's Kubernetes identity.

The API server's proxy does not tell the operator who is asking. So the user creates a ticket, which takes a right in
the namespace, and then shows the secret that the ticket's name was made from.
"""

import os
import secrets
import time
from dataclasses import dataclass
from typing import TypeVar

import msgspec

from bakeoff.cluster.kubectl import ClusterError, Kubectl
from bakeoff_core.crds.names import ticket_name
from bakeoff_core.errors import InvalidInput
from bakeoff_core.queries.protocol import Query
from bakeoff_core.spec.base import API_VERSION

R = TypeVar("R")

_RENEW_SECONDS = 5 * 60  # The operator honours a ticket for ten minutes.


@dataclass(frozen=True)
class _Ticket:
    secret: str
    namespace: str
    made: float


class _Reply(msgspec.Struct):
    answer: msgspec.Raw = msgspec.Raw(b"null")
    error: str | None = None


class ClusterReader:
    def __init__(self, namespace: str | None) -> None:
        self._kubectl = Kubectl(namespace)
        self._tickets: dict[bool, _Ticket] = {}

    def ask(self, query: Query[R], /) -> R:
        ticket = self._tickets.get(query.writes)
        if ticket is None or time.time() - ticket.made > _RENEW_SECONDS:
            ticket = self._tickets[query.writes] = self._new_ticket(writes=query.writes)
        home = os.environ.get("BAKEOFF_OPERATOR_NAMESPACE") or "bakeoff-system"
        path = f"/api/v1/namespaces/{home}/services/bakeoff-operator:api/proxy/v1/namespaces/{ticket.namespace}/read"
        body = msgspec.json.encode({"secret": ticket.secret, "request": query})
        try:
            printed = Kubectl().run("create", f"--raw={path}", "--filename=-", given=body)
        except ClusterError as error:
            raise ClusterError(
                f"The operator in {home} cannot be asked. If it runs elsewhere, set BAKEOFF_OPERATOR_NAMESPACE.\n"
                + str(error).splitlines()[-1]
            ) from None
        reply = msgspec.json.decode(printed, type=_Reply)
        if reply.error is not None:
            raise InvalidInput(reply.error)
        answer: R = msgspec.json.decode(reply.answer, type=query.answer)
        return answer

    def _new_ticket(self, *, writes: bool) -> _Ticket:
        secret, made = secrets.token_urlsafe(32), time.time()
        kind, name = "PruneTicket" if writes else "ReadTicket", ticket_name(secret, writes=writes)
        ticket = {"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}}
        [created] = self._kubectl.objects("create", "--validate=false", given=[ticket])
        return _Ticket(secret, created["metadata"]["namespace"], made)
