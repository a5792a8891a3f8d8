"""Manifests and evaluation records to tables of figures. It needs neither data, torch nor Ray."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from orchestrator.captions import caption
from orchestrator.intervals import mean_and_interval
from orchestrator.manifest import Cell, Manifest, TableManifest
from trainers.data.datasets import SYNTHETIC
from trainers.records import EvaluationRecord

Records = Mapping[str, EvaluationRecord]
LEADING_COLUMNS = ["trial_id", "accuracy", "ci95", "train_seconds", "test_seconds"]


@dataclass(frozen=True)
class Figure:
    row: str
    column: str
    dataset: str
    # None until a seed has run.
    accuracy: float | None
    ci95: float | None
    seeds: int
    planned_seeds: int
    published: str | None


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    caption: str
    budget: str
    figures: list[Figure]


def _records(cell: Cell, records: Records) -> list[EvaluationRecord]:
    return [records[each] for each in cell.evaluations if each and each in records]


def _figure(cell: Cell, records: Records, planned: int) -> Figure:
    scores = [record.episode_accuracies for record in _records(cell, records)]
    accuracy, ci95 = mean_and_interval(scores) if scores else (None, None)
    dataset = str(cell.options["dataset"])
    return Figure(
        cell.row, cell.column, dataset, accuracy, ci95, len(scores), planned, cell.published
    )


def compile_table(table: TableManifest, records: Records) -> Table:
    """A cell that has not run reads as missing."""
    cells = [cell for cell in table.cells if any(cell.evaluations)]
    seeds = max(sum(map(bool, cell.evaluations)) for cell in cells)
    used = [record for cell in cells for record in _records(cell, records)]
    synthetic = any(cell.options["dataset"] == SYNTHETIC for cell in cells)
    return Table(
        name=table.name,
        title=f"{table.name}: {table.title}" + (" (synthetic data)" if synthetic else ""),
        caption=caption(table, cells, seeds, sorted({record.hardware for record in used})),
        budget=table.budget,
        figures=[_figure(cell, records, seeds) for cell in table.cells],
    )


def evaluations_frame(manifest: Manifest, records: Records) -> pd.DataFrame:
    """A row for each evaluation that has run."""
    budgets = {each: table.budget for table in manifest.tables for each in table.evaluation_ids()}
    rows = [records[each].row() | {"budget": budgets[each]} for each in budgets if each in records]
    frame = pd.DataFrame(rows) if rows else pd.DataFrame(columns=LEADING_COLUMNS)
    return frame[LEADING_COLUMNS + [name for name in frame if name not in LEADING_COLUMNS]]
