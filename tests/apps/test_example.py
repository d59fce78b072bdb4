"""examples/existing-app runs, and prints what its guide shows."""

import json
import re
import shutil

from tests.client.commandline import enter
from tests.stub_model import StubModel, tool_call
from tests.test_docs import ROOT, assert_prints, blocks


def order_desk(request):
    """The cheaper model guesses a carrier without looking."""
    question = request.messages[1]["content"]
    wanted = next((word for word in ("status", "carrier") if word in question), "item")
    if request.messages[-1]["role"] == "tool":
        return f"The {wanted} is: {json.loads(request.prompt)[wanted]}."
    if request.body["model"] == "gpt-5.4-mini" and wanted == "carrier":
        return "It is probably with Northpost."
    return tool_call("look_up", order=re.search(r"\d+", question)[0])


def test_the_guide_shows_what_is_printed(tmp_path, monkeypatch):
    enter(tmp_path, monkeypatch)
    shutil.copytree(ROOT / "examples/existing-app", "examples/existing-app")
    with StubModel(order_desk) as model:
        monkeypatch.setenv("OPENAI_BASE_URL", model.url)
        monkeypatch.setenv("OPENAI_API_KEY", "test")
        for block in blocks("your-app.md", "text"):
            command, shown = block.removeprefix("$ bakeoff ").split("\n", 1)
            assert_prints(command, shown)
    assert model.calls == 88
