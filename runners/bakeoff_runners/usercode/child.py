"""The process that holds a Host: `python -m bakeoff_runners.usercode.child SOCKET FOLDER`."""

import contextvars
import functools
import os
import pickle
import signal
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from importlib import machinery
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from bakeoff_runners.usercode import hooks
from bakeoff_runners.usercode.host import Host
from bakeoff_runners.usercode.messages import LENGTH, Load, frame

_SET_PARENT_DEATH_SIGNAL = 1


def serve(channel: socket.socket, folder: Path) -> None:
    sending, pid = threading.Lock(), os.getpid()
    main_thread: SimpleQueue[Callable[[], None] | None] = SimpleQueue()

    def send(message: object) -> None:
        data = frame(message)
        if os.getpid() == pid:  # A process that user code forks has the socket too.
            with sending, suppress(OSError):
                channel.sendall(data)

    def read() -> None:
        try:
            with channel.makefile("rb") as stream, suppress(OSError):
                while length := stream.read(LENGTH.size):
                    message = pickle.loads(stream.read(LENGTH.unpack(length)[0]))
                    if isinstance(message, Load):
                        main_thread.put(functools.partial(host.load, message))
                    else:
                        host.receive(message)
        finally:
            main_thread.put(None)

    host = Host.of_process = Host(send, folder, main_thread.put)
    hooks.install()
    threading.Thread(target=read, daemon=True).start()
    # Modules are imported on the main thread and outside any event loop, as a script's are.
    while work := main_thread.get():
        contextvars.Context().run(work)


def _die_with_parent() -> None:
    """Code that is stuck in C would never see the socket close."""
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)


class _Uncached(machinery.SourceFileLoader):
    """Cached bytecode misses an edit that keeps a file's size and comes within the same second."""

    def path_stats(self, path: str) -> Any:
        raise OSError


def _import_from(folder: str) -> None:
    def finder(path: str) -> machinery.FileFinder:
        if not f"{path}{os.sep}".startswith(f"{folder}{os.sep}") or "site-packages" in path or ".zip" in path:
            raise ImportError
        compiled = (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES)
        return machinery.FileFinder(path, compiled, (_Uncached, machinery.SOURCE_SUFFIXES))

    sys.path_hooks.insert(0, finder)
    sys.path_importer_cache.pop(folder, None)
    sys.path.insert(0, folder)


if __name__ == "__main__":
    descriptor, directory = int(sys.argv[1]), sys.argv[2]
    del sys.argv[1:]
    os.set_inheritable(descriptor, False)
    _die_with_parent()
    _import_from(directory)
    serve(socket.socket(fileno=descriptor), Path(directory))
