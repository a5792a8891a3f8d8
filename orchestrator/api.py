"""Planning a sweep, running it and reading its results. The commands only call these.

Imports within functions are late, so that bad input is refused before MLflow or Optuna load.
"""

import math
import threading
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from orchestrator.compute.deadlines import WAIT_MINUTES, Bill, Limits
from orchestrator.compute.launch import Launch
from orchestrator.compute.slurm import check_options
from orchestrator.manifest import Manifest
from orchestrator.planning.interim_analyses import analyses_up_to, with_seeds
from orchestrator.planning.limits import AUTO_SEEDS, MAX_SEEDS, MAX_TRIALS
from orchestrator.planning.plan import Plan, load_plugins, make_plan
from orchestrator.planning.sources import Sources
from orchestrator.planning.sweep_file import find_sweep, load_sweep, shipped_names
from orchestrator.stopping import stopping_at_outages
from orchestrator.storage import open_storage
from orchestrator.tables.recall import arguments_for, file_of, recall
from trainers.common.words import say
from trainers.data import datasets
from trainers.errors import Refusal
from trainers.options import Value, show, split_pairs
from trainers.storage.trial_folders import DEFAULT_FOLDER
from trainers.training.budgets import load_budget

if TYPE_CHECKING:
    import pandas as pd

    from orchestrator.execution.dry_run import Preview
    from orchestrator.housekeeping.states import Snapshot
    from orchestrator.rendering.results import Results

Overrides = Mapping[str, Value]
# For each option, a value or several.
Selector = Mapping[str, Value | Iterable[Value]]


@dataclass(frozen=True)
class Resources:
    """Where trials run and keep their files. Each field is the flag of that name."""

    storage: str | Path = DEFAULT_FOLDER
    address: str | None = None
    cpus_per_trial: int = 1
    gpus_per_trial: float | None = None
    max_hours: float | None = None
    wait_minutes: float = WAIT_MINUTES
    max_dollars: float | None = None
    slurm: Mapping[str, str | int] | None = None

    def __post_init__(self) -> None:
        _check_count("--cpus-per-trial", self.cpus_per_trial, 1_000_000)
        for name in ("gpus_per_trial", "max_hours", "wait_minutes", "max_dollars"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int | float) and value >= 0):
                raise Refusal(f"--{name.replace('_', '-')} must be a number, and at least 0.")
        if (options := self._sbatch_options()) is not None:
            check_options(options)
            if self.address or self.max_dollars is not None:
                raise Refusal("--slurm uses no Ray cluster. Leave out --address and --max-dollars.")

    def _sbatch_options(self) -> dict[str, str] | None:
        return None if self.slurm is None else {key: str(self.slurm[key]) for key in self.slurm}

    def as_flags(self) -> list[str]:
        """Those that are not at their defaults, as they would be typed."""
        words = [word for pair in _pairs(self.slurm) for word in ("--slurm", pair)]
        for each in fields(self):
            value = getattr(self, each.name)
            if each.name != "slurm" and value not in (each.default, str(each.default)):
                words += [f"--{each.name.replace('_', '-')}", str(value)]
        return words

    def launch(self) -> Launch:
        if threading.current_thread() is not threading.main_thread():
            raise Refusal("Run a sweep from the main thread, which alone can hear signals.")
        deadline = math.inf if self.max_hours is None else time.time() + 3600 * self.max_hours
        bill = None if self.max_dollars is None else Bill(self.max_dollars)
        limits, slurm = Limits(deadline, self.wait_minutes, bill), self._sbatch_options()
        return Launch(self.address, self.cpus_per_trial, self.gpus_per_trial, limits, slurm)


@dataclass(frozen=True)
class SweepPlan:
    """A sweep that has been checked against its data. It says nothing of what is done."""

    name: str
    budget: str
    work: Plan = field(repr=False)
    # As they would be typed, for the name of the sweep's MLflow run.
    selectors: dict[str, str]
    # With automatic seeds, the numbers of them at which the claims are tested.
    interim_analyses: list[int] = field(default_factory=list)
    sources: Sources = field(default_factory=Sources, repr=False)
    # The flags, as they would be typed, that neither the manifest nor `Resources` holds.
    arguments: list[str] = field(default_factory=list, repr=False)


def _check_count(flag: str, count: int | None, most: int, least: int = 1) -> None:
    if count is not None and not (isinstance(count, int) and least <= count <= most):
        raise Refusal(f"{flag} must be a whole number from {least} to {most:,}, not {count!r}.")


