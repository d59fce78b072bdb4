"""The one door to models: retries, rate limits, the budget and cost are applied here, once."""

from bakeoff_llm.client import ModelClient
from bakeoff_llm.meter import Meter
from bakeoff_llm.protocol import Reply
from bakeoff_llm.validation import check_model

__all__ = ["Meter", "ModelClient", "Reply", "check_model"]
