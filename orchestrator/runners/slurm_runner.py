"""Running jobs through Slurm. They need no driver: a later one finds them by their names."""

import io
import os
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import redirect_stderr
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import submitit

from orchestrator.compute import slurm
from orchestrator.compute.deadlines import GRACE_SECONDS, Limits
from orchestrator.runners.jobs import Event, Job
from orchestrator.runners.slurm_job import News, SlurmJob
from orchestrator.runners.worker import deaths, unfinished
from orchestrator.stopping import Stopped
from trainers.common.digests import digest
from trainers.common.words import counted, say

FOLDER = Path("slurm-logs")
SECONDS_BETWEEN_LOOKS = 5
# Sites limit how many jobs a user may queue.
MOST_QUEUED = 200
MOST_TIME_LIMITS = 200
# In a row: deaths with no new step between them, and refusals with none of our jobs queued.
MOST_SETBACKS = 3
# Slurm may send its warning up to a minute earlier than this before the time limit.
WARNING_SECONDS = 30
# A shared file system can show a job's last writes this much later than Slurm shows its end.
SETTLING_SECONDS = 60


@dataclass
class _Watched:
    job: Job
    name: str
    news: News
    # None until this command submits it. An earlier command's job may have had less to do.
    submitted: "submitit.Job[None] | None" = None
    gone_at: float | None = None
    deaths: int = 0


class _Submitter:
    def __init__(self, options: Mapping[str, str], handle: Callable[[Event], None]) -> None:
        self.options, self.handle = options, handle
        self.failed: set[str] = set()
        self.warned: set[str] = set()
        self.furthest: dict[str, float] = {}
        self.refusals = 0
        # Slurm's words, while it takes no more of this user's jobs.
        self.no_room = ""

    def submit(self, watched: _Watched, alone: bool) -> bool:
        """False if Slurm refuses for now, as it does at a site's limit on a user's jobs."""
        executor = submitit.SlurmExecutor(FOLDER.absolute(), max_num_timeout=MOST_TIME_LIMITS)
        options: dict[str, Any] = {"requeue": True}
        options |= {"exclusive": True} if watched.job.is_timed else {}
        executor.update_parameters(
            job_name=watched.name,
            signal_delay_s=WARNING_SECONDS,
            stderr_to_stdout=True,
            # submitit's own would be rejected where a site checks them.
            wckey=None,
            # From Slurm 22.05 on, srun does not take the second from its job.
            srun_args=[f"--{name}={self.options[name]}" for name in ("ntasks", "cpus-per-task")],
            additional_parameters=options | dict(self.options),
        )
        watched.news.file.unlink(missing_ok=True)
        watched.news.read_to = 0
        conf = {name: os.environ[name] for name in os.environ.keys() & {"SLURM_CONF"}}
        try:
            # This command may itself be a job, whose settings must not reach the ones it submits.
            # submitit prints each refusal, which a full queue gives at every look.
            with submitit.helpers.clean_env(), redirect_stderr(io.StringIO()):
                os.environ.update(conf)
                watched.submitted = executor.submit(SlurmJob(watched.job, watched.news.file))
        except submitit.core.utils.FailedJobError as error:
            said = " ".join(str(error).split())
            self.no_room = said if slurm.QUEUE_IS_FULL.search(said) else ""
            self.refusals += alone and not self.no_room
            if self.refusals >= MOST_SETBACKS:
                raise Stopped(f"Slurm refuses jobs ({said})") from error
            return False
        self.refusals, self.no_room = 0, ""
        return True

    def relay(self, watched: _Watched) -> None:
        ours = {stage for each in watched.job.evaluations for stage in each.trial.chain_ids}
        for event in watched.news.fresh():
            if event.stops_the_sweep:
                raise Stopped(str(event.error))
            if event.warning and event.warning not in self.warned:
                self.warned.add(event.warning)
                say(f"Warning: {event.account}")
            # An earlier command's failures are tried again.
            stale = event.error and not watched.submitted
            if event.trial_id in ours and not (event.warning or event.paused or stale):
                self.failed |= {event.trial_id} if event.error else set()
                step = (event.point or {}).get("step", 0)
                if step > self.furthest.get(event.trial_id, 0):
                    self.furthest[event.trial_id], watched.deaths = step, 0
                self.handle(event)

    def is_over(self, watched: _Watched) -> bool:
        """For a job that this command submitted, and that has left the queue."""
        assert watched.submitted
        self.relay(watched)
        reason = (
            "its Slurm job kept dying, perhaps for lack of memory or, if timed, of time; see "
            f"{watched.submitted.paths.stdout}"
        )
        left = [x for x in deaths(watched.job, reason) if x.trial_id not in self.failed]
        watched.gone_at = watched.gone_at or time.monotonic()
        if not left or time.monotonic() - watched.gone_at < SETTLING_SECONDS:
            return not left
        watched.submitted, watched.gone_at, watched.deaths = None, None, watched.deaths + 1
        if given_up := watched.deaths >= MOST_SETBACKS:
            for event in left:
                self.handle(event)
        return given_up


