"""Turns a variant into something that produces an output for a case."""

from bakeoff_runners.variants.producers import Producer, open_variant
from bakeoff_runners.variants.validation import check_variant, function_digests

__all__ = ["Producer", "check_variant", "function_digests", "open_variant"]
