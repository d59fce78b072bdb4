"""The page of a real run, in Chromium with no network."""

import base64
import io
import json
import os
import random
import shutil

import pytest
from PIL import Image

from tests.client.commandline import bakeoff, enter, resource, save
from tests.client.test_page import rendered
from tests.simulation import MISSING, Simulation, spec_of
from tests.stub_model import Fault, StubModel

HOSTILE = "</script><script>window.ran=1</script><img src=x onerror='window.ran=1'><!-- =1+1 \x1b[31m"
AS_TEXT = HOSTILE.replace("\x1b", "\\x1b")
TAG = "<b>b</b>"  # Short enough for a Trial's name, and one that plotly would obey.


def reply(request):
    """It gets 3 of the 12 cases right as written, and all but the last with a system prompt."""
    if request.body["model"] == "judge":
        return json.dumps({"reason": HOSTILE, "verdict": "yes" if "APPLE" in request.text else "no"})
    number = int(request.prompt.split()[-1])
    if request.messages[0]["role"] != "system":
        return "APPLE" if number < 3 else HOSTILE
    return "APPLE" if number < 11 else Fault(400, HOSTILE, "context_length_exceeded")


def experiment(stub):
    picture = io.BytesIO()
    Image.new("RGB", (7, 5), "red").save(picture, "PNG")
    photo = f"data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}"
    cases = [
        {"id": f"c{n}", "n": n, "later": [f"again {n}"], "kind": TAG if n % 2 else "even", "photo": photo}
        for n in range(12)
    ]
    server = {"baseUrl": stub.url, "price": {"inputPerMillion": 1, "outputPerMillion": 1}}
    chat = {"model": "openai/stub", "prompt": "{{ n }}", **server}
    spec = {
        "description": HOSTILE,
        "dataset": {"cases": cases, "id": "id", "slices": ["kind"], "images": ["photo"], "turns": "later"},
        "variants": [{"name": "v", "chat": chat}],
        "metrics": [{"name": "good", "judge": {"name": "examiner"}}],
        "search": {"algorithm": "grid", "space": {"chat.system": {"values": [TAG]}}, "holdout": 0},
        "race": {"enabled": False},
        "gate": {"rules": [{"metric": "good", "atLeast": 0.2}]},
    }
    judge = {"model": "openai/judge", "questions": [{"name": "good", "ask": "Is it a fruit?"}], **server}
    return resource("Experiment", "fruit", spec), resource("Judge", "examiner", judge)


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    """The tab, and whatever it complained of or asked the network for."""
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    folder = tmp_path_factory.mktemp("page")
    with pytest.MonkeyPatch.context() as monkeypatch, StubModel(reply) as stub:
        enter(folder, monkeypatch)
        save(*experiment(stub))
        bakeoff("run", "e.yaml")
        bakeoff("show", "--to", "report.html")
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=chromium).new_page(offline=True, color_scheme="light")
        tab.set_default_timeout(60_000)  # Only a busy machine needs so long.
        troubles = []
        tab.on("console", lambda message: troubles.append(message.text))
        tab.on("pageerror", troubles.append)
        tab.on("request", lambda request: request.is_navigation_request() or troubles.append(request.url))
        tab.goto((folder / "report.html").as_uri())
        yield tab, troubles


@pytest.fixture
def tab(opened):
    tab, troubles = opened
    yield tab
    tab.evaluate("filters.reset(); filters.dispatchEvent(new Event('input'))")
    found = troubles.copy()
    troubles.clear()
    assert found == []


def case_ids(tab):
    return [title.removeprefix("Case ") for title in tab.locator(".line h3").all_text_contents()]


def test_every_part_is_drawn(tab):
    assert tab.text_content(".lead").startswith("Gate: Passed for v[")
    assert tab.locator("#leaderboard .figure b").all_text_contents() == ["0.917", "+0.667", "0.250"]
    assert tab.locator("#gate .interval.good").count() == 1
    assert tab.locator("#slices tbody tr").count() == 2
    assert "has not been checked against labels" in tab.text_content("#judges")
    assert [tab.locator(f"#{name} .scatterlayer .point").count() for name in ("search", "cost")] == [2, 2]
    assert tab.locator(".line img").first.evaluate("image => image.decode().then(() => image.naturalWidth)") == 7


