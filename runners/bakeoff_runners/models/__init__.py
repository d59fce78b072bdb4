"""The one door to models: retries, rate limits, the budget and cost are applied here, once."""

from bakeoff_runners.models.checks import check_model
from bakeoff_runners.models.client import ModelClient
from bakeoff_runners.models.meter import Meter
from bakeoff_runners.models.protocol import Reply

__all__ = ["Meter", "ModelClient", "Reply", "check_model"]
