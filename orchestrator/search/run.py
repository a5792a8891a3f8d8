"""A sweep with ranges, from start to end: the trials that its searches lack, then its tables."""

from contextlib import ExitStack
from dataclasses import replace

from orchestrator.execution.run_plan import Command, announce, own_folder, run_plan
from orchestrator.execution.transfers import Transfers
from orchestrator.manifest import Tuning
from orchestrator.planning.plan import Plan, Tunings
from orchestrator.planning.searches import Search
from orchestrator.rendering.results import Results
from orchestrator.runners.jobs import Job
from orchestrator.search.outputs import write_searches
from orchestrator.search.study import Studies, tuning_of
from orchestrator.stopping import NoWinner
from orchestrator.tracking.mlflow_store import MlflowStore
from orchestrator.tracking.tracker import Tracker
from trainers import plugins
from trainers.common.words import counted, listed, say


def standings(plan: Plan, studies: Studies, store: MlflowStore) -> Tunings:
    """A search that ended elsewhere, as a bundle's did, keeps the winner that the store has."""
    found = {
        each.key: tuning_of(each, studies.trials(each.study, each.table)) for each in plan.searches
    }
    tables = (table for _, manifest in store.sweep_runs() for table in manifest.tables)
    for tuning in (cell.tuning for table in tables for cell in table.cells):
        if tuning and tuning.winner and not tuning.taken_from:
            key = tuning.study, tuning.asked
            found |= {key: tuning} if key in found and not found[key].winner else {}
    return found


def left_of(search: Search, tunings: Tunings) -> int:
    tuning = tunings[search.key]
    return 0 if tuning.winner else max(0, search.size - tuning.tried)


def to_explore(plan: Plan, tunings: Tunings) -> list[Search]:
    """Of those that share a study, the longest."""
    by_size = sorted(plan.searches, key=lambda each: each.trials)
    longest = {each.study: each for each in by_size if left_of(each, tunings)}
    return [each for each in plan.searches if longest.get(each.study) is each]


def summary(plan: Plan, tunings: Tunings) -> str:
    lines = [
        f"{search.table} searches {search.name}: {counted(search.size, 'trial')} over "
        f"{', '.join(search.distributions)}, {left_of(search, tunings)} to run."
        + " Its ranges hold no more combinations."
        * (search.size < search.trials)
        for search in plan.searches
    ]
    for table in (each for each in plan.manifest.tables if any(x.tuning for x in each.cells)):
        rows = dict.fromkeys(x.row for x in table.cells if any(x.evaluations) and not x.tuning)
        lines += [f"{table.name} does not search {listed(list(rows))}."] if rows else []
    return "\n".join(lines)


def _explore(
    plan: Plan, searches: list[Search], studies: Studies, command: Command
) -> tuple[str, dict[str, str]]:
    """The id of the sweep's run while it searches, and the trials' failures."""
    storage, launch, store = command.storage, command.launch, MlflowStore()
    storage.require_writable()
    store.prepare_for_writing()
    at_the_ends = (both for each in searches for both in each.at_the_ends.values())
    configs = [each.config for both in at_the_ends for corner in both for each in corner]
    with launch.ray(plan.catalogs, configs) as allotment, ExitStack() as stack:
        opened = [(each, stack.enter_context(studies.open(each))) for each in searches]
        # Not before now, because it imports ray.
        from orchestrator.search.searcher import explore

        run_id = announce(plan, command, store)
        transfers = Transfers(store.as_user_of(storage), Tracker(store, plan.budget))
        blank = Job([], plan.data, storage, launch.cpus, allotment.limits.deadline)
        commit = plugins.users_commit(command.sources.contents)
        blank = replace(blank, budget=plan.budget, commit=commit)
        return run_id, explore(opened, blank, transfers, allotment)


def _why_no_winner(search: Search, tuning: Tuning) -> str:
    if tuning.tried < search.size:
        return "There is no winner yet. Repeat the command."
    return "There is no winner. Every trial diverged or lagged; narrow the ranges."


def run_searches(plan: Plan, command: Command) -> Results:
    """A winner is tested only once its search is whole."""
    # Refuses one that cannot be written, before any training.
    own_folder(plan, command)
    studies, store = Studies(), MlflowStore()
    before = standings(plan, studies, store)
    say(summary(plan, before))
    run_id, failures, tunings = "", dict[str, str](), before
    begun = plan.tuned({key: each for key, each in before.items() if each.winner})
    if searches := to_explore(plan, before):
        run_id, failures = _explore(begun, searches, studies, command)
        tunings = standings(plan, studies, store)
    for search in plan.searches:
        tuning = tunings[search.key]
        if winner := " ".join(f"{key}={value}" for key, value in tuning.winner.items()):
            best = f"The best of {counted(tuning.tried, 'trial')} for {search.name} is {winner}"
            say(f"{best}, at {tuning.val_accuracy:.1f}% in validation.")
        else:
            failures[f"the search of {search.name}"] = _why_no_winner(search, tuning)
    if not (tuned := plan.tuned(tunings)).evaluations:
        raise NoWinner("\n".join(f"Failed: {name}: {why}" for name, why in failures.items()))
    files = write_searches(tuned, tunings, studies, own_folder(plan, command))
    results = run_plan(tuned, command, files)
    if run_id and tuned.manifest != begun.manifest:
        # It only stood for the tables while they awaited their winners.
        store.client.delete_run(run_id)
    return replace(results, failures=failures | results.failures)
