"""Which JSON schemas OpenAI and Anthropic can enforce."""

from typing import Any

from bakeoff_core.spec.base import Json

_NEVER_STRICT = frozenset(("oneOf", "allOf", "not", "if", "dependentRequired", "dependentSchemas"))
_ANTHROPIC_REFUSES = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength"),
    *("minItems", "maxItems", "uniqueItems", "minProperties", "maxProperties"),
)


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


def for_anthropic(schema: Any) -> Any:
    """Anthropic refuses bounds, so the model is told them in words. It also wants each object closed."""
    if isinstance(schema, list):
        return [for_anthropic(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    kept: Json = {}
    bounds = []
    for keyword, value in schema.items():
        if keyword in _ANTHROPIC_REFUSES:
            bounds.append(f"{keyword}: {value}.")
        elif keyword in ("properties", "$defs", "definitions") and isinstance(value, dict):
            kept[keyword] = {name: for_anthropic(each) for name, each in value.items()}
        elif keyword in ("items", "anyOf", "allOf", "oneOf"):
            kept["anyOf" if keyword == "oneOf" else keyword] = for_anthropic(value)
        else:
            kept[keyword] = value
    if bounds:
        kept["description"] = " ".join([str(kept.get("description", "")), *bounds]).strip()
    if "object" in str(kept.get("type")):
        kept.setdefault("additionalProperties", False)
    return kept
