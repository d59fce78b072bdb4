"""From pydantic's JSON Schema to the structural schema of a CRD."""

import json
from typing import Any

from pydantic import BaseModel, TypeAdapter

from bakeoff_core.crds.rules import RULES
from bakeoff_core.spec.base import SPAN, Duration, Json

_FREE_FORM = {"x-kubernetes-preserve-unknown-fields": True}
_DROPPED = ("title", "default", "uniqueItems", "prefixItems", "propertyNames", "additionalProperties")
_ANY_DURATION = TypeAdapter(Duration).json_schema()["anyOf"]
_DURATION = [
    {"type": "number", "exclusiveMinimum": 0},
    {"type": "string", "pattern": f"^({SPAN})+$", "allOf": [{"pattern": "[1-9]"}]},
]


def editor_schema(model: type[BaseModel]) -> Json:
    schema = model.model_json_schema()
    definitions = schema.pop("$defs")
    return _inlined(schema, definitions)


def _children(node: Json, convert: Any) -> Json:
    """The schemas directly inside this one, converted."""
    children = {key: convert(node[key]) for key in ("items", "additionalProperties") if isinstance(node.get(key), dict)}
    if "properties" in node:
        children["properties"] = {name: convert(child) for name, child in node["properties"].items()}
    if "anyOf" in node:
        children["anyOf"] = [convert(child) for child in node["anyOf"]]
    return children


def _inlined(node: Json, definitions: Json) -> Json:
    """Without references, and without null as an alternative. Only a model keeps its title."""
    node = {key: value for key, value in node.items() if key != "title"}
    if reference := node.pop("$ref", None):
        name = reference.rpartition("/")[2]
        return _inlined(definitions[name] | node, definitions) | {"title": name}
    if alternatives := [each for each in node.pop("anyOf", ()) if each != {"type": "null"}]:
        if len(alternatives) == 1:
            return _inlined(alternatives[0] | node, definitions)
        node["anyOf"] = _DURATION if alternatives == _ANY_DURATION else alternatives
    return node | _children(node, lambda child: _inlined(child, definitions))


def structural(node: Json) -> Json:
    result = {key: value for key, value in node.items() if key not in _DROPPED} | _children(node, structural)
    # A default that the server filled in would hide the one under `defaults`, so it is only described.
    if node.get("default") not in (None, "", [], {}):
        result["description"] = f"{node.get('description', '')} Default: {json.dumps(node['default'])}.".strip()
    if "const" in result:
        result["enum"] = [result.pop("const")]
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if exclusive in result:
            result |= {bound: result[exclusive], exclusive: True}
    if alternatives := result.pop("anyOf", None):
        # A structural node has one type or none, and each constraint applies only to values of its own type.
        result |= {key: value for each in alternatives for key, value in each.items() if key != "type"}
        if all(each.get("type") != "boolean" for each in alternatives):
            result["not"] = {"enum": [True, False]}
    if "type" not in result or node.get("additionalProperties") is True:
        result |= _FREE_FORM
    if rules := RULES.get(node.get("title", "")):
        result["x-kubernetes-validations"] = [{"rule": rule, "message": message} for rule, message in rules]
    return result
