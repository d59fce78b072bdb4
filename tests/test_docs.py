"""The docs stay true: generated pages are current, links lead somewhere, and the examples print what is shown."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from bakeoff.cli import app
from hack import reference
from tests.client.commandline import bakeoff, enter
from tests.stub_model import StubModel

ROOT = Path(__file__).parent.parent
README = (ROOT / "README.md").read_text()
PAGES = [
    *ROOT.glob("*.md"),
    *(page for folder in ("docs", "examples", "hack") for page in (ROOT / folder).rglob("*.md")),
]


def test_the_reference_is_current():
    stale = [path.name for path, text in reference.pages().items() if path.read_text() != text]
    assert stale == [], "Run `make generate`."


def test_the_reference_explains_every_field():
    assert re.findall(r"^\| (`\w+`).*\|  \|$", reference.resources(), re.MULTILINE) == []


def headings(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in re.findall(r"^#+ (.*)", prose, re.M)}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in headings(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    pages = [page.relative_to(ROOT).as_posix() for page in (ROOT / "docs").rglob("*.md")]
    assert [page for page in pages if f"({page})" not in README] == []


@pytest.mark.parametrize("details", sorted((ROOT / "docs/details").glob("*.md")), ids=lambda page: page.name)
def test_a_guide_and_its_details_link_to_each_other(details):
    assert f"(details/{details.name}" in (ROOT / "docs" / details.name).read_text()
    assert f"(../{details.name}" in details.read_text()


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def assert_prints(command, shown):
    """The pages show a terminal of 110 columns, and leave lines out with three dots."""
    printed = CliRunner().invoke(app, command, env={"COLUMNS": "110"}, catch_exceptions=False).stdout
    for part in shown.split("...\n"):
        assert part in printed


def test_the_results_guide_shows_what_is_printed(tmp_path, monkeypatch):
    enter(tmp_path, monkeypatch)
    shutil.copytree(ROOT / "examples/quickstart", "examples/quickstart")
    run, cases, diff, _list_with_an_age = blocks("results.md", "text")
    for block in (run, cases, diff):
        command, shown = block.removeprefix("$ bakeoff ").split("\n", 1)
        assert_prints(command, shown.partition("Saved as")[0])


def test_the_metrics_guide_shows_what_is_printed(tmp_path, monkeypatch):
    enter(tmp_path, monkeypatch)
    Path("experiment.yaml").write_text(blocks("metrics.md", "yaml")[0])
    scorecard, failure = blocks("metrics.md", "text")
    assert_prints("run experiment.yaml", scorecard)
    assert_prints("cases --failing", failure)


def test_the_readmes_local_commands_run(tmp_path):
    (tmp_path / "readme.yaml").write_text(re.search(r"```yaml\n(.*?)```", README, re.DOTALL)[1])
    commands = [
        shlex.split(line, comments=True)[1:] for line in re.findall(r"^bakeoff (?!apply|tells).*", README, re.M)
    ]
    assert len(commands) == 3
    with StubModel("positive") as model:
        variables = {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "test", "OLLAMA_API_BASE": model.origin}
        for arguments in (["run", tmp_path / "readme.yaml"], *commands):
            environment = os.environ | variables | {"BAKEOFF_STORE": str(tmp_path)}
            done = subprocess.run(
                [sys.executable, "-m", "bakeoff", *arguments], cwd=ROOT, env=environment, capture_output=True, text=True
            )
            assert (done.returncode, "sentiment" in done.stdout) == (0, True), done.stderr


def test_the_first_experiments_commands_run(tmp_path, monkeypatch):
    enter(tmp_path, monkeypatch)
    Path("tickets.csv").write_text("ticket,team\n" + "".join(f"Ticket {n} is odd.,{'ab'[n % 2]}\n" for n in range(8)))
    commands = re.findall(r"^bakeoff (.*)", (ROOT / "docs/first-experiment.md").read_text(), re.MULTILINE)
    with StubModel("a") as model:
        monkeypatch.setenv("OLLAMA_API_BASE", model.origin)
        printed = [bakeoff(*shlex.split(command)).stdout for command in commands]
    assert "tickets@1 -> tickets@2" in printed[-1]
