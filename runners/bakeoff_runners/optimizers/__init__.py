"""Prompt optimizers. Each asks one seam for a candidate's scores on the search's cases, and never sees the holdout."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bakeoff_runners.optimizers.checks import check_search as check_search
    from bakeoff_runners.optimizers.previews import Preview as Preview
    from bakeoff_runners.optimizers.previews import preview as preview
    from bakeoff_runners.optimizers.programs import DspyProgram as DspyProgram
    from bakeoff_runners.optimizers.running import optimize as optimize
    from bakeoff_runners.optimizers.texts import prompt_in_file as prompt_in_file

# The processes that hold a library or an agent import this package too, and need none of these.
_MODULES = {
    "DspyProgram": "programs",
    "Preview": "previews",
    "check_search": "checks",
    "optimize": "running",
    "preview": "previews",
    "prompt_in_file": "texts",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
