"""Sees which environment variables user code reads, itself or through a settings library."""

import os
import re
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from bakeoff_runners.usercode.project_files import is_users_source

# These read a variable for whoever calls them.
_GO_BETWEENS = {"os", "collections", "posixpath", "string", "decouple", "environs", "environ", "starlette", "omegaconf"}


def watch(listener: Callable[[], Callable[[str], None] | None]) -> None:
    """`listener` gives whom to tell of a name, while user code may be running."""
    kind: Any = type(os.environ)
    get, iterate = kind.__getitem__, kind.__iter__
    listed: dict[str, str] = {}

    def watched_get(environment: Any, name: Any) -> Any:
        # To copy the environment, as for another program, is not to use every variable in it.
        by_name = isinstance(name, str) and listed.get(name) is not name
        if by_name and (tell := listener()) and is_users_source(_reader().f_code.co_filename):
            tell(name)
        return get(environment, name)

    def watched_iterate(environment: Any) -> Iterator[str]:
        names = list(iterate(environment))
        if environment is os.environ and (tell := listener()):
            listed.update((name, name) for name in names)
            for wanted in _wanted(_reader()):
                for name in [each for each in names if each.startswith(wanted)] if wanted[-1] == "_" else [wanted]:
                    tell(name)
        return iter(names)

    kind.__getitem__, kind.__iter__ = watched_get, watched_iterate


def _reader() -> FrameType:
    frame = sys._getframe(2)
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _GO_BETWEENS:
        frame = frame.f_back
    return frame


def _wanted(reader: FrameType) -> list[str]:
    """The names, and the prefixes (which end in _), that code is after when it goes through all the variables."""
    if is_users_source(reader.f_code.co_filename):
        constants = reader.f_code.co_consts
        return [each for each in constants if isinstance(each, str) and re.fullmatch(r"[A-Z][A-Z0-9_]+", each)]
    frame: FrameType | None = reader
    while frame and frame.f_globals.get("__name__", "").startswith("pydantic_settings"):
        source: Any = frame.f_locals.get("self")
        if hasattr(source, "settings_cls"):
            module = sys.modules.get(source.settings_cls.__module__)
            return list(_fields(source)) if is_users_source(getattr(module, "__file__", "")) else []
        frame = frame.f_back
    return []


def _fields(source: Any) -> Iterator[str]:
    for name, field in source.settings_cls.model_fields.items():
        aliases = getattr(field.validation_alias, "choices", [field.validation_alias])
        for each in (source.env_prefix + name, *(alias for alias in aliases if isinstance(alias, str))):
            yield from (each, each.upper(), f"{each.upper()}__")
