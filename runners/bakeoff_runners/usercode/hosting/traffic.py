"""Counts each call's requests, and those that were turned away, whichever client library sends them."""

import functools
import re
import socket
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from bakeoff_runners.usercode.messages import Traffic

_REQUEST = re.compile(rb"(GET|POST|PUT|PATCH|DELETE) ")
_MODEL_CALL = re.compile(
    rb"POST \S*(/chat/completions|/v1/messages|/v1/responses|:\w*[gG]enerateContent|/converse(-stream)?)[ ?]"
)
_TURNED_AWAY = re.compile(rb"HTTP/1\.[01] (4\d\d|503|529)")
_TUNNEL = re.compile(rb"[\x14-\x17]\x03|CONNECT ")  # What passes through TLS or a proxy is seen in the clear too.

_unanswered: WeakKeyDictionary[Any, Traffic] = WeakKeyDictionary()  # By connection.


def watch(current: Callable[[], Traffic | None], on_request: Callable[[memoryview], None]) -> Callable[[Any], None]:
    """`current` gives the count of the call that the running code belongs to. It returns the patch for `ssl`."""

    def sending(send: Any) -> Any:
        @functools.wraps(send)
        def watched(connection: Any, data: Any, *more: Any) -> Any:
            is_local = getattr(connection, "family", None) == socket.AF_UNIX  # As an event loop's own sockets are.
            start = b"?" if send.__name__ == "sendmsg" else bytes(memoryview(data)[:16])  # That takes any iterable.
            if _REQUEST.match(start):
                on_request(memoryview(data))
            if not is_local and not _TUNNEL.match(start) and (traffic := current()):
                _sent(connection, start, traffic)
                if start.startswith(b"POST ") and _MODEL_CALL.match(memoryview(data)):
                    traffic.called_model = True
            return send(connection, data, *more)

        return watched

    def receiving(receive: Any) -> Any:
        @functools.wraps(receive)
        def watched(connection: Any, *args: Any, **options: Any) -> Any:
            received = receive(connection, *args, **options)
            if received and connection in _unanswered:
                buffers = (each for each in (received, *args, *options.values()) if not isinstance(each, int))
                if _TURNED_AWAY.match(bytes(memoryview(next(buffers))[:16])):
                    _unanswered[connection].turned_away += 1
                del _unanswered[connection]
            return received

        return watched

    def patch(kind: Any, sends: tuple[str, ...], receives: tuple[str, ...]) -> None:
        for name in sends:
            setattr(kind, name, sending(getattr(kind, name)))
        for name in receives:
            setattr(kind, name, receiving(getattr(kind, name)))

    def patch_ssl(ssl: Any) -> None:
        patch(ssl.SSLSocket, ("send",), ("read",))
        patch(ssl.SSLObject, ("write",), ("read",))

    patch(socket.socket, ("send", "sendall", "sendmsg"), ("recv", "recv_into"))
    return patch_ssl


def _sent(connection: Any, start: bytes, traffic: Traffic) -> None:
    if _REQUEST.match(start):
        traffic.requests += 1
        traffic.unseen += not start.startswith(b"GET ")
        _unanswered[connection] = traffic
    elif start and connection not in _unanswered:  # Or it is a request's body.
        traffic.note_other()
