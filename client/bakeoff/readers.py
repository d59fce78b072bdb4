"""Where results are read from: the local store, or a cluster's."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TypeVar

from bakeoff.environment import dotenv_applied
from bakeoff_core.queries.handlers import answer
from bakeoff_core.queries.protocol import NoRuns, Query, Reader
from bakeoff_core.store import Store
from bakeoff_core.store.folders import FILE_NAME

R = TypeVar("R")


class NoStore(NoRuns):
    """Nothing has been run here."""


class LocalReader:
    def __init__(self, store: Store) -> None:
        self.store = store

    def ask(self, query: Query[R], /) -> R:
        return answer(self.store, "", query)


def local_store_location() -> str | Path:
    with dotenv_applied(Path()):
        return os.environ.get("BAKEOFF_STORE") or Path(".bakeoff")


def results_folder(experiment: str) -> Path:
    """Where its files go unless a place is named. They may quote cases, so git ignores them and others cannot read."""
    location = str(local_store_location())
    results = Path(".bakeoff" if "://" in location else location) / "results"
    results.mkdir(mode=0o700, parents=True, exist_ok=True)
    (results / ".gitignore").write_text("*\n")
    (results / experiment).mkdir(exist_ok=True)
    return results / experiment


@contextmanager
def open_reader(namespace: str | None = None, *, cluster: bool = False, lasting: bool = False) -> Iterator[Reader]:
    """The cluster's store, given a namespace or `cluster`. It never creates a local one.

    A `lasting` reader is for a server. Any thread may ask it, and a question that failed may succeed later.
    """
    with ExitStack() as stack:
        if cluster or namespace is not None:
            from bakeoff.cluster.reader import ClusterReader, ProxiedReader

            yield stack.enter_context(ProxiedReader(namespace)) if lasting else ClusterReader(namespace)
        elif lasting:
            yield stack.enter_context(_LastingReader(local_store_location()))
        else:
            yield LocalReader(stack.enter_context(_existing_store(local_store_location())))


def _existing_store(location: str | Path) -> Store:
    if _file_of(location) is None:
        raise NoStore(
            f"There are no results in {location}. Start with `bakeoff run FILE`, set BAKEOFF_STORE to a store "
            "elsewhere, or read a cluster's with -n NAMESPACE."
        )
    return Store(location)


def _file_of(location: str | Path) -> int | None:
    """What tells a store's file from one that was made in its place. None if there is none."""
    path = Path(location) / FILE_NAME
    return 0 if "://" in str(location) else path.stat().st_ino if path.is_file() else None


class _LastingReader(ExitStack):
    """The store may be made, or deleted and made again, after this is opened."""

    def __init__(self, location: str | Path) -> None:
        super().__init__()
        self._location, self._lock = location, threading.Lock()
        self._open: tuple[Store, int | None] | None = None

    def ask(self, query: Query[R], /) -> R:
        with self._lock:
            if self._open is None or self._open[1] != _file_of(self._location):
                self._open = None
                self.close()
                self._open = self.enter_context(_existing_store(self._location)), _file_of(self._location)
            store = self._open[0]
        return answer(store, "", query)