def _pairs(given: Selector | None) -> list[str]:
    """As a command line has them."""

    def text(value: Value | Iterable[Value]) -> str:
        if isinstance(value, str) or not isinstance(value, Iterable):
            return show(value)
        return ",".join(map(show, value))

    return [f"{key}={text(value)}" for key, value in (given or {}).items()]


def list_sweeps() -> dict[str, str]:
    """The shipped sweeps' titles, by name."""
    return {name: load_sweep(name).title for name in shipped_names()}


def plan_sweep(
    sweep: str | Path,
    *,
    data: str | Path | None = None,
    budget: str | None = None,
    overrides: Overrides | None = None,
    only: Selector | None = None,
    redo: Selector | None = None,
    seeds: int | Literal["auto"] | None = None,
    max_seeds: int | None = None,
    trials: int | None = None,
    download: bool = True,
) -> SweepPlan:
    """Reads a shipped sweep or a YAML file, opens its data, and refuses whatever could not run."""
    _check_count("--max-seeds", max_seeds, MAX_SEEDS, least=2)
    if max_seeds and seeds != "auto":
        raise Refusal("--max-seeds is the cap of --seeds auto. Add that, or use --seeds alone.")
    analyses = analyses_up_to(max_seeds or AUTO_SEEDS) if seeds == "auto" else []
    _check_count("--seeds", most_seeds := analyses[-1] if seeds == "auto" else seeds, MAX_SEEDS)
    _check_count("--trials", trials, MAX_TRIALS)
    chosen, changes = load_sweep(str(sweep)), _pairs(overrides)
    if trials:
        if not any(table.every_range for table in chosen.tables):
            raise Refusal(f"--trials is for a search, and {chosen.name} has no ranges.")
        chosen = replace(chosen, tables=[table.with_trials(trials) for table in chosen.tables])
    own = datasets.names_own([split_pairs(changes), *chosen.every_options()])
    size = load_budget(budget, has_data=data is not None or own)
    flags = {"set": " ".join(changes), "only": " ".join(_pairs(only)), "seeds": seeds}
    flags["trials"] = trials
    selectors = {flag: str(value) for flag, value in flags.items() if value}
    sources = Sources.of(chosen, find_sweep(str(sweep)))
    with stopping_at_outages():
        if chosen.plugins:
            load_plugins(chosen)
            from orchestrator.tracking.mlflow_store import MlflowStore
            from orchestrator.tracking.plugin_ids import keep_earlier_ids

            keep_earlier_ids(MlflowStore())
        work = make_plan(
            chosen,
            size,
            Path(data or datasets.DEFAULT_FOLDER).absolute(),
            overrides=changes,
            only=_pairs(only),
            redo=_pairs(redo),
            seeds=most_seeds,
            download=download,
            tell=cache(say),
        )
    typed = [("--data", data), *(("--only", each) for each in _pairs(only)), ("--trials", trials)]
    arguments = [str(word) for pair in typed if pair[1] for word in pair]
    return SweepPlan(chosen.name, size.name, work, selectors, analyses, sources, arguments)


def preview_sweep(
    plan: SweepPlan, resources: Resources | None = None, *, estimate: bool = False
) -> "Preview":
    """Which trials are done and which would train. `estimate` starts Ray, to time a few steps."""
    resources = resources or Resources()
    storage = open_storage(str(resources.storage))
    probe_on = resources.launch() if estimate else None
    with stopping_at_outages():
        if plan.work.searches:
            from orchestrator.search.preview import preview_searches

            return preview_searches(plan.work, plan.interim_analyses, storage, probe_on)
        from orchestrator.execution.dry_run import preview_plan

        return preview_plan(with_seeds(plan.work, plan.interim_analyses, {}), storage, probe_on)


def run_sweep(plan: SweepPlan, resources: Resources | None = None) -> "Results":
    """Searches and runs what is not done, records it in MLflow, and writes under `results/`.

    A trial that fails is in the results' `failures`, and its cells read as missing.
    """
    resources = resources or Resources()
    storage, launch = open_storage(str(resources.storage)), resources.launch()
    with stopping_at_outages():
        from orchestrator.execution.run_plan import Command, run_plan

        arguments = plan.arguments + resources.as_flags()
        command = Command(
            storage, launch, plan.selectors, plan.sources, plan.interim_analyses, arguments
        )
        if not plan.work.searches:
            return run_plan(plan.work, command)
        from orchestrator.search.run import run_searches

        return run_searches(plan.work, command)


