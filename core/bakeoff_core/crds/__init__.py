"""The CustomResourceDefinitions, and a JSON Schema for editors, made from the models."""

from bakeoff_core import kubeyaml
from bakeoff_core.crds.schema import editor_schema, structural
from bakeoff_core.spec.base import GROUP, VERSION, Json
from bakeoff_core.spec.manifests import KINDS

_READY = '.status.conditions[?(@.type=="Ready")]'
_COLUMNS = {
    "Experiment": [
        ("Phase", "string", ".status.phase"),
        ("Reason", "string", f"{_READY}.reason"),
        ("Progress", "string", ".status.progress"),
        ("Best", "string", ".status.best"),
        ("Score", "number", ".status.score"),
        ("Verdict", "string", ".status.verdict"),
        ("Spend", "number", ".status.spent.usd"),
    ],
    "Trial": [
        ("Experiment", "string", ".spec.experiment"),
        ("Variant", "string", ".spec.variant"),
        ("Phase", "string", ".status.phase"),
        ("Cases", "integer", ".status.cases"),
        ("Score", "number", ".status.score"),
    ],
    "Judge": [
        ("Model", "string", ".spec.model"),
        ("Ready", "string", f"{_READY}.status"),
        ("Reason", "string", f"{_READY}.reason"),
    ],
    "SpendQuota": [
        ("USD", "number", ".spec.usd"),
        ("Used USD", "number", ".status.used.usd"),
        ("Calls", "integer", ".spec.calls"),
        ("Used calls", "integer", ".status.used.calls"),
        ("Exhausted", "string", '.status.conditions[?(@.type=="Exhausted")].status'),
        ("Resets", "string", ".status.resetsAt"),
    ],
    "ClusterModel": [
        ("Model", "string", ".spec.model"),
        ("Concurrency", "integer", ".spec.limits.concurrency"),
        ("Per minute", "number", ".spec.limits.requestsPerMinute"),
    ],
}
_AGE = ("Age", "date", ".metadata.creationTimestamp")
_SHORT_NAMES = {
    "Experiment": "bexp",
    "Trial": "btrial",
    "Judge": "bjudge",
    "SpendQuota": "bquota",
    "ClusterModel": "bmodel",
}


def definition(kind: str) -> Json:
    schema = structural(editor_schema(KINDS[kind]))
    schema["properties"] |= {"apiVersion": {"type": "string"}, "kind": {"type": "string"}}
    schema["properties"]["metadata"] = {"type": "object"}
    # Flux takes a resource with no status for a healthy one.
    status = schema["properties"].get("status")
    if status and "observedGeneration" in status["properties"]:
        status["default"] = {"observedGeneration": -1}
    plural = f"{kind.lower()}s"
    names = {"kind": kind, "listKind": f"{kind}List", "plural": plural, "singular": kind.lower()}
    # A team may `kubectl delete bakeoff --all`, so that leaves out what is the platform's.
    categories = [] if kind in ("SpendQuota", "ClusterModel") else ["bakeoff"]
    version = {
        "name": VERSION,
        "served": True,
        "storage": True,
        **({"subresources": {"status": {}}} if status else {}),
        "additionalPrinterColumns": [
            {"name": name, "type": type_, "jsonPath": path} for name, type_, path in (*_COLUMNS[kind], _AGE)
        ],
        "schema": {"openAPIV3Schema": schema},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{GROUP}"},
        "spec": {
            "group": GROUP,
            "scope": "Cluster" if kind == "ClusterModel" else "Namespaced",
            "names": names | {"shortNames": [_SHORT_NAMES[kind]], "categories": categories},
            "versions": [version],
        },
    }


def files() -> dict[str, str]:
    """The content of crds/, by file name."""
    header = "# Made by `python -m bakeoff_core.crds` from core/bakeoff_core/resources.\n"
    return {f"{kind.lower()}s.yaml": header + kubeyaml.dump(definition(kind)) for kind in KINDS}


def json_schema() -> Json:
    """For an editor: any of bakeoff's kinds. Other kinds may share the file."""
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "bakeoff",
        "type": "object",
        "required": ["apiVersion", "kind"],
        "allOf": [
            {"if": {"required": ["kind"], "properties": {"kind": {"const": kind}}}, "then": editor_schema(model)}
            for kind, model in KINDS.items()
        ],
    }
