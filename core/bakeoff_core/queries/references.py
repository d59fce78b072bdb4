"""From what a person typed to a run of one namespace."""

import sqlalchemy as sa

from bakeoff_core.errors import InvalidInput, suggest
from bakeoff_core.queries.protocol import NoRuns, NoSuchRun, RunPruned
from bakeoff_core.records.stored import RunSummary
from bakeoff_core.spec.reasons import Phase
from bakeoff_core.store import runs
from bakeoff_core.store.schema import experiments


def reference_to(run: RunSummary) -> str:
    return f"{run.name}@{run.number}"


class Catalogue:
    """A namespace's runs, newest first. Every query finds its run here, and so stays in its namespace."""

    def __init__(self, db: sa.Connection, namespace: str) -> None:
        self.runs = runs.find(db, namespace)
        self._db, self._namespace = db, namespace
        self._where = f" in the namespace {namespace}" if namespace else ""

    def exactly(self, reference: str) -> RunSummary | None:
        """The latest run of that name, or else with that tag."""
        if named := next((run for run in self.runs if reference in ("", run.name)), None):
            return named
        return self._tagged(reference)

    def _tagged(self, tag: str) -> RunSummary | None:
        tagged = [run for run in self.runs if tag in run.tags]
        if len(names := sorted({run.name for run in tagged})) > 1:
            raise InvalidInput(f"The tag {tag!r} is on runs of {', '.join(names[:10])}. Write one as {names[0]}@{tag}.")
        return next(iter(tagged), None)

    def find(self, reference: str) -> RunSummary:
        if found := self.exactly(reference):
            return found
        prefix, _, which = reference.partition("@")
        if not any(run.name == prefix for run in self.runs):
            self._require_unpruned(prefix, which, [])
        if not self.runs:
            raise NoRuns(f"There are no runs{self._where} yet.")
        if prefix == "*":
            if found := self._tagged(which):
                return found
            tags = (tag for run in self.runs for tag in run.tags)
            raise NoSuchRun(f"No run{self._where} has the tag {which[:80]!r}. {suggest(which[:80], tags)}")
        name = self._name(prefix) if prefix else self.runs[0].name
        own = [run for run in self.runs if run.name == name]
        numbered = [run for run in own if which in ("", str(run.number))]
        if matching := numbered or [run for run in own if which in run.tags]:
            return matching[0]
        known = [*(str(run.number) for run in own[:10]), *{tag: None for run in own for tag in run.tags}]
        self._require_unpruned(name, which, known)
        raise NoSuchRun(f"{name} has no run or tag {which[:80]!r}. It has: {', '.join(known[:30])}.")

    def _require_unpruned(self, name: str, which: str, known: list[str]) -> None:
        """Numbers are given out in order, so one that was and is gone has been pruned."""
        given = sa.select(experiments.c.name, experiments.c.last_run).filter_by(namespace=self._namespace)
        last = dict(self._db.execute(given).all()).get(name, 0)
        if last and (not which or (which.isdecimal() and len(which) < 10 and 0 < int(which) <= last)):
            what = f"Run {which} of {name}" if which else f"Every run of {name}"
            left = f"It has: {', '.join(known[:30])}. Tag a run to keep it." if known else "Run it again."
            raise RunPruned(f"{what} has been pruned. {left}")

    def before(self, later: RunSummary) -> RunSummary:
        """The last finished run before it, or failing that the last of any kind."""
        earlier = [run for run in self.runs if run.name == later.name and run.number < later.number]
        if not earlier:
            raise InvalidInput(
                f"{later.name} has no run before run {later.number}. Edit it and run it again, or name two Trials."
            )
        return next((run for run in earlier if run.phase == Phase.SUCCEEDED), earlier[0])

    def _name(self, prefix: str) -> str:
        names = sorted({run.name for run in self.runs})
        matching = [prefix] if prefix in names else [name for name in names if name.startswith(prefix)]
        if len(matching) > 1:
            raise InvalidInput(f"{prefix!r} could be {' or '.join(matching[:10])}. Write more of the name.")
        if not matching:
            known = [*names, *(tag for run in self.runs for tag in run.tags)]
            raise NoSuchRun(
                f"No Experiment or tag{self._where} is named {prefix[:80]!r}. {suggest(prefix[:80], known)}"
            )
        return matching[0]
