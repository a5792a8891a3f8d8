"""What a worker does with a job. It needs the data and the storage, and never MLflow."""

import socket
import time
import traceback
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from orchestrator.compute.idle_check import alone
from orchestrator.runners.gpu_shares import CONTEXT_BYTES
from orchestrator.runners.jobs import Event, Job
from orchestrator.runners.remote_data import catalog_for
from trainers.device.malloc import keep_freed_memory
from trainers.errors import DiskFull, Diverged, OutOfMemory, Paused, Refusal, StorageFault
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
            send(news := failure((trial or evaluation.trial).id, error, job))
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


def trial_trainer(evaluation: Evaluation, job: Job, send: Send) -> "Trainer":
    mind_the_deadline(job)
    trainer = make_trainer(evaluation, job)
    if job.gpus and evaluation.config.device == "auto" and trainer.device.type == "cpu":
        warning = (
            f"{socket.gethostname()} has a GPU that PyTorch cannot use, so trials there run on its "
            "CPU. `python -m trainers.doctor` there says why. --set device=cuda refuses this."
        )
        send(Event(evaluation.trial.id, warning=warning))
    return trainer


def mind_the_deadline(job: Job) -> None:
    if time.time() > job.deadline:
        raise Paused


def _complete(evaluation: Evaluation, job: Job, send: Send) -> None:
    def report(trial: Trial, point: Point) -> None:
        send(Event(trial.id, point))
        mind_the_deadline(job)

    trainer = replace(trial_trainer(evaluation, job, send), report=report)
    for trial in evaluation.trial.chain:
        if not job.storage.training(trial):
            send(Event(trial.id, point={}))
            trainer.train(trial)
        send(Event(trial.id))
    trainer.evaluate(evaluation)
    send(Event(evaluation.trial.id))


def failure(trial_id: str, error: Exception, job: Job) -> Event:
    if isinstance(error, OutOfMemory) and 0 < job.gpus < 1:
        return Event(trial_id, outgrew_its_share=True)
    if isinstance(error, Diverged | OutOfMemory | Refusal | StorageFault):
        diverged, full = isinstance(error, Diverged), isinstance(error, DiskFull)
        return Event(trial_id, error=str(error), diverged=diverged, stops_the_sweep=full)
    return Event(trial_id, error=f"{type(error).__name__}: {error}\n{traceback.format_exc()}")


def unfinished(job: Job, reason: str) -> list[Event]:
    """The failures of a job whose worker is gone for good."""
    left = (each.trial for each in job.evaluations if not job.storage.evaluation(each))
    return [Event((job.storage.first_untrained(each) or each).id, error=reason) for each in left]
