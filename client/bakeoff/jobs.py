"""From manifest files to what the local engine runs."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bakeoff import engine
from bakeoff.engine import LOCAL_NAMESPACE, LocalRun
from bakeoff.environment import dotenv_applied
from bakeoff.folders import working_folder
from bakeoff_core import kubeyaml
from bakeoff_core.calibration import Checkpoint, Room, Spend, calibration_key, out_of_budget, shortfall
from bakeoff_core.coordinator import LiveRun
from bakeoff_core.digests import digest
from bakeoff_core.errors import InvalidInput, suggest
from bakeoff_core.records.evidence import Calibration
from bakeoff_core.reuse import redirected_here
from bakeoff_core.spec import Experiment, JudgeSpec, Scorecard
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.experiment import Budget, Limits
from bakeoff_core.spec.manifests import Bundle, load_bundle, parse
from bakeoff_core.spec.overrides import loosened
from bakeoff_core.spec.scorecard import RunPhase, Spent
from bakeoff_core.store import Store, calibrations
from bakeoff_llm.faults import Fatal, OutOfBudget

BUDGET_EXHAUSTED = "BudgetExhausted"


@dataclass(frozen=True)
class _Source:
    name: str
    path: Path  # Of its manifest.

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Meanwhile its .env applies, and a complaint about input names its file."""
        try:
            with dotenv_applied(self.path.parent):
                yield
        except InvalidInput as error:
            raise InvalidInput(f"{self.path}: {error}") from None


@dataclass(frozen=True)
class Payer:
    """The Experiment whose run needs a calibration."""

    name: str
    budget: Budget
    limits: Limits
    spent: Spend  # By the run itself, if it is one that goes on.


@dataclass(frozen=True)
class JudgeSource(_Source):
    spec: JudgeSpec
    folder: Path

    def check(self) -> int:
        """Gives how many labels it has. Raises InvalidInput."""
        from bakeoff_llm.validation import check_model
        from bakeoff_runners.judges.labels import read_labels

        if self.spec.calibration is None:
            return 0
        with self.entered():
            check_model(self.spec, self.spec.calibration.caps, "spec")
            return len(read_labels(self.spec, self._labels()))

    def stored_calibration(self, store: Store) -> Calibration | None:
        with self.entered(), store.read() as db:
            return calibrations.get(db, LOCAL_NAMESPACE, self.name, self._key())

    async def calibrate(self, store: Store, fresh: bool = False, payer: Payer | None = None) -> Calibration:
        """Measures it against its labels, and stores the result. Unless `fresh`, it pays only for new verdicts.

        Raises Fatal if its own budget, or the payer's, runs out.
        """
        from bakeoff_runners.worker.calibrating import calibrate_alone

        assert self.spec.calibration
        own = self.spec.calibration.caps

        async def save(sent: Checkpoint) -> Room:
            with store.write() as db:
                room = Room(key).within(own, calibrations.checkpoint(db, LOCAL_NAMESPACE, self.name, key, sent))
                if payer is None:
                    return room
                gone = calibrations.charge(db, LOCAL_NAMESPACE, payer.name, calibrations.FOR_RUN, sent)
                return room.within(payer.budget, payer.spent + gone)

        with self.entered():
            key = self._key()
            with store.write() as db:
                if fresh:
                    calibrations.forget(db, LOCAL_NAMESPACE, self.name, key)
                verdicts = calibrations.verdicts(db, LOCAL_NAMESPACE, self.name)
            try:
                limits = payer.limits if payer else Limits()
                measured = await calibrate_alone(self.spec, self.folder, verdicts, save, limits)
            except OutOfBudget:
                why = out_of_budget(({"budget": payer.budget} if payer else {}) | {"calibration.budget": own})
                raise Fatal(BUDGET_EXHAUSTED, f"The Judge {self.name} is not calibrated yet: {why}") from None
        with store.write() as db:
            calibrations.save(db, LOCAL_NAMESPACE, self.name, key, measured)
        measured.verdicts = {}  # A run stores its calibrations, and needs none of these.
        return measured

    def _labels(self) -> list[Json]:
        from bakeoff_runners.datasets import read_table

        return list(read_table(self.spec.calibration.labels, self.folder)) if self.spec.calibration else []

    def _key(self) -> str:
        from bakeoff_runners.worker.calibrating import surroundings

        sources = [digest(self._labels()), redirected_here(), *surroundings(self.spec, self.folder)]
        return calibration_key(self.spec, sources)


