"""Starts `bakeoff ui` and Chromium, as a user would."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest


@contextmanager
def served(folder, *arguments, **variables):
    """Gives the address that it prints."""
    command = [sys.executable, "-m", "bakeoff", "ui", "--port", "0", *arguments]
    command += [] if "BROWSER" in variables else ["--no-browser"]
    environment = {name: value for name, value in os.environ.items() if name != "BAKEOFF_STORE"} | variables
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()
    assert server.returncode == 0


@contextmanager
def chromium():
    if not (program := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)  # Only a busy machine needs so long.
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@contextmanager
def watched_tab(browser):
    """It fails on a script's error, on a breach of the page's policy, and on a request to another server."""
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        tab, troubles = context.new_page(), []
        tab.set_default_timeout(60_000)
        tab.on("console", lambda said: said.text.startswith("Failed to load") or troubles.append(said.text))
        tab.on("pageerror", troubles.append)

        def check(request):
            if not request.is_navigation_request() and request.url.split("/")[:3] != tab.url.split("/")[:3]:
                troubles.append(request.url)

        tab.on("request", check)
        tab.troubles = troubles
        yield tab
        assert troubles == []


def accessibility_faults(tab):
    from axe_playwright_python.sync_playwright import Axe

    found = Axe().run(tab).response["violations"]
    return [(each["id"], each["nodes"][0]["html"][:200], each["nodes"][0]["failureSummary"]) for each in found]


def case_ids(tab):
    return tab.locator(".line h3 a").all_text_contents()


def total(tab):
    """How many cases the view has."""
    counted = tab.text_content("#count")
    return 0 if counted.startswith("No case") else int(counted.split(" of ")[1].replace(",", ""))
