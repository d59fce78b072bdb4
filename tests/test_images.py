"""Each image installs what its programs import, and nothing else."""

import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path
from typing import NamedTuple

import grimp
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import bakeoff

ROOT = Path(__file__).parent.parent
OURS = {path.parent.name for path in ROOT.glob("*/bakeoff*/__init__.py")}
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
LOADED_BY_AIOHTTP = {"brotli", "backports-zstd"}


class Image(NamedTuple):
    programs: list[str]  # Each with all the modules below it.
    extras: list[str]  # Those that the docs promise. Their packages may be loaded by name.
    optional: tuple[str, ...] = ()  # Imported, but only where the user has chosen another image.


IMAGES = {
    "operator": Image(["bakeoff_operator", "bakeoff_gateway"], ["operator", "postgres"]),
    # Users' code may import any public name of `bakeoff`, and imported manifests name functions of `importing`.
    "runner": Image(
        ["bakeoff_runners", "bakeoff_llm", "bakeoff.importing", *bakeoff._MODULES.values()],
        ["litellm", "files", "cloud", "math", "sql", "mcp", "tracing", "optimizers"],
        ("ray", "pandas"),
    ),
}


@pytest.fixture(scope="module")
def graph():
    return grimp.build_graph(*OURS, include_external_packages=True, exclude_type_checking_imports=True, cache_dir=None)


def imported(graph, programs):
    """Also within functions, and by the packages above each module."""
    found = set()
    waiting = {module for program in programs for module in (program, *graph.find_descendants(program))}
    while waiting:
        module = waiting.pop()
        found.add(module)
        waiting |= (graph.find_modules_directly_imported_by(module) | {module.rpartition(".")[0]}) - found - {""}
    return found


def requirements(lines):
    """The name of each, with its extras."""
    return {canonicalize_name(each.name): each.extras for each in map(Requirement, lines)}


@pytest.mark.parametrize("name", IMAGES)
def test_an_image_installs_the_libraries_that_it_imports_and_no_others(graph, name):
    image = IMAGES[name]
    lines = (ROOT / "images" / f"{name}.in").read_text().splitlines()
    listed = requirements(line for line in lines if not line.startswith("#"))
    promised = requirements(line for extra in image.extras for line in EXTRAS[extra])
    libraries = {module.partition(".")[0] for module in imported(graph, image.programs)}
    libraries -= {*OURS, *sys.stdlib_module_names, *image.optional}
    distributions = packages_distributions()
    providers = {library: set(map(canonicalize_name, distributions[library])) for library in libraries}

    assert [library for library in libraries if providers[library].isdisjoint(listed)] == []
    assert set(listed) - LOADED_BY_AIOHTTP.union(promised, *providers.values()) == set()
    assert [each for each, extras in promised.items() if each not in listed or not extras <= listed[each]] == []


def test_the_runner_has_every_extra_but_those_of_other_images():
    assert set(EXTRAS) - {extra for image in IMAGES.values() for extra in image.extras} == {"ray", "sheets"}


@pytest.mark.parametrize("name", IMAGES)
def test_an_image_keeps_the_packages_of_ours_that_it_imports_and_no_others(graph, name):
    [removal] = re.findall(rf"AS {name}-code\nRUN .* rm -r (.*)", (ROOT / "images" / "Dockerfile").read_text())
    removed = set(removal.replace("/", ".").split())
    modules = imported(graph, IMAGES[name].programs)

    assert removed & modules == set()
    assert OURS - modules <= removed
