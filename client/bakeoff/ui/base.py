"""What every screen needs: the reader, the request, and the frame around its template."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from multidict import MultiMapping

from bakeoff_core.errors import InvalidInput
from bakeoff_core.queries.protocol import LineResult, ReadDefinition, Reader, Row, Show
from bakeoff_core.queries.references import reference_to
from bakeoff_core.records.stored import RunSummary
from bakeoff_core.spec import Scorecard
from bakeoff_core.spec.metrics import SCORE
from bakeoff_views.page import templates
from bakeoff_views.page.addresses import Links
from bakeoff_views.page.cases import CaseWriter


class Visit(NamedTuple):
    name: str  # The run or the Experiment in the path.
    query: MultiMapping[str]
    form: dict[str, str]

    def number(self, name: str, default: int = 0) -> int:
        given = self.query.get(name) or str(default)
        if not (given.isdecimal() and len(given) < 10):
            raise InvalidInput(f"In the address, `{name}` must be a whole number.")
        return int(given)


class Redirect(NamedTuple):
    address: str


class OpenRun(NamedTuple):
    """A run, with what drawing its cases takes."""

    run: RunSummary
    name: str
    card: Scorecard
    writer: CaseWriter

    @property
    def metrics(self) -> list[tuple[str, str]]:
        names = [SCORE, *(name for result in self.card.results for name in result.metrics)]
        return [(name, name) for name in dict.fromkeys(names)]


@dataclass(frozen=True)
class WebApp:
    reader: Reader
    base: str  # The start of every path.
    place: str  # Which store it reads, in words.
    files: Sequence[Path] = ()  # Manifests, which say where labels go.

    def open(self, reference: str) -> OpenRun:
        shown = self.reader.ask(Show(reference))
        card, name = Scorecard.model_validate_json(shown.scorecard), reference_to(shown.run)
        return OpenRun(shown.run, name, card, CaseWriter(card, self.reader.ask(ReadDefinition(name))))

    def links(self, run: RunSummary) -> Links:
        return Links(self.base, reference_to(run))

    def draw(self, template: str, tab: str, run: RunSummary | None, **values: Any) -> str:
        """With `live=True`, the browser asks for the page again each second."""
        shared = {"base": self.base, "place": self.place, "tab": tab, "run": run, "links": run and self.links(run)}
        return str(templates.draw(template, **shared | {"live": False} | values))

    def notice(self, title: str, message: str, run: RunSummary | None = None, **values: Any) -> str:
        unset = {"advice": "", "commands": "", "way_out": None}
        return self.draw("problem.html", title, run, message=message, **unset | values)


Screen = Callable[[WebApp, Visit], str | Redirect]


def evidence_of(row: Row) -> LineResult:
    return LineResult(row.output, row.missing, row.measures, row.reasons)
