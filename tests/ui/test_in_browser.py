"""The web app and the one-file report of real runs, in Chromium. What both must do is tested on both."""

import json
import os
import random
import re
import time
import urllib.error
import urllib.request

import pytest
from playwright.sync_api import expect

from bakeoff_core.store import Store, expiry, schema
from tests.client.commandline import bakeoff, enter
from tests.client.test_page import rendered
from tests.simulation import MISSING, Runner, Simulation, spec_of
from tests.ui import world
from tests.ui.browsing import accessibility_faults, case_ids, chromium, served, total, watched_tab


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ui")
    with pytest.MonkeyPatch.context() as monkeypatch:
        enter(folder, monkeypatch)
        world.fill()
        for name in ("support", "fruit", "shop", "fraud"):
            bakeoff("show", name, "--to", f"{name}.html")
        bakeoff("show", "support", "--variant", "new", "--to", "new.html")
    return folder


@pytest.fixture(scope="module")
def base(folder):
    with served(folder) as address:
        yield address


@pytest.fixture(scope="module")
def browser(folder):
    """After the runs, which cannot start while Playwright's event loop is running."""
    with chromium() as started:
        yield started


@pytest.fixture(scope="module")
def the_tab(browser):
    with watched_tab(browser) as opened:
        yield opened


@pytest.fixture
def tab(the_tab):
    the_tab.set_viewport_size({"width": 1280, "height": 800})
    yield the_tab
    the_tab.goto("about:blank")
    found, the_tab.troubles[:] = the_tab.troubles.copy(), []
    assert found == []


@pytest.fixture(params=["app", "file"])
def visit(request, tab, base, folder):
    """Opens a run, a view of its cases, or one case."""

    def go(name, view=None, case=None):
        if request.param == "app":
            tab.goto(f"{base}runs/{name}" + (f"/case?id={case}" if case else "" if view is None else f"/cases?{view}"))
        else:
            fragment = f"#cases?case={case}" if case else "" if view is None else f"#cases?{view}"
            tab.goto("about:blank")
            tab.goto((folder / f"{name}.html").as_uri() + fragment)

    return go


def follow(tab, link):
    """Waits until the cases are those that the link leads to."""
    with tab.expect_navigation():
        link.click()
    tab.evaluate("new Promise((done) => setTimeout(done))")


def output(tab, trial):
    return tab.locator(f".cell[data-trial={trial}]").first.locator(".text").first


def test_the_address_holds_the_search_the_filter_and_the_case(tab, visit):
    visit("support", "only=failing")
    tab.keyboard.press("/")
    tab.keyboard.insert_text('SORRY "order 12"')
    expect(tab.locator("#count")).to_have_text("1 to 1 of 1")
    for _ in range(2):
        assert case_ids(tab) == ["c12"]
        assert {"Sorry", "order 12"} <= set(tab.locator("mark").all_text_contents())
        assert tab.input_value("[name=words]") == 'SORRY "order 12"'
        assert "only=failing" in tab.url
        tab.reload()
    follow(tab, tab.locator(".line h3 a"))
    tab.reload()
    assert case_ids(tab) == ["c12"]


def test_pages_hold_every_case_once_and_turn_by_keyboard(tab, visit):
    visit("support", "")
    first = case_ids(tab)
    tab.keyboard.press("j")
    assert tab.evaluate("document.activeElement.querySelector('h3').textContent") == first[0]
    tab.keyboard.press("n")
    expect(tab.locator("#count")).to_contain_text("to 40 of 40")
    assert sorted(first + case_ids(tab)) == sorted(f"c{n}" for n in range(40))


