"""Forks the processes that each hold a Host: `python -m bakeoff_runners.usercode.hosting.child SOCKET FOLDER`."""

import atexit
import contextvars
import functools
import gc
import io
import logging
import os
import pickle
import selectors
import signal
import socket
import sys
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module, machinery
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from bakeoff_runners.usercode.hosting import hooks
from bakeoff_runners.usercode.hosting.host import Host
from bakeoff_runners.usercode.messages import FORK_WITH_CHAT, LENGTH, Load, frame
from bakeoff_runners.usercode.project_files import foreign_folders

_SET_PARENT_DEATH_SIGNAL = 1


def serve(channel: socket.socket, folder: Path) -> None:
    sending, pid = threading.Lock(), os.getpid()
    unsent: deque[bytes] = deque()
    main_thread: SimpleQueue[Callable[[], None] | None] = SimpleQueue()

    def send(message: object) -> None:
        data = frame(message)
        if os.getpid() == pid:  # A process that user code forks has the socket too.
            unsent.append(data)
            flush()

    def send_soon(message: object) -> None:
        unsent.append(frame(message))
        sys.modules["asyncio"].get_running_loop().call_soon(flush)

    def flush() -> None:
        if unsent:
            with sending, suppress(OSError):
                channel.sendall(b"".join([unsent.popleft() for _ in range(len(unsent))]))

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

    host = Host.of_process = Host(send, folder, main_thread.put, send_soon)
    threading.Thread(target=read, daemon=True).start()
    # Modules are imported on the main thread and outside any event loop, as a script's are.
    while work := main_thread.get():
        contextvars.Context().run(work)
    host.forget_functions()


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


def _fork_on_request(requests: socket.socket) -> socket.socket:
    """Returns in each new process, with its channel. This one exits when the runner has no more requests."""
    watchers: dict[int, socket.socket] = {}  # Where to tell how each process ended.

    def report_exits(flags: int) -> None:
        while watchers and (ended := os.waitpid(-1, flags))[0]:
            pid, status = ended
            with watchers.pop(pid) as watcher, suppress(OSError):
                watcher.sendall(b"%d\n" % os.waitstatus_to_exitcode(status))

    exits, on_exit = socket.socketpair()
    on_exit.setblocking(False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(on_exit.fileno())
    waiting = selectors.PollSelector()
    for each in (requests, exits):
        waiting.register(each, selectors.EVENT_READ)
    while True:
        if any(key.fileobj is exits for key, _ in waiting.select()):
            exits.recv(4096)
            report_exits(os.WNOHANG)
            continue
        request, descriptors, _, _ = socket.recv_fds(requests, 1, 2)
        if not request:
            report_exits(0)
            os._exit(0)
        if request == FORK_WITH_CHAT:
            import_module("bakeoff_runners.usercode.chat")
        channel, watcher = (socket.socket(fileno=each) for each in descriptors)
        if pid := os.fork():
            watchers[pid] = watcher
            channel.close()
            continue
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        _die_with_parent()
        os.setsid()  # So that whatever it starts is stopped with it.
        channel.set_inheritable(False)
        watcher.sendall(b"%d\n" % os.getpid())
        for each in (requests, exits, on_exit, watcher, *watchers.values()):
            each.close()
        return channel


def _exit_quickly(inherited: set[str]) -> None:
    """Tears down only what user code made. To free what the fork inherited would first copy all of it."""
    files = [each for each in gc.get_objects() if type(each) in (io.BufferedWriter, io.BufferedRandom)]
    if not all(file.closed for file in files):
        return  # A file is still open, which is for Python's own exit to deal with.
    logging.shutdown()
    for name in sys.modules.keys() - inherited:
        del sys.modules[name]
    gc.collect()
    os._exit(0)


if __name__ == "__main__":
    descriptor, directory = int(sys.argv[1]), sys.argv[2]
    del sys.argv[1:]
    _die_with_parent()
    hooks.install()
    foreign_folders()  # Worked out once, for all the forks.
    gc.freeze()  # Or each fork's first collection would copy all its memory.
    own_channel = _fork_on_request(socket.socket(fileno=descriptor))
    atexit.register(_exit_quickly, set(sys.modules))  # It runs after those that user code registers.
    _import_from(directory)
    serve(own_channel, Path(directory))