@dataclass(frozen=True)
class ExperimentSource(_Source):
    job: LocalRun  # Without its Judges' calibrations.
    judges: Sequence[JudgeSource]
    notes: Sequence[str]  # What --variant changed, beyond what was asked.

    def check(self) -> int:
        """Gives how many cases it has. Raises InvalidInput."""
        for judge in self.judges:
            judge.check()
        with self.entered():
            return self.job.prepare()[0].size

    async def run(
        self,
        store: Store,
        started: Callable[[LiveRun], Any] = lambda _: None,
        calibrate: Callable[..., Awaitable[Calibration]] = JudgeSource.calibrate,
    ) -> Scorecard:
        """Calibrates the Judges that need it, out of the run's budget, and runs unless one of them falls short."""
        measured = {}
        for judge in (judge for judge in self.judges if judge.spec.calibration):
            try:
                found = judge.stored_calibration(store) or await calibrate(judge, store, payer=self._payer(store))
            except Fatal as fault:
                if fault.reason != BUDGET_EXHAUSTED:
                    raise
                return self.unstarted(store, "Stalled", fault.reason, fault.message)
            if why := shortfall(judge.spec, found):
                card = self.unstarted(store, "Stalled", "JudgeNotReady", f"The Judge {judge.name} is not ready. {why}")
                self._forget_spend(store)  # This try is over, and the next has another Judge to calibrate.
                return card
            measured[judge.name] = found
        spend = self._calibration_spend(store)
        usage = spend.usage if spend.usage.calls else None
        job = replace(self.job, calibrations=measured, calibration_spend=usage, calibration_seconds=spend.seconds)

        def counted(live: LiveRun) -> None:
            self._forget_spend(store)
            started(live)

        with self.entered():
            return await engine.run(job, store, counted)

    def unstarted(self, store: Store, phase: RunPhase, reason: str, message: str) -> Scorecard:
        """The scorecard of a run that got no further than its Judges' calibration."""
        usage = self._calibration_spend(store).usage
        return Scorecard(
            experiment=self.name,
            phase=phase,
            reason=reason,
            message=message,
            verdict="Inconclusive" if self.job.experiment.spec.gate else None,
            spent=Spent(usd=usage.cost, calls=usage.calls, tokens=usage.tokens),
        )

    def _payer(self, store: Store) -> Payer:
        spec = self.job.experiment.spec
        with self.entered():
            return Payer(self.name, spec.budget, spec.limits, Spend(*engine.spent_before(self.job, store)))

    def _calibration_spend(self, store: Store) -> Spend:
        """What calibrations have spent for this run, over all its tries, and its own books do not hold yet."""
        with store.read() as db:
            return calibrations.spent(db, LOCAL_NAMESPACE, self.name, calibrations.FOR_RUN)

    def _forget_spend(self, store: Store) -> None:
        with store.write() as db:
            calibrations.forget_spend(db, LOCAL_NAMESPACE, self.name, calibrations.FOR_RUN)


@dataclass(frozen=True)
class Work:
    experiments: list[ExperimentSource]
    judges: dict[str, JudgeSource]


@contextmanager
def load(
    paths: Sequence[Path],
    settings: Sequence[str] = (),
    variants: Sequence[str] = (),
    *,
    tags: Sequence[str] = (),
    fresh: bool = False,
) -> Iterator[Work]:
    """What these files declare. `settings` are PATH=VALUE. The folders made from ConfigMaps last until it is left."""
    tags = checked_tags(tags)
    bundle = load_bundle(paths, parse_settings(settings))
    _check_names(bundle, variants)
    config_maps = {
        str(each["metadata"].get("name")): each
        for each in bundle.others
        if each["kind"] == "ConfigMap" and isinstance(each.get("metadata"), dict)
    }
    with ExitStack() as stack:
        judges = {}
        for name, (judge, path) in bundle.judges.items():
            files = judge.spec.calibration.files if judge.spec.calibration else []
            judges[name] = JudgeSource(name, path, judge.spec, working_folder(path, files, config_maps, stack))
        experiments = []
        for written, path in bundle.experiments:
            if variants and not any(variant.name in variants for variant in written.spec.variants):
                continue
            experiment, notes = _narrowed(written, variants, path) if variants else (written, [])
            spec, kept = experiment.spec, {variant.name for variant in experiment.spec.variants}
            named = [judges[name] for name in spec.judge_names if name in judges]
            job = LocalRun(
                experiment,
                working_folder(path, spec.files, config_maps, stack),
                judges={judge.name: judge.spec for judge in named},
                trials=[t.spec for t in bundle.trials if t.spec.experiment == written.name and t.spec.variant in kept],
                tags=tags,
                fresh=fresh,
                loosened=written.name in bundle.loosened or (bool(variants) and loosened(written.spec, spec)),
            )
            experiments.append(ExperimentSource(experiment.name, path, job, named, notes))
        yield Work(experiments, judges)


