"""What an error from user code means for its case or for the run, and whether to call it again."""

import asyncio
import random

from bakeoff_core.spec.reasons import Reason
from bakeoff_llm import retry
from bakeoff_llm.faults import FailedAssertion, Fatal, Outage, Unavailable, VariantError
from bakeoff_llm.keys import scrub
from bakeoff_llm.provider_errors import failure
from bakeoff_llm.retry import Transient
from bakeoff_runners.usercode.causes import Cause
from bakeoff_runners.usercode.pacing import CallPattern

_PASSING = (429, 502, 503, 504, 529)
_THREAD_FAULTS_A_CALL = 8
_SPARE_THREAD_FAULTS = 30


def fault_of(function: str, error: str, cause: Cause | None) -> Exception:
    """A Transient is worth another call."""
    error = scrub(error)
    if cause is None:
        return VariantError(error)
    if cause.kind == "Assertion":
        return FailedAssertion(error)
    if cause.kind == "NoKey":
        return Fatal(Reason.MISSING_KEY, f"{function} has no key for its model. {error}")
    if cause.kind == "Unknown":
        return Unavailable(error)
    if cause.kind != "Status":
        return Transient(cause.kind, error.removeprefix(f"{cause.kind}: "))
    if not cause.from_a_model and cause.status not in (*_PASSING, 401, 402):
        return VariantError(error)
    fault = failure(f"The server that {function} calls", cause.status, cause.headers, cause.body)
    if isinstance(fault, Fatal) and fault.reason == Reason.AUTHENTICATION_FAILED:
        return Fatal(fault.reason, f"The key that {function} uses was refused. {error}")
    if isinstance(fault, Fatal) and fault.reason == Reason.UNKNOWN_MODEL:
        return Fatal(fault.reason, f"Check the model and the address that {function} uses. {error}")
    return fault if isinstance(fault, Transient | Unavailable | Fatal) else VariantError(error)


class Retries:
    """For one call. It gets fewer than a throttled request does, since each runs the whole function again."""

    def __init__(self, function: str, pattern: CallPattern) -> None:
        self._function, self._pattern = function, pattern
        self._backoff = retry.Backoff()
        self._faults = self._thread_faults = 0

    async def wait_after(self, fault: Transient) -> None:
        """Raises Unavailable or Fatal if there is to be no other attempt."""
        if fault.kind == "Thread":
            self._keep_to_one_thread(fault)
            return
        self._faults += 1
        if fault.kind == "RateLimited" and self._faults > len(retry.RETRY_DELAYS):
            raise Outage(str(fault))
        delay = self._backoff.after(fault)
        await asyncio.sleep(delay * random.uniform(1, 1.25))  # Or all that failed together return together.

    def _keep_to_one_thread(self, fault: Transient) -> None:
        """A client drops each connection of another event loop as it fails, so a few more faults can follow."""
        self._thread_faults += 1
        self._pattern.thread_faults += 1
        most = 2 * self._pattern.most_running + _SPARE_THREAD_FAULTS
        if self._thread_faults > _THREAD_FAULTS_A_CALL or self._pattern.thread_faults > most:
            raise Fatal(
                Reason.WRONG_THREAD,
                f"{self._function} uses something that belongs to another thread or event loop, such as a client, a "
                "lock or a database connection. Make it inside the function. In place of `asyncio.run`, make the "
                f"function `async def`. {str(fault).removeprefix('Thread: ')}",
            )
        self._pattern.one_at_a_time = not self._pattern.is_async
