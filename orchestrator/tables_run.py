"""Running a plan to its end: the missing trials, then its tables."""

from collections.abc import Sequence
from pathlib import Path

from orchestrator.best_models import best_models
from orchestrator.driver import Driver
from orchestrator.launch import Launch
from orchestrator.plan import Plan
from orchestrator.progress import say
from orchestrator.results import PAGE, results_folder, write_results
from orchestrator.store import Store
from orchestrator.sweep_run import record_manifest, record_tables
from trainers.storage import Storage


def run_tables(
    plan: Plan,
    storage: Storage,
    launch: Launch,
    flags: dict[str, str],
    attachments: Sequence[Path] = (),
) -> bool:
    """Whether every cell was filled."""
    folder = results_folder(plan.manifest.sweep)
    flags = {"budget": plan.budget, "data": ", ".join(plan.catalogs)} | flags
    store = Store()
    store.prepare_for_writing()
    driver = Driver(plan, store, storage)
    # Recorded before training too, so that `report` can show a sweep that is under way.
    driver.run(launch, lambda: record_manifest(store, plan.manifest, flags))

    records = store.evaluations()
    missing = sum(evaluation.id not in records for evaluation in plan.evaluations)
    results = write_results(plan.manifest.selected(), records, store)
    results.files.extend(attachments)
    run_id = record_manifest(store, plan.manifest, flags)
    record_tables(store, run_id, results, "FAILED" if missing else "FINISHED")
    results.print()
    say(f"\nThe tables are in {folder}: open {PAGE} there. `mlflow ui` shows the runs.")
    for line in best_models(plan, records, store, driver.tracker.imported):
        say(line)
    for trial_id, reason in driver.failures.items():
        say(f"Failed: {driver.names[trial_id]}: {reason}")
    if missing:
        say(f"{missing} of {len(plan.evaluations)} evaluations are missing.")
    return not missing
