"""Sends one of an app's requests until it is answered, within the budget, and reads the reply."""

from time import perf_counter
from typing import Any
from urllib.parse import urlsplit

from msgspec import Struct

from bakeoff_core.records.evidence import Usage
from bakeoff_core.spec.reasons import Reason
from bakeoff_llm import Meter
from bakeoff_llm.allowance import Allowance
from bakeoff_llm.faults import TIMEOUT, Fatal, Rejected, VariantError
from bakeoff_llm.keys import scrub
from bakeoff_llm.protocol import ModelResponse, Reply
from bakeoff_llm.provider_errors import error_in, failure, late_failure
from bakeoff_llm.retry import Transient, send_with_retries
from bakeoff_runners.seen.providers import SeenModel
from bakeoff_runners.seen.request import SeenRequest
from bakeoff_runners.usercode.exchanges import Received, Sender

# An app may go on to another model after these. The advice is for one that does not.
ONE_MODELS_FAULTS: dict[str, str] = {
    Reason.AUTHENTICATION_FAILED: "The key that the app uses was refused.",
    Reason.UNKNOWN_MODEL: "Check the model and the address that the app uses, and any `rewrite`.",
    Reason.REQUEST_REJECTED: "The model cannot be called through the API that the app uses.",
}


class Declined(Exception):
    """The provider turned down this one request. What to do about that is up to the app."""


class TimedOut(Declined):
    """The app's own client stopped waiting. The provider may bill the request all the same."""

    def __init__(self, has_a_part: bool) -> None:
        self.has_a_part = has_a_part  # The app has read the start of the reply.


class Answered(Struct):
    content_type: str
    body: bytes
    response: ModelResponse[Any] | None  # None if it cannot be read, or the app did not wait for all of it.
    seconds: float | None = None  # None if it was stored.
    usage: Usage | None = None  # Of one that was sent.
    abandoned: bool = False  # The app stopped reading it.
    made_in: int | None = None  # The run that got it, if it was stored.

    @property
    def is_cut(self) -> bool:
        """At its token limit."""
        reply = self.response.value if self.response else None
        return isinstance(reply, Reply) and reply.finish_reason == "length"


def read_reply(request: SeenRequest, content_type: str, body: bytes) -> ModelResponse[Any] | None:
    """None if it cannot be read. Raises Transient if the provider gave up on it."""
    is_stream = "event-stream" in content_type or body.startswith((b"data:", b"event:"))
    try:
        response = request.api.read_stream(body) if is_stream and request.api.read_stream else request.api.read(body)
    except Exception:  # Whatever it holds, the app gets it.
        return None
    if response and response.broken_off and response.error:
        raise _for_an_app(late_failure(request.model, response.error), request, str(response.error))
    if response is None or response.broken_off:
        raise Transient("BadResponse", f"{request.model} broke off its reply", maybe_billed=True)
    return response


def worst_case(
    request: SeenRequest, model: SeenModel, allowance: Allowance, limit: int | None, kept: int
) -> Usage | None:
    """Writes `limit` into a request that needs it. `kept` is how many tokens the provider's state may add."""
    if (cap := next((name for name in ("usd", "tokens") if name in allowance.capped), None)) is None:
        return None
    cannot_cap = f"so `budget.{cap}` cannot cap it"
    terms = request.price_terms
    tariff = allowance.quota_tariff(model.at_address, terms) if allowance.quota_caps else model.tariff(terms)
    if cap == "usd" and tariff is None:
        raise Fatal(
            Reason.UNKNOWN_PRICE,
            f"The app calls {request.model}, whose price is unknown, {cannot_cap}. Add it to `prices`, as "
            f"{{{request.model}: {{inputPerMillion: ..., outputPerMillion: ...}}}}, or cap `budget.calls`.",
        )
    if asked := request.billed_apart:
        raise Fatal(
            Reason.UNKNOWN_SPEND,
            f"The app asks for {asked!r}, which is billed apart, {cannot_cap}. Cap `budget.calls` instead.",
        )
    if request.most_output_tokens is None and limit:
        request.limit(limit)
    if (written := request.most_output_tokens) is None:
        raise Fatal(
            Reason.UNKNOWN_SPEND,
            f"The app calls {request.model} with no limit on the reply, {cannot_cap}. Set `limits.maxTokens`.",
        )
    read = request.api.most_input_tokens(request.fields) + (kept if request.leans_on_state else 0)
    return Usage(1, read, written, tariff.worst(read, written)) if tariff else Usage(1, read, written, unpriced=1)


