from pathlib import Path

import jsonschema

from bakeoff_core import crds
from bakeoff_core.crds.rules import RULES
from bakeoff_core.spec.manifests import KINDS
from bakeoff_core.spec.paths import set_paths
from tests.core.test_manifests import BODY


def test_the_files_match_the_models():
    folder = Path(__file__).parents[2] / "crds"
    stale = [name for name, text in crds.files().items() if (folder / name).read_text() != text]
    assert not stale, "run python -m bakeoff_core.crds"


def test_only_the_status_has_a_default():
    for kind in ("Experiment", "Judge"):
        schema = crds.definition(kind)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
        assert schema["properties"]["status"].pop("default") == {"observedGeneration": -1}
        assert "'default':" not in repr(schema)


def test_every_rule_belongs_to_a_model():
    assert set(RULES) <= {name for model in KINDS.values() for name in model.model_json_schema()["$defs"]}


def test_the_schema_for_editors():
    validator = jsonschema.Draft7Validator(crds.json_schema())
    validator.check_schema(validator.schema)
    assert validator.is_valid(set_paths(BODY, {"spec.limits.caseTimeout": "1m30s"}))
    assert not validator.is_valid(set_paths(BODY, {"spec.limits.caseTimeout": "soon"}))
    assert not validator.is_valid(set_paths(BODY, {"spec.variants.short.chat.modle": "m"}))
