"""The kinds of check. The modules here are searched for each, so a new one needs no entry in a list."""

from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from bakeoff_core.spec import ExperimentSpec
from bakeoff_runners.checks.base import KINDS, Calibrations, Check, Judges


def check_class(kind: str) -> type[Check[Any]]:
    """Imports no more modules than it takes to find it."""
    modules = iter_modules(__path__)
    while kind not in KINDS:
        import_module(f"{__name__}.{next(modules).name}")
    return KINDS[kind]


def checks_of(spec: ExperimentSpec, judges: Judges, calibrations: Calibrations) -> list[Check[Any]]:
    return [check_class(metric.kind)(metric, spec, judges, calibrations) for metric in spec.metrics]
