"""Which JSON schemas OpenAI accepts with `strict`."""

from typing import Any

from bakeoff_core.spec.base import Json

_NEVER_STRICT = frozenset(("oneOf", "allOf", "not", "if", "dependentRequired", "dependentSchemas"))


def can_be_strict(schema: Json) -> bool:
    try:
        return schema.get("type") == "object" and _can_be_strict(schema)
    except (TypeError, AttributeError):  # It is malformed, and the server will say how.
        return False


def _can_be_strict(schema: Any) -> bool:
    """OpenAI rejects `strict` with some keywords, or unless each object requires all its properties and no others."""
    if isinstance(schema, list):
        return all(map(_can_be_strict, schema))
    if not isinstance(schema, dict):
        return True
    if not _NEVER_STRICT.isdisjoint(schema) or ("$ref" in schema and len(schema) > 1):
        return False
    if "object" in str(schema.get("type")) or "properties" in schema:
        required, properties = schema.get("required", ()), schema.get("properties", {})
        if schema.get("additionalProperties") is not False or set(required) != set(properties):
            return False
    named = (each for keyword in ("properties", "$defs", "definitions") for each in schema.get(keyword, {}).values())
    return all(map(_can_be_strict, (*named, schema.get("items"), schema.get("anyOf"))))
