"""How a search went, and what its winner changes."""

from collections.abc import Iterator, Sequence

from bakeoff_core import wording
from bakeoff_core.queries.protocol import Proposals
from bakeoff_core.spec.metrics import SCORE
from bakeoff_core.spec.reasons import Phase
from bakeoff_core.spec.scorecard import Scorecard, SearchResult, TrialResult
from bakeoff_core.wording import NOTHING
from bakeoff_views.report import cases, edits
from bakeoff_views.report.blocks import MOST_ROWS, Block, Fields, Heading, Paragraph, Table, left_out
from bakeoff_views.report.trials import MOST_TRIALS, filled_table, mean, note, short_name


def blocks(card: Scorecard, chosen: Sequence[TrialResult], proposals: Proposals | None) -> Iterator[Block]:
    if (search := card.search) is None or not search.trials:
        return
    yield Heading("Search")
    yield Paragraph(summary(search))
    yield from winner(card, search, proposals)
    if ranked := importances(search):
        yield Table(["Setting", "importance"], [[path, f"{share:.0%}"] for path, share in ranked[:MOST_ROWS]])
        yield from left_out(len(ranked), MOST_ROWS, "settings")
    yield from details(card, search, chosen, proposals)


def importances(search: SearchResult) -> list[tuple[str, float]]:
    return sorted(search.importances.items(), key=lambda each: -each[1])


def winner(
    card: Scorecard, search: SearchResult, proposals: Proposals | None, *, full: bool = False
) -> Iterator[Block]:
    yield from _changes(card, search, full=full)
    yield from _examples(proposals, full=full)


def summary(search: SearchResult) -> str:
    made = f"{search.algorithm} made {wording.count(search.trials, 'Trial')} of {search.variant}."
    return f"{made} {wording.clipped(search.stopped or '', 500)}".strip()


def details(
    card: Scorecard, search: SearchResult, chosen: Sequence[TrialResult], proposals: Proposals | None
) -> Iterator[Block]:
    yield from _front(card, search)
    yield from _lineage(card, chosen, proposals.reasons if proposals else {})
    yield from _ledger(card, search)


def _changes(card: Scorecard, search: SearchResult, *, full: bool) -> Iterator[Block]:
    best = card.result(card.best)
    if not (best and best.variant == search.variant and card.phase == Phase.SUCCEEDED):
        return
    changes = [(path, search.original.get(path), value) for path, value in best.params.items()]
    changes = [each for each in changes if each[1] != each[2]]
    yield Paragraph("The winner changes:" if changes else f"Nothing beat {search.variant} as written, so keep it.")
    yield from edits.blocks(changes, full=full)


def _examples(proposals: Proposals | None, *, full: bool) -> Iterator[Block]:
    if proposals is None:
        return
    for number, case in enumerate(proposals.cases, 1):
        yield Heading(f"The winner's worked example {number}", level=3)
        yield Fields([("case", case.id), *cases.case_fields(case, full=full)])
    yield from left_out(
        proposals.all_examples, len(proposals.cases), "worked examples", "`--output yaml` has them all."
    )


def _front(card: Scorecard, search: SearchResult) -> Iterator[Block]:
    if front := [result for name in search.front[:MOST_TRIALS] if (result := card.result(name))]:
        searched_by = card.searched_by
        columns = list(dict.fromkeys([card.ranked_by or SCORE, SCORE, "cost", "latency", "tokens"]))
        yield Heading("The front: no other Trial beats these on every objective", level=3)

        def cell(result: TrialResult, name: str) -> str:
            return _score(result.search_score) if name == searched_by else mean(result, name)

        rows = [[short_name(each), *(cell(each, name) for name in columns)] for each in front]
        remarks = {"holdout": f"its figures other than {searched_by} are from the holdout"}
        notes = ["; ".join(filter(None, [note(each), remarks.get(each.split or "")])) for each in front]
        yield filled_table(["Trial", *columns], rows, notes)
        yield from left_out(len(search.front), len(front), "Trials on the front")


def _named(card: Scorecard, name: str | None) -> str:
    return short_name(result) if (result := card.result(name)) else name or NOTHING


def _score(value: float | None) -> str:
    return NOTHING if value is None else wording.figure(SCORE, value)


def _lineage(card: Scorecard, chosen: Sequence[TrialResult], reasons: dict[str, str]) -> Iterator[Block]:
    proposed = [each for each in chosen if each.parent or each.name in reasons]
    if shown := sorted(proposed[:MOST_ROWS], key=lambda each: each.number):
        rows = [[short_name(each), _named(card, each.parent), _score(each.search_score)] for each in shown]
        yield Heading("Proposals", level=3)
        notes = [wording.clipped(reasons.get(each.name, ""), 500) for each in shown]
        yield filled_table(["Trial", "parent", f"search {card.searched_by}"], rows, notes)
        yield from left_out(len(proposed), len(shown), "proposals", "Choose another with --trial.")


def _ledger(card: Scorecard, search: SearchResult) -> Iterator[Block]:
    if calls := search.ledger[-MOST_ROWS:]:
        rows = [[call.id, _named(card, call.trial), f"{call.cases:,}", _score(call.score)] for call in calls]
        refusals = [f"Refused: {wording.clipped(call.refused, 300)}" if call.refused else "" for call in calls]
        yield Heading("The agent's calls", level=3)
        yield Table(["Call", "Trial", "cases", card.searched_by], rows, notes=refusals)
        yield from left_out(len(search.ledger), len(calls), "calls", "The JSON output has the earlier ones.")