def test_a_failed_rule_leads_to_its_cases_and_they_are_not_green(tab, visit):
    visit("support")
    assert tab.text_content(".lead") == "Gate: Failed for new."
    assert tab.locator("#leaderboard .tag.best").all_text_contents() in ([], ["first"])
    follow(tab, tab.locator("#gate a").first)
    assert sorted(case_ids(tab)) == [f"c{n}" for n in range(10, 20)]
    assert tab.locator(".cell.bad[data-trial=new]").count() == 10
    assert tab.locator("[data-trial=new] .value.good").count() == 0
    visit("support")
    follow(tab, tab.locator("#gate a").last)
    assert sorted(case_ids(tab)[:6]) == [f"c{n}" for n in range(34, 40)]
    assert tab.locator(".cell.bad[data-trial=new]", has_text="over the gate's limit of 2.00s").count() == 6


def test_a_slice_and_a_confusion_cell_lead_to_as_many_cases_as_they_count(tab, visit):
    visit("fruit")
    follow(tab, tab.locator("#slices tr", has_text="(empty)").locator("a").first)
    assert sorted(case_ids(tab)) == sorted(f"c{n}" for n in range(0, 12, 2))
    visit("fraud")
    cell = tab.locator("[aria-label^='True class'] tr:has(td:first-child:text-is('fraud')) a").first
    counted = int(cell.text_content())
    follow(tab, cell)
    assert total(tab) == counted > 0


def test_every_link_of_a_run_leads_to_a_page(tab, base):
    for name in ("support", "fruit", "fraud"):
        tab.goto(f"{base}runs/{name}")
        links = set(tab.locator("main a").evaluate_all("links => links.map((link) => link.href)"))
        assert [link for link in links if not tab.request.get(link).ok] == []


def test_a_trajectory_has_every_step_with_time_and_cost(tab, visit):
    visit("shop", case="bell")
    together, alone = (tab.locator(f"[data-trial={name}] .timeline") for name in ("together", "alone"))
    speakers = together.locator("li.assistant > b").all_text_contents()
    assert [each.split()[0] for each in speakers] == ["clerk"] * 2 + ["buyer"] * 2 + ["checker"] * 2 + ["writer"]
    assert together.locator("li.tool .text").all_text_contents() == [world.TOOL_RESULT] * 3
    assert together.locator("li.assistant .call").count() == 7
    assert re.search(r"agent · [\d.]+m?s · \$0\.0+\d+", alone.locator("li.assistant .call").first.text_content())


def test_a_long_text_folds_and_unfolds_and_differences_are_marked(tab, visit):
    visit("support", case="c1")
    text = output(tab, "old")
    assert text.text_content() == world.LONG
    assert (tab.locator("del").all_text_contents(), tab.locator("ins").all_text_contents()) == (["ends"], ["stops"])
    assert text.evaluate("text => text.clientHeight < text.scrollHeight")
    tab.locator(".fold button").first.click()
    assert text.evaluate("text => text.clientHeight === text.scrollHeight")


def test_the_winner_is_whole_and_can_be_copied(tab, visit):
    visit("fruit")
    tab.get_by_label("Copy chat.system").click()
    expect(tab.get_by_label("Copy chat.system")).to_have_text("Copied")
    assert tab.evaluate("navigator.clipboard.readText()") == world.PROMPT
    assert "Rule 20" in tab.text_content("#best-yaml")
    assert tab.locator("#search .point").count() == tab.locator("#cost .chart").first.locator(".point").count() == 2
    assert "of a budget of $0.50" in tab.text_content(".tiles")


def test_recorded_outputs_are_shown_once_and_the_expected_answer_is_labelled(tab, visit):
    visit("support", case="c20")
    assert tab.locator(".line dt").all_text_contents() == ["question", "language", "gold expected"]
    assert tab.text_content(".line").count("come on Monday") == 1


def test_persian_json_code_and_markdown_are_readable(tab, visit):
    visit("support", case="c0")
    assert output(tab, "old").text_content() == world.PERSIAN
    assert output(tab, "old").evaluate("""(text) => {
        const range = new Range();
        range.selectNodeContents(text);
        return text.getBoundingClientRect().right - range.getBoundingClientRect().right < 1;
    }""")
    visit("support", case="c3")
    assert output(tab, "new").text_content().startswith('{\n  "sum": 1.10,\n  "items": [\n    "bell"')
    assert "درود" in output(tab, "old").text_content()
    visit("support", case="c4")
    assert output(tab, "old").locator(".k").all_text_contents() == ["def", "return"]
    visit("support", case="c2")
    assert output(tab, "new").locator("strong, td").all_text_contents() == ["sent it", "Bell", "9"]
    assert output(tab, "new").locator("a, img, i").count() == 0
    assert tab.locator("[data-trial=new] .written").text_content() == world.MARKDOWN


