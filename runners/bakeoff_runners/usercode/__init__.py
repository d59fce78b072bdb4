"""Runs the functions that users write: variants, checks and tools."""

from typing import TYPE_CHECKING, Any

from bakeoff_runners.usercode.sources import register

if TYPE_CHECKING:
    from bakeoff_runners.usercode.supervisor import UserCode

__all__ = ["UserCode", "register"]


def __getattr__(name: str) -> Any:
    # A host imports this package too, and starts sooner without the model client.
    if name != "UserCode":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from bakeoff_runners.usercode.supervisor import UserCode

    return UserCode
