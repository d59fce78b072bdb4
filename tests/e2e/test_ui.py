"""The web app on the cluster's store, in Chromium."""

from playwright.sync_api import expect

from tests.e2e.cluster import echo_spec
from tests.ui.browsing import accessibility_faults, chromium, served, total, watched_tab


def test_a_run_is_followed_to_its_verdict_and_its_cases(namespace, slow_echo, tmp_path):
    with served(tmp_path, "-n", namespace.name) as base, chromium() as browser, watched_tab(browser) as tab:
        tab.goto(base)
        assert tab.text_content("h1") == "Nothing has been run yet"
        namespace.experiment("watched", echo_spec(slow_echo, cases=8))
        tab.get_by_role("link", name="watched").click()
        expect(tab.locator(".lead")).to_contain_text("on 8 cases")
        assert accessibility_faults(tab) == []
        with tab.expect_navigation():
            tab.locator("#leaderboard a").first.click()
        assert total(tab) == 8
        tab.fill("[name=words]", "no such words")
        expect(tab.locator("#count")).to_have_text("No case matches")
        assert tab.goto(f"{base}runs/another").status == 404
