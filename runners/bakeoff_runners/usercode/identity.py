"""What a callable is, when it is given as an object: its code, and all the state that the code can reach."""

import copyreg
import functools
import hashlib
import secrets
import sys
import sysconfig
import types
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

_MOST_PARTS = 1_000_000
_SCALARS = (str, bytes, int, float, complex, bool, type(None))
# Their objects hold connections, locks and handlers, which differ from one process to the next and decide no output.
_MACHINERY = {"asyncio", "threading", "_thread", "logging", "socket", "ssl", "concurrent", "weakref", "queue", "_io"}
_MACHINERY |= {"httpcore", "httpcore2", "urllib3", "anyio", "uvloop", "opentelemetry", "os", "pydantic_core"}
_MACHINERY |= {"aiohttp", "http", "socketserver", "selectors", "subprocess"}
# Packages and modules whose clients can send on an open connection without an audit event.
_CLIENTS = {"openai", "anthropic", "litellm", "agents", "pydantic_ai", "httpx", "httpx2", "aiohttp.client", "grpc"}
_LIBRARIES = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})

# From the state in which a run left a callable to the identity under which it ran.
_after_a_run: dict[str, str] = {}


def identity(function: Any) -> str:
    state = _Walk(function).digest
    return _after_a_run.get(state, state)


@contextmanager
def own_changes_ignored(functions: Iterable[Any]) -> Iterator[None]:
    """What callables do to their state in a run, such as filling a cache, does not make them others."""
    before = [(function, identity(function)) for function in functions]
    try:
        yield
    finally:
        for function, name in before:
            _after_a_run[_Walk(function).digest] = name


def holds_a_client(function: Any) -> bool:
    return not _CLIENTS.isdisjoint(_Walk(function).modules)


class _Walk:
    def __init__(self, root: Any) -> None:
        self.modules: set[str] = set()
        content, queue = hashlib.blake2b(digest_size=16), deque([root])
        seen: dict[int, tuple[int, Any]] = {}  # It keeps each object alive, so that no id is used twice.
        for _ in range(_MOST_PARTS):
            if not queue:
                break
            value = queue.popleft()
            if type(value) in _SCALARS:
                label = repr(value)
            elif id(value) in seen and type(value) not in (tuple, frozenset):
                label = f"again {seen[id(value)][0]}"
            else:
                seen[id(value)] = len(seen), value
                parts = self._parts(value)
                label = f"{type(value).__qualname__} of {len(parts)}"
                queue += parts
            content.update(f"{label}\0".encode(errors="backslashreplace"))
        self.digest = secrets.token_hex(16) if queue else content.hexdigest()  # What is too large is never the same.

    def _parts(self, value: Any) -> list[Any]:
        named = value if isinstance(value, type | types.FunctionType) else type(value)
        module = value.__name__ if isinstance(value, types.ModuleType) else str(named.__module__)
        package = module.partition(".")[0]
        self.modules |= {package, module}
        if isinstance(value, types.ModuleType):
            return [module]
        if isinstance(value, type):
            return [value.__qualname__, *(_members(value) if _is_users(module) else ())]
        if isinstance(value, types.FunctionType):
            return _of_function(value)
        if isinstance(value, types.CodeType):
            return [value.co_code, value.co_consts, value.co_names, value.co_varnames]
        if isinstance(value, types.MethodType):
            return [value.__func__, value.__self__]
        if isinstance(value, functools.partial):
            return [value.func, value.args, value.keywords]
        if package in _MACHINERY:
            return []
        try:
            return _of_object(value)
        except Exception:  # It does not show its state.
            return [type(value)]


def _of_object(value: Any) -> list[Any]:
    if type(value) in (dict, types.MappingProxyType):
        return [part for item in list(value.items()) for part in item]
    if type(value) in (list, tuple):
        return list(value)
    if isinstance(value, set | frozenset):
        return sorted(repr(each) if type(each) in _SCALARS else _Walk(each).digest for each in value)
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    if isinstance(value, property):
        return [value.fget]
    with suppress(Exception):
        # What pickle would keep of it. Some types, such as a compiled pattern, say so only through the table.
        reducer = copyreg.dispatch_table.get(type(value))
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
        if not isinstance(reduced, str):
            return [list(part) if isinstance(part, Iterator) else part for part in reduced]
    return [type(value), getattr(value, "__name__", None), getattr(value, "__dict__", None)]


def _of_function(function: Any) -> list[Any]:
    parts = [function.__defaults__, function.__kwdefaults__]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # It has no value yet.
            parts.append(cell.cell_contents)
    if not _is_users(function.__globals__.get("__name__", "")):
        return [function.__module__, function.__qualname__, *parts]
    names = sorted(set(_names(function.__code__)))
    used = _named(function.__globals__, names)
    modules = [each for each in (*parts, *used.values()) if isinstance(each, types.ModuleType)]
    through_modules = [_named(vars(each), names) for each in modules if _is_users(each.__name__)]
    return [function.__code__, function.__doc__, vars(function), *parts, used, *through_modules]


def _named(namespace: Mapping[str, Any], names: list[str]) -> dict[str, Any]:
    return {name: namespace[name] for name in names if name in namespace and name != "__file__"}


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)


def _members(kind: type) -> list[Any]:
    own = {name: each for name, each in vars(kind).items() if name[:2] != "__" or isinstance(each, types.FunctionType)}
    return [kind.__bases__, own]


def _is_users(module: str) -> bool:
    """A library's code is known by its name. A notebook's has no file."""
    package = module.partition(".")[0]
    if package in sys.stdlib_module_names or package in ("bakeoff", "bakeoff_core", "bakeoff_runners"):
        return False
    return module == "__main__" or not (getattr(sys.modules.get(module), "__file__", None) or "").startswith(_LIBRARIES)
