# ruff: noqa: F401 - Fixtures are imported.
from bakeoff_core.spec import metrics
from tests.client.authoring import here
from tests.client.commandline import bakeoff, printed_json


def test_every_check_and_setting_is_listed_as_it_is_written():
    listed = {check["name"]: [each["name"] for each in check["settings"]] for check in printed_json("metrics")}
    assert len(listed) == len(metrics.CHECKS)
    assert listed["toolCalls"] == ["required", "forbidden", "atMost", "expected", "order", "ignore"]
    assert listed["json"] == ["schema"]
    assert "Default: 0" in bakeoff("metrics", "number").stdout


def test_a_misspelt_check():
    assert "Did you mean 'contains'?" in bakeoff("metrics", "contain", status=2).stderr
