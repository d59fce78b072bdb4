"""Who is calling: a pod's token, and then the chain from that pod to its Experiment or Judge."""

import hashlib
import time
from abc import ABC, abstractmethod
from typing import Generic, NamedTuple, TypeVar

import msgspec
from aiohttp import web

from bakeoff_core.records.wire import Refused
from bakeoff_core.spec.base import Json
from bakeoff_operator.api.limits import Throttle
from bakeoff_operator.kube.client import Kube
from bakeoff_operator.kube.objects import JOB, POD, RAY_CLUSTER, RAY_JOB, TOKEN_REVIEW, Key, annotations
from bakeoff_operator.kube.ownership import controller, made_for
from bakeoff_operator.settings import AUDIENCE
from bakeoff_operator.workloads.pods import SCOPE, RunnerScope

_TRUSTED_SECONDS = 60.0
_UNKNOWN_POD = "This pod has no part in any Experiment that this operator serves."
_EXTRA = "authentication.kubernetes.io/"

T = TypeVar("T")


class Unauthenticated(Exception):
    """The token proves nothing. A newer one may."""


class Identity(NamedTuple):
    pod: str  # Its UID.
    owner: Key  # Always in the pod's own namespace.
    owner_uid: str
    scope: RunnerScope


class TokenReviewer(ABC, Generic[T]):
    """Has the API server vouch for a token's pod, and remembers for a minute what that pod is."""

    def __init__(self, kube: Kube, namespace: str | None) -> None:
        self._kube = kube
        self._namespace = namespace
        self._by_token: dict[bytes, tuple[T, float]] = {}
        self._addresses: dict[str | None, float] = {}  # Those of pods that have proved themselves, and when.
        self._throttle = Throttle()

    async def identify(self, request: web.Request) -> T:
        """Raises Unauthenticated, Refused or TooMany."""
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme != "Bearer" or not token or not token.isascii():
            raise Unauthenticated("Send the pod's projected token.")
        mark, now = hashlib.sha256(token.encode()).digest(), time.monotonic()
        known, reviewed = self._by_token.get(mark, (None, 0.0))
        if known is None or now - reviewed > _TRUSTED_SECONDS:
            # A pod is known by its token or, when the kubelet has just replaced that, by its address.
            familiar = known is not None or request.remote in self._addresses
            with self._throttle.attempt(request.remote if known is None else mark, familiar=familiar):
                known = await self._describe(*await self._review(token), known)
            self._by_token[mark], self._addresses[request.remote] = (known, now), now
        return known

    @abstractmethod
    async def _describe(self, pod: Key, uid: str, known: T | None) -> T: ...

    def sweep(self) -> None:
        oldest = time.monotonic() - 5 * _TRUSTED_SECONDS
        self._by_token = {mark: entry for mark, entry in self._by_token.items() if entry[1] > oldest}
        self._addresses = {address: when for address, when in self._addresses.items() if when > oldest}

    async def _review(self, token: str) -> tuple[Key, str]:
        spec = {"token": token, "audiences": [AUDIENCE]}
        review = {"apiVersion": TOKEN_REVIEW.api_version, "kind": TOKEN_REVIEW.name, "spec": spec}
        status = (await self._kube.create(review))["status"]
        if not status.get("authenticated") or AUDIENCE not in status.get("audiences", ()):
            raise Unauthenticated(f"That is not a valid token for the audience {AUDIENCE}.")
        user = status["user"]
        match user["username"].split(":"), user.get("extra", {}):
            case ["system", "serviceaccount", namespace, _], extra if f"{_EXTRA}pod-uid" in extra:
                if self._namespace in (None, namespace):
                    return Key(POD, namespace, extra[f"{_EXTRA}pod-name"][0]), extra[f"{_EXTRA}pod-uid"][0]
        raise Refused(_UNKNOWN_POD)

    async def _same(self, key: Key, uid: str | None) -> Json:
        body = await self._kube.get(key) if uid else None
        if body is None or body["metadata"]["uid"] != uid:
            raise Refused(_UNKNOWN_POD)
        return body


class Authenticator(TokenReviewer[Identity]):
    """For runners."""

    async def _describe(self, pod: Key, uid: str, known: Identity | None) -> Identity:
        if known:  # The chain is followed once, so that a pod whose Job was just deleted can still post what it has.
            return known
        job = await self._same(pod, uid)
        for kind in (RAY_CLUSTER, RAY_JOB) if controller(job).get("kind") == RAY_CLUSTER.name else (JOB,):
            parent = controller(job)
            job = await self._same(Key(kind, pod.namespace, parent.get("name", "")), parent.get("uid"))
        owner, above = made_for(job), controller(job)
        if owner is None or (above.get("kind"), above.get("name")) != (owner.kind.name, owner.name):
            raise Refused("Only a runner's pod may call this.")
        scope = msgspec.json.decode(annotations(job).get(SCOPE, ""), type=RunnerScope)
        return Identity(uid, owner, above["uid"], scope)
