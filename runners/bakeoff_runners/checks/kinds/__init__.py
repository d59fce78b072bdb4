"""The kinds of check. Every module here is imported, so a new one needs no entry in a list."""

from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from bakeoff_core.spec import ExperimentSpec
from bakeoff_runners.checks.base import KINDS, Calibrations, Check, Judges

for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")


def checks_of(spec: ExperimentSpec, judges: Judges, calibrations: Calibrations) -> list[Check[Any]]:
    return [KINDS[metric.kind](metric, spec, judges, calibrations) for metric in spec.metrics]