async def send_request(
    request: SeenRequest, model: SeenModel, send: Sender, allowance: Allowance, meter: Meter, worst: Usage | None
) -> Answered:
    """Raises Transient if the app has a part of a reply that failed, so that only running it again can help."""
    asks_for_usage = request.hides_usage and not model.refuses_to_tell_usage

    async def attempt() -> tuple[Answered | Transient | TimedOut, Usage | None]:
        started = perf_counter()
        received = await send(request.to_send(asks_for_usage=asks_for_usage))
        if received.timed_out:
            return TimedOut(has_a_part=bool(received.body)), None
        try:
            response = _read(request, received)
        except Transient as fault:
            if not received.passed_on:
                raise
            return fault, None
        content_type, usage = received.headers.get("content-type", ""), usage_of(request, model, response)
        seconds = received.seconds or perf_counter() - started
        return Answered(content_type, received.body, response, seconds, usage, received.abandoned), usage

    def charge(outcome: Answered | Transient | TimedOut) -> Usage | None:
        response = outcome.response if isinstance(outcome, Answered) else None
        return allowance.quota_charge(model.at_address, response.tokens if response else None)

    try:
        turns = allowance.turns_at(model.at_address)
        outcome = await send_with_retries(
            attempt, request.model, allowance, meter, worst=worst, own_silence=True, turns=turns, charge=charge
        )
    except VariantError as silence:  # The app's client is still waiting for that attempt.
        raise Transient(TIMEOUT, f"{str(silence).removeprefix(f'{TIMEOUT}: ')} (limits.caseTimeout)") from None
    except Declined as declined:
        if not asks_for_usage or not any(word in str(declined) for word in ("stream_options", "include_usage")):
            raise
        model.refuses_to_tell_usage = True
        return await send_request(request, model, send, allowance, meter, worst)
    if isinstance(outcome, Transient | TimedOut):
        meter.usage.unpriced -= 1  # A lost attempt is no part of what the variant costs, and a timeout is noted.
        raise outcome
    return outcome


def usage_of(request: SeenRequest, model: SeenModel, response: ModelResponse[Any] | None) -> Usage | None:
    usage = model.usage(response.tokens) if response else None
    if usage and request.billed_apart:
        usage.unpriced = 1
    return usage


def _read(request: SeenRequest, received: Received) -> ModelResponse[Any] | None:
    if received.failure:
        kind, said = received.failure
        if received.abandoned:  # The app's own client failed, and the app has the error.
            raise Declined(said)
        raise Transient(kind, f"{urlsplit(request.url).netloc}: {said}", maybe_billed=kind != "NoConnection")
    content_type = received.headers.get("content-type", "")
    if received.abandoned:
        return _read_abandoned(request, content_type, received.body)
    if received.status < 300:
        if response := read_reply(request, content_type, received.body):
            return response
        # A router that has already sent its 200 reports the provider's status in the body.
        if not isinstance(status := error_in(received.body).get("code"), int) or status < 400:
            return None
    elif (status := received.status) < 400:  # The app's client follows a redirect, or not.
        raise Declined(str(status))
    text = received.body.decode(errors="replace")
    raise _for_an_app(failure(request.model, status, received.headers, text), request, text)


def _for_an_app(fault: Exception, request: SeenRequest, said: str) -> Exception:
    if isinstance(fault, Fatal) and fault.reason in ONE_MODELS_FAULTS:
        shown = scrub(str(error_in(said).get("message") or said), 500)
        return Fatal(fault.reason, f"{ONE_MODELS_FAULTS[fault.reason]} {request.model} answered: {shown}")
    return Declined(said) if isinstance(fault, VariantError | Rejected) else fault


def _read_abandoned(request: SeenRequest, content_type: str, body: bytes) -> ModelResponse[Any] | None:
    """SDKs close a stream at its last event, and at one that reports an error."""
    try:
        response = request.api.read_stream(body) if request.api.read_stream else None
    except Exception:
        return None
    return read_reply(request, content_type, body) if response and response.broken_off else response
