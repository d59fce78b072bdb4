"""Findings from the notes on results: how answers were read, and which measures are unknown.

A scorecard holds no case text, so each example here is made up.
"""

from collections.abc import Iterator

from bakeoff_core import wording
from bakeoff_core.analysis.state import RunState, TrialState
from bakeoff_core.records import notes
from bakeoff_core.spec.metrics import Alternatives, Metric

# "Many" is at least this number, and at least this share.
_FEWEST = 3
_SHARE = 0.2
_SHARE_WITH_NO_MATCH = 0.05

_FORMS = {
    notes.FORM_SENTENCE: (
        "they hold the expected answer among other words, as in 'The answer is Paris.' for 'Paris'. Ask for the answer "
        "alone, pick it out with `extract`, or check with `contains` or `number`"
    ),
    notes.FORM_NUMBER: "they write the number in another way, as in '1,000.0' for '1000'. Check with `number`",
    notes.FORM_PUNCTUATION: (
        "punctuation or an article differs, as in 'the U.S.' for 'US'. Set `exact: {normalize: squad}`"
    ),
    notes.FORM_STRICT: "case, spacing or the marks around it differ, as in '**Paris**' for 'paris'. Remove `strict`",
}
_UNKNOWN = {
    ("latency", notes.CONTENTION): (
        "The latency of {} is unknown on some cases, as calls waited for each other's computing or blocking code. "
        "Set `limits.concurrency: 1` to measure it."
    ),
    ("cost", notes.NOT_REPORTED): (
        "The cost of {} is unknown, as no usage was reported. From Python, return `bakeoff.Result(output, usage=...)`; "
        "`usage={{'usd': 0}}` says that it is free."
    ),
    ("cost", notes.UNREADABLE): (
        "The cost of {} is unknown, as the reported usage could not be read. "
        "Give `usage` as a mapping of input_tokens, output_tokens and usd."
    ),
    ("cost", notes.RETRIED): (
        "The cost and the trajectory of {} are unknown on some cases, as the function failed part-way and was called "
        "again, and what it had done by then was not seen. Retry the failing request inside the function."
    ),
    ("cost", notes.OTHER_THREAD): (
        "The cost and the trajectory of {} are unknown on some cases, as a model was called from a thread, task "
        "or batch that several cases share, or after its case had ended. Run the work in its case's "
        "`contextvars.copy_context()`, or for `bakeoff.chat` set `limits.concurrency: 1`."
    ),
    ("cost", notes.UNREADABLE_CALL): (
        "The cost of {} is unknown on some cases, as a request to the app's provider, or its reply, could not be read."
    ),
    ("cost", notes.UNREAD_TRAFFIC): (
        "The cost of {} is unknown on some cases, as the app sent a POST that could not be read as a call to a model, "
        "spoke another protocol or started a program. Return `bakeoff.Result(output, usage=...)`; "
        "`usage={{'usd': 0}}` says that this is free."
    ),
    ("cost", notes.ABANDONED_STREAM): (
        "The cost of {} is unknown on some cases, as the app stopped reading a stream before its end, where the "
        "usage is. Read it to the end, or return `bakeoff.Result(output, usage=...)`."
    ),
    ("cost", notes.UNFINISHED_CALL): (
        "The cost of {} is unknown on some cases, as the app ended with a call to a model still under way."
    ),
    ("cost", notes.TIMED_OUT_CALL): (
        "The cost of {} is unknown on some cases, as the app stopped waiting for a call that may still be billed."
    ),
    ("latency", notes.REUSED_CALL): (
        "The latency of {} is unknown on some cases, as stored replies were reused. Run with `--fresh` to measure it."
    ),
}


def about_metrics(run: RunState) -> Iterator[str]:
    trials = [trial for trial in run.trials if trial.role != "anchor" and trial.tally.notes]
    yield from _about_lists(run.spec.metrics, trials)
    unexplained = [t for t in trials if not (_count(t, "cost", notes.RETRIED) or _count(t, "cost", notes.OTHER_THREAD))]
    for metric in run.spec.metrics:
        yield from _about_extraction(metric, trials)
        yield from _about_form(metric, trials)
        if unseen := _counted(unexplained, metric.name, notes.NO_TRAJECTORY):
            yield (
                f"{metric.name} is missing for {unseen}, which gave no trajectory that could be read. From Python, "
                "return `bakeoff.Result(output, trajectory=messages)`; `trajectory=[]` says that no tool was called."
            )


def about_unknown_measures(run: RunState) -> Iterator[str]:
    for (measure, note), sentence in _UNKNOWN.items():
        if affected := _counted([trial for trial in run.trials if not trial.logged], measure, note):
            yield sentence.format(affected)


def are_many(near_misses: int, wrong: int) -> bool:
    return near_misses >= max(_FEWEST, _SHARE * wrong)


def _commonest_form(trial: TrialState, metric: str) -> str | None:
    """None unless many of the Trial's wrong answers are near misses."""
    counts = {kind: _count(trial, metric, kind) for kind in notes.FORMS}
    if any(counts.values()) and are_many(sum(counts.values()), _wrong(trial, metric)):
        return max(counts, key=counts.__getitem__)
    return None


def _about_lists(metrics: list[Metric], trials: list[TrialState]) -> Iterator[str]:
    if listed := [metric for metric in metrics if any(_count(trial, metric.name, notes.ANY_OF) for trial in trials)]:
        names = wording.some([metric.name for metric in listed])
        finding = f"On {names}, a list of expected answers is read as alternatives: any one of them is right."
        if any(isinstance(metric.check, Alternatives) for metric in listed):
            finding += " To ask for every one, set `match: all` in the check."
        yield finding


def _about_form(metric: Metric, trials: list[TrialState]) -> Iterator[str]:
    kinds = {trial: _commonest_form(trial, metric.name) for trial in trials}
    for kind, explanation in _FORMS.items():
        shares = [
            f"{trial.name} ({_count(trial, metric.name, kind):,} of {_wrong(trial, metric.name):,})"
            for trial in trials
            if kinds[trial] == kind
        ]
        if shares:
            yield (
                f"On {metric.name}, many wrong answers of {wording.some(shares)} may differ only in form: "
                f"{explanation}. `bakeoff cases --metric {metric.name}` shows them."
            )


def _about_extraction(metric: Metric, trials: list[TrialState]) -> Iterator[str]:
    if metric.extract is None:
        return
    if differing := _counted(trials, metric.name, notes.MATCHES_DIFFER):
        match = metric.extract.match
        advice = " If the final answer comes last, set `extract.match: last`." if match == "first" else ""
        yield (
            f"On {metric.name}, the `extract` pattern has matches that differ in outputs of {differing}, "
            f"and the {match} was scored.{advice}"
        )
    many = [t for t in trials if _count(t, metric.name, notes.NO_MATCH) >= _SHARE_WITH_NO_MATCH * t.tally.done]
    if unmatched := _counted(many, metric.name, notes.NO_MATCH):
        yield (
            f"On {metric.name}, `extract` found no match in outputs of {unmatched}, which score 0. "
            "Ask for that form in the prompt, or change `extract`."
        )


def _count(trial: TrialState, name: str, note: str) -> int:
    return len(trial.tally.notes.get((name, note), ()))


def _counted(trials: list[TrialState], name: str, note: str) -> str:
    """As "a (12) and b (3)". Empty if no Trial has the note."""
    return wording.some([f"{trial.name} ({count:,})" for trial in trials if (count := _count(trial, name, note))])


def _wrong(trial: TrialState, metric: str) -> int:
    return int((trial.tally.by_slot(metric, range(trial.tally.layout.planned)) == 0).sum())
