"""A run as one file: its page, with as many of its cases as a browser opens with ease."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bakeoff_core import wording
from bakeoff_core.errors import InvalidInput
from bakeoff_core.queries import protocol
from bakeoff_core.queries.protocol import Browse, Filter, Reader, Shown
from bakeoff_core.queries.references import reference_to
from bakeoff_core.queries.text_search import searched_text
from bakeoff_core.spec.scorecard import Scorecard
from bakeoff_views.page import addresses, run, templates
from bakeoff_views.page.cases import CaseWriter
from bakeoff_views.report import trials

MOST_BYTES = 32 * 2**20
_BYTES_WITH_IMAGES = 8 * 2**20  # Past this, the room that is left goes to text.
_LARGEST_IMAGE = 2 * 2**20
_CASES_ON_A_PAGE = 20
_VIEWS_AT_A_TIME = 100
_START = "<!doctype html>\n<!-- bakeoff report -->\n"


def render(reader: Reader, shown: Shown, wanted: Filter, as_yaml: run.AsYaml) -> str:
    card, name = Scorecard.model_validate_json(shown.scorecard), reference_to(shown.run)
    metric = trials.quality_metric(card)
    lineup = reader.ask(protocol.ChooseLineup(name, metric, wanted))
    names, links = lineup.trials, addresses.LinksInFile(lineup.trials)
    focus = next((each for each in names if each != card.baseline), None) if wanted else None
    for only in ("all", "failing", "errors", *(["differing"] if len(names) > 1 else [])):
        links.cases(Browse(), only=only, focus=focus)
    sections = templates.draw("run.html", **run.values(reader, shown, card, as_yaml), links=links, served=False)

    writer = CaseWriter(card, reader.ask(protocol.ReadDefinition(name)))
    lines = dict(_lines(reader, shown, writer, names, lineup.slots, metric))

    unit, cuts = "repeats of cases" if shown.run.repeats > 1 else "cases", []
    if len(lines) < lineup.all_slots:
        cuts.append(
            f"This page holds {len(lines):,} of {lineup.all_slots:,} {unit}: the worst, and those on which Trials "
            "differ most. Its search covers only those."
        )
    if 0 < len(lineup.trials) < lineup.all_trials:
        cuts.append(f"This page has the outputs of {len(lineup.trials)} of {lineup.all_trials:,} Trials.")
    if imageless := sum("(an image, left out)" in line["html"] for line in lines.values()):
        cuts.append(f"In {wording.count(imageless, 'case')}, an image is left out.")
    if cuts:
        cuts.append(f"`bakeoff ui` and `bakeoff export {name}` have everything.")
    views = list(_views(reader, name, links, list(lines), names)) if lines else []
    data = {"lines": list(lines.values()), "views": views, "size": _CASES_ON_A_PAGE}
    page = templates.draw(
        "report.html",
        run=shown.run,
        sections=sections,
        cuts=cuts,
        data=data,
        titles={each: writer.titles.get(each, each) for each in names},
        policy=templates.policy(served=False),
    )
    return _START + str(page).removeprefix("<!doctype html>\n")


def _lines(
    reader: Reader, shown: Shown, writer: CaseWriter, names: list[str], slots: list[int], metric: str
) -> Iterator[tuple[int, dict[str, str]]]:
    """By slot: each line as it is drawn and as it is searched, until the file is full."""
    macros: Any = templates.environment().get_template("lines.html").module
    links, asked, size = addresses.LinksInFile(names), 0, 0
    while size < MOST_BYTES and (some := slots[asked : asked + protocol.MOST_SLOTS]):
        largest_image = _LARGEST_IMAGE if size < _BYTES_WITH_IMAGES else 0
        found = reader.ask(protocol.ReadLines(reference_to(shown.run), names, some, largest_image))
        asked += len(found)
        for line in filter(None, found):
            if size < MOST_BYTES:
                html = macros.line(writer.write(line, names, metric, expired=line.slot < shown.expired), links)
                text = searched_text(line)
                size += len(html.encode()) + len(text.encode())
                yield line.slot, {"id": line.case.id, "text": text, "html": html}


def _views(
    reader: Reader, name: str, links: addresses.LinksInFile, slots: list[int], names: list[str]
) -> Iterator[dict[str, Any]]:
    """For each view that the page links to: which of the file's lines it has, in its order."""
    places, views = {slot: place for place, slot in enumerate(slots)}, list(links.views.items())
    for start in range(0, len(views), _VIEWS_AT_A_TIME):
        some = views[start : start + _VIEWS_AT_A_TIME]
        answers = reader.ask(protocol.MatchSlots(name, [view for _, view in some], slots))
        for (key, view), found in zip(some, answers, strict=True):
            yield {
                "key": key,
                "title": addresses.title_of(view),
                "total": found.total,
                "lines": [places[slot] for slot in found.slots],
                "trials": [each for each in found.trials if each in names] or names[:4],
            }


def save(html: str, path: Path) -> None:
    """Replaces an earlier page, but no other file."""
    if path.is_file() and path.stat().st_size:
        with path.open("rb") as file:
            if file.read(len(_START)) != _START.encode():
                raise InvalidInput(f"{path} exists, and is not a page that bakeoff made. Name another file with --to.")
    path.write_bytes(html.encode())
