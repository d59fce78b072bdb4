# ruff: noqa: F401, F811 - Fixtures are imported.
import json
from pathlib import Path

from tests.client.authoring import here, write
from tests.client.commandline import bakeoff, printed_json


def test_it_runs_at_once_and_names_its_schema():
    bakeoff("init", "demo")
    assert printed_json("run", "demo/experiment.yaml")["best"] == "prefixes"
    named = Path("demo/experiment.yaml").read_text().splitlines()[0].partition("$schema=")[2]
    assert json.loads(Path("demo", named).read_text()) == json.loads(bakeoff("schema").stdout)


def test_one_file_in_the_way_stops_them_all(here):
    write("cases.csv", "mine")
    assert "cases.csv exists" in bakeoff("init", status=2).stderr
    assert {path.name: path.read_text() for path in here.iterdir()} == {"cases.csv": "mine"}
    bakeoff("init", "--force")
    bakeoff("validate", "experiment.yaml")
