"""From what a person typed to a run of one namespace."""

import sqlalchemy as sa

from bakeoff_core.errors import InvalidInput, suggest
from bakeoff_core.records.stored import RunSummary
from bakeoff_core.spec.reasons import Phase
from bakeoff_core.store import runs


def reference_to(run: RunSummary) -> str:
    return f"{run.name}@{run.number}"


class Catalogue:
    """A namespace's runs, newest first. Every query finds its run here, and so stays in its namespace."""

    def __init__(self, db: sa.Connection, namespace: str) -> None:
        self.runs = runs.find(db, namespace)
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
        if not self.runs:
            raise InvalidInput(f"There are no runs{self._where} yet.")
        if found := self.exactly(reference):
            return found
        prefix, _, which = reference.partition("@")
        if prefix == "*":
            if found := self._tagged(which):
                return found
            tags = (tag for run in self.runs for tag in run.tags)
            raise InvalidInput(f"No run{self._where} has the tag {which[:80]!r}. {suggest(which[:80], tags)}")
        name = self._name(prefix) if prefix else self.runs[0].name
        own = [run for run in self.runs if run.name == name]
        numbered = [run for run in own if which in ("", str(run.number))]
        if matching := numbered or [run for run in own if which in run.tags]:
            return matching[0]
        known = [*(str(run.number) for run in own[:10]), *{tag: None for run in own for tag in run.tags}]
        raise InvalidInput(f"{name} has no run or tag {which[:80]!r}. It has: {', '.join(known[:30])}.")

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
            raise InvalidInput(
                f"No Experiment or tag{self._where} is named {prefix[:80]!r}. {suggest(prefix[:80], known)}"
            )
        return matching[0]
