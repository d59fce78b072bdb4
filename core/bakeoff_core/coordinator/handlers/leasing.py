"""Answers a runner's report: stores its results, renews its lease, and grants work and allowance."""

import itertools
import math
from collections.abc import Collection

import msgspec
import sqlalchemy as sa

from bakeoff_core.coordinator import dispatch, recording, shares, traffic
from bakeoff_core.coordinator.handlers.tasks import make_tasks
from bakeoff_core.coordinator.ledger import Ledger
from bakeoff_core.coordinator.teams import Teams
from bakeoff_core.coordinator.teams.fairness import Asker
from bakeoff_core.digests import digest
from bakeoff_core.records.evidence import Result
from bakeoff_core.records.stored import Lease
from bakeoff_core.records.wire import LEASE_SECONDS, Amount, Caller, Grant, Pool, Refused, Report
from bakeoff_core.spec.reasons import COMPLETE_PHASES, Reason
from bakeoff_core.store import call_cache, leases, runs

MOST_TASKS = 2000
LONGEST_PAUSE = 300.0
_BYTES_AHEAD = 16 * 2**20  # Of the cases that a runner holds and has not begun.
# For a runner that holds no case, such as a prompt optimizer between its evaluations.
_IDLE_RATE_SHARE = 0.05
_POST_SECONDS = 1.0  # With no quota, a namespace's spend is only counted, so it can wait.


def exchange(db: sa.Connection, ledger: Ledger, caller: Caller, report: Report, teams: Teams) -> Grant:
    run = ledger.run
    known = ledger.leases.get(report.worker)
    lease = known or Lease(report.worker, caller.owner, caller.pool)
    if (lease.owner, lease.pool) != (caller.owner, caller.pool):
        raise Refused("That lease is another runner's.")
    if report.sequence < lease.sequence:
        raise Refused("That report was overtaken by a later one.")
    if report.lost:
        lease.sequence = report.sequence
        ledger.lapse(db, [lease] if known and known.live else [])
        return Grant(done=True)
    mine = [result for result in report.results if (result.trial, result.slot) in lease.tasks]
    for result in mine:
        _check(ledger, caller.pool, result)
    before = msgspec.structs.replace(known, sequence=report.sequence) if known else None

    if all(deadline < run.now for deadline in ledger.deadlines.values()):
        ledger.last_report = run.now  # Nobody was at work, and a wait for a pod is not the run's own time.
    ledger.leases[lease.worker] = lease
    ledger.deadlines[lease.worker] = run.now + LEASE_SECONDS
    lease.sequence, lease.live, lease.spent = report.sequence, True, report.funds.spent
    lease.tasks = lease.tasks.intersection(report.holding)
    ledger.lapse(db, ledger.overdue())
    recording.record(db, ledger, mine)
    if not known:
        _check_sources(db, ledger, caller.pool, report)
    if caller.pool.role != "produce":
        recording.note_scoring_reads(db, ledger, report.scoring_reads)
    call_cache.keep(db, run.record, {caller.pool.stored_key(key): value for key, value in report.memos.items()})
    ledger.paused_until = max(ledger.paused_until, run.now + min(report.throttled, LONGEST_PAUSE))
    _count_time(db, ledger)

    grant = Grant(case_timeout=run.spec.limits.case_timeout, pause=max(ledger.paused_until - run.now, 0))
    _fund(db, ledger, lease, report, grant, teams)
    teams.share(_asker(ledger, lease), report, grant)
    traffic.collect(db, ledger)
    ledger.stale |= ledger.step.halted or ledger.step.reason == Reason.COLLECTING_TRAFFIC
    ledger.advance(db)
    if report.leaving:
        lease.ceiling = Amount()
        lease.tasks = set()
        ledger.lapse(db, [lease])
        return Grant(done=True)
    _assign(db, ledger, lease, report, grant)
    if lease != before:  # An idle runner's asking writes nothing.
        leases.save(db, run.record.id, lease)
    return grant


def release(db: sa.Connection, ledger: Ledger, alive: Collection[str] | None, teams: Teams) -> None:
    """Lets go of what runners hold that are overdue or known to be gone, and plans again."""
    ledger.lapse(db, ledger.overdue())
    if alive is not None:
        for lease in (gone := [lease for lease in ledger.live_leases if lease.owner not in alive]):
            teams.lose(db, _asker(ledger, lease), _spender(ledger, lease))
        ledger.lapse(db, gone)
        if ledger.loader and ledger.loader[0] not in alive:
            ledger.loader = None
    traffic.collect(db, ledger)
    ledger.stale = True
    ledger.advance(db)


