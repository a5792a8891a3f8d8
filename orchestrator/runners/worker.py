"""What a worker does with a job. It needs the data and the storage, and never MLflow."""

import socket
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import TYPE_CHECKING

from orchestrator.compute.idle_check import alone
from orchestrator.runners.debug_command import debug_command
from orchestrator.runners.gpu_shares import CONTEXT_BYTES
from orchestrator.runners.jobs import Event, Job
from orchestrator.runners.remote_data import catalog_for
from orchestrator.runners.unattended import keeping_output, passing_breakpoints
from trainers.device.malloc import keep_freed_memory
from trainers.errors import (
    DiskFull,
    Diverged,
    OutOfMemory,
    Paused,
    Refusal,
    StorageFault,
    TrialFailed,
)
from trainers.plugins import blame
from trainers.storage.identity import Evaluation, Trial
from trainers.storage.records import Point

if TYPE_CHECKING:
    from trainers.training.trainer import Trainer

Send = Callable[[Event], None]


def run_job(job: Job, send: Send) -> None:
    """Raises Paused at the deadline, with a checkpoint saved."""
    failed: set[str] = set()
    for evaluation in job.evaluations:
        if failed & evaluation.trial.chain_ids:
            continue
        try:
            _complete(evaluation, job, send)
        except Paused:
            raise
        except Exception as error:
            # News, not a crash: crashes are tried again, and this would only happen again.
            trial = job.storage.first_untrained(evaluation.trial)
            failed |= {trial.id} if trial else set()
            send(news := failure((trial or evaluation.trial).id, error, job, evaluation))
            if news.outgrew_its_share:
                return


def make_trainer(evaluation: Evaluation, job: Job) -> "Trainer":
    # Here and not above, because the driver imports this module.
    import torch

    from trainers.device import cuda_check, detection
    from trainers.training.trainer import Trainer

    torch.set_num_threads(job.threads)
    keep_freed_memory()
    # What this worker's last trial left reserved would be lost to those that share the card.
    torch.cuda.empty_cache()
    is_shared = 0 < job.gpus < 1
    if is_shared and torch.cuda.device_count() and cuda_check.is_crowded(cuda_check.cuda_fault()):
        raise OutOfMemory("the GPU has no room for another process")
    device = detection.choose_device(evaluation.config.device, cuda=job.gpus > 0)
    if device.type == "cuda":
        # So the trial that runs out of memory is the one that took too much, not its neighbour.
        context = CONTEXT_BYTES / torch.cuda.get_device_properties(device).total_memory
        own = max(job.gpus - context, job.gpus / 2) if is_shared else 1.0
        torch.cuda.set_per_process_memory_fraction(own)
    other = catalog_for(evaluation, job, tested=True) if evaluation.test_fingerprint else None
    return Trainer(
        catalog_for(evaluation, job), job.storage, device, alone=alone, test_catalog=other
    )


def _attended(trainer: "Trainer", evaluation: Evaluation, job: Job, send: Send) -> "Trainer":
    import torch

    from trainers.device.detection import describe
    from trainers.training.trainer import library_versions

    def begin(trial: Trial) -> None:
        commit = asdict(job.commit) if job.commit else {}
        versions = library_versions(trial.config.pretrained, trainer.device.type)
        hardware = describe(trainer.device)
        send(Event(trial.id, point={}, hardware=hardware, versions=versions, commit=commit))

    def warn(frame: traceback.FrameSummary) -> None:
        # Asking after an encoder's options may build it, and so draw numbers.
        with torch.random.fork_rng(devices=[]):
            command = debug_command(evaluation, job)
        warning = f"a worker cannot stop at breakpoint() ({blame.place(frame, job.here)})."
        send(Event(evaluation.trial.id, warning=f"{warning} It goes on.", command=command))

    @contextmanager
    def attending(trial: Trial) -> Iterator[None]:
        try:
            with keeping_output(job.storage, trial), passing_breakpoints(warn):
                yield
        except SystemExit as error:
            # Tune and submitit end a job so too.
            if blame.raised_by_a_plugin(error):
                raise TrialFailed("its plugin called exit()") from error
            raise

    return replace(trainer, commit=job.commit, begin=begin, attending=attending)


def trial_trainer(evaluation: Evaluation, job: Job, send: Send) -> "Trainer":
    mind_the_deadline(job)
    trainer = make_trainer(evaluation, job)
    if job.gpus and evaluation.config.device == "auto" and trainer.device.type == "cpu":
        warning = (
            f"{socket.gethostname()} has a GPU that PyTorch cannot use, so trials there run on its "
            "CPU. `python -m trainers.doctor` there says why. --set device=cuda refuses this."
        )
        send(Event(evaluation.trial.id, warning=warning))
    return _attended(trainer, evaluation, job, send)


def mind_the_deadline(job: Job) -> None:
    if time.time() > job.deadline:
        raise Paused


def _complete(evaluation: Evaluation, job: Job, send: Send) -> None:
    def report(trial: Trial, point: Point) -> None:
        send(Event(trial.id, point))
        mind_the_deadline(job)

    trainer = replace(trial_trainer(evaluation, job, send), report=report)
    for trial in evaluation.trial.chain:
        trainer.train(trial)
        send(Event(trial.id))
    trainer.evaluate(evaluation)
    send(Event(evaluation.trial.id))


def failure(
    trial_id: str, error: Exception, job: Job, evaluation: Evaluation | None = None
) -> Event:
    """`evaluation` is the one that met it, if that is not the job's first."""
    if isinstance(error, OutOfMemory) and 0 < job.gpus < 1:
        return Event(trial_id, outgrew_its_share=True)
    if isinstance(error, StorageFault):
        return Event(trial_id, error=str(error), stops_the_sweep=isinstance(error, DiskFull))
    evaluation = evaluation or job.evaluations[0]
    command = debug_command(evaluation, job)
    if isinstance(error, TrialFailed | Refusal):
        first, *rest = str(error).split("\n")
        where = blame.in_a_plugin(error, job.here)
        reason = "\n".join([f"{first} ({where})" if where else first, *rest])
        return Event(trial_id, error=reason, diverged=isinstance(error, Diverged), command=command)
    stage = next((x for x in evaluation.trial.chain if x.id == trial_id), evaluation.trial)
    reason = f"{blame.with_its_place(error, stage.config, job.here)}\n{traceback.format_exc()}"
    return Event(trial_id, error=reason, command=command)


def unfinished(job: Job) -> list[Evaluation]:
    return [each for each in job.evaluations if not job.storage.evaluation(each)]


def deaths(job: Job, reason: str) -> list[Event]:
    """The failures of a job whose worker is gone for good."""
    stages = {job.storage.first_untrained(x.trial) or x.trial: x for x in unfinished(job)}
    return [Event(x.id, error=reason, command=debug_command(stages[x], job)) for x in stages]
