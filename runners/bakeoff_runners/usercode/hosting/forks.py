"""Starts hosts' processes as forks of one that has run no user code, which is far quicker than starting Python."""

import os
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from bakeoff_runners.usercode.messages import FORK, FORK_WITH_CHAT

_SECONDS_TO_EXIT = 1
_STANDARD_ERROR = 2


class Forks:
    def __init__(self, folder: Path) -> None:
        self.with_chat = False  # Whether new processes should have `bakeoff.chat` imported already.
        self._folder = folder
        self._parent: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    def start(self) -> tuple[socket.socket, socket.socket]:
        """A socket to the new host, and one that gives a line with its pid and later a line with its exit status."""
        if self._parent is None or self._parent[0].poll() is not None:
            self.close()
            self._parent = self._start_parent()
        (channel, their_channel), (news, their_news) = socket.socketpair(), socket.socketpair()
        with their_channel, their_news:
            request = FORK_WITH_CHAT if self.with_chat else FORK
            socket.send_fds(self._parent[1], [request], [their_channel.fileno(), their_news.fileno()])
        return channel, news

    def close(self) -> None:
        if self._parent:
            process, requests = self._parent
            self._parent = None
            requests.close()
            with suppress(subprocess.TimeoutExpired):
                process.wait(_SECONDS_TO_EXIT)
            process.kill()
            process.wait()

    def _start_parent(self) -> tuple[subprocess.Popen[bytes], socket.socket]:
        ours, theirs = socket.socketpair()
        with theirs:
            process = subprocess.Popen(
                [
                    sys.executable,
                    "-uP",
                    "-m",
                    "bakeoff_runners.usercode.hosting.child",
                    str(theirs.fileno()),
                    str(self._folder),
                ],
                cwd=self._folder,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(str(Path(each).absolute()) for each in sys.path)},
                stdin=subprocess.DEVNULL,
                stdout=_STANDARD_ERROR,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for the runner.
            )
        return process, ours
