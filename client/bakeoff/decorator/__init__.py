"""`@bakeoff.experiment`: one function, several configs."""

import atexit
import functools
import inspect
import os
import re
from collections.abc import AsyncIterator, Callable, Collection, Coroutine, Iterable, Iterator, Sequence
from importlib import import_module
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    Literal,
    Protocol,
    TypedDict,
    TypeVar,
    Unpack,
    get_args,
    overload,
)

from bakeoff.decorator import configs as configuration
from bakeoff.decorator import streams
from bakeoff.decorator.branches import Branch, ConfiguredFunction, traced
from bakeoff.decorator.copies import copier
from bakeoff.decorator.dispatch import Dispatcher
from bakeoff.decorator.injection import Injector
from bakeoff.decorator.recording import Recording
from bakeoff.decorator.shadows import Shadows, Where, never_awaits
from bakeoff_core.capture.redaction import KINDS, Redactor
from bakeoff_core.errors import InvalidInput, suggest

if TYPE_CHECKING:
    from bakeoff.results import Results

First_contra = TypeVar("First_contra", contravariant=True)
First = TypeVar("First")
T = TypeVar("T")
R_co = TypeVar("R_co", covariant=True)
OneAnswer = Literal["single", "shadow", "roundRobin"]
Configs = Iterable[Any] | os.PathLike[str]

_STRATEGIES = (*get_args(OneAnswer), "multiBranch")
_SECONDS_AT_EXIT = 1.0


class DecoratorOptions(TypedDict, total=False):
    sample: float  # The share of calls that are recorded and shadowed.
    shared: Collection[str]  # Parameters that all branches get uncopied, and that are not recorded.
    record: bool
    group: str  # A parameter that ties together the calls of one conversation.
    redact: Collection[str]
    max_shadowed: int
    shadow_timeout: float
    own_loop: bool
    observe: Callable[[list[Branch[Any]]], object]


class Decorated(Protocol[First_contra, R_co]):
    """Python's types cannot take a parameter out of a signature, so only the first argument's type is kept."""

    configs: dict[str, dict[str, Any]]

    @overload
    def __call__(self, first: First_contra, /, *args: Any, **kwargs: Any) -> R_co: ...
    @overload
    def __call__(self, **kwargs: Any) -> R_co: ...

    @overload
    def __get__(self, instance: None, owner: Any = None, /) -> "Decorated[First_contra, R_co]": ...
    @overload
    def __get__(self, instance: object, owner: Any = None, /) -> "Decorated[Any, R_co]": ...

    def evaluate(
        self,
        dataset: Any = None,
        metrics: Sequence[Any] = (),
        *,
        expected: str | None = None,
        arguments: dict[str, Any] | None = None,
        **spec: Any,
    ) -> "Results":
        """Runs every config on a dataset, or on the recorded calls. `spec` takes an Experiment's other fields."""

    def compare(self, metrics: Sequence[Any] = (), **spec: Any) -> "Results":
        """Scores what the branches of the recorded calls returned, and calls nothing again."""

    def calls(self) -> list[dict[str, Any]]:
        """The calls in the local store, oldest first."""

    def flush(self, timeout: float = 30.0) -> bool:
        """Waits for shadows, and delivers what is recorded. False if shadows are still running."""

    def stats(self) -> dict[str, int]:
        """How many calls were shadowed and recorded, and why others were not."""


class _OneAnswer(Protocol):
    @overload
    def __call__(self, function: Callable[Concatenate[First, ...], T], /) -> Decorated[First, T]: ...
    @overload
    def __call__(self, function: Callable[..., T], /) -> Decorated[Any, T]: ...


class _AllAnswers(Protocol):
    @overload
    def __call__(  # type: ignore[overload-overlap]
        self, function: Callable[..., Coroutine[Any, Any, T]], /
    ) -> Decorated[Any, Coroutine[Any, Any, list[Branch[T]]]]: ...
    @overload
    def __call__(  # type: ignore[overload-overlap]
        self, function: Callable[..., AsyncIterator[Any]], /
    ) -> Decorated[Any, Coroutine[Any, Any, list[Branch[Any]]]]: ...
    @overload
    def __call__(self, function: Callable[..., Iterator[Any]], /) -> Decorated[Any, list[Branch[Any]]]: ...
    @overload
    def __call__(self, function: Callable[..., T], /) -> Decorated[Any, list[Branch[T]]]: ...


@overload
def experiment(
    name: str, *, configs: Configs, strategy: OneAnswer = "single", **options: Unpack[DecoratorOptions]
) -> _OneAnswer: ...
@overload
def experiment(
    name: str, *, configs: Configs, strategy: Literal["multiBranch"], **options: Unpack[DecoratorOptions]
) -> _AllAnswers: ...
def experiment(name: str, *, configs: Any, strategy: str = "single", **options: Unpack[DecoratorOptions]) -> Any:
    """Gives a function its config, and tries others beside it. The first config is the primary.

    Every config is checked now, against the function's parameters. Raises InvalidInput.
    """
    _check(name, strategy, options)
    by_id = configuration.load(configs)

    def decorate(function: Callable[..., Any]) -> Any:
        target = _dispatcher(name, strategy, by_id, function, options)

        def call(*args: Any, **kwargs: Any) -> Any:
            return target.call(args, kwargs)

        async def acall(*args: Any, **kwargs: Any) -> Any:
            return await target.acall(args, kwargs)

        wrapper: Callable[..., Any] = acall if _is_async(function) else call
        if _is_generator(function) and strategy != "multiBranch":
            wrapper = streams.passing_on(target.streaming, is_async=_is_async(function))
        functools.update_wrapper(wrapper, function)
        _add_interface(wrapper, target)
        vars(wrapper)["configs"] = copier(by_id)()
        atexit.register(target.flush, _SECONDS_AT_EXIT)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=target.reset)
        return wrapper

    return decorate


