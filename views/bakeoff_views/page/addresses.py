"""A view of a run's cases, as an address and in words."""

import math
from collections.abc import Collection, Iterable
from typing import Any
from urllib.parse import quote, unquote, urlencode

import msgspec

from bakeoff_core.errors import InvalidInput
from bakeoff_core.queries.protocol import Browse

ONLY = {
    "all": "All",
    "failing": "Short of full marks",
    "passing": "Full marks",
    "errors": "Errors and missing",
    "broke": "Worse",
    "fixed": "Better",
    "differing": "Scores differ",
}
ORDERS = {"worst": "Worst first", "best": "Best first", "differing": "Most disagreement first", "dataset": "As run"}
_PLAIN = ("focus", "against", "metric", "only", "class_", "predicted", "rule", "counted", "words", "order", "offset")
_DEFAULT = Browse()


def slice_term(column: str, value: str) -> str:
    return f"{column.replace('%', '%25').replace(':', '%3A')}:{value}"


def query_of(view: Browse) -> str:
    changed = {name: getattr(view, name) for name in _PLAIN if getattr(view, name) != getattr(_DEFAULT, name)}
    pairs = [(name.rstrip("_"), 1 if value is True else value) for name, value in changed.items()]
    pairs += [("slice", slice_term(*each)) for each in view.slices.items()]
    pairs += [("with", name) for name in view.trials]
    for each in view.between[:1]:
        pairs += [pair for pair in (("of", each.metric), ("from", each.low), ("to", each.high)) if pair[1] is not None]
    return urlencode(pairs, safe=":")


def view_of(run: str, query: Iterable[tuple[str, str]]) -> Browse:
    """The reverse of `query_of`. A form sends its empty fields too, and those mean nothing."""
    pairs = [(name, value) for name, value in query if value]
    given = dict(pairs)
    fields: dict[str, Any] = {name: given[name.rstrip("_")] for name in _PLAIN if name.rstrip("_") in given}
    terms = (value.partition(":") for name, value in pairs if name == "slice")
    fields["slices"] = {unquote(column): value for column, _, value in terms}
    fields["trials"] = list(dict.fromkeys(value for name, value in pairs if name == "with"))
    if "of" in given and given.keys() & {"from", "to"}:
        fields["between"] = [
            {"metric": given["of"], "low": _number(given.get("from")), "high": _number(given.get("to"))}
        ]
    try:
        return msgspec.convert(fields | {"run": run}, Browse, strict=False)
    except msgspec.ValidationError as error:
        raise InvalidInput(f"The address has a filter that cannot be read: {error}.") from None


def _number(text: str | None) -> float | None:
    try:
        if text is None or math.isfinite(float(text)):
            return None if text is None else float(text)
    except ValueError:
        pass
    raise InvalidInput(f"A bound must be a number, and {text!r} is none.")


def narrowing(view: Browse) -> dict[str, str]:
    """By field: those filters of a view that a figure's link sets, in words."""
    said = {
        "rule": view.rule and f"Against rule {view.rule}",
        "class_": view.class_ and f"Class {view.class_}",
        "predicted": view.predicted and f"Taken for {view.predicted}",
        "counted": view.counted and "Only cases that the figures count",
    }
    return {name: text for name, text in said.items() if text}


def title_of(view: Browse) -> str:
    slices = (f"{column}: {value or '(empty)'}" for column, value in view.slices.items())
    narrowed = (text for name, text in narrowing(view).items() if name != "counted")
    parts = [view.focus, view.metric, view.only != "all" and ONLY[view.only], *narrowed, *slices]
    return " · ".join(part[:80] for part in parts if part) or "All cases"


class Links:
    """Where a run's cases are in the web app."""

    def __init__(self, base: str, run: str) -> None:
        self.run = f"{base}runs/{quote(run, safe='@')}"

    def cases(self, view: Browse = _DEFAULT, **changes: Any) -> str:
        return f"{self.run}/cases?{query_of(msgspec.structs.replace(view, **changes))}".removesuffix("?")

    def case(self, id_: str, slot: int) -> str:
        """Its slot saves the store from looking through every id."""
        return f"{self.run}/case?{urlencode({'id': id_, 'slot': slot})}"


class LinksInFile(Links):
    """It notes each view that it links to, as the file must hold that view's list of cases."""

    def __init__(self, trials: Collection[str]) -> None:
        self._trials = trials
        self.views: dict[str, Browse] = {}

    def cases(self, view: Browse = _DEFAULT, **changes: Any) -> str:
        view = msgspec.structs.replace(view, **changes)
        if view.focus is not None and view.focus not in self._trials:
            return ""  # The file lacks that Trial's outputs.
        self.views[query := query_of(view)] = view
        return f"#cases?{query}"

    def case(self, id_: str, slot: int) -> str:
        return f"#cases?{urlencode({'case': id_})}"
