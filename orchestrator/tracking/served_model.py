"""A trial's model as one of MLflow's own, which names the run's model.pt and does not copy it."""

import base64
import tempfile
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mlflow.entities import LoggedModelOutput, Run
from mlflow.exceptions import MlflowException

import trainers
from orchestrator.tracking.mlflow_store import MlflowStore
from trainers.errors import Refusal

if TYPE_CHECKING:
    import pandas as pd

MODEL_TAG = "model_id"
POINTER = "run_id.txt"


def log_model(store: MlflowStore, run_id: str, name: str) -> str:
    """Returns its id."""
    # Late, as they take a second to import.
    from mlflow import pyfunc
    from mlflow.models import Model

    client = store.client
    experiment = client.get_run(run_id).info.experiment_id
    plain = "".join("_" if each in "/:.%\"'" else each for each in name)
    model_id: str = client.create_logged_model(experiment, plain, run_id).model_id
    model = Model(run_id=run_id, model_id=model_id)
    pyfunc.add_to_model(model, loader_module=__name__, data=POINTER)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, POINTER).write_text(run_id, encoding="utf-8")
        model.save(Path(folder, "MLmodel"))
        client.log_model_artifacts(model_id, folder)
    client.finalize_logged_model(model_id, "READY")
    client.log_outputs(run_id, [LoggedModelOutput(model_id, 0)])
    return model_id


def is_among(run: Run, references: str) -> bool:
    """Whether the text names the run, or its logged model."""
    return any(x and x in references for x in (run.info.run_id, run.data.tags.get(MODEL_TAG)))


def withdraw_model(store: MlflowStore, run: Run) -> None:
    if MODEL_TAG in run.data.tags:
        with suppress(MlflowException):
            store.client.delete_logged_model(run.data.tags[MODEL_TAG])


class ServedModel:
    def __init__(self, weights: Path, scratch: tempfile.TemporaryDirectory[str]) -> None:
        # Held, so that weights which were downloaded last as long as this does.
        self.weights, self.scratch = weights, scratch

    def predict(self, photos: "pd.DataFrame", params: Any = None) -> "pd.DataFrame":
        """`image` holds files' bytes, or their base64. Rows with a `label` are the examples."""
        import pandas as pd

        if "image" not in getattr(photos, "columns", ()):
            raise Refusal("Give a table with the column image, and for examples the column label.")
        labels = photos["label"].fillna("").astype(str) if "label" in photos else [""] * len(photos)
        # Folders are numbered, so that no label becomes a path.
        folders = {label: f"{n:06}" for n, label in enumerate(dict.fromkeys(filter(None, labels)))}
        files = defaultdict(list)
        with tempfile.TemporaryDirectory() as folder:
            for row, (image, label) in enumerate(zip(photos["image"], labels, strict=True)):
                within = Path(folder, "examples", folders[label]) if label else Path(folder)
                within.mkdir(parents=True, exist_ok=True)
                files[bool(label)].append(path := within / f"row {row}.jpg")
                path.write_bytes(image if isinstance(image, bytes) else base64.b64decode(image))
            predictor = trainers.Predictor(
                self.weights, Path(folder, "examples") if folders else None
            )
            answers = predictor.predict(files[False])
        if predictor.skipped:
            raise Refusal(" ".join(map(str, predictor.skipped.values())))
        names = {number: label for label, number in folders.items()}
        rows = [(names.get(each.label, each.label), each.probability) for each in answers]
        return pd.DataFrame(rows, columns=["label", "probability"])


def _load_pyfunc(pointer: str) -> ServedModel:
    """MLflow calls this, by this name."""
    from mlflow import get_tracking_uri

    store, scratch = MlflowStore(get_tracking_uri()), tempfile.TemporaryDirectory()
    run = store.client.get_run(Path(pointer).read_text(encoding="utf-8"))
    return ServedModel(store.artifact(run.info, "model.pt", scratch.name), scratch)
