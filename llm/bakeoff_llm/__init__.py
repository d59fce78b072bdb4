"""Every model call goes through here, so retries, rate limits, the budget and cost are applied once.

Each name is imported when it is first used, since the gateway and users' code need only small parts of the package.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bakeoff_llm.client import ModelClient as ModelClient
    from bakeoff_llm.meter import Meter as Meter
    from bakeoff_llm.protocol import Reply as Reply
    from bakeoff_llm.validation import check_model as check_model

_MODULES = {"ModelClient": "client", "Meter": "meter", "Reply": "protocol", "check_model": "validation"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
