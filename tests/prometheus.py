"""Prometheus's programs, and the queries of the chart's dashboards."""

import json
import os
import shutil
from pathlib import Path
from string import Template

import pytest

FILES = Path(__file__).parent.parent / "charts" / "bakeoff" / "files"


def program(name):
    if not (path := shutil.which(name)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return path


def dashboards():
    return [json.loads(path.read_text()) for path in sorted((FILES / "dashboards").glob("*.json"))]


def queries(**values):
    """Each panel's, by where it stands. Only a variable that its dashboard declares is filled in."""
    found = {}
    for board in dashboards():
        declared = {each["name"]: values.get(each["name"], "any") for each in board["templating"]["list"]}
        for panel in board["panels"]:
            for target in panel.get("targets", ()):
                text = Template(target["expr"]).substitute(declared, __rate_interval="2m", __range="1h")
                found[f"{board['uid']}: {panel['title']} ({panel['id']}{target['refId']})"] = text
    return found
