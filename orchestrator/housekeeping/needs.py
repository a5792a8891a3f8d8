"""Which of a store's models something still refers to."""

import hashlib
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from mlflow.entities import Run

from orchestrator.housekeeping.states import Snapshot
from orchestrator.manifest import TableManifest
from orchestrator.tables.recall import current_tables
from orchestrator.tracking.mlflow_store import IMPORTED_TAG, with_earlier_stages
from orchestrator.tracking.served_model import is_among
from orchestrator.tracking.sweep_names import names_its_files
from orchestrator.tracking.table_tags import in_a_sweep
from trainers.common.digests import PIN, is_pinned

NEEDED, RUNNING, SEARCHED, REGISTERED = "needed", "running", "searched", "registered"


@dataclass
class Needs:
    snapshot: Snapshot
    # Whether searches are over.
    searches: bool

    @cached_property
    def tables(self) -> list[TableManifest]:
        stored = self.snapshot.names.stored
        # Where a run does not name its sweep file, a later table may be of another file.
        of_unknown_files = (
            table
            for run, manifest in stored
            if not (names_its_files(run) or IMPORTED_TAG in run.data.tags)
            for table in manifest.tables
            if table.own_options is not None
        )
        return [*current_tables([manifest for _, manifest in stored]).values(), *of_unknown_files]

    @cached_property
    def states(self) -> dict[str, str]:
        """Of the trials that tables, searches and sweeps under way need."""
        runs, scored = self.snapshot.runs, self.snapshot.scored
        needed = {
            stage
            for table in self.tables
            for each in table.evaluation_ids()
            for stage in (*table.stages.get(each, []), scored.get(each, ""))
        }
        running = {key for key, run in runs.items() if run.info.status == "RUNNING"}
        # Only a table's sweep tags its runs. Nothing here tells whether a search will go on.
        searched = {key for key, run in runs.items() if not in_a_sweep(run.data.tags)}
        if self.searches and not searched & running:
            searched = set()
        kept = {SEARCHED: searched, NEEDED: needed}
        states = {key: state for state in kept for key in with_earlier_stages(kept[state], runs)}
        stages_of_running = dict.fromkeys(with_earlier_stages(running, runs), NEEDED)
        return stages_of_running | states | dict.fromkeys(running, RUNNING)

    @cached_property
    def inits(self) -> set[str]:
        """Each as PATH@DIGEST."""
        runs = self.snapshot.runs
        given = {cell.options.get("init") for table in self.tables for cell in table.cells}
        given |= {runs[key].data.params.get("init") for key in self.states.keys() & runs.keys()}
        return set(map(str, filter(is_pinned, given)))

    @cached_property
    def _init_paths(self) -> str:
        """With where their links lead."""
        files = [Path(each.rpartition(PIN)[0]) for each in self.inits]
        return " ".join(f"{each} {os.path.realpath(each)}" for each in files)

    @cached_property
    def _registered(self) -> str:
        return self.snapshot.store.registered()

    def of(self, trial_id: str, run: Run) -> str | None:
        """Why a run's model must stay, beside what `states` says of its trial."""
        for state, text in ((REGISTERED, self._registered), (NEEDED, self._init_paths)):
            if trial_id in text or is_among(run, text):
                return state
        return None

    def is_an_init(self, model: bytes) -> bool:
        """By content, as a link to it may lie anywhere and be out of this machine's sight."""
        pin = PIN + hashlib.sha256(model).hexdigest()[:16]
        return any(each.endswith(pin) for each in self.inits)
