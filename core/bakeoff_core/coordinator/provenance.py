"""Keeps track of what a run's outputs really came from, and sees when that changes under it."""

from collections.abc import Collection, Mapping

import sqlalchemy as sa

from bakeoff_core.coordinator.reusing import Reusable
from bakeoff_core.digests import digest
from bakeoff_core.records.evidence import Output
from bakeoff_core.records.stored import WRITTEN, Provenance, RunRecord
from bakeoff_core.reuse import ANY_FILE
from bakeoff_core.store import trials

_MIXED = "mixed"  # In place of a digest. No file has it, so nothing that read the file is reused.
_NOTE_EVERY = 600.0  # How often the time of a model's last answer is brought up to date.


def reads_to_check(db: sa.Connection, run: RunRecord) -> dict[str, dict[str, str]]:
    """Each set of files and addresses that this run, or one that it could reuse, has read, under its digest."""
    sets = (run.status.scoring_reads, *(each.reads for each in trials.provenances(db, run)))
    return {digest(reads): reads for reads in sets if reads}


class FileDigests:
    """What each of the project's files held when one run's code first read it."""

    def __init__(self) -> None:
        self._digests: dict[str, str] = {}
        self.changed: str | None = None  # One that has since been read with other content.

    def merge(self, reads: dict[str, str], news: Mapping[str, str]) -> bool:
        """Adds the news to these reads, and says whether that changed them."""
        altered = False
        for name, found in news.items():
            if not name.startswith("$") and name != ANY_FILE:  # Addresses may differ between variants' pods.
                found = self._settle(name, found)
            altered |= reads.get(name) != found
            reads[name] = found
        return altered

    def _settle(self, name: str, found: str) -> str:
        first = self._digests.setdefault(name, found)
        if WRITTEN in (first, found):
            self._digests[name] = WRITTEN
        elif first != found:
            self._digests[name], self.changed = _MIXED, name
        return self._digests[name]


def note_fresh(provenance: Provenance, output: Output, now: float) -> bool:
    """Notes the models that have just answered, and says whether that is worth storing."""
    news = [model for model in output.models if now - provenance.models.get(model, 0) > _NOTE_EVERY]
    provenance.models.update(dict.fromkeys(news, now))
    return bool(news)


def note_reused(provenance: Provenance, reused: Collection[Reusable], files: FileDigests) -> bool:
    """A Trial takes over the provenance of what it reuses, which may outlast the run that it came from."""
    altered = False
    for source in {each.source.id: each.source for each in reused}.values():
        altered |= files.merge(provenance.reads, source.provenance.reads)
    for output, source in reused:
        for model in output.models:
            if (at := source.provenance.models.get(model, 0)) > provenance.models.get(model, -1):
                provenance.models[model], altered = at, True
        made_at = output.made_at or source.created_at
        if provenance.oldest_reused is None or made_at < provenance.oldest_reused:
            provenance.oldest_reused, altered = made_at, True
    return altered
