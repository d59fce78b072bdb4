"""Turns a variant into something that produces an output for a case."""

from bakeoff_runners.variants.checks import check_variant, function_digests
from bakeoff_runners.variants.producers import Producer, open_variant

__all__ = ["Producer", "check_variant", "function_digests", "open_variant"]
