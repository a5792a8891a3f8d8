"""Running jobs as Ray Tune trials."""

import logging
import os
import signal
import tempfile
from collections.abc import Callable
from typing import Any

from ray import tune
from ray.tune.experiment import Trial as TuneTrial

from orchestrator.cluster import Allotment
from orchestrator.jobs import Event, Job
from orchestrator.worker import run_job
from trainers.storage import Storage

CRASH_RETRIES = 2


class _Relay(tune.Callback):
    def __init__(self, handle: Callable[[Event], None]) -> None:
        self.handle = handle
        self.ended = 0

    def on_trial_result(
        self, iteration: int, trials: list[TuneTrial], trial: TuneTrial, result: Any, **info: Any
    ) -> None:
        self.handle(result["event"])

    def on_trial_complete(
        self, iteration: int, trials: list[TuneTrial], trial: TuneTrial, **info: Any
    ) -> None:
        self.ended += 1

    def on_trial_error(
        self, iteration: int, trials: list[TuneTrial], trial: TuneTrial, **info: Any
    ) -> None:
        self.ended += 1
        job: Job = trial.config["job"]
        for evaluation in job.evaluations:
            if not job.storage.evaluation(evaluation):
                cut_short = job.storage.first_untrained(evaluation.trial) or evaluation.trial
                reason = "its worker kept dying, perhaps for lack of memory; raise --cpus-per-trial"
                self.handle(Event(cut_short.id, error=f"{reason}\n{trial.get_error()}"))

    def __getstate__(self) -> dict[str, Any]:
        # Tune pickles its callbacks for a restore, which the storage makes needless.
        return {}


def run_jobs(jobs: list[Job], allotment: Allotment, handle: Callable[[Event], None]) -> None:
    """Timed jobs go last, each taking a whole node."""
    for timed, share in ((False, allotment), (True, allotment.whole_node())):
        if chosen := [job for job in jobs if job.is_timed == timed]:
            space = {"job": tune.grid_search(chosen)}
            fit(run_job, space, len(chosen), share, chosen[0].storage, handle)


def fit(
    work: Callable[[dict[str, Any]], None],
    space: dict[str, Any],
    count: int,
    allotment: Allotment,
    storage: Storage,
    handle: Callable[[Event], None],
    **searching: Any,
) -> None:
    """Raises KeyboardInterrupt if a signal stopped it, after which Tune just returns."""
    os.environ.update(
        TUNE_DISABLE_AUTO_CALLBACK_LOGGERS="1",  # TensorBoard's would import torch
        TUNE_DISABLE_SIGINT_HANDLER="1",
        TUNE_DISABLE_STRICT_METRIC_CHECKING="1",  # most reports are news, not a search's metric
        TUNE_GLOBAL_CHECKPOINT_S="1e9",  # its snapshots of all trials are never read
        RAY_AIR_NEW_OUTPUT="0",  # the new output cannot be silenced
        TUNE_WARN_EXCESSIVE_EXPERIMENT_CHECKPOINT_SYNC_THRESHOLD_S="0",
    )
    logging.getLogger("ray").setLevel(logging.CRITICAL)
    relay = _Relay(handle)
    # Tune ends cleanly on SIGUSR1, and aborts on SIGTERM.
    stops = (signal.SIGINT, signal.SIGTERM) if hasattr(signal, "SIGUSR1") else ()
    previous = {stop: signal.signal(stop, _stop_tune) for stop in stops}
    try:
        # Tune's own files are scratch: a trial is found by its id in the storage.
        with tempfile.TemporaryDirectory(dir=storage.root, prefix=".tune-") as scratch:
            tune.Tuner(
                tune.with_resources(work, allotment.resources),
                param_space=space,
                tune_config=tune.TuneConfig(
                    reuse_actors=True,
                    # Also keeps the jobs' order: Tune takes queued trials in any order.
                    max_concurrent_trials=allotment.slots,
                    trial_dirname_creator=lambda trial: str(trial.trial_id),
                    **searching,
                ),
                run_config=tune.RunConfig(
                    storage_path=scratch,
                    callbacks=[relay],
                    verbose=0,
                    failure_config=tune.FailureConfig(max_failures=CRASH_RETRIES),
                ),
            ).fit()
    finally:
        for stop, handler in previous.items():
            signal.signal(stop, handler)
    if relay.ended < count:
        raise KeyboardInterrupt


def _stop_tune(*_: object) -> None:
    if not callable(signal.getsignal(signal.SIGUSR1)):
        raise KeyboardInterrupt
    signal.raise_signal(signal.SIGUSR1)