def test_a_pairwise_judges_question_and_both_reasons_are_shown(tab, visit):
    visit("support", case="c20")
    judged = tab.locator("[data-trial=new] .reasons li", has_text="Which answer is clearer?")
    assert [each[:10] for each in judged.locator(".text").all_text_contents()] == ["Shown as A", "Shown as B"]


def test_a_report_of_one_variant_keeps_the_baseline(tab, folder):
    tab.goto((folder / "new.html").as_uri())
    assert tab.locator("#leaderboard tbody th > b").all_text_contents() == ["new", "old"]
    assert tab.locator(".line").first.locator("h4 > :first-child").all_text_contents() == ["old", "new"]


def test_hostile_text_stays_text_and_the_policy_refuses_other_scripts(tab, visit):
    visit("fruit")
    assert tab.text_content(".question") == world.AS_TEXT
    assert world.TAG in tab.locator("#slices tbody th b").all_text_contents()
    visit("fruit", case="c11")
    assert tab.locator(".line img").evaluate("image => image.decode().then(() => image.naturalWidth)") == 7
    visit("support", "words=onerror")
    assert output(tab, "new").text_content() == world.AS_TEXT
    assert world.AS_TEXT in tab.locator("[data-trial=old] .reasons").text_content()
    assert tab.evaluate("[window.ran, document.querySelector('img[src=x], main script')]") == [None, None]
    assert tab.troubles == []
    refused = tab.evaluate("""new Promise((resolve) => {
        addEventListener("securitypolicyviolation", (event) => resolve(event.effectiveDirective));
        document.head.append(Object.assign(document.createElement("script"), {text: "window.injected = 1"}));
        if (window.injected) resolve("nothing");
    })""")
    assert refused == "script-src-elem"
    tab.troubles.clear()


SCREENS = [
    "",
    "experiments/support",
    "runs/fruit",
    "runs/support/cases?words=order+1&slice=language:fa",
    "runs/shop/case?id=bell",
    "runs/support/compare",
    "runs/support/label",
    "runs/support@1",
    "support.html",
]


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 360)])
def test_every_screen_is_accessible_and_fits(tab, base, folder, scheme, width):
    tab.emulate_media(color_scheme=scheme)
    tab.set_viewport_size({"width": width, "height": 700})
    for screen in SCREENS:
        tab.goto(f"{(folder / screen).as_uri()}#cases?case=c2" if screen.endswith(".html") else base + screen)
        if scheme == "light" or screen in SCREENS[2:4]:  # Those two have every colour.
            assert accessibility_faults(tab) == [], screen
        assert tab.evaluate("document.documentElement.scrollWidth") == width, screen
        assert tab.evaluate("findAll('nav a').every((link) => link.getBoundingClientRect().right <= innerWidth)")


def test_experiments_lead_to_their_history_and_to_a_comparison(tab, base):
    tab.goto(base)
    row = tab.locator(".list li", has_text="support")
    assert row.locator(".tag").text_content() == "Gate failed"
    follow(tab, row.get_by_text("2 runs"))
    assert tab.locator("#runs td a b").all_text_contents() == ["0.650", "0.500", "0.500", "0.500"]
    tab.select_option("[name=metric]", "unapologetic")
    expect(tab.locator("#charts figcaption b").first).to_have_text("unapologetic")
    follow(tab, tab.get_by_role("link", name="compare", exact=True).first)
    assert "6 got fixed and 0 broke" in tab.text_content("#comparison")
    tab.select_option("[name=before]", "support@3/old")
    tab.select_option("[name=after]", "support@3/new")
    expect(tab.locator("#comparison")).to_contain_text("8 got fixed and 2 broke")
    follow(tab, tab.get_by_text("Show more"))
    assert total(tab) == 8


