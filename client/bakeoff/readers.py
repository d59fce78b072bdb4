"""Where results are read from: the local store, or a cluster's."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from bakeoff.environment import dotenv_applied
from bakeoff_core.errors import InvalidInput
from bakeoff_core.queries.handlers import answer
from bakeoff_core.queries.protocol import Query, Reader
from bakeoff_core.store import Store
from bakeoff_core.store.folders import FILE_NAME

R = TypeVar("R")


class NoStore(InvalidInput):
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
def open_reader(namespace: str | None = None, *, cluster: bool = False) -> Iterator[Reader]:
    """The cluster's store, given a namespace or `cluster`. It never creates a local one."""
    if cluster or namespace is not None:
        from bakeoff.cluster.reader import ClusterReader

        yield ClusterReader(namespace)
        return
    location = local_store_location()
    if "://" not in str(location) and not (Path(location) / FILE_NAME).is_file():
        raise NoStore(
            f"There are no results in {location}. Start with `bakeoff run FILE`, set BAKEOFF_STORE to a store "
            "elsewhere, or read a cluster's with -n NAMESPACE."
        )
    with Store(location) as store:
        yield LocalReader(store)
