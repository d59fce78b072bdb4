"""Finds the labels that people gave to a run's own outputs."""

from collections import defaultdict
from collections.abc import Sequence

import sqlalchemy as sa

from bakeoff_core.analysis.correction import HumanScores, Labels
from bakeoff_core.analysis.state import RunState, TrialState
from bakeoff_core.digests import digest
from bakeoff_core.records.evidence import HumanLabel
from bakeoff_core.spec.judge import questions_asked
from bakeoff_core.store import cases, results

_MOST_TRIALS_SEARCHED = 20


def human_scores(db: sa.Connection, run: RunState) -> HumanScores:
    samples = defaultdict(list)
    for metric, asked in questions_asked(run.spec.metrics, run.judges).items():
        calibration = run.record.definition.calibrations.get(asked.judge_name)
        for label in calibration.labels if calibration else ():
            if label.question == asked.question.name:
                samples[label.trial, metric].append(label)
    by_name = {trial.name: trial for trial in run.trials}
    found = {key: _sample(db, run, by_name[key[0]], labels) for key, labels in samples.items() if key[0] in by_name}
    # Labels are of outputs, so they follow a Trial that was renamed.
    for (name, measured), labels in samples.items():
        for trial in () if name in by_name else run.trials[:_MOST_TRIALS_SEARCHED]:
            if (trial.name, measured) not in found and (same := _sample(db, run, trial, labels)).random:
                found[trial.name, measured] = same
    return found


def _sample(db: sa.Connection, run: RunState, trial: TrialState, labels: Sequence[HumanLabel]) -> Labels:
    named = cases.named(db, run.record.id, {label.case for label in labels})
    positions = {id_: position for id_, (position, _) in named.items()}
    stored = results.at(db, trial.record.id, [position * run.spec.repeats for position in positions.values()])
    read = {(label.case, label.output): label.value for label in labels}
    found, changed = {}, False
    for id_, position in positions.items():
        result = stored.get(position * run.spec.repeats)
        if result and result.output and result.output.error is None:
            if (value := read.get((id_, digest(result.output.whole)))) is None:
                changed = True
            else:
                found[position] = value
    return Labels(found, random=not changed)
