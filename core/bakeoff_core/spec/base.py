"""What all resource models share."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema
from pydantic.alias_generators import to_camel

from bakeoff_core.digests import whole_floats_as_ints

GROUP = "bakeoff.dev"
VERSION = "v1alpha1"
ApiVersion = Literal["bakeoff.dev/v1alpha1"]
API_VERSION: ApiVersion = "bakeoff.dev/v1alpha1"

Json = dict[str, Any]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$", max_length=63)]
ObjectName = Annotated[str, Field(pattern=r"^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$", max_length=253)]
Variable = Annotated[str, Field(pattern=r"^\w+$")]  # Admission so refuses most keys that are pasted for their name.
FunctionName = Annotated[str, Field(pattern=r"^[\w.]+:[\w.]+$", max_length=253)]

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
SPAN = r"(\d+(?:\.\d+)?)(ms|s|m|h|d)"


def _seconds(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if not re.fullmatch(f"(?:{SPAN})+", value):
        raise ValueError(f"{value!r} is not a duration; write one such as 500ms, 90s, 1h30m or 7d")
    return sum(float(amount) * _SECONDS[unit] for amount, unit in re.findall(SPAN, value))


Duration = Annotated[
    float,
    Field(gt=0),
    BeforeValidator(_seconds),
    WithJsonSchema({"anyOf": [{"type": "integer"}, {"type": "string"}]}),
]


class Model(BaseModel):
    """snake_case in Python, camelCase in YAML, and no unknown field."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        defer_build=True,
    )

    def written(self) -> Json:
        """Only the fields that were set, as in a manifest."""
        return dict(whole_floats_as_ints(self.model_dump(mode="json", exclude_unset=True)))

    def filled(self, exclude: Any = None) -> Json:
        """Every field, so that spelling out a default changes no digest."""
        return dict(whole_floats_as_ints(self.model_dump(mode="json", exclude=exclude)))

    def chosen(self, fields: Sequence[str]) -> str:
        """Which one of these alternative fields is set."""
        given = [field for field in fields if getattr(self, field) is not None]
        if len(given) != 1:
            found = " and ".join(map(yaml_name, given)) or "none"
            raise ValueError(f"set exactly one of {', '.join(map(yaml_name, fields))} (found {found})")
        return given[0]


def added(default: Any, **settings: Any) -> Any:
    """A field that came after the first release. While it has its default, stored digests stay as they were."""
    return Field(default, exclude_if=lambda value: value == default, **settings)


def yaml_name(field: str) -> str:
    return to_camel(field.rstrip("_"))


def require_unique(names: Iterable[str], what: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"{count} {what} are named {name!r}; give each its own name")


class Metadata(Model):
    """The part of an object's metadata that bakeoff reads."""

    model_config = ConfigDict(extra="allow")

    name: ObjectName
    namespace: str | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class Resource(Model):
    api_version: ApiVersion = API_VERSION
    metadata: Metadata

    @property
    def name(self) -> str:
        return self.metadata.name
