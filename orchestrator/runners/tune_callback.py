"""The driver's ear in Tune: it passes on the workers' news, and stops Tune when it must."""

import math
import signal
import time
from collections.abc import Callable
from typing import Any

from ray import tune
from ray.tune.experiment import Trial as TuneTrial

from orchestrator.compute.allotment import Allotment
from orchestrator.compute.deadlines import GRACE_SECONDS
from orchestrator.compute.nodes import nodes_up
from orchestrator.runners.gpu_shares import with_a_larger_share
from orchestrator.runners.jobs import Event, Job
from orchestrator.runners.worker import deaths
from orchestrator.stopping import Stopped
from trainers.common.words import say
from trainers.errors import StorageFault

# Tune starts a dead job again this often. If it has moved on meanwhile, it then gets another round,
# so a sweep of days outlives any number of deaths.
CRASH_RETRIES = 2
SECONDS_BETWEEN_LOOKS = 1


def stop_tune(*_: object) -> None:
    """Tune ends cleanly on SIGUSR1, and aborts on SIGTERM."""
    if not (hasattr(signal, "SIGUSR1") and callable(signal.getsignal(signal.SIGUSR1))):
        raise KeyboardInterrupt
    signal.raise_signal(signal.SIGUSR1)


class Relay(tune.Callback):
    def __init__(self, handle: Callable[[Event], None], allotment: Allotment) -> None:
        self.handle = handle
        self.allotment = allotment
        self.ended = 0
        self.stopped: Stopped | None = None
        self.paused: set[str] = set()
        self.warned: set[str] = set()
        # The highest step seen, by our trial ids.
        self.furthest: dict[str, float] = {}
        # By Tune's trial ids: those that have died, and those that then made a new step.
        self.died: set[str] = set()
        self.recovered: set[str] = set()
        # Jobs that have ended unfinished, and that deserve another round.
        self.unlucky: list[Job] = []
        self.looked_at = 0.0
        self.without_nodes_since: float | None = None

    def __getstate__(self) -> dict[str, Any]:
        # Tune pickles its callbacks for a restore, which the storage makes needless.
        return {}

    def stop(self, why: Stopped) -> None:
        if not self.stopped:
            self.stopped = why
            stop_tune()

    def on_trial_result(
        self, iteration: int, trials: list[TuneTrial], trial: TuneTrial, result: Any, **info: Any
    ) -> None:
        event: Event = result["event"]
        if event.paused:
            self.paused.add(trial.trial_id)
        elif event.outgrew_its_share:
            self.unlucky.append(with_a_larger_share(trial.config["job"]))
        elif event.stops_the_sweep:
            self.stop(Stopped(str(event.error)))
        elif event.warning:
            if event.warning not in self.warned:
                say(f"Warning: {event.account}")
            self.warned.add(event.warning)
        else:
            step = math.inf if event.point is None else event.point.get("step", 0)
            if step > self.furthest.get(event.trial_id, 0):
                self.furthest[event.trial_id] = step
                self.recovered |= self.died & {trial.trial_id}
            try:
                self.handle(event)
            except StorageFault as fault:
                self.stop(Stopped(str(fault)))

    def on_trial_complete(
        self, iteration: int, trials: list[TuneTrial], trial: TuneTrial, **info: Any
    ) -> None:
        self.ended += 1

    def on_trial_recover(
        self, iteration: int, trials: list[TuneTrial], trial: TuneTrial, **info: Any
    ) -> None:
        self.died.add(trial.trial_id)

    def on_trial_error(
        self, iteration: int, trials: list[TuneTrial], trial: TuneTrial, **info: Any
    ) -> None:
        self.ended += 1
        job: Job = trial.config["job"]
        if trial.trial_id in self.recovered:
            self.unlucky.append(job)
            return
        reason = "its worker kept dying, perhaps for lack of memory; raise --cpus-per-trial"
        try:
            for event in deaths(job, f"{reason}\n{trial.get_error()}"):
                self.handle(event)
        except StorageFault as fault:
            self.stop(Stopped(str(fault)))

    def on_step_end(self, iteration: int, trials: list[TuneTrial], **info: Any) -> None:
        now, limits = time.monotonic(), self.allotment.limits
        if now - self.looked_at < SECONDS_BETWEEN_LOOKS:
            return
        self.looked_at = now
        running = {each.trial_id for each in trials if each.status == TuneTrial.RUNNING}
        overdue = time.time() - limits.deadline
        if overdue > GRACE_SECONDS or (overdue > 0 and running <= self.paused):
            self.stop(limits.out_of_time())
        elif limits.bill and limits.bill.run_up(nodes_up()):
            self.stop(limits.out_of_money())
        elif running or self.allotment.has_a_node_up():
            self.without_nodes_since = None
        elif self.allotment.local:
            self.stop(Stopped("Ray has died on this machine, perhaps for lack of memory"))
        elif self.without_nodes_since is None:
            self.without_nodes_since = now
            say(f"Waiting up to {limits.wait_minutes:g} minutes for a node that can hold a trial.")
        elif now - self.without_nodes_since > 60 * limits.wait_minutes:
            self.stop(limits.no_workers())
