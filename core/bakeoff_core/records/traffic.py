"""What a source and the store say to each other, and which conversations a sample holds."""

import secrets
from typing import Annotated, Any, NamedTuple, Self

from msgspec import Meta, Struct

from bakeoff_core.digests import digest
from bakeoff_core.records.evidence import Case

ROUTE = "/v1/traffic/{source}"
SOURCE_LABEL = "bakeoff.dev/source"  # A pod may feed only the source that this label of its own names.
LARGEST_CASE = 4 * 2**20
LARGEST_DELIVERY = 4 * LARGEST_CASE
MOST_CASES = 500
DEFAULT_KEEP = 7 * 86400


class BranchColumns(NamedTuple):
    """The columns of one branch of a captured call. Production's have these names, and a shadow's end in .ID."""

    response: str = "response"
    error: str = "error"
    latency: str = "latency"
    usage: str = "usage"

    @classmethod
    def of_shadow(cls, id_: str) -> Self:
        return cls(*(f"{name}.{id_}" for name in cls()))

    @classmethod
    def beside(cls, column: str) -> Self:
        """Those of the shadow whose response is in this column, or else production's."""
        name, dot, id_ = column.partition(".")
        return cls.of_shadow(id_) if dot and name == cls().response else cls()


# Why a request that came while a run asked did not become a case, in the words that the run's status has.
SKIP_REASONS = {
    "not_sampled": "outside the sample",
    "not_chat": "not for chat completions, Responses or Messages",
    "stored_at_provider": "with earlier turns or a prompt stored at the provider",
    "upstream_error": "failed by the upstream",
    "interrupted": "interrupted",
    "too_large": "too large",
    "unreadable": "unreadable",
    "unknown_encoding": "in an unknown encoding",
    "queue_full": "lost to a full queue",
    "undelivered": "lost while the store was away",
}


class Skips(Struct):
    """The requests that one process has not captured since it started. Being totals, they may be sent twice."""

    sender: Annotated[str, Meta(pattern="^[0-9a-f]{16}$")]
    totals: dict[str, Annotated[int, Meta(ge=0, le=2**53)]]


class Delivery(Struct):
    """Posted to ROUTE every few seconds, with no cases if there are none. It is safe to send twice."""

    cases: Annotated[list[Case], Meta(max_length=MOST_CASES)] = []
    skips: Skips | None = None


class Receipt(Struct):
    sample: float  # The largest share of conversations that a run now asks for.
    unwanted: int = 0  # Cases that no run asked for any longer, and that were not stored.


def skips_in_words(counts: dict[str, int]) -> str:
    """A sentence to follow another, or nothing."""
    reasons = "; ".join(f"{count:,} {SKIP_REASONS[reason]}" for reason, count in counts.items())
    return f" Requests skipped: {sum(counts.values()):,} ({reasons})." if counts else ""


def share_of(conversation: str) -> float:
    """From 0 up to 1. A sample holds the conversations below it, so all pods agree, and samples nest."""
    return int(digest(conversation)[:12], 16) / 16**12


def captured(conversation: str, inputs: dict[str, Any], outcomes: dict[str, Any]) -> Case:
    """`outcomes` are `response`, `usage` and `latency`, each None if unknown. A mirror, which sees none, gives {}."""
    key = secrets.token_hex(16)  # A seeded generator would repeat itself in a server's forked workers.
    return Case(key[:12], key, inputs | {"conversation": conversation}, outcomes, group=conversation)
