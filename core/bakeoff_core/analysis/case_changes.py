"""Which cases a change fixed, and which it broke."""

from bakeoff_core.analysis.layout import Flags, Floats

NOISE = 1e-12  # A gap that is only rounding.


def fixed_and_broke(direction: int, gaps: Floats) -> tuple[Flags, Flags]:
    """`gaps` has each case's new value less its old one. A case with NaN is neither fixed nor broken."""
    gains = direction * gaps
    return gains > NOISE, gains < -NOISE
