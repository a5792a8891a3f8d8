"""Small real stores, whose jobs run in this process so that a test can stop one at any write."""

import itertools
from contextlib import contextmanager

import mlflow
import pandas as pd
import pytest
from mlflow import MlflowClient

from orchestrator.runners.worker import run_job
from orchestrator.tracking.outbox import Outbox
from tests.helpers import TINY, runs_in, store_in
from trainers.storage.disk import Disk

SIZE = TINY | {"image_size": 24, "width": 4, "train_episodes": 2, "dataset": "photos"}
FLAGS = [f"--set={key}={value}" for key, value in SIZE.items()]
WRITES = {
    Disk: ("write", "delete"),
    MlflowClient: (
        *("create_run", "delete_run", "update_run", "set_terminated", "log_artifact"),
        *("log_batch", "set_tag", "delete_tag", "delete_logged_model"),
    ),
}


class Killed(BaseException):
    pass


@contextmanager
def without_ray():
    @contextmanager
    def runner_for(launch, catalogs, configs):
        yield lambda jobs, handle: [run_job(job, handle) for job in jobs]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("orchestrator.execution.driver.runner_for", runner_for)
        # In turn, so that a seed decides which write a kill meets.
        patch.setattr(Outbox, "post", lambda self, write: write())
        yield


@contextmanager
def killed_at(point):
    """As `kill -9`: from that write on, nothing is written, and so nothing is tidied either.

    `point` counts the writes, or is a function of a write's name and arguments.
    """
    count, dead = itertools.count(), []

    def guarded(name, write):
        def attempt(self, *arguments, **options):
            if dead or (point(name, *arguments) if callable(point) else next(count) == point):
                dead.append(name)
                raise Killed
            return write(self, *arguments, **options)

        return attempt

    with pytest.MonkeyPatch.context() as patch:
        for owner, names in WRITES.items():
            for name in names:
                patch.setattr(owner, name, guarded(name, getattr(owner, name)))
        try:
            yield dead
        except Killed:
            return


def write_sweep(file, lr, more=""):
    file.parent.mkdir(exist_ok=True)
    file.write_text(f"options: {{lr: {lr}}}\n{more}")


def run_with(folder, lr):
    (run,) = (each for each in runs_in(folder) if each.data.params["lr"] == str(lr))
    return run


def models_of(folder, run):
    """The storage's copy, and MLflow's."""
    stored = folder / "trials" / run.data.tags["trial_id"] / "model.pt"
    return stored, folder / "mlartifacts" / run.info.run_id / "artifacts" / "model.pt"


def register(folder, run):
    """Returns the version's address."""
    client, name = store_in(folder).client, run.info.run_id
    client.create_registered_model(name)
    model = run.data.tags["model_id"]
    client.create_model_version(name, f"models:/{model}", model_id=model)
    return f"models:/{name}/1"


def answer_of(folder, address):
    """What a model that MLflow serves says of a photo."""
    files = [folder / f"photos/kind {kind}/{n}.png" for kind, n in ((0, 0), (1, 0), (1, 1))]
    photos = pd.DataFrame({"image": [x.read_bytes() for x in files], "label": ["a", "b", None]})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", store_in(folder).uri)
        return mlflow.pyfunc.load_model(address).predict(photos).to_dict("list")
