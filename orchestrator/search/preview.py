"""What a sweep with ranges would do: `--dry-run` and `--estimate`."""

from dataclasses import replace

from orchestrator.compute.launch import Launch
from orchestrator.execution.dry_run import Preview, preview_plan
from orchestrator.planning.interim_analyses import with_seeds
from orchestrator.planning.plan import Plan
from orchestrator.search.run import left_of, standings, summary, to_explore
from orchestrator.search.study import Studies
from orchestrator.tracking.mlflow_store import MlflowStore
from trainers.storage.trial_folders import Storage


def preview_searches(
    plan: Plan, analyses: list[int], storage: Storage, probe_on: Launch | None
) -> Preview:
    tunings = standings(plan, Studies(), MlflowStore())
    trials = [(each.usual, left_of(each, tunings)) for each in to_explore(plan, tunings)]
    found = preview_plan(with_seeds(plan.tuned(tunings), analyses, {}), storage, probe_on, trials)
    return replace(found, summary=f"{summary(plan, tunings)}\n{found.summary}")