def _is_async(function: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)


def _is_generator(function: Callable[..., Any]) -> bool:
    return inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)


def _check(name: str, strategy: str, options: DecoratorOptions) -> None:
    if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,62}", name)):
        raise InvalidInput(f"{name!r} is not an experiment's name. Use up to 63 letters, digits, - and _.")
    if strategy not in _STRATEGIES:
        raise InvalidInput(f"{name}: there is no strategy {strategy!r}. {suggest(strategy, _STRATEGIES)}")
    if unknown := options.keys() - DecoratorOptions.__annotations__.keys():
        hint = suggest(min(unknown), DecoratorOptions.__annotations__)
        raise InvalidInput(f"{name}: there is no option {min(unknown)!r}. {hint}")
    if not 0 <= options.get("sample", 1) <= 1:
        raise InvalidInput(f"{name}: `sample` is a share, from 0 to 1.")
    if min(options.get("max_shadowed", 1), options.get("shadow_timeout", 1)) <= 0:
        raise InvalidInput(f"{name}: `max_shadowed` and `shadow_timeout` must be above 0.")
    if (observe := options.get("observe")) and (strategy != "shadow" or inspect.iscoroutinefunction(observe)):
        raise InvalidInput(f"{name}: `observe` must be a sync function, and is for the shadow strategy.")
    for option in ("max_shadowed", "shadow_timeout"):
        if options.get(option) and strategy != "shadow":
            raise InvalidInput(f"{name}: `{option}` is for the shadow strategy. Leave it out with {strategy}.")
    for option in ("group", "redact"):
        if options.get(option) and not options.get("record", True):
            raise InvalidInput(f"{name}: `{option}` is about recorded calls. Leave it out with record=False.")
    if any(isinstance(options.get(option), str) for option in ("shared", "redact")):
        raise InvalidInput(f"{name}: `shared` and `redact` are lists. Put brackets around a single name.")


def _dispatcher(
    name: str, strategy: str, configs: dict[str, Any], function: Callable[..., Any], options: DecoratorOptions
) -> Dispatcher:
    is_async = _is_async(function)
    if "shadow_timeout" in options and not is_async:
        raise InvalidInput(f"{name}: `shadow_timeout` is for async functions, as a thread cannot be stopped.")
    injector = Injector(function)
    parameters = injector.signature.parameters
    shared, group = frozenset(options.get("shared", ())), options.get("group")
    if unknown := {*shared, *filter(None, [group])} - parameters.keys():
        raise InvalidInput(f"{name}: callers pass no parameter {min(unknown)!r}. {suggest(min(unknown), parameters)}")
    if len(configs) > 1 and not injector.injects:
        raise InvalidInput(f"{name}: no parameter takes a config. Name one `config`, or mark it with bakeoff.Config.")
    sample, observe = options.get("sample", 1), options.get("observe")
    handed_out = strategy == "multiBranch" or observe is not None
    functions = []
    for id_, config in configs.items():
        start = injector.caller(id_, config)
        call = streams.whole(start, is_async=is_async) if _is_generator(function) else start
        in_span = traced(call, name, strategy, id_, is_async=is_async)
        functions.append(ConfiguredFunction(id_, config, start, call, in_span, handed_out=handed_out))
    shadows = recording = None
    if strategy == "shadow" and functions[1:]:
        loop: Where = "own loop" if options.get("own_loop", never_awaits(function)) else "this loop"
        bound, timeout = options.get("max_shadowed", 32), options.get("shadow_timeout", 120)
        shadows = Shadows(name, functions[1:], shared, bound, timeout, loop if is_async else "threads")
    if options.get("record", True):
        recording = Recording(name, configs, shared, group, Redactor(options.get("redact", KINDS)))
    return Dispatcher(name, strategy, injector, functions, shared, sample, shadows, recording, observe)


def _add_interface(wrapper: Any, target: Dispatcher) -> None:
    """Gives the wrapper the signature that callers see, and the methods of Decorated."""
    signature = target.injector.signature
    shown = {*signature.parameters, "return"}
    if target.strategy == "multiBranch":
        signature, shown = signature.replace(return_annotation=signature.empty), shown - {"return"}
    wrapper.__signature__ = signature
    wrapper.__annotations__ = {name: kind for name, kind in wrapper.__annotations__.items() if name in shown}
    wrapper.flush, wrapper.stats = target.flush, target.stats

    offline = functools.partial(import_module, "bakeoff.decorator.offline")  # It brings in the whole engine.
    wrapper.evaluate = lambda *args, **kwargs: offline().evaluate(target, *args, **kwargs)
    wrapper.compare = lambda *args, **kwargs: offline().compare(target, *args, **kwargs)
    wrapper.calls = lambda: [call.columns for call in offline().recorded(target)]
