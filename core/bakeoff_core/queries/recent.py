"""What recent queries worked out, for the next to use."""

import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class Recent(Generic[T]):
    """Unlike `lru_cache`, it makes a value from more than its key, such as an open connection."""

    def __init__(self, size: int) -> None:
        self._size, self._lock = size, threading.Lock()
        self._kept: dict[Hashable, T] = {}

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        value = make() if (kept := self._kept.get(key)) is None else kept
        with self._lock:
            value = self._kept[key] = self._kept.pop(key, value)
            if len(self._kept) > self._size:
                del self._kept[next(iter(self._kept))]
        return value
