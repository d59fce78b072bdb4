"""Sees what user code does beyond returning: the files and variables that it uses, and what it sends outside.

Outside a call to user code, each hook passes straight through.
"""

import functools
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from bakeoff_runners.usercode.hosting import environment, hand_overs, http_clients, traffic
from bakeoff_runners.usercode.hosting.credentials import keys_in_head
from bakeoff_runners.usercode.hosting.host import Host, current_call
from bakeoff_runners.usercode.hosting.model_calls import accounted_for
from bakeoff_runners.usercode.messages import Traffic

# The import system lists every folder on the path, and tracebacks read sources that have been imported already.
_NOT_USER_CODE = ("importlib", "_frozen_importlib", "linecache", "pkgutil", "zipimport")
# SDKs use these for their User-Agent, and they run programs such as `uname`.
_ASK_ABOUT_THE_MACHINE = ("platform", "distro.distro", "ctypes.util")
_PATCHES = http_clients.PATCHES | {"asyncio": hand_overs.watch_tasks}
_LONGEST_HEAD = 16 * 2**10


class _Busy(threading.local):
    now = False


_busy = _Busy()


@functools.cache
def install() -> None:
    sys.addaudithook(_audit)
    _watch_stat()
    hand_overs.watch_threads()
    environment.watch(_variable_listener)
    _PATCHES["ssl"] = traffic.watch(_own_traffic, _note_keys)
    for name, patch in _PATCHES.items():
        if name in sys.modules:
            patch(sys.modules[name])
    sys.meta_path.insert(0, _PatchOnImport())


class _PatchOnImport:
    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name not in _PATCHES or (spec := PathFinder.find_spec(name, path)) is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_patch(module: Any) -> None:
            execute(module)
            # Or it is a file of the user's own, with the same name.
            if hasattr(module, "SSLObject" if name == "ssl" else "__path__"):
                _PATCHES[name](module)

        spec.loader.exec_module = execute_and_patch  # type: ignore[method-assign]
        return spec


def _note_keys(request: Any) -> None:
    host, _ = current_call()
    if host and not accounted_for.get():
        host.note_keys(keys_in_head(bytes(request[:_LONGEST_HEAD])))


def _variable_listener() -> Callable[[str], None] | None:
    host, _ = current_call()
    return host.read_variable if host else None


def _own_traffic() -> Traffic | None:
    host, call = current_call()
    if host is None or accounted_for.get():
        return None
    if call is not None and (function := host.calls.get(call)):
        host.reach_out(function)
        return host.traffic.get(call)
    _left_unseen(host)
    return None


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _HANDLERS and not _busy.now:
        host, _ = current_call()
        if host:
            _busy.now = True  # Our own reading raises events too.
            try:
                with suppress(OSError, ValueError, TypeError):  # The call itself will say what is wrong with it.
                    _HANDLERS[event](host, *arguments)
            finally:
                _busy.now = False


def _opened(host: Host, path: Any, mode: Any, flags: int) -> None:
    if isinstance(path, int):
        return
    path = os.fsdecode(path)
    if flags & (os.O_TRUNC | os.O_EXCL):
        host.files.write(path, "replace")
    elif flags & (os.O_WRONLY | os.O_RDWR | os.O_CREAT):
        if flags & os.O_RDWR:
            host.files.read(path)
        host.files.write(path, "edit")
    elif mode is None:  # From os.open, which may mean a folder that is not shown here.
        host.files.looked_for(path)
    else:
        host.files.read(path)


def _listed(host: Host, path: Any) -> None:
    if not isinstance(path, int) and _asked_by_user_code():
        host.files.read(os.fsdecode(path or "."))


def _looked_for(host: Host, path: Any) -> None:
    if not isinstance(path, int) and _asked_by_user_code():
        host.files.looked_for(os.fsdecode(path))


def _asked_by_user_code() -> bool:
    frame: Any = sys._getframe()
    while frame and (module := frame.f_globals.get("__name__", "")) in (__name__, "os", "genericpath", "pathlib"):
        frame = frame.f_back
    return not module.startswith(_NOT_USER_CODE)


def _changed(host: Host, *arguments: Any) -> None:
    for path in arguments:
        if isinstance(path, str | bytes | os.PathLike):
            host.files.write(os.fsdecode(path), "replace", removes=True)


def _made_folder(host: Host, path: Any, *_: Any) -> None:
    if not Path(os.fsdecode(path)).exists():
        _changed(host, path)


def _opened_database(host: Host, database: Any) -> None:
    name = os.fsdecode(database)
    path = unquote(urlsplit(name).path) if name.startswith("file:") else name
    if path not in ("", ":memory:") and "mode=memory" not in name:
        host.files.read(path, database="mode=ro" not in name)


def _connected(host: Host, connection: Any, *_address: Any) -> None:
    if accounted_for.get():
        return
    if host is Host.of_process and not host.calls:
        host.opened_on_import.append((connection.fileno(), os.fstat(connection.fileno()).st_ino))
    for _, function in _possible_callers(host):
        host.reach_out(function)


def _left_unseen(host: Host, *_: Any) -> None:
    """Something has gone out that cannot be counted."""
    for call, function in _possible_callers(host):
        host.reach_out(function)
        host.traffic.get(call, Traffic()).note_other()


def _started_program(host: Host, *_: Any) -> None:
    frame: Any = sys._getframe()
    while frame and frame.f_globals.get("__name__") not in _ASK_ABOUT_THE_MACHINE:
        frame = frame.f_back
    if frame is None:
        _left_unseen(host)


def _possible_callers(host: Host) -> list[tuple[int, str]]:
    """A thread that belongs to no call may be working for any."""
    under_way, (_, own) = list(host.calls.items()), current_call()
    return [(call, function) for call, function in under_way if call == own] or under_way


_HANDLERS: dict[str, Callable[..., None]] = {
    "open": _opened,
    "os.listdir": _listed,
    "os.scandir": _listed,
    "bakeoff.stat": _looked_for,
    "os.mkdir": _made_folder,
    "sqlite3.connect": _opened_database,
    "socket.connect": _connected,
    **dict.fromkeys(("os.rename", "os.remove", "os.rmdir", "os.truncate"), _changed),
    **dict.fromkeys(("subprocess.Popen", "os.system", "os.posix_spawn", "os.fork"), _started_program),
}


def _watch_stat() -> None:
    """Asking whether a file exists raises no audit event."""
    stat = os.stat

    @functools.wraps(stat)
    def watched(path: Any, **options: Any) -> os.stat_result:
        if options.get("dir_fd") is None:
            _audit("bakeoff.stat", (path,))
        return stat(path, **options)

    for abilities in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
        if stat in abilities:
            abilities.add(watched)
    os.stat = watched
