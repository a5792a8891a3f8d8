"""How far each sweep of a store has got. It only reads."""

import time
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd
from mlflow.entities import Run

from orchestrator.manifest import Manifest
from orchestrator.tables.recall import arguments_for, current_tables, version_of
from orchestrator.tracking.mlflow_store import (
    ERROR_TAG,
    Store,
    evaluations_in,
)
from trainers.common.words import duration

STATES = DONE, RUNNING, FAILED, WAITING = "done", "running", "failed", "waiting"
SWEEP_COLUMNS = ["sweep", "arguments", "last_run", *STATES]
CELL_COLUMNS = ["table", "row", "column", "seed", "state", "detail"]


@dataclass
class Snapshot:
    store: Store

    @cached_property
    def runs(self) -> dict[str, Run]:
        return self.store.runs_by_trial()

    @cached_property
    def scored(self) -> dict[str, str]:
        """The trial of each evaluation that is done."""
        records = (each for run in self.runs.values() for each in evaluations_in(run))
        return {each.evaluation_id: each.trial_id for each in records}

    def _progress(self, run: Run) -> str:
        """A killed sweep leaves its runs RUNNING, which only their silence shows."""
        points = self.store.client.get_metric_history(run.info.run_id, "loss")
        heard = max((each.timestamp for each in points), default=run.info.start_time)
        step = max((each.step for each in points), default=0)
        silence = duration(max(0, time.time() - heard / 1000))
        return f"{run.data.params.get('method', 'it')} at step {step:,}, heard from {silence} ago"

    def state(self, evaluation: str, stages: list[str]) -> tuple[str, str]:
        """With what more there is to say."""
        if evaluation in self.scored:
            return DONE, ""
        for run in (self.runs[each] for each in stages if each in self.runs):
            if run.info.status == "RUNNING":
                return RUNNING, self._progress(run)
            if ERROR_TAG in run.data.tags:
                return FAILED, run.data.tags[ERROR_TAG].partition("\n")[0]
            if run.info.status == "KILLED":
                return WAITING, "stopped part of the way"
        return WAITING, ""

    def cells(self, manifest: Manifest) -> pd.DataFrame:
        """A row for each seed of each cell."""
        lines = [
            (table.name, cell.row, cell.column, cell.seed_options(index)["seed"], *state)
            for table in manifest.tables
            for cell in table.cells
            for index, each in enumerate(cell.evaluations)
            if each
            for state in [self.state(each, table.stages.get(each, []))]
        ]
        return pd.DataFrame(lines, columns=CELL_COLUMNS)

    def sweeps(self) -> pd.DataFrame:
        """A row for each sweep with each budget and overrides."""
        lines, stored = {}, self.store.sweep_runs()
        current = current_tables([manifest for _, manifest in stored])
        for run, manifest in stored:
            if (arguments := arguments_for(manifest)) not in lines:
                tables = [current[version_of(each)] for each in manifest.tables]
                counts = Counter(self.cells(replace(manifest, tables=tables))["state"])
                when = pd.Timestamp(run.info.end_time or run.info.start_time, unit="ms", tz="UTC")
                lines[arguments] = manifest.sweep, arguments, when, *(counts[x] for x in STATES)
        return pd.DataFrame(list(lines.values()), columns=SWEEP_COLUMNS)