def test_cases_are_filtered_on_a_slice_and_a_measure(tab, base):
    tab.goto(f"{base}runs/support/cases")
    tab.click("#filters summary")
    tab.select_option("[name=slice]", "language:fa")
    expect(tab.locator("#count")).to_contain_text("of 10")
    tab.select_option("[name=of]", "latency")
    tab.fill("[name=from]", "5")
    expect(tab.locator("#count")).to_have_text("1 to 1 of 1")
    tab.reload()
    assert case_ids(tab) == ["c36"]
    tab.get_by_text("Errors and missing").click()
    expect(tab.locator("#count")).to_have_text("No case matches")


def test_labelling_is_blind_saved_at_each_key_and_shows_where_the_judge_disagrees(tab, base, folder):
    def saved():
        return [json.loads(line) for line in (folder / "labels.jsonl").read_text().splitlines()]

    def press(key):
        with tab.expect_navigation():
            tab.keyboard.press(key)

    tab.goto(f"{base}runs/support/label?metric=polite")
    assert "It reads well" not in tab.content()
    skipped = tab.input_value("[name=case]")
    press("ArrowRight")
    press("ArrowLeft")
    assert tab.input_value("[name=case]") == skipped
    press("ArrowRight")
    first = tab.input_value("[name=case]")
    press("Y")  # With Caps Lock.
    assert [(row["case"], row["label"]) for row in saved()] == [(first, "yes")]
    assert tab.input_value("[name=case]") not in (first, skipped)
    press("ArrowLeft")
    press("n")
    assert (saved()[-1]["case"], saved()[-1]["label"], tab.text_content("#labelled")) == (first, "no", "1")
    follow(tab, tab.get_by_text("Where the Judge and people disagree"))
    assert case_ids(tab) == [first]
    assert "people gave 0, the Judge 1" in tab.text_content(".line")


def fetched(address, data=None, **headers):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        reply = opener.open(urllib.request.Request(address, data, headers))
    except urllib.error.HTTPError as refusal:
        reply = refusal
    with reply:
        return reply.status, reply.read().decode(), reply.headers


def test_it_needs_its_token_and_refuses_other_hosts_and_origins(base):
    origin, token = base[:-1].rsplit("/", 1)
    assert origin.startswith("http://127.0.0.1:")
    status, _, headers = fetched(base, Origin=origin)
    assert status == 200
    assert re.match("default-src 'none'.*frame-ancestors 'none'", headers["Content-Security-Policy"])
    assert "unsafe" not in headers["Content-Security-Policy"]
    refused = [
        *(fetched(f"{origin}/{path}") for path in ("", "runs/support", f"{token[:-1]}/", f"{token}x/", "%C3%A9/")),
        *(fetched(base, Host=host) for host in ("shop.example", "127.0.0.1.shop.example")),
        *(fetched(base, Origin=other) for other in ("http://shop.example", "http://127.0.0.1:1", "null")),
        fetched(f"{base}runs/support/label", b"case=c1&label=yes", Origin="http://shop.example"),
    ]
    assert {(status, token in text) for status, text, _ in refused} == {(403, False)}


@pytest.mark.parametrize(
    ("path", "status", "said"),
    [
        ("runs/support@1/cases", 410, "This run was pruned"),
        ("runs/suport", 404, "Did you mean"),
        ("elsewhere", 404, "no such page"),
        ("runs/support/cases?offset=-1", 400, "offset"),
        ("runs/support/cases?of=latency&from=nan", 400, "must be a number"),
        ("runs/support/cases?metric=corect", 400, "Did you mean"),
        ("runs/fruit/label", 200, "no metric of this run asks one"),
    ],
)
def test_a_wrong_address_gets_a_page_that_says_why(base, path, status, said):
    found, text, _ = fetched(base + path)
    assert (found, said in text) == (status, True)


