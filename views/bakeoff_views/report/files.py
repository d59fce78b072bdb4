"""The files that a run leaves: in a folder on a laptop, and in a ConfigMap in a cluster."""

from bakeoff_core import kubeyaml
from bakeoff_core.spec import Scorecard
from bakeoff_core.spec.reasons import Phase
from bakeoff_views.report import markdown


def result_files(card: Scorecard) -> dict[str, str]:
    files = {"results.md": markdown.render(card), "results.json": card.model_dump_json()}
    if card.best_variant and card.phase == Phase.SUCCEEDED:
        files["best.yaml"] = kubeyaml.dump(card.best_variant)
    return files
