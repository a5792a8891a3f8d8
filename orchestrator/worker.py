"""What a Tune trial runs. It needs the data and the storage, and never MLflow."""

import traceback
from typing import Any

from ray import tune

from orchestrator.jobs import Event, Job
from trainers.data.datasets import open_dataset
from trainers.errors import Diverged, Refusal
from trainers.identity import Evaluation


def run_job(config: dict[str, Any]) -> None:
    job: Job = config["job"]
    failed: set[str] = set()
    for evaluation in job.evaluations:
        if failed & evaluation.trial.chain_ids:
            continue
        try:
            _complete(evaluation, job)
        except Exception as error:
            # News, not a crash: Tune retries crashes, and this would only happen again.
            trial = job.storage.first_untrained(evaluation.trial)
            failed |= {trial.id} if trial else set()
            _send(Event((trial or evaluation.trial).id, error=_reason(error)))


def _complete(evaluation: Evaluation, job: Job) -> None:
    # Here and not above, because the driver imports this module.
    import torch

    from trainers import hardware
    from trainers.trial import Trainer

    resources = tune.get_context().get_trial_resources().required_resources
    torch.set_num_threads(int(resources["CPU"]))
    hardware.keep_freed_memory()
    catalog = open_dataset(evaluation.config.dataset, job.data)
    if catalog.fingerprint != evaluation.fingerprint:
        raise Refusal(f"{catalog.name} under {job.data} differs from the data that was planned")
    device = hardware.choose_device(evaluation.config.device, cuda=bool(resources.get("GPU")))
    trainer = Trainer(catalog, job.storage, device, lambda t, point: _send(Event(t.id, point)))
    for trial in evaluation.trial.chain:
        if not job.storage.training(trial):
            _send(Event(trial.id, point={}))
            trainer.train(trial)
        _send(Event(trial.id))
    trainer.evaluate(evaluation)
    _send(Event(evaluation.trial.id))


def _send(event: Event) -> None:
    tune.report({"event": event})


def _reason(error: Exception) -> str:
    if isinstance(error, Diverged | Refusal):
        return str(error)
    return f"{type(error).__name__}: {error}\n{traceback.format_exc()}"