def note_spend(db: sa.Connection, run: int, caller: Caller, report: Report) -> None:
    for lease in leases.of_run(db, run):
        if (lease.worker, lease.owner) == (report.worker, caller.owner) and lease.sequence <= report.sequence:
            lease.spent = report.funds.spent
            leases.save(db, run, lease)


def _asker(ledger: Ledger, lease: Lease) -> Asker:
    return Asker(ledger.run.record.namespace, ledger.run.record.name, lease.worker)


def _spender(ledger: Ledger, lease: Lease) -> str:
    return f"{ledger.run.record.id}/{lease.worker}"


def _check(ledger: Ledger, pool: Pool, result: Result) -> None:
    if result.scores is not None and pool.role == "produce":
        raise Refused("A variant's own image may only produce outputs.")
    if result.output is None and result.missing is None:
        raise Refused("A result needs an output, or the reason that it has none.")
    metrics = {metric.name for metric in ledger.run.spec.metrics}
    for name, score in (result.scores or {}).items():
        if name.partition(".")[0] not in metrics or not (score.value is None or 0 <= score.value <= 1):
            raise Refused("A score must be from 0 to 1, and of one of the Experiment's metrics.")


def _check_sources(db: sa.Connection, ledger: Ledger, pool: Pool, report: Report) -> None:
    """A new runner may find other files or addresses than those that gave the run's results so far."""
    run = ledger.run
    read = []
    if pool.role != "score":
        read += [trial.record.provenance.reads for trial in run.trials if dispatch.serves(pool, trial.variant)]
    if pool.role != "produce":
        read.append(run.record.status.scoring_reads)
    if run.record.ended_at is None and report.outdated and any(digest(reads) in report.outdated for reads in read):
        message = "A file or an environment variable that it read has changed since the run began. Run it again."
        ledger.stop(db, Reason.SOURCE_CHANGED, message)


def _count_time(db: sa.Connection, ledger: Ledger) -> None:
    run, status = ledger.run, ledger.run.record.status
    if ledger.step.halted or run.spec.budget.time is None:
        ledger.last_report = run.now
    elif (passed := run.now - ledger.last_report) >= min(1, run.spec.budget.time - status.seconds):
        status.seconds += min(passed, LEASE_SECONDS)
        ledger.last_report = run.now
        runs.update(db, run.record.id, status=status)
        ledger.stale |= status.seconds >= run.spec.budget.time


def _fund(db: sa.Connection, ledger: Ledger, lease: Lease, report: Report, grant: Grant, teams: Teams) -> None:
    run, status = ledger.run, ledger.run.record.status
    quotas, spender = teams.quotas(run.record.namespace), _spender(ledger, lease)
    grant.quota_caps = list(quotas.caps)
    is_due = grant.quota_caps or report.leaving or run.now >= ledger.posted.get(lease.worker, 0) + _POST_SECONDS
    if not (run.record.namespace and is_due):
        _allot(db, ledger, lease, report, grant)
        return
    ledger.posted[lease.worker] = run.now
    quotas.post(db, spender, report)
    _allot(db, ledger, lease, report, grant, quotas.most(db, spender, report))
    quotas.reserve(db, spender, report, lease.ceiling)
    if status.quota_stall is None and (stall := teams.stall(db, quotas.namespace, report.funds.need, spender)):
        status.quota_stall, status.quota_need = stall, report.funds.need
        ledger.save_status(db)
    grant.exhausted |= status.quota_stall is not None


def _allot(
    db: sa.Connection, ledger: Ledger, lease: Lease, report: Report, grant: Grant, most: Amount = shares.NO_QUOTA
) -> None:
    budget, status = ledger.run.spec.budget, ledger.run.record.status
    grant.capped = list(dict.fromkeys([*shares.capped(budget), *grant.quota_caps]))
    if not grant.capped:
        lease.ceiling = Amount()
        return
    others = [other for other in ledger.leases.values() if other is not lease]
    lease.ceiling, exhausted = shares.allot(budget, report.funds, others, most)
    this_budget = digest(budget.filled())
    if exhausted and status.exhausted != this_budget:
        status.exhausted, status.needed = this_budget, report.funds.need
        ledger.save_status(db)
    grant.ceiling, grant.exhausted = shares.to_use(lease.ceiling, report.funds, most), status.exhausted == this_budget


