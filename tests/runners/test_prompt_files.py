from pathlib import Path

from tests.client.commandline import bakeoff, chatting, enter, save
from tests.stub_model import StubModel


def test_a_prompt_file_that_is_edited_during_a_run_is_not_read_again(tmp_path, monkeypatch):
    def edit(request):
        (tmp_path / "p.txt").write_text("edited {{ word }}")
        return request.prompt

    enter(tmp_path, monkeypatch)
    Path("p.txt").write_text("{{ word }}")
    with StubModel(edit) as stub:
        chat = {"model": "openai/stub", "baseUrl": stub.url, "promptFile": "p.txt"}
        variant = {"name": "v", "chat": chat, "matrix": {"chat.temperature": [0, 1]}}
        save(chatting(stub, variants=[variant], limits={"concurrency": 1}))
        bakeoff("run", "e.yaml")
    assert (stub.calls, [each.prompt for each in stub.requests if "edited" in each.prompt]) == (18, [])