def test_hostile_text_stays_text(tab):
    assert tab.text_content(".question") == AS_TEXT
    first = tab.locator(".cell").first
    assert first.locator("> .text").text_content() == AS_TEXT
    assert AS_TEXT in first.locator(".reasons").text_content()
    assert AS_TEXT in first.locator("details .text").text_content()
    assert TAG in tab.locator("#slices tbody th b").all_text_contents()
    assert any(TAG in label for label in tab.locator("#cost .textpoint text").all_text_contents())
    assert tab.evaluate("[window.ran, document.querySelector('img[src=x], main script')]") == [None, None]


def test_the_policy_refuses_other_scripts(opened):
    tab, troubles = opened
    refused = tab.evaluate("""new Promise((resolve) => {
        addEventListener("securitypolicyviolation", (event) => resolve(event.effectiveDirective));
        document.head.append(Object.assign(document.createElement("script"), {text: "window.injected = 1"}));
        if (window.injected) resolve("nothing");
    })""")
    assert refused == "script-src-elem"
    assert "default-src 'none'; img-src data:;" in tab.get_attribute("meta[http-equiv]", "content")
    troubles.clear()


def test_cases_are_ordered_filtered_and_searched_by_keyboard(tab):
    assert set(case_ids(tab)[:8]) == {f"c{n}" for n in range(3, 11)}
    tab.focus("#more")
    tab.keyboard.press("Enter")
    assert len(case_ids(tab)) == 12
    assert tab.evaluate("document.activeElement.className") == "line"
    tab.keyboard.press("/")
    tab.keyboard.insert_text("apple C1")
    assert sorted(case_ids(tab)) == ["c1", "c10"]
    tab.fill("[name=words]", "")
    tab.keyboard.press("Tab")
    counts = []
    for _ in range(5):
        tab.keyboard.press("ArrowDown")
        counts.append(tab.text_content("#count").split()[-1])
    assert counts == ["8", "8", "matches.", "9", "1"]  # Differ, better, worse, short of full marks, errors.
    tab.select_option("[name=only]", "all")
    tab.select_option("[name=order]", "worst")
    assert case_ids(tab)[0] == "c11"


def test_the_theme_and_the_axis_change_the_charts(tab):
    def colours():
        return tab.evaluate("""[getComputedStyle(document.body).backgroundColor,
            document.querySelector("#cost .xtitle").style.fill]""")

    light = colours()
    tab.press("#theme", "Enter")
    assert all(before != after for before, after in zip(light, colours(), strict=True))
    tab.press("#cost input:checked", "ArrowRight")
    assert tab.text_content("#cost .xtitle") == "Tokens per case"


def test_it_fits_a_phone(tab):
    tab.set_viewport_size({"width": 360, "height": 700})
    tab.wait_for_selector("#cost .main-svg[width^='3']", state="attached")
    assert tab.evaluate("document.documentElement.scrollWidth") == 360


SEARCH = {"algorithm": "grid", "space": {"python.config.skill": {"values": [0.3, 0.9]}}, "holdout": 0.3}


@pytest.mark.parametrize(
    "spec",
    [
        spec_of("old", "mid", "new"),
        spec_of("old", "new", repeats=3),
        spec_of("old", search=SEARCH, race={"enabled": False}),
    ],
    ids=["three Trials", "repeats", "holdout"],
)
def test_better_and_worse_cases_are_those_that_the_leaderboard_counts(tab, store, spec):
    def answer(variant, row, repeat):
        skill = variant["python"].get("config", {}).get("skill", 0.5)
        draw = random.Random(f"{variant['name']} {skill} {row} {repeat}").random()
        return MISSING if row % 20 == repeat == 1 else draw < skill

    Simulation(store).run(spec, 100, answer)
    page = tab.context.browser.new_page(offline=True)
    page.set_content(rendered(store)[0])
    on_leaderboard = [
        [int(count) for count in cell.split("/")]
        for cell in page.locator("#leaderboard [data-label='fixed/broke']").all_text_contents()
    ]

    def counts(title):
        for option in page.locator("[name=only] option", has_text=title).all():
            page.select_option("[name=only]", option.get_attribute("value"))
            yield int(page.text_content("#count").split()[-1])

    assert on_leaderboard
    assert list(map(list, zip(counts("Better than"), counts("Worse than"), strict=True))) == on_leaderboard