@dataclass
class _Patience:
    """Says why jobs wait, and gives up when none of them can start."""

    minutes: float
    told: set[str] = field(default_factory=lambda: {"None"})
    stuck_since: float | None = None

    def mind(self, jobs: Collection[slurm.Queued], no_room: str) -> None:
        reasons = {x.reason for x in jobs if x.state == "PENDING"} if jobs else {no_room} - {""}
        for reason in sorted(reasons - self.told):
            say(f"Waiting for Slurm, whose reason is: {reason}.")
        self.told |= reasons
        if not (reasons and all(each.is_stuck for each in jobs)):
            self.stuck_since = None
            return
        self.stuck_since = self.stuck_since or time.monotonic()
        if time.monotonic() - self.stuck_since >= 60 * self.minutes:
            raise Stopped(
                f"no job could start for {self.minutes:g} minutes (--wait-minutes). Slurm's "
                f"reason is: {'; '.join(sorted(reasons))}"
            )


def _watch(job: Job) -> _Watched:
    name = f"fewshot-{job.evaluations[0].trial.chain[0].id}-{digest(str(job.storage.root))[:6]}"
    return _Watched(job, name, News(FOLDER.absolute() / f"{name}.news"))


def _await_the_end(waiting: list[_Watched], submitter: _Submitter, limits: Limits) -> None:
    patience = _Patience(limits.wait_minutes)
    while waiting:
        queued, overdue = slurm.queue(), time.time() - limits.deadline
        ours = {each.name: queued[each.name] for each in waiting if queued and each.name in queued}
        for each in waiting:
            if each.submitted or each.name in ours:
                submitter.relay(each)
        running = any(each.state == "RUNNING" for each in ours.values())
        if overdue > GRACE_SECONDS or (overdue > 0 and not running):
            raise limits.out_of_time()
        if queued is not None:
            patience.mind(ours.values(), submitter.no_room)
        room = MOST_QUEUED - len(ours)
        for each in [x for x in waiting if queued is not None and x.name not in ours]:
            if overdue > 0:
                break
            if submitter.is_over(each) if each.submitted else not unfinished(each.job):
                waiting.remove(each)
            elif not each.submitted and room > 0:
                room = room - 1 if submitter.submit(each, alone=room == MOST_QUEUED) else 0
        time.sleep(SECONDS_BETWEEN_LOOKS if waiting else 0)


def run_jobs(
    jobs: list[Job], options: Mapping[str, str], limits: Limits, handle: Callable[[Event], None]
) -> None:
    gpus = float(slurm.asks_for_a_gpu(options))
    waiting = [_watch(replace(job, gpus=gpus)) for job in jobs]
    FOLDER.mkdir(exist_ok=True)
    found = len({each.name for each in waiting} & (slurm.queue() or {}).keys())
    already = f", {found} of them already in its queue" if found else ""
    say(f"Slurm has {counted(len(jobs), 'job')} to run{already}. Their logs go to {FOLDER}/.")
    try:
        _await_the_end(waiting, _Submitter(options, handle), limits)
    except (Stopped, KeyboardInterrupt):
        queued = slurm.queue() or {}
        slurm.cancel(queued[each.name].id for each in waiting if each.name in queued)
        raise
