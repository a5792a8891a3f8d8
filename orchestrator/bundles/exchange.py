"""From an MLflow store to a bundle, and from a bundle into another store."""

import time
from collections import Counter
from dataclasses import replace

from mlflow.entities import Metric, Param, Run

from orchestrator.bundles.bundle_file import Bundle, SharedTrial, is_provenance
from orchestrator.bundles.paths import without_paths
from orchestrator.manifest import Manifest
from orchestrator.tracking.mlflow_store import (
    EVALUATION_TAG,
    IMPORTED_TAG,
    NAME_LENGTH,
    TRAINED_TAG,
    TRIAL_TAG,
    TRIALS,
    MlflowStore,
    evaluations_in,
    long_tags,
    with_earlier_stages,
)
from orchestrator.tracking.plugin_sources import log_sources, read_sources
from orchestrator.tracking.sweep_runs import adopt_manifest
from orchestrator.tracking.trial_facts import is_a_figure
from trainers.common.source_files import as_bytes, as_text, digest_of
from trainers.common.words import listed, say

CURVE = "val_accuracy"
NEW, EXTENDED, KNOWN = "new", "with new evaluations", "already here"
KEPT = "left out for this store's own training"
BUSY = "left out while RUNNING here (if that sweep is dead, delete those runs and repeat this)"


def _shared(run: Run, store: MlflowStore) -> SharedTrial:
    tags, history = run.data.tags, store.client.get_metric_history(run.info.run_id, CURVE)
    records = sorted(evaluations_in(run), key=lambda each: each.evaluation_id)
    return SharedTrial(
        tags[TRIAL_TAG],
        run.info.run_name,
        dict(sorted(run.data.params.items())),
        {key: tags[key] for key in sorted(tags) if is_provenance(key)},
        {k: v for k, v in sorted(run.data.metrics.items()) if is_a_figure(k)},
        dict(sorted((point.step, point.value) for point in history)),
        [replace(each, pictures=[]) for each in records],
    )


def _sources(
    trials: list[SharedTrial], runs: dict[str, Run], store: MlflowStore
) -> dict[str, dict[str, str]]:
    found: dict[str, dict[str, str]] = {}
    modules = {}
    for trial in trials:
        for module, stated in trial.plugins().items():
            modules[stated] = module
            if stated not in found:
                files = read_sources(store, runs[trial.trial_id].info, module)
                found |= {stated: as_text(files)} if digest_of(files) == stated else {}
    if lost := sorted({modules[each] for each in modules.keys() - found.keys()}):
        say(f"The bundle lacks the source of {listed(lost)}, as the runs' artifacts do.")
    return found


def bundle_of(manifest: Manifest, store: MlflowStore) -> Bundle:
    """The trials that fill its cells, with all their earlier stages."""
    runs = store.runs_by_trial()
    wanted = {each for table in manifest.tables for each in table.evaluation_ids()}
    used = {
        trial_id
        for trial_id, run in runs.items()
        if any(each.evaluation_id in wanted for each in evaluations_in(run))
    }
    used = with_earlier_stages(used, runs) & runs.keys()
    trials = [_shared(runs[each], store) for each in sorted(used)]
    # Added afterwards, since a path in a plugin is part of its code.
    return replace(without_paths(Bundle(manifest, trials)), sources=_sources(trials, runs, store))


def _record(trial: SharedTrial, run: Run, store: MlflowStore) -> None:
    client, run_id, now = store.client, run.info.run_id, int(time.time() * 1000)
    figures = [Metric(k, v, now, 0) for k, v in trial.figures.items() if k not in run.data.metrics]
    if TRAINED_TAG not in run.data.tags:
        figures += [Metric(CURVE, value, now, step) for step, value in trial.curve.items()]
    # A run of this store's own has its paths in full, and MLflow lets no parameter change.
    options = [Param(k, v) for k, v in trial.options.items() if k not in run.data.params]
    client.log_batch(run_id, figures, options)
    for each in trial.evaluations:
        if (key := EVALUATION_TAG + each.evaluation_id) not in run.data.tags:
            client.log_batch(run_id, tags=long_tags(key, each.to_json()))
    client.set_terminated(run_id)
    # Last, so that an import that is cut short is done again.
    client.set_tag(run_id, TRAINED_TAG, "true")


def _merge_trial(trial: SharedTrial, run: Run | None, bundle: Bundle, store: MlflowStore) -> str:
    if run and TRAINED_TAG in run.data.tags:
        # One id trained twice gives two models, whose scores must not share a run.
        if run.data.metrics.get("train_seconds") != trial.figures.get("train_seconds"):
            return KEPT
        if all(EVALUATION_TAG + each.evaluation_id in run.data.tags for each in trial.evaluations):
            return KNOWN
        _record(trial, run, store)
        return EXTENDED
    if run and run.info.status == "RUNNING" and IMPORTED_TAG not in run.data.tags:
        return BUSY
    if run:
        store.client.delete_run(run.info.run_id)
    tags = trial.provenance | {TRIAL_TAG: trial.trial_id, IMPORTED_TAG: "true"}
    name = trial.name[:NAME_LENGTH]
    created = store.client.create_run(store.experiment_id(TRIALS), None, tags, name)
    for module, stated in trial.plugins().items():
        if stated in bundle.sources:
            log_sources(store, created.info.run_id, module, as_bytes(bundle.sources[stated]))
    _record(trial, created, store)
    return NEW


def merge(bundle: Bundle, store: MlflowStore) -> Counter[str]:
    """What became of its trials. No finished run of the store is replaced."""
    store.prepare_for_writing()
    with store.lock():
        runs = store.runs_by_trial()
        trials = {trial.trial_id: trial for trial in bundle.trials}
        outcomes = Counter(
            _merge_trial(each, runs.get(key), bundle, store) for key, each in trials.items()
        )
        adopt_manifest(store, bundle.manifest)
    return outcomes
