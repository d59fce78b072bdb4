"""JSON Schema validation that fetches nothing, with a time limit where an output could make it run on."""

import copy
import re
import time
from collections.abc import Callable, Iterator, Sized
from functools import partial
from typing import Any

import jsonschema
import referencing
import referencing.exceptions
import referencing.jsonschema
from jsonschema import ValidationError

from bakeoff_core.digests import digest, whole_floats_as_ints
from bakeoff_core.spec.base import Json
from bakeoff_llm.faults import Unavailable
from bakeoff_runners.text.patterns import search

SECONDS = 2.0
MOST_UNEVALUATED = 5000
_Errors = Iterator[ValidationError]


def fault_finder(schema: Json) -> Callable[[Any], str | None]:
    """A function that names a value's first departure from the schema. Raises ValueError for a bad schema."""
    draft, schema = _checked(schema)
    deadline = 0.0

    def timed(keyword: Callable[..., Any], *arguments: Any) -> Any:
        """A recursive schema with alternatives can take twice as long for each level of an output's nesting."""
        if time.thread_time() > deadline:
            raise TimeoutError(f"the schema took over {SECONDS} s on this output")
        return keyword(*arguments)

    keywords = draft.VALIDATORS | _BOUNDED_KEYWORDS
    for name, kind in (("unevaluatedItems", list), ("unevaluatedProperties", dict)):
        if name in keywords:
            keywords[name] = partial(_unevaluated, name, kind, keywords[name])
    keywords = {name: partial(timed, keyword) for name, keyword in keywords.items()}
    bounded = jsonschema.validators.extend(draft, keywords)  # type: ignore[no-untyped-call]
    validator = bounded(schema, registry=referencing.Registry())

    def first_fault(value: Any) -> str | None:
        nonlocal deadline
        deadline = time.thread_time() + SECONDS
        try:
            error = next(validator.iter_errors(value), None)
        except OverflowError:
            return "a number is too large to check"
        return error and f"at {error.json_path[:100]}, {error.message[-200:]}"

    return first_fault


def _checked(schema: Json) -> tuple[Any, Json]:
    """Its draft, and a copy with no $schema, where validation would go back to the stock keywords."""
    schema = copy.deepcopy(schema)
    try:
        draft = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
        draft.check_schema(schema)
        resource = referencing.Resource.from_contents(schema, referencing.jsonschema.DRAFT202012)
        parts = list(_parts(resource, referencing.Registry().resolver_with_root(resource)))
    except jsonschema.SchemaError as error:
        raise ValueError(f"not a JSON Schema: at {error.json_path}, {error.message}") from None
    except referencing.exceptions.Unresolvable as error:
        raise ValueError(f"the $ref {error.ref!r} is not in this schema; put what it names under $defs") from None
    except (AttributeError, TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"not a JSON Schema: check its $schema, $id, $ref and patterns ({error})") from None
    for part in parts:
        part.pop("$schema", None)
    # For this keyword the library matches names by itself, and nothing can interrupt that.
    if any("unevaluatedProperties" in part for part in parts):
        for pattern in (pattern for part in parts for pattern in part.get("patternProperties", ())):
            if re.search(r"\)[*+{]", pattern):
                raise ValueError(
                    f"the pattern {pattern!r} repeats a group, which could run without end beside "
                    "unevaluatedProperties; use additionalProperties, or move the pattern to propertyNames"
                )
    return draft, schema


def _parts(resource: Any, resolver: Any) -> Iterator[Json]:
    """The schema and all those inside it. Raises Unresolvable for a reference that leads nowhere."""
    resolver = resolver.in_subresource(resource)
    if isinstance(resource.contents, dict):
        if "$ref" in resource.contents:
            resolver.lookup(resource.contents["$ref"])
        yield resource.contents
    for child in resource.subresources():
        yield from _parts(child, resolver)


def _pattern(validator: Any, pattern: str, instance: Any, schema: Json) -> _Errors:
    if isinstance(instance, str) and not search(pattern, instance):
        yield ValidationError(f"{instance!r} does not match {pattern!r}")


def _pattern_properties(validator: Any, patterns: Json, instance: Any, schema: Json) -> _Errors:
    for key in instance if isinstance(instance, dict) else ():
        for pattern, subschema in patterns.items():
            if search(pattern, key):
                yield from validator.descend(instance[key], subschema, path=key, schema_path=pattern)


def _additional_properties(validator: Any, allowed: Any, instance: Any, schema: Json) -> _Errors:
    if isinstance(instance, dict):
        patterns = schema.get("patternProperties", ())
        rest = {key: item for key, item in instance.items() if not any(search(each, key) for each in patterns)}
        stock = jsonschema.Draft202012Validator.VALIDATORS["additionalProperties"]
        yield from stock(validator, allowed, rest, {"properties": schema.get("properties", {})})


def _unique_items(validator: Any, unique: bool, instance: Any, schema: Json) -> _Errors:
    """The stock keyword compares every pair of objects."""
    if unique and isinstance(instance, list) and len(set(map(digest, whole_floats_as_ints(instance)))) < len(instance):
        yield ValidationError("the items are not unique")


def _unevaluated(
    name: str, kind: type[Sized], stock: Any, validator: Any, rest: Any, instance: Any, schema: Json
) -> Any:
    """The stock keywords take quadratic time in one step, which nothing can interrupt."""
    if isinstance(instance, kind) and len(instance) > MOST_UNEVALUATED:
        raise Unavailable(
            f"`{name}` can check up to {MOST_UNEVALUATED:,} entries, and the output has {len(instance):,}. "
            "Use `items` or `additionalProperties`."
        )
    return stock(validator, rest, instance, schema)


_BOUNDED_KEYWORDS = {
    "pattern": _pattern,
    "patternProperties": _pattern_properties,
    "additionalProperties": _additional_properties,
    "uniqueItems": _unique_items,
}
