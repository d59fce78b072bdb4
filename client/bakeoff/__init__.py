"""LLM experiments with verdicts you can trust. Each name is imported when it is first used."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bakeoff.api import Unfinished as Unfinished
    from bakeoff.api import arun as arun
    from bakeoff.api import run as run
    from bakeoff.decorator import experiment as experiment
    from bakeoff.decorator.branches import Branch as Branch
    from bakeoff.decorator.configs import Each as Each
    from bakeoff.decorator.injection import Config as Config
    from bakeoff.results import Results as Results
    from bakeoff_core.errors import InvalidInput as InvalidInput
    from bakeoff_core.spec import Experiment as Experiment
    from bakeoff_core.spec import Judge as Judge
    from bakeoff_llm.faults import Unavailable as Unavailable
    from bakeoff_runners.optimizers.programs import DspyProgram as DspyProgram
    from bakeoff_runners.usercode.chat import achat as achat
    from bakeoff_runners.usercode.chat import chat as chat
    from bakeoff_runners.usercode.types import Result as Result
    from bakeoff_runners.usercode.types import Sample as Sample
    from bakeoff_runners.usercode.types import Score as Score

_MODULES = {
    "Branch": "bakeoff.decorator.branches",
    "Config": "bakeoff.decorator.injection",
    "DspyProgram": "bakeoff_runners.optimizers.programs",
    "Each": "bakeoff.decorator.configs",
    "Experiment": "bakeoff_core.spec",
    "InvalidInput": "bakeoff_core.errors",
    "Judge": "bakeoff_core.spec",
    "Result": "bakeoff_runners.usercode.types",
    "Results": "bakeoff.results",
    "Sample": "bakeoff_runners.usercode.types",
    "Score": "bakeoff_runners.usercode.types",
    "Unavailable": "bakeoff_llm.faults",
    "Unfinished": "bakeoff.api",
    "achat": "bakeoff_runners.usercode.chat",
    "arun": "bakeoff.api",
    "chat": "bakeoff_runners.usercode.chat",
    "experiment": "bakeoff.decorator",
    "run": "bakeoff.api",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(_MODULES[name]), name)
    return value


def __dir__() -> list[str]:
    return sorted(_MODULES)