def test_a_port_in_use_is_refused(base):
    port = base.split(":")[2].split("/")[0]
    assert "Choose another with --port" in bakeoff("ui", "--port", port, status=2).stderr


def test_an_empty_store_fills_a_run_is_followed_and_expired_text_is_explained(tab, tmp_path):
    (tmp_path / "browser").write_text('#!/bin/sh\necho "$1" > opened\n')
    (tmp_path / "browser").chmod(0o755)
    os.mkfifo(tmp_path / "opened")
    with served(tmp_path, BROWSER=str(tmp_path / "browser")) as base:
        opening = (tmp_path / "opened").read_text().strip()
        tab.goto(opening)
        assert (tab.url, fetched(opening)[0]) == (base, 403)  # The browser's command line held no lasting token.
        assert "bakeoff run" in tab.text_content("#problem")
        assert not (tmp_path / ".bakeoff").exists()
        with Store(tmp_path / ".bakeoff") as store:
            with store.claim("", "test"):
                live = Simulation(store, namespace="").open(spec_of("old", "new", budget={"calls": 900}), 100)
                runner = Runner(live, lambda variant, row, _: variant["name"] == "new" or row % 2)
                runner.report()
                runner.evaluate(10)
                runner.report()
                tab.get_by_role("link", name="test").click()
                expect(tab.locator(".tiles")).to_contain_text("10 of 200 asked for")
                assert "no verdict yet" in tab.text_content(".lead")
                runner.work()
                live.refresh()
            expect(tab.locator(".lead")).to_contain_text("new wins clearly")
            with store.write() as db:
                numbers = dict.fromkeys(
                    ("sample", "keep", "since", "until", "wanted", "cursor", "erased", "settled"), 0
                )
                source = {"run_id": live.id, "namespace": "", "source": "app", "hidden": ()}
                db.execute(schema.subscriptions.insert().values(source | numbers))
                expiry.note_arrivals(db, live.id, 0, [0] * 100)
            expiry.sweep(store, time.time())
        tab.get_by_role("link", name="Cases", exact=True).click()
        expect(tab.locator(".line").first).to_contain_text("This case's text has expired")


def test_a_lost_cluster_gets_a_page_that_says_what_to_do(tab, tmp_path):
    (tmp_path / "kubectl").write_text("#!/bin/sh\necho 'Unable to connect to the server: i/o timeout' >&2\nexit 1\n")
    (tmp_path / "kubectl").chmod(0o755)
    with served(tmp_path, "-n", "team", PATH=str(tmp_path)) as base:
        assert tab.goto(base).status == 503
        assert tab.text_content("h1") == "The cluster cannot be reached"
        assert "kubectl get experiments" in tab.text_content("#problem")


SEARCH = {"algorithm": "grid", "space": {"python.config.skill": {"values": [0.3, 0.9]}}, "holdout": 0.3}


@pytest.mark.parametrize(
    "spec",
    [
        spec_of("old", "mid", "new"),
        spec_of("old", "new", repeats=3),
        spec_of("old", search=SEARCH, race={"enabled": False}),
        spec_of("old", search=SEARCH),
    ],
    ids=["three Trials", "repeats", "holdout", "race"],
)
def test_better_and_worse_cases_are_those_that_the_leaderboard_counts(tab, store, tmp_path, spec):
    def answer(variant, row, repeat):
        skill = variant["python"].get("config", {}).get("skill", 0.5)
        draw = random.Random(f"{variant['name']} {skill} {row} {repeat}").random()
        return MISSING if row % 20 == repeat == 1 else draw < skill

    Simulation(store).run(spec, 100, answer)
    (tmp_path / "page.html").write_text(rendered(store)[0], encoding="utf-8")
    tab.goto((tmp_path / "page.html").as_uri())
    links = tab.locator("#leaderboard [data-label='fixed / broke'] a").all()
    assert len(links) >= 2
    for link in links:
        follow(tab, link)
        assert total(tab) == int(link.text_content())