def checked_tags(tags: Sequence[str]) -> list[str]:
    for tag in tags:
        if not tag.strip() or not tag.isprintable() or tag in ("previous", "lastPassed"):
            raise InvalidInput(f"The tag {tag!r} is blank, or a word that `recorded.run` reserves. Try one like v1.4.")
    return list(dict.fromkeys(tags))


def parse_settings(settings: Sequence[str]) -> dict[str, Any]:
    """Each PATH=VALUE of --set. A value is YAML if it is a scalar, or bracketed or quoted; otherwise it is text."""
    parsed = {}
    for setting in settings:
        path, equals, text = setting.partition("=")
        if not (equals and path.strip()):
            raise InvalidInput(f"--set {setting[:80]!r} must be PATH=VALUE, such as dataset.limit=50.")
        parsed[path.strip()] = _value(text)
    return parsed


def _value(text: str) -> Any:
    if text[:1] + text[-1:] in ("[]", "{}", '""', "''") and not text.startswith(("{{", "{%")):
        with suppress(InvalidInput):  # A prompt may start and end so too.
            return kubeyaml.load_all(f"value: {text}", "--set")[0]["value"]
    return kubeyaml.kubectl_scalar(text)


def _check_names(bundle: Bundle, variants: Sequence[str]) -> None:
    if not (bundle.experiments or bundle.judges or bundle.trials):
        raise InvalidInput("These files hold no Experiment and no Judge.")
    known = {each.name: [variant.name for variant in each.spec.variants] for each, _ in bundle.experiments}
    everywhere = [name for names in known.values() for name in names]
    for name in variants:
        if name not in everywhere:
            raise InvalidInput(f"--variant: there is no variant {name!r}. {suggest(name, everywhere)}")
    for trial in bundle.trials:
        experiment, variant = trial.spec.experiment, trial.spec.variant
        if experiment not in known:
            raise InvalidInput(f"The Trial {trial.name} joins the Experiment {experiment}. Give its manifest too.")
        if variant not in known[experiment]:
            hint = suggest(variant, known[experiment])
            raise InvalidInput(f"The Trial {trial.name}: {experiment} has no variant {variant!r}. {hint}")


def _narrowed(experiment: Experiment, wanted: Sequence[str], path: Path) -> tuple[Experiment, list[str]]:
    """With only these variants and the baseline, which are scored and gated just as they would be among all."""
    spec, body = experiment.spec, experiment.spec.written()
    kept = {*wanted, spec.baseline_name}
    notes = [] if spec.baseline_name in wanted else [f"{spec.baseline_name} runs too, as it is the baseline."]
    body["variants"] = [variant for variant in body["variants"] if variant["name"] in kept]
    if spec.searched and spec.searched not in kept:
        notes.append(f"The search is left out, as it tunes {spec.searched}.")
        del body["search"]
    for metric in body.get("metrics", ()):
        if metric.get("variants") is not None:
            metric["variants"] = [name for name in metric["variants"] if name in kept]
            if metric["name"] not in spec.weights:
                metric["weight"] = 0
    if gate := spec.gate:
        rivals = [v.name for v in spec.variants if v.name != spec.baseline_name and not (v.anchor or v.earlier_run)]
        candidates = [gate.candidate.split("[")[0]] if gate.candidate else rivals
        if candidates and not kept.intersection(candidates):
            raise InvalidInput(
                f"{path}: --variant leaves the gate no candidate. Add `--variant {candidates[0]}`, "
                "or run without the gate: `--set gate=null`."
            )
    return parse(Experiment, experiment.written() | {"spec": body}, f"{path}, with --variant"), notes
