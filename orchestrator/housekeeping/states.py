"""How far each sweep of a store has got. It only reads."""

import time
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
from mlflow.entities import Run

from orchestrator.manifest import Cell, Manifest, Tuning
from orchestrator.tables.outdated import outdated_cells, plugins_today
from orchestrator.tables.recall import arguments_for, current_tables, version_of
from orchestrator.tracking.mlflow_store import ERROR_TAG, MlflowStore
from orchestrator.tracking.sweep_names import Names, names_its_files
from trainers.common.words import duration
from trainers.storage.records import EvaluationRecord

if TYPE_CHECKING:
    from orchestrator.search.study import Studies

STATES = DONE, RUNNING, FAILED, WAITING = "done", "running", "failed", "waiting"
SWEEP_COLUMNS = ["sweep", "arguments", "last_run", *STATES, "outdated"]
OUTDATED = "its code has changed since it ran"
CELL_COLUMNS = ["table", "row", "column", "seed", "state", "detail"]


@dataclass
class Snapshot:
    store: MlflowStore

    @cached_property
    def runs(self) -> dict[str, Run]:
        return self.store.runs_by_trial()

    @cached_property
    def names(self) -> Names:
        return Names(self.store)

    @cached_property
    def records(self) -> dict[str, EvaluationRecord]:
        return self.store.evaluations()

    @cached_property
    def scored(self) -> dict[str, str]:
        """The trial of each evaluation that is done."""
        return {key: each.trial_id for key, each in self.records.items()}

    def outdated(self, manifest: Manifest, file: Path | None = None) -> dict[str, list[Cell]]:
        """By table. Plugins are read through `file`, or else the file that the sweep ran from."""
        today = plugins_today(file or self.names.file_of(manifest.sweep), self.store)
        ran_with = {key: self.store.plugins[key] for key in self.records}
        return {each.name: outdated_cells(each, ran_with, today) for each in manifest.tables}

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

    @cached_property
    def _studies(self) -> "Studies":
        # Late, so that a store without an unfinished search loads no Optuna.
        from orchestrator.search.study import Studies

        return Studies()

    def _state_of_search(self, tuning: Tuning, table: str) -> tuple[str, str]:
        tried, running, failure = self._studies.progress(tuning.study, table)
        so_far = f"its search has tried {tried} of {tuning.asked}"
        state, detail = self.state("", running)
        if state != RUNNING and failure:
            return FAILED, f"{so_far}; {failure}"
        return (RUNNING, f"{so_far}; {detail}") if state == RUNNING else (WAITING, so_far)

    def cells(self, manifest: Manifest, file: Path | None = None) -> pd.DataFrame:
        """A row for each seed of each cell."""
        lines, outdated = [], self.outdated(manifest, file)
        for table in manifest.tables:
            changed = {(cell.row, cell.column) for cell in outdated[table.name]}
            for cell in table.cells:
                awaits = cell.tuning if cell.winner == {} else None
                searching = awaits and self._state_of_search(awaits, table.name)
                for index, each in enumerate(cell.evaluations):
                    if not each:
                        continue
                    state, detail = searching or self.state(each, table.stages.get(each, []))
                    if state == DONE and (cell.row, cell.column) in changed:
                        detail = OUTDATED
                    seed = cell.seed_options(index)["seed"]
                    lines.append((table.name, cell.row, cell.column, seed, state, detail))
        return pd.DataFrame(lines, columns=CELL_COLUMNS)

    def sweeps(self) -> pd.DataFrame:
        """A row for each sweep with each budget and overrides."""
        lines, stored = {}, self.names.stored
        current = current_tables([manifest for _, manifest in stored])
        for run, manifest in stored:
            file = self.names.file_of(manifest.sweep) if names_its_files(run) else None
            if (key := arguments_for(manifest)) not in lines:
                tables = [current[version_of(each)] for each in manifest.tables]
                cells = self.cells(replace(manifest, tables=tables))
                counts = [
                    *map(list(cells["state"]).count, STATES),
                    sum(cells["detail"] == OUTDATED),
                ]
                when = pd.Timestamp(run.info.end_time or run.info.start_time, unit="ms", tz="UTC")
                lines[key] = manifest.sweep, arguments_for(manifest, file), when, *counts
        return pd.DataFrame(list(lines.values()), columns=SWEEP_COLUMNS)
