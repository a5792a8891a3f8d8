"""Running a plan to its end: the missing trials, then its tables."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from orchestrator.compute.launch import Launch
from orchestrator.execution.driver import Driver
from orchestrator.manifest import ARGUMENTS_TAG, Manifest
from orchestrator.planning.interim_analyses import with_seeds
from orchestrator.planning.plan import Place, Plan
from orchestrator.planning.sources import Sources
from orchestrator.rendering.results import Results, results_folder
from orchestrator.rendering.table_formats import to_markdown
from orchestrator.stopping import Stopped
from orchestrator.tables.best_models import best_models
from orchestrator.tracking.mlflow_store import TAG_LENGTH, MlflowStore
from orchestrator.tracking.sweep_names import Names
from orchestrator.tracking.sweep_runs import record_manifest, record_tables
from trainers.common.commands import INTERRUPTED
from trainers.common.words import counted, say
from trainers.storage.trial_folders import Storage


@dataclass(frozen=True)
class Command:
    """How a plan is to be run and recorded."""

    storage: Storage
    launch: Launch
    # As they would be typed, for the name of the sweep's MLflow run.
    flags: dict[str, str]
    sources: Sources
    # With automatic seeds, the numbers of them at which the claims are tested.
    analyses: list[int]
    # For ARGUMENTS_TAG.
    arguments: list[str]


def own_folder(plan: Plan, command: Command) -> Path:
    return results_folder(Names(MlflowStore()).claim(plan.manifest, command.sources)[0].sweep)


def _record(plan: Plan, command: Command, store: MlflowStore) -> tuple[str, Manifest]:
    flags = {"budget": plan.budget, "data": ", ".join(plan.catalogs)} | command.flags
    run_id, manifest = record_manifest(store, plan.manifest, flags, command.sources)
    store.client.set_tag(run_id, ARGUMENTS_TAG, shlex.join(command.arguments)[:TAG_LENGTH])
    return run_id, manifest


def announce(plan: Plan, command: Command, store: MlflowStore) -> str:
    """Lets `status` and `report` show a sweep whose tables have not begun. Returns its run's id."""
    return _record(with_seeds(plan, command.analyses, {}), command, store)[0]


def run_plan(plan: Plan, command: Command, attachments: Sequence[Path] = ()) -> Results:
    run = _run_until_decided if command.analyses else _run_tables
    return run(plan, command, attachments)


def _run_tables(plan: Plan, command: Command, attachments: Sequence[Path]) -> Results:
    store = MlflowStore()
    named, _ = Names(store).claim(plan.manifest, command.sources)
    # Refuses a folder that cannot be written, before any training.
    results_folder(named.sweep)
    store.prepare_for_writing()
    driver = Driver(replace(plan, manifest=named), store, command.storage, command.sources.contents)
    record = partial(_record, plan, command, store)
    try:
        # Recorded before training too, so that `report` can show a sweep that is under way.
        driver.run(command.launch, record)
    except Stopped as stopped:
        if stopped.status == INTERRUPTED:
            stopped.results = _publish(driver, record, attachments, unfinished="KILLED")
        raise
    return _publish(driver, record, attachments, unfinished="FAILED")


def _publish(
    driver: Driver,
    record: Callable[[], tuple[str, Manifest]],
    attachments: Sequence[Path],
    unfinished: str,
) -> Results:
    """Writes and records the tables. `unfinished` is their run's status if a cell is missing."""
    plan, store = driver.plan, driver.tracker.store
    driver.tracker.make_findable(driver.trials.values())

    failures = {driver.names[trial_id]: why for trial_id, why in driver.failures.items()}
    # Another sweep may have taken the name since this one looked.
    run_id, manifest = record()
    results = Results(manifest.selected(), store.evaluations(), store, failures)
    files = [*results.write(), *attachments]
    # The UI draws a table's cells with no space between them.
    markdown = (to_markdown(table, padding="&emsp;") for table in results.compiled)
    record_tables(store, run_id, markdown, files, unfinished if results.missing else "FINISHED")
    advice = best_models(plan, results.records, store, driver.tracker.runs.imported)
    return replace(results, best_models=list(advice))


def _run_until_decided(plan: Plan, command: Command, attachments: Sequence[Path]) -> Results:
    """At each look, the cells of the claims that are still undecided go on to the next."""
    analyses, seeds = command.analyses, dict[Place, int]()
    while True:
        step = with_seeds(plan, analyses, seeds)
        results = _run_tables(step, command, attachments)
        plan = replace(plan, redo=[trial for trial in plan.redo if trial not in step.redo])
        wanted = dict(seeds)
        # By the plan's name for a table, which may not be the store's.
        for planned, table in zip(step.manifest.tables, results.compiled, strict=True):
            for finding in (each for each in table.findings if each.is_open):
                claim = finding.comparison
                count = next((each for each in analyses if each > finding.seeds), 0)
                for place in (
                    (planned.name, row, claim.column) for row in (claim.row, claim.against)
                ):
                    wanted[place] = max(wanted.get(place, analyses[0]), count)
        if results.missing or not (
            grown := [x for x in wanted if wanted[x] > seeds.get(x, analyses[0])]
        ):
            return results
        say(f"Adding seeds to {counted(len(grown), 'cell')}, whose claims are undecided.")
        seeds = wanted
