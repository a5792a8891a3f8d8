"""A search from start to end: the trials that its study lacks, then the test of its winner."""

import math
from dataclasses import replace
from pathlib import Path

import optuna
import pandas as pd
from optuna.trial import TrialState

from orchestrator.compute.launch import Launch
from orchestrator.execution.backlog import Backlog
from orchestrator.execution.dry_run import TRIAL_COLUMNS, Preview
from orchestrator.execution.estimate import forecast
from orchestrator.execution.run_plan import run_tables
from orchestrator.execution.transfers import Transfers
from orchestrator.planning.sources import Sources
from orchestrator.planning.sweep_schema import Line
from orchestrator.rendering.results import Results, results_folder
from orchestrator.search.outputs import write_study, write_winner
from orchestrator.search.plan import Search
from orchestrator.search.study import answered, open_study, stored_trials, trials_left
from orchestrator.stopping import NoWinner
from orchestrator.tracking.mlflow_store import MlflowStore
from orchestrator.tracking.sweep_names import Names
from orchestrator.tracking.tracker import Tracker
from trainers.common.words import counted, say
from trainers.storage.trial_folders import Storage


def _trials_left(search: Search) -> int:
    return trials_left(search, stored_trials(search))


def _summary(search: Search) -> str:
    return (
        f"{search.sweep.name} at the {search.plan.budget} budget on {search.usual.config.dataset}: "
        f"{counted(search.trials, 'trial')} over {', '.join(search.distributions)}, "
        f"{_trials_left(search)} to run."
    )


def preview_search(search: Search, storage: Storage, probe_on: Launch | None) -> Preview:
    known = _summary(search), pd.DataFrame(columns=TRIAL_COLUMNS)
    if not (probe_on and (left := _trials_left(search))):
        return Preview(*known, {})
    usual = search.usual
    expected = forecast(search.plan, Backlog([], usual.trial.chain, [usual]), storage, probe_on)
    at_once = expected.allotment.at_once()
    hours = math.ceil(left / at_once) * expected.seconds([usual]) / 3600
    assuming = "Were each like the unsearched trial, and none stopped early:"
    return Preview(*known, {assuming: hours}, at_once)


def _explore(search: Search, storage: Storage, launch: Launch) -> tuple[optuna.Study, list[str]]:
    if not _trials_left(search):
        with open_study(search) as study:
            return study, []
    storage.require_writable()
    store = MlflowStore()
    store.prepare_for_writing()
    with (
        launch.ray(search.plan.catalogs, [search.usual.config]) as allotment,
        open_study(search) as study,
    ):
        # Not before now, because it imports ray.
        from orchestrator.search.searcher import explore

        transfers = Transfers(store.as_user_of(storage), Tracker(store, search.plan.budget))
        return study, explore(search, study, transfers, allotment, launch.cpus)


def run_search(
    search: Search, storage: Storage, launch: Launch, flags: dict[str, str], sources: Sources
) -> Results:
    """A winner is tested only once the study is whole."""

    def own_folder() -> Path:
        return results_folder(Names(MlflowStore()).claim(search.plan.manifest, sources)[0].sweep)

    # Refuses one that cannot be written, before any training.
    own_folder()
    say(_summary(search))
    study, failures = _explore(search, storage, launch)
    for failure in failures:
        say(f"Failed: {failure}")
    trials = answered(study.trials)
    complete = sum(each.state == TrialState.COMPLETE for each in trials)
    if failures or not complete:
        remedy = "Repeat the command" if failures else "Every trial diverged; narrow the ranges"
        raise NoWinner(f"There is no winner yet. {remedy}.")

    best = search.options_at(study.best_params)
    note = (
        f"The best of {counted(len(trials), 'trial')}, of which {complete} ran to the end, by "
        f"validation accuracy ({study.best_value:.1f}%)."
    )
    folder = own_folder()
    files = [write_winner(search, best, note, folder), *write_study(search, study, folder)]
    say(f"{note} Its options are in {files[0]}.")
    (table,) = search.sweep.tables
    fixed = {key: value for key, value in table.options.items() if key not in best}
    table = replace(
        table, options=fixed, rows=[Line(options=best)], note=f"{table.note} {note}".strip()
    )
    plan = search.planned(replace(search.sweep, tables=[table]))
    return run_tables(plan, storage, launch, flags, sources, files)