def _assign(db: sa.Connection, ledger: Ledger, lease: Lease, report: Report, grant: Grant) -> None:
    run, limits = ledger.run, ledger.run.spec.limits
    actors = report.actors
    concurrency, rate_share = shares.share(limits, lease, ledger.live_leases, actors, _unserved(ledger, lease))
    case_bytes = run.record.snapshot.case_bytes if run.record.snapshot else 0
    ahead = min(report.prefetch, _BYTES_AHEAD // max(case_bytes, 1))
    open_work = False
    while not ledger.step.halted and run.layout and lease.pool.role != "optimize":
        want = min(concurrency + ahead - len(lease.tasks), MOST_TASKS) if concurrency else 0
        if actors > 1 and want > 0:
            want = min(want, _even_part(ledger, lease, actors, want) - len(lease.tasks))
        waiting = dispatch.open_work(run, lease.pool, ledger.held, ledger.outages.paused(run.now))
        work = list(itertools.islice(waiting, max(want, 1)))
        open_work = bool(work)
        if not work or want <= 0:
            break
        tasks, settled = make_tasks(db, ledger, lease.pool, work, report.outdated)
        grant.tasks += tasks
        lease.tasks = lease.tasks | {(task.trial, task.slot) for task in tasks}
        if not settled:
            break
        recording.record(db, ledger, settled)
        ledger.advance(db)
    grant.trials = {id_: ledger.brief(db, id_) for id_ in {task.trial for task in grant.tasks}}
    holding = [ledger.by_id[id_] for id_ in {id_ for id_, _ in lease.tasks}]
    grant.cancel = [t.record.id for t in holding if ledger.step.halted or not (t.busy or t.asked) or t.halted]
    grant.busy = any(each.tasks for each in ledger.live_leases if each.pool == lease.pool)
    grant.done = _no_more_work(ledger, lease.pool)

    # Release unused concurrency so that other runners can take it. What is in use cannot be taken back.
    lease.has_work = bool(lease.tasks) or open_work or report.funds.committed != Amount.of(report.funds.spent)
    grant.concurrency = min(concurrency, len(lease.tasks))
    lease.concurrency = max(grant.concurrency, report.running)
    lease.rate_share = (rate_share or lease.rate_share) if lease.has_work else 0
    if limits.requests_per_minute:
        grant.requests_per_minute = limits.requests_per_minute * (lease.rate_share or _IDLE_RATE_SHARE)


def _unserved(ledger: Ledger, lease: Lease) -> int:
    """How many other pools have work, or soon will, and nothing in flight."""
    run = ledger.run
    if lease.pool == Pool("evaluate") or len(run.spec.variants) == 1:
        return 0
    working = {trial.variant.name: trial.variant for trial in run.trials if trial.busy or run.collecting}
    pools = {pool for variant in working.values() for pool in dispatch.pools_of(variant)}
    return len(pools - {lease.pool, *(each.pool for each in ledger.live_leases if each.concurrency)})


def _even_part(ledger: Ledger, lease: Lease, actors: int, want: int) -> int:
    """Of its pool's remaining tasks, so that no actor sits on the last ones while another has none."""
    enough = min((len(lease.tasks) + want) * actors, 10 * MOST_TASKS)
    held = sum(len(each.tasks) for each in ledger.live_leases if each.pool == lease.pool)
    waiting = sum(1 for _ in itertools.islice(dispatch.open_work(ledger.run, lease.pool, ledger.held), enough))
    return math.ceil((held + waiting) / actors)


def _no_more_work(ledger: Ledger, pool: Pool) -> bool:
    run = ledger.run
    if ledger.step.halted or ledger.step.phase in COMPLETE_PHASES:
        return True
    if pool.role == "optimize":
        return run.conclusion is not None
    if run.layout is None or run.collecting or (run.spec.search and pool.variant in (None, run.spec.searched)):
        return False
    unfinished = (t for t in run.trials if t.tally.cases < run.layout.size and not t.halted)
    return not any(dispatch.serves(pool, t.variant) for t in unfinished)
