"""The bounded queue between production and a sink. It drops rather than waits."""

import logging
import secrets
import threading
import time
from collections import Counter, deque
from collections.abc import Callable

import msgspec

from bakeoff_core.capture.redaction import Redactor
from bakeoff_core.capture.sinks import Sink
from bakeoff_core.records.evidence import Case
from bakeoff_core.records.traffic import LARGEST_CASE, LARGEST_DELIVERY, MOST_CASES, Skips, share_of

# A capture that was wanted and is lost.
DROPS = ("queue_full", "too_large", "unreadable", "unknown_encoding", "undelivered", "unwanted", "shutdown")

_log = logging.getLogger(__name__)
_LEAST_SIZE = 2048  # The fewest bytes that an entry counts for, which also limits their number.
_cases = msgspec.json.Decoder(Case)


class Unusable(Exception):
    """Raised while making a case from a capture that cannot be one. The message is the reason to count."""


class Recorder:
    """`wants`, `skip` and `offer` never wait for the sink and never raise. A thread of its own does all the rest.

    A thread does not survive a fork, so a forked process needs a new Recorder.
    """

    def __init__(self, sink: Sink, redact: Redactor | None = None, *, interval: float = 1.0) -> None:
        self.sample = float(sink.always)
        self.connected = False
        self.captured = 0
        self.skips: Counter[str] = Counter()
        self.drops: Counter[str] = Counter()
        self.queued_bytes = 0
        self._sink, self._redact = sink, redact or Redactor()
        self._interval = interval  # Seconds between deliveries.
        self._capacity = 32 * 2**20  # Bytes.
        self._patience = 30.0  # All is dropped once the sink has failed for this many seconds.
        self._queue: deque[tuple[Callable[[], Case], int]] = deque()
        self._batch: list[Case] = []
        self._counting = threading.Lock()
        self._closing, self._wake = False, threading.Event()
        self._heard = time.monotonic()
        self._fault = ""
        self._name = secrets.token_hex(8)
        self._thread = threading.Thread(target=self._work, name="bakeoff-recorder", daemon=True)
        self._thread.start()

    @property
    def depth(self) -> int:
        return len(self._queue) + len(self._batch)

    def wants(self, conversation: str) -> bool:
        """Whether to capture a turn of this conversation. A no is counted."""
        sample = self.sample
        if sample >= 1 or (sample and share_of(conversation) < sample):
            return True
        self.skip("not_sampled" if sample else "not_asked")
        return False

    def skip(self, reason: str) -> None:
        with self._counting:
            self.skips[reason] += 1

    def drop(self, reason: str, count: int = 1) -> None:
        with self._counting:
            self.drops[reason] += count

    def offer(self, make: Callable[[], Case], size: int = 0) -> None:
        """`make` is called later, on the recorder's thread. `size` is about how many bytes it holds until then."""
        size = max(size, _LEAST_SIZE)
        with self._counting:
            if self._closing:
                self.drops["shutdown"] += 1
            elif self.queued_bytes + size > self._capacity:
                self.drops["queue_full"] += 1
            else:
                self.queued_bytes += size
                self._queue.append((make, size))
        if self.queued_bytes * 2 > self._capacity and self.connected:
            self._wake.set()

    def close(self, timeout: float = 10.0) -> None:
        """Delivers what it holds, for at most this long."""
        self._closing = True
        self._wake.set()
        self._thread.join(timeout)
        self._discard_queue("shutdown")

    def _work(self) -> None:
        while True:
            last = self._closing
            while self._deliver() and len(self._queue) >= (1 if last else MOST_CASES):
                pass
            if last:
                break
            self._wake.wait(self._interval)
            self._wake.clear()
        self._discard_batch("shutdown")
        self._sink.close()

    def _deliver(self) -> bool:
        if not self._batch:
            self._fill_batch()
        with self._counting:
            skipped = Skips(self._name, dict(self.skips + self.drops))
        try:
            receipt = self._sink.deliver(self._batch, skipped)
        except Exception as error:
            self._failed(f"{type(error).__name__}: {error}")
            return False
        self.captured += len(self._batch) - receipt.unwanted
        self.drop("unwanted", receipt.unwanted)
        self._batch, self._heard, self._fault = [], time.monotonic(), ""
        self.sample, self.connected = receipt.sample, True
        return True

    def _failed(self, fault: str) -> None:
        if fault != self._fault:
            _log.warning("Captures cannot be delivered; production is not affected. %s", fault)
        self.connected, self._fault = False, fault
        if time.monotonic() - self._heard > self._patience:
            self.sample = float(self._sink.always)
            self._discard_batch("undelivered")
            self._discard_queue("undelivered")

    def _fill_batch(self) -> None:
        size = 0
        while len(self._batch) < MOST_CASES and size < LARGEST_DELIVERY // 2 and (make := self._next()):
            try:
                case = _cases.decode(_encoded(make()))  # Plain JSON, which shares nothing with the caller.
                case.inputs, case.hidden = self._redact([case.inputs, case.hidden])
                size += len(_encoded(case))
                self._batch.append(case)
            except Unusable as reason:
                count = self.drop if str(reason) in DROPS else self.skip
                count(str(reason))
            except Exception:
                self.drop("unreadable")
            time.sleep(0)  # Production's threads get the interpreter between any two captures.

    def _next(self) -> Callable[[], Case] | None:
        with self._counting:
            if not self._queue:
                return None
            make, size = self._queue.popleft()
            self.queued_bytes -= size
            return make

    def _discard_batch(self, reason: str) -> None:
        self.drop(reason, len(self._batch))
        self._batch = []

    def _discard_queue(self, reason: str) -> None:
        while self._next():
            self.drop(reason)


def _encoded(case: Case) -> bytes:
    if len(encoded := msgspec.json.encode(case)) > LARGEST_CASE:
        raise Unusable("too_large")
    return encoded
