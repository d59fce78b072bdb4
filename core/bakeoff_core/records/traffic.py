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


class Delivery(Struct):
    """Posted to ROUTE every few seconds, with no cases if there are none. It is safe to send twice."""

    cases: Annotated[list[Case], Meta(max_length=MOST_CASES)] = []


class Receipt(Struct):
    sample: float  # The largest share of conversations that a run now asks for.
    unwanted: int = 0  # Cases that no run asked for any longer, and that were not stored.


def share_of(conversation: str) -> float:
    """From 0 up to 1. A sample holds the conversations below it, so all pods agree, and samples nest."""
    return int(digest(conversation)[:12], 16) / 16**12


def captured(conversation: str, inputs: dict[str, Any], outcomes: dict[str, Any]) -> Case:
    """`outcomes` are `response`, `usage` and `latency`, each None if unknown. A mirror, which sees none, gives {}."""
    key = secrets.token_hex(16)  # A seeded generator would repeat itself in a server's forked workers.
    return Case(key[:12], key, inputs | {"conversation": conversation}, outcomes, group=conversation)
