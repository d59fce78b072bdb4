import itertools
import json
import re
import subprocess

import pytest

from bakeoff_operator import metrics
from tests.prometheus import FILES, dashboards, program, queries


# The SDK prefers a schema that only the newest Grafana reads.
@pytest.mark.filterwarnings("ignore:Prefer using dashboardv2")
def test_the_chart_holds_what_the_code_gives():
    from dashboards import boards

    shipped = {path.name: path.read_text() for path in boards.FOLDER.iterdir()}
    assert shipped == boards.files(), "Run `make generate`."


def test_prometheus_reads_every_query(tmp_path):
    rules = [{"record": f"panel{n}", "expr": query} for n, query in enumerate(queries().values())]
    (tmp_path / "rules.json").write_text(json.dumps({"groups": [{"name": "panels", "rules": rules}]}))
    done = subprocess.run(
        [program("promtool"), "check", "rules", tmp_path / "rules.json"], capture_output=True, text=True
    )
    assert f"SUCCESS: {len(rules)} rules" in done.stdout, done.stderr


def test_panels_and_alerts_name_only_series_that_the_operator_has():
    text = " ".join([*queries().values(), (FILES / "alerts.yaml").read_text()])
    named = set(re.findall(r"\b(bakeoff_(?!gateway)\w+?)(?:_total|_bucket)?\b", text))
    assert "bakeoff_model_latency_seconds" in named
    assert named <= {family.name for family in metrics.ScrapeCollector(list).collect()}


def test_no_panel_covers_another():
    for board in dashboards():
        places = [panel["gridPos"] for panel in board["panels"]]
        spans = [(range(at["x"], at["x"] + at["w"]), range(at["y"], at["y"] + at["h"])) for at in places]
        cells = [cell for span in spans for cell in itertools.product(*span)]
        assert len(cells) == len(set(cells))
        assert max(x for x, _ in cells) == 23


def test_grafana_does_not_convert_a_scatter_panel_to_one_series():
    scatters = [panel for board in dashboards() for panel in board["panels"] if panel["type"] == "xychart"]
    assert {(panel["pluginVersion"], panel["options"]["mapping"]) for panel in scatters} == {("11.1.0", "auto")}
