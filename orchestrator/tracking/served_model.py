"""A trial's model as one of MLflow's own, which names the run's model.pt and does not copy it."""

import base64
import re
import tempfile
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mlflow.entities import LoggedModelOutput, Metric, Run
from mlflow.exceptions import MlflowException

import trainers
from orchestrator.tracking.mlflow_store import DESCRIPTION_TAG, TAG_LENGTH, MlflowStore
from orchestrator.tracking.trial_facts import TrialFacts, is_a_figure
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
    plain = "".join("_" if each in "/:.%\"'" else each for each in name.replace(": ", " - "))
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


def _code(text: str) -> str:
    """For Markdown, in which a user's words must stay text."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {' '.join(text.split())} {fence}"


def _description(run: Run, model_id: str) -> str:
    facts, metrics = TrialFacts.of(run), run.data.metrics
    method, backbone, data = (_code(facts.options[x]) for x in ("method", "backbone", "dataset"))
    lines = [
        f"{method} with {backbone}, made on {data} at the {run.data.tags['budget']} budget. It "
        f"holds the weights that validated best, at {metrics['best_val_accuracy']:.1f}%. Its "
        "accuracies are in percent, and are of one seed."
    ]
    if facts.commit:
        lines.append(f"It was trained at commit {facts.commit}.")
    for module in facts.plugins:
        lines.append(
            f"It needs the plugin {_code(module)}, whose source is among its run's artifacts. "
            "Load that with `trainers.load_plugin` first: the model never runs it by itself."
        )
    lines.append(
        f'`mlflow.pyfunc.load_model("models:/{model_id}").predict(table)` labels photos. The '
        "column `image` holds their bytes, and rows that have a `label` are the examples."
    )
    return "\n\n".join(lines)[:TAG_LENGTH]


def describe_model(store: MlflowStore, model_id: str, run_id: str) -> None:
    """Gives it its run's options and figures, and a description unless it has one."""
    client = store.client
    try:
        model, run = client.get_logged_model(model_id), client.get_run(run_id)
    except MlflowException as error:
        if error.error_code == "RESOURCE_DOES_NOT_EXIST":
            return  # Its user has deleted it, or `clean` has.
        raise
    if options := {k: v for k, v in run.data.params.items() if k not in model.params}:
        client.log_model_params(model_id, options)
    lacking = run.data.metrics.keys() - {each.key for each in model.metrics or ()}
    # The very points that the run has, so that it gains no second one.
    histories = (client.get_metric_history(run_id, key) for key in filter(is_a_figure, lacking))
    last = (max(each, key=lambda x: (x.step, x.timestamp)) for each in histories)
    client.log_batch(run_id, [Metric(x.key, x.value, x.timestamp, x.step, model_id) for x in last])
    if DESCRIPTION_TAG not in model.tags:
        client.set_logged_model_tags(model_id, {DESCRIPTION_TAG: _description(run, model_id)})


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
