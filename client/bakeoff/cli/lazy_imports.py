"""Importing SciPy imports all of NumPy. A third of that time goes to parts that no run uses."""

import sys
from importlib.util import LazyLoader, find_spec, module_from_spec

import numpy as np

_UNUSED = ("ctypeslib", "f2py", "fft", "polynomial", "testing")


def defer_unused_numpy() -> None:
    """Each part then loads when it is first used, as in importlib's recipe."""
    for name in _UNUSED:
        if f"numpy.{name}" not in sys.modules and (spec := find_spec(f"numpy.{name}")) and spec.loader:
            spec.loader = LazyLoader(spec.loader)
            module = sys.modules[spec.name] = module_from_spec(spec)
            spec.loader.exec_module(module)
            setattr(np, name, module)
