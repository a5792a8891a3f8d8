"""What the page takes from MLflow beside the figures: curves, pictures, failures and links."""

import base64
import io
import tempfile
from dataclasses import dataclass, field
from itertools import zip_longest

from mlflow.entities import Run
from mlflow.exceptions import MlflowException
from PIL import Image

from orchestrator.manifest import Cell, Manifest, TableManifest
from orchestrator.rendering.page_plots import CurvePlot
from orchestrator.tables.verdicts import Records
from orchestrator.tracking.mlflow_store import ERROR_TAG, TRIALS, MlflowStore
from orchestrator.tracking.table_tags import SEPARATOR, runs_address, table_filter, tag_key
from trainers.common.registry import methods_that, shipped_methods
from trainers.config import Config
from trainers.errors import Refusal
from trainers.methods import make_config
from trainers.options import options_of, show
from trainers.storage.records import EvaluationRecord

# These keep the page small enough to send, and quick to make.
MOST_CURVES, MOST_MODELS = 200, 8
# More than there are colours to tell them apart.
CURVES_A_PLOT = 8


@dataclass(frozen=True)
class Exhibit:
    title: str
    # Each a description and a data URI.
    pictures: list[tuple[str, str]]


@dataclass
class Extras:
    # By table.
    curves: dict[str, list[CurvePlot]] = field(default_factory=dict)
    addresses: dict[str, str] = field(default_factory=dict)
    # Each a row, and why its trial failed.
    failures: dict[str, list[tuple[str, str]]] = field(default_factory=dict)
    exhibits: list[Exhibit] = field(default_factory=list)
    curves_left_out: int = 0
    models_left_out: int = 0


def _unlike_validation(cell: Cell) -> str:
    """The scoring options with which its model was validated, where the cell has others."""
    method = str(cell.options["method"])
    if method not in shipped_methods():
        return ""
    try:
        config = make_config(cell.options)
    except Refusal:
        return ""  # Another release, or a plugin's backbone, made it.
    usual, shared = config.for_training().values(), options_of(Config)
    changed = (key for key, value in config.values().items() if value != usual[key])
    return " ".join(f"{key}={show(usual[key])}" for key in changed if key not in shared)


def _first_seeds(table: TableManifest, records: Records) -> list[tuple[Cell, EvaluationRecord]]:
    """Each trial once, by the row that scores it most as its validation did."""
    firsts: dict[str, list[tuple[Cell, EvaluationRecord]]] = {}
    for cell in (each for each in table.cells if each.measure in ("accuracy", "training")):
        if record := next((records[x] for x in cell.evaluations if x and x in records), None):
            firsts.setdefault(record.trial_id, []).append((cell, record))
    return [min(rows, key=lambda x: len(_unlike_validation(x[0]))) for rows in firsts.values()]


def _column(cell: Cell) -> str:
    return cell.column.removesuffix(f": {cell.measure}")


def _curve_plots(
    firsts: list[tuple[Cell, EvaluationRecord]], store: MlflowStore
) -> list[CurvePlot]:
    columns: dict[tuple[str, str], list[CurvePlot]] = {}
    for cell, record in firsts:
        run_id = store.holders[record.evaluation_id].run_id
        history = store.client.get_metric_history(run_id, "val_accuracy")
        if curve := sorted({point.step: point.value for point in history}.items()):
            key = (
                _column(cell),
                "epochs" if cell.classifies else "episodes",
            )
            plots = columns.setdefault(key, [])
            if not plots or len(plots[-1].curves) == CURVES_A_PLOT:
                plots.append(CurvePlot(*key, {}))
            other = _unlike_validation(cell)
            plots[-1].curves[cell.row + (f" (validated with {other})" if other else "")] = curve
    return [plot for plots in columns.values() for plot in plots]


def _exhibit(cell: Cell, record: EvaluationRecord, store: MlflowStore) -> Exhibit:
    """With no pictures where the artifacts have not come along with the database."""
    exhibit = Exhibit(f"{cell.options['method']}: {cell.row}, {_column(cell)}", [])
    run = store.holders[record.evaluation_id]
    with tempfile.TemporaryDirectory() as folder:
        for name in record.pictures:
            try:
                with Image.open(store.artifact(run, name, folder)) as picture:
                    picture.convert("RGB").save(
                        buffer := io.BytesIO(), "WEBP", quality=85, method=2
                    )
            except (MlflowException, OSError):
                break
            uri = f"data:image/webp;base64,{base64.b64encode(buffer.getvalue()).decode()}"
            exhibit.pictures.append((f"The explanation of a {name.split('-')[-2]} answer", uri))
    return exhibit


def _failures(table: TableManifest, records: Records, failed: list[Run]) -> list[tuple[str, str]]:
    """Only of rows that still lack a result."""
    lacking = {x.row for x in table.cells if any(e and e not in records for e in x.evaluations)}
    key = tag_key("table", table.name)
    rows = (
        (row, run.data.tags)
        for run in failed
        for row in run.data.tags.get(key, "").split(SEPARATOR)
    )
    return sorted({(row, tags[ERROR_TAG].splitlines()[0]) for row, tags in rows if row in lacking})


def gather(manifest: Manifest, records: Records, store: MlflowStore) -> Extras:
    firsts = {
        table.name: _first_seeds(table.named_for_its_data(), records) for table in manifest.tables
    }
    extras, room = Extras(), MOST_CURVES
    failed = list(store.runs(TRIALS, where=f"tags.{ERROR_TAG} != ''"))
    for table in manifest.tables:
        extras.addresses[table.name] = runs_address(store, table_filter(table.name, table.budget))
        extras.failures[table.name] = _failures(table, records, failed)
    for name, pairs in firsts.items():
        extras.curves[name] = _curve_plots(pairs[:room], store)
        extras.curves_left_out += len(pairs[room:])
        room -= len(pairs[:room])
    # Every method before any second model of one, and the controls last.
    by_method: dict[str, dict[str, tuple[Cell, EvaluationRecord]]] = {}
    for cell, record in (pair for pairs in firsts.values() for pair in pairs if pair[1].pictures):
        by_method.setdefault(str(cell.options["method"]), {}).setdefault(
            record.trial_id, (cell, record)
        )
    controls = methods_that(lambda method: method.is_control)
    methods = sorted(by_method, key=lambda method: method in controls)
    drawn = [x for row in zip_longest(*(by_method[m].values() for m in methods)) for x in row if x]
    extras.exhibits = [_exhibit(cell, record, store) for cell, record in drawn[:MOST_MODELS]]
    extras.models_left_out = len(drawn[MOST_MODELS:])
    return extras
