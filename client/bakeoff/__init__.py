"""LLM experiments with verdicts you can trust. Each name is imported when it is first used."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bakeoff_runners.usercode.chat import achat as achat
    from bakeoff_runners.usercode.chat import chat as chat
    from bakeoff_runners.usercode.types import Result as Result
    from bakeoff_runners.usercode.types import Sample as Sample
    from bakeoff_runners.usercode.types import Score as Score

_MODULES = {
    "Result": "bakeoff_runners.usercode.types",
    "Sample": "bakeoff_runners.usercode.types",
    "Score": "bakeoff_runners.usercode.types",
    "achat": "bakeoff_runners.usercode.chat",
    "chat": "bakeoff_runners.usercode.chat",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(_MODULES[name]), name)
    return value


def __dir__() -> list[str]:
    return sorted(_MODULES)
