"""Writes two Experiments for hack/model: its four prompts on 100 sentences, and a search from the poorest of them.

usage: python -m benchmarks.real_model SENTENCES.jsonl MODEL_URL FOLDER

Then `bakeoff run` either file, or `kubectl apply` it.
"""

import json
import sys
from pathlib import Path

from bakeoff_core import kubeyaml
from tests.e2e.cluster import manifest
from tests.e2e.test_experiments import sentiment_spec


def main(sentences, url, folder):
    with Path(sentences).open() as lines:
        rows = [row for row in map(json.loads, lines) if row["source"] == "yelp"]
    by_label = [[row for row in rows if row["label"] == label] for label in ("positive", "negative")]
    cases = [{"text": row["text"], "label": row["label"]} for pair in zip(*by_label, strict=True) for row in pair]
    model = {"model": "openai/smollm2", "baseUrl": url, "temperature": 0}
    ranking, search = sentiment_spec(model, cases[:100]), sentiment_spec(model, cases[100:220])
    chats = [variant["chat"] for variant in search["variants"]]
    space = {
        "chat.prompt": {"values": [chat["prompt"] for chat in chats]},
        "chat.system": {"values": [None, chats[-1]["system"]]},
        "chat.maxTokens": {"values": [3, 12]},
    }
    search |= {"variants": search["variants"][:1], "search": {"trials": 10, "space": space}}
    for name, spec in (("ranking", ranking), ("search", search)):
        Path(folder, f"{name}.yaml").write_text(kubeyaml.dump(manifest("Experiment", name, spec=spec)))


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 4 else sys.exit(__doc__)