def _recalled(
    sweep: str | Path,
    budget: str | None,
    overrides: Overrides | None,
    only: Selector | None = None,
    seeds: int | None = None,
) -> "tuple[Snapshot, Manifest]":
    budget = budget and load_budget(budget).name
    given = split_pairs(_pairs(overrides))
    file = file_of(sweep := str(sweep))
    sources = Sources.of(load_sweep(sweep), file) if file else Sources()
    from orchestrator.housekeeping.states import Snapshot
    from orchestrator.tracking.mlflow_store import MlflowStore

    names = (snapshot := Snapshot(MlflowStore())).names
    stored, name_of = names.as_seen_from(sources)
    manifest = recall(sweep, stored, budget, given, _pairs(only), seeds, name_of)
    if file and (ran_from := names.file_of(manifest.sweep)) not in (None, file):
        say(f"These tables ran from {ran_from}, which is no longer there.")
    return snapshot, manifest


def load_results(
    sweep: str | Path,
    *,
    budget: str | None = None,
    overrides: Overrides | None = None,
    only: Selector | None = None,
    seeds: int | Literal["auto"] | None = None,
) -> "Results":
    """A sweep's results from MLflow alone, as it last ran with this budget and these overrides."""
    _check_count("--seeds", count := None if seeds == "auto" else seeds, MAX_SEEDS)
    snapshot, manifest = _recalled(sweep, budget, overrides, only, count)
    from orchestrator.rendering.results import Results
    from orchestrator.tables.outdated import notice

    changed = snapshot.outdated(manifest, file_of(str(sweep)))
    notices = {name: notice(cells) for name, cells in changed.items()}
    return Results(manifest, snapshot.records, snapshot.store, outdated=notices)


def export_bundle(results: "Results", file: str | Path) -> None:
    """Writes the results as one JSON file, which `import_bundles` takes into another store."""
    from orchestrator.bundles.bundle_file import check_destination, write_bundle
    from orchestrator.bundles.exchange import bundle_of
    from orchestrator.tracking.mlflow_store import MlflowStore

    check_destination(Path(file))
    write_bundle(bundle_of(results.manifest, results.store or MlflowStore()), Path(file))


def import_bundles(*files: str | Path) -> Counter[str]:
    """Merges bundles into the MLflow store, and counts what became of their trials."""
    from orchestrator.bundles.bundle_file import read_bundle
    from orchestrator.bundles.exchange import merge
    from orchestrator.tracking.mlflow_store import MlflowStore

    total = Counter[str]()
    # All are read first, so that a bad one leaves the store as it was.
    for file, bundle in [(each, read_bundle(Path(each))) for each in files]:
        with stopping_at_outages():
            total += (outcomes := merge(bundle, MlflowStore()))
        fates = ", ".join(f"{count} {what}" for what, count in outcomes.items())
        command = f"python -m orchestrator.report {arguments_for(bundle.manifest)}"
        say(f"Trials of {file}: {fates or 'none'}. Its tables: {command}")
    return total


def stored_sweeps() -> "pd.DataFrame":
    """The sweeps in the MLflow store, the latest first, with how many cells are in each state."""
    from orchestrator.housekeeping.states import Snapshot
    from orchestrator.tracking.mlflow_store import MlflowStore

    return Snapshot(MlflowStore()).sweeps()


def sweep_state(
    sweep: str | Path, *, budget: str | None = None, overrides: Overrides | None = None
) -> "pd.DataFrame":
    """Whether each seed of each cell is done, running, failed or waiting. It may be under way."""
    snapshot, manifest = _recalled(sweep, budget, overrides)
    return snapshot.cells(manifest, file_of(str(sweep)))


def clean_store(
    storage: str | Path = DEFAULT_FOLDER, *, delete: bool = False, searches: bool = False
) -> "pd.DataFrame":
    """Each trial's bytes, and whether a table needs it. `delete` frees the models of the others."""
    opened = open_storage(str(storage))
    from orchestrator.housekeeping.disk_use import disk_use
    from orchestrator.tracking.mlflow_store import MlflowStore

    with stopping_at_outages():
        return disk_use(MlflowStore(), opened, delete, searches)
