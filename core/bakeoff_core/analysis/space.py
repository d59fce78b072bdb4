"""A search's space: its dimensions, and where each Trial lies in it."""

import math
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from bakeoff_core.digests import digest, whole_floats_as_ints
from bakeoff_core.errors import InvalidInput
from bakeoff_core.spec import ExperimentSpec
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.resolve import value_as_written
from bakeoff_core.spec.search import Dimension

Coordinates = tuple[float, ...]


@dataclass(frozen=True)
class Axis:
    """One dimension. A coordinate is a number, or the index of a choice, since Optuna confuses 1 and true."""

    choices: Sequence[Any] | None
    low: float = 0
    high: float = 0
    step: float | None = None
    log: bool = False
    whole: bool = False

    @classmethod
    def of(cls, dimension: Dimension, as_written: Any) -> "Axis":
        if dimension.values is not None:
            return cls(list({digest(value): value for value in whole_floats_as_ints(dimension.values)}.values()))
        assert dimension.min is not None
        assert dimension.max is not None
        low, high, step = dimension.min, dimension.max, dimension.step
        numbers = [low, high, step or 1, as_written if isinstance(as_written, float) else 0]
        looks_whole = all(float(number).is_integer() for number in numbers) and (low, high) != (0, 1)
        whole = dimension.type == "int" if dimension.type else looks_whole
        step = step or (1 if whole or low == high else None)
        if step:
            high = low + math.floor((high - low) / step + 1e-9) * step
        return cls(None, low, high, step, dimension.log, whole)

    @property
    def size(self) -> int | None:
        if self.choices is not None:
            return len(self.choices)
        return self.index(self.high) + 1 if self.step else None

    def nth(self, index: int) -> float:
        return index if self.choices is not None else self.low + index * (self.step or 0)

    def index(self, coordinate: float) -> int:
        """Of a number on a range with steps."""
        return round((coordinate - self.low) / (self.step or 1))

    def value(self, coordinate: float) -> Any:
        if self.choices is not None:
            return self.choices[int(coordinate)]
        # Four digits of a range are as fine as any dataset can tell, and read well in best.yaml.
        digits = 4 - math.floor(math.log10(abs(coordinate) if self.log else self.high - self.low or 1)) - 1
        rounded = round(coordinate, 10) if self.step else min(max(round(coordinate, digits), self.low), self.high)
        return whole_floats_as_ints(float(rounded))

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {digest(choice): index for index, choice in enumerate(self.choices or ())}

    def coordinate(self, value: Any) -> float | None:
        """None for a value that is not on this axis."""
        if self.choices is not None:
            return self._indices.get(digest(value))
        if isinstance(value, bool) or not isinstance(value, int | float):
            return None
        if self.step is None:
            return value if self.low <= value <= self.high else None
        steps = (value - self.low) / self.step
        on_a_step = -0.5 < steps < self.index(self.high) + 0.5 and abs(steps - round(steps)) < 1e-6
        return self.nth(round(steps)) if on_a_step else None


@dataclass(frozen=True, eq=False)
class Observation:
    """A Trial inside the space. It has no values while it has too few results, or if it failed."""

    coordinates: Coordinates
    values: Sequence[float] | None
    excess: Mapping[str, float]  # By gate rule: how far it is past the limit.
    running: bool = False

    @cached_property
    def scored(self) -> bool:
        return self.values is not None and not any(map(math.isnan, self.values))


class Space:
    def __init__(self, spec: ExperimentSpec) -> None:
        assert spec.search
        self._spec = spec
        self._written: Json = {}
        self.axes: dict[str, Axis] = {}
        for path, dimension in sorted(spec.search.space.items()):
            if dimension.text is not None:
                continue
            axis = Axis.of(dimension, self.as_written(path))
            # The API server drops a temperature's ".0", and nobody who tunes one from 0 to 2 means 0, 1 or 2.
            if path.endswith(".temperature") and axis.whole and not dimension.type:
                axis = Axis.of(dimension.model_copy(update={"type": "float"}), None)
            if spec.search.algorithm == "grid" and axis.size is None:
                raise InvalidInput(f"spec.search.space.{path}: a grid needs `values` or a `step` for this range.")
            self.axes[path] = axis

    def as_written(self, path: str) -> Any:
        if path not in self._written:
            assert self._spec.searched
            try:
                self._written[path] = value_as_written(self._spec, self._spec.searched, path)
            except InvalidInput:
                self._written[path] = None
        return self._written[path]

    def locate(self, params: Json) -> Coordinates | None:
        """The coordinates of a Trial, or None if it lies outside."""
        if any(digest(params[path]) != digest(self.as_written(path)) for path in params if path not in self.axes):
            return None
        found = [axis.coordinate(params.get(path, self.as_written(path))) for path, axis in self.axes.items()]
        return None if None in found else tuple(each for each in found if each is not None)

    def params(self, coordinates: Sequence[float]) -> Json:
        return {path: axis.value(each) for (path, axis), each in zip(self.axes.items(), coordinates, strict=True)}

    @property
    def size(self) -> int | None:
        """None if it has no end."""
        sizes = [axis.size for axis in self.axes.values()]
        return None if None in sizes else math.prod(size for size in sizes if size)

    def grid(self, start: int) -> Iterator[Json]:
        """Every point once, from the `start`th on, in a seeded order that spreads a part of the grid over all of it."""
        size = self.size or 0
        stride = next((each for each in range(max(1, size * 618 // 1000), size) if math.gcd(each, size) == 1), 1)
        first = random.Random(self._spec.seed).randrange(size or 1)
        for turn in range(start, start + size):
            index, coordinates = (first + turn * stride) % size, []
            for axis in self.axes.values():
                index, nth = divmod(index, axis.size or 1)
                coordinates.append(axis.nth(nth))
            yield self.params(coordinates)
