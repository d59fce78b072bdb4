"""JSON Schema validation that fetches nothing, with a time limit where an output could make it run on."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import jsonschema
import referencing
import referencing.exceptions
import referencing.jsonschema
from jsonschema import ValidationError

from bakeoff_core.digests import digest, whole_floats_as_ints
from bakeoff_core.resources.base import Json
from bakeoff_runners.metrics.patterns import search

SECONDS = 2.0
_Errors = Iterator[ValidationError]


def fault_finder(schema: Json) -> Callable[[Any], str | None]:
    """A function that names a value's first departure from the schema. Raises ValueError for a bad schema."""
    draft = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
    try:
        draft.check_schema(schema)
        resource = referencing.Resource.from_contents(schema, referencing.jsonschema.DRAFT202012)
        _resolve_references(resource, referencing.Registry().resolver_with_root(resource))
    except jsonschema.SchemaError as error:
        raise ValueError(f"not a JSON Schema: at {error.json_path}, {error.message}") from None
    except referencing.exceptions.Unresolvable as error:
        raise ValueError(f"the $ref {error.ref!r} is not in this schema; put what it names under $defs") from None
    deadline = 0.0

    def follow(*arguments: Any) -> Any:
        """A recursive schema with alternatives can take twice as long for each level of an output's nesting."""
        if time.thread_time() > deadline:
            raise TimeoutError(f"the schema took over {SECONDS} s on this output")
        return draft.VALIDATORS["$ref"](*arguments)

    keywords = {"$ref": follow, **_BOUNDED_KEYWORDS}
    bounded = jsonschema.validators.extend(draft, keywords)  # type: ignore[no-untyped-call]
    # With $schema left in, a reference to the root would go back to the stock keywords.
    validator = bounded({key: schema[key] for key in schema if key != "$schema"}, registry=referencing.Registry())

    def first_fault(value: Any) -> str | None:
        nonlocal deadline
        deadline = time.thread_time() + SECONDS
        error = next(validator.iter_errors(value), None)
        return error and f"at {error.json_path[:100]}, {error.message[-200:]}"

    return first_fault


def _resolve_references(resource: Any, resolver: Any) -> None:
    resolver = resolver.in_subresource(resource)
    if isinstance(resource.contents, dict) and "$ref" in resource.contents:
        resolver.lookup(resource.contents["$ref"])
    for child in resource.subresources():
        _resolve_references(child, resolver)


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


_BOUNDED_KEYWORDS = {
    "pattern": _pattern,
    "patternProperties": _pattern_properties,
    "additionalProperties": _additional_properties,
    "uniqueItems": _unique_items,
}
