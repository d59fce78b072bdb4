import base64
import subprocess
from pathlib import Path

import pytest

from tests.client.commandline import bakeoff, chatting, enter, recorded, resource, save
from tests.stub_model import Raw, StubModel

SECRET = "hunter2hunter2"


@pytest.fixture
def stub(tmp_path, monkeypatch):
    enter(tmp_path, monkeypatch)
    with StubModel() as stub:
        yield stub


def left_behind():
    return b"".join(path.read_bytes() for path in Path(".bakeoff").rglob("*") if path.is_file()).decode("latin-1")


def variant(stub, **kind):
    chat = {"model": "openai/stub", "baseUrl": stub.url, "prompt": "{{ word }}"}
    return chatting(stub, variants=[{"name": "v"} | kind | ({"chat": chat | kind["chat"]} if "chat" in kind else {})])


def team_with(url):
    return {"task": "{{ word }}", "agents": [{"name": "a", "model": "openai/m", "tools": [{"mcp": {"url": url}}]}]}


WRITTEN_OUT = {
    "password": lambda at: {"chat": {"baseUrl": at.replace("//", f"//me:{SECRET}@")}},
    "user": lambda at: {"chat": {"baseUrl": at.replace("//", f"//{SECRET}@")}},
    "query": lambda at: {"chat": {"baseUrl": f"{at}?api-version=1&api-key={SECRET}"}},
    "extra header": lambda at: {"chat": {"extra": {"extra_headers": {"Helicone-Auth": f"Bearer {SECRET}xx"}}}},
    "extra": lambda at: {"chat": {"extra": {"aws_secret_access_key": SECRET}}},
    "matrix": lambda at: {"chat": {}, "matrix": {"chat.baseUrl": [at, f"{at}?key={SECRET}"]}},
    "http query": lambda at: {"http": {"url": f"{at}?q={{{{ word }}}}&access_token={SECRET}"}},
    "http header": lambda at: {"http": {"url": at, "headers": {"Authorization": f"Basic {SECRET}"}}},
    "http body": lambda at: {"http": {"url": at, "body": {"api_key": SECRET}}},
    "mcp": lambda at: {"team": team_with(f"{at}?apiKey={SECRET}")},
    "config": lambda at: {"python": {"function": "json:dumps", "config": {"db": f"postgres://me:{SECRET}@db/x"}}},
    "env": lambda at: {"chat": {}, "runner": {"env": [{"name": "OPENAI_API_KEY", "value": SECRET}]}},
}


@pytest.mark.parametrize("kind", WRITTEN_OUT.values(), ids=WRITTEN_OUT)
def test_a_secret_in_a_manifest_is_refused_unquoted(stub, kind):
    save(variant(stub, **kind(stub.url)))
    said = bakeoff("run", "e.yaml", status=2).output
    assert "would be stored" in said
    assert SECRET not in said + left_behind()
    assert not stub.calls


def test_a_secret_is_refused_in_a_judge_and_through_an_override(stub):
    judge = {"model": "openai/j", "baseUrl": f"{stub.url}?token={SECRET}", "questions": [{"name": "q", "ask": "?"}]}
    save(resource("Judge", "j", judge), path="j.yaml")
    save(chatting(stub))
    for arguments in (["j.yaml"], ["e.yaml", "--set", f"variants.echo.chat.baseUrl={judge['baseUrl']}"]):
        assert "${MY_SECRET}" in bakeoff("validate", *arguments, status=2).stderr


def test_what_only_resembles_a_secret_is_accepted(stub):
    extra = {"prompt_cache_key": "prompt-2026-01", "eos_token": "</s>", "extra_headers": {"X-Title": "bakeoff"}}
    http = {"url": stub.url + "?key={{ word }}&code=fr&api-version=2024-10-21", "body": {"password": "{{ word }}"}}
    for kind in ({"chat": {"extra": extra}}, {"http": http}):
        save(variant(stub, **kind))
        bakeoff("validate", "e.yaml")


def test_a_variable_carries_a_secret_to_the_server_and_nowhere_else(stub, monkeypatch):
    monkeypatch.setenv("PW", f"{SECRET}/+")
    url = stub.url.replace("//", "//me:${PW}@") + "?api-key=${PW}"
    save(variant(stub, chat={"baseUrl": url, "extra": {"extra_headers": {"X-Api-Key": "${PW}"}}}))
    said = bakeoff("run", "e.yaml").output
    request = stub.requests[0]
    assert request.query["api-key"] == request.headers["X-Api-Key"] == f"{SECRET}/+"
    assert base64.b64decode(request.headers["Authorization"].split()[1]).decode() == f"me:{SECRET}/+"
    assert SECRET not in said + left_behind()
    assert "${PW}" in Path(".bakeoff/results/chat/best.yaml").read_text()


@pytest.mark.parametrize("query", [f"X-Amz-Signature={SECRET}", "${SIGNED}"])
def test_a_signed_dataset_is_read_and_its_signature_is_not_kept(stub, monkeypatch, query):
    monkeypatch.setenv("SIGNED", f"X-Amz-Signature={SECRET}")
    stub.reply = Raw("gold,old,new\na,a,b\nb,b,b\n")
    save(recorded(dataset={"url": f"{stub.origin}/cases.csv?{query}", "expected": "gold"}))
    said = bakeoff("run", "e.yaml").output
    assert stub.requests[-1].query == {"X-Amz-Signature": SECRET}
    assert SECRET not in said + left_behind()


@pytest.mark.parametrize("location", ["", "elsewhere", "postgres"])
def test_git_stages_nothing_that_a_run_wrote(stub, monkeypatch, request, location):
    monkeypatch.setenv(
        "BAKEOFF_STORE", request.getfixturevalue("new_postgres")() if location == "postgres" else location
    )
    save(recorded())
    bakeoff("run", "e.yaml")
    subprocess.run(["git", "init", "-q"], check=True)
    assert subprocess.check_output(["git", "add", "-A", "--dry-run"], text=True) == "add 'e.yaml'\n"
