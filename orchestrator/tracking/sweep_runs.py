"""A sweep's own MLflow run: its manifest, and its tables where the UI shows them."""

from collections.abc import Iterable
from pathlib import Path

from mlflow.entities import Param, Run

from orchestrator.manifest import Manifest
from orchestrator.planning.sources import Sources
from orchestrator.tracking.mlflow_store import (
    DESCRIPTION_TAG,
    IMPORTED_TAG,
    MANIFEST_TAG,
    NAME_LENGTH,
    TABLES,
    TAG_LENGTH,
    MlflowStore,
    long_tags,
)
from orchestrator.tracking.sweep_names import Names
from trainers.common.digests import digest

IDENTITY_TAG = "manifest_id"
OVERFLOW = "The other tables are under Artifacts."


def _run_of(store: MlflowStore, manifest: Manifest) -> Run | None:
    where = f"tags.{IDENTITY_TAG} = '{digest(manifest.to_json())}'"
    return next(store.runs(TABLES, where=where), None)


def adopt_manifest(store: MlflowStore, manifest: Manifest) -> None:
    """Of a bundle, unless the store has it."""
    client, text = store.client, manifest.to_json()
    run = _run_of(store, manifest) or client.create_run(
        store.experiment_id(TABLES),
        tags={IDENTITY_TAG: digest(text), IMPORTED_TAG: "true"},
        run_name=f"{manifest.sweep} (imported)"[:NAME_LENGTH],
    )
    if MANIFEST_TAG not in run.data.tags:
        client.log_batch(run.info.run_id, tags=long_tags(MANIFEST_TAG, text))
    if run.info.status == "RUNNING":
        client.set_terminated(run.info.run_id)


def record_manifest(
    store: MlflowStore, manifest: Manifest, flags: dict[str, str], sources: Sources | None = None
) -> tuple[str, Manifest]:
    """The run's id, and the manifest as the store names it. A repeat finds its run again."""
    client = store.client
    with store.lock():
        manifest, files = Names(store).claim(manifest, sources or Sources())
        text = manifest.to_json()
        run = _run_of(store, manifest)
        if run and IMPORTED_TAG in run.data.tags:
            client.delete_tag(run.info.run_id, IMPORTED_TAG)
        if run is None:
            selectors = [f"--{k} {v}" for k, v in flags.items() if k not in ("budget", "data")]
            name = f"{manifest.sweep} ({' '.join([flags['budget'], *selectors])})"
            run = client.create_run(
                store.experiment_id(TABLES),
                tags={IDENTITY_TAG: digest(text)},
                run_name=name[:NAME_LENGTH],
            )
        if files:
            client.log_batch(run.info.run_id, tags=files)
        if MANIFEST_TAG not in run.data.tags:
            client.log_batch(
                run.info.run_id,
                params=[Param(*pair) for pair in ({"sweep": manifest.sweep} | flags).items()],
                tags=long_tags(MANIFEST_TAG, text),
            )
        # Never RUNNING, so that a killed driver cannot leave it so. The end time orders manifests.
        client.set_terminated(run.info.run_id, "SCHEDULED")
    return str(run.info.run_id), manifest


def record_tables(
    store: MlflowStore, run_id: str, markdown: Iterable[str], files: Iterable[Path], status: str
) -> None:
    description = ""
    for table in markdown:
        if len(description) + len(table) > TAG_LENGTH:
            description += OVERFLOW
            break
        description += table + "\n"
    store.client.set_tag(run_id, DESCRIPTION_TAG, description)
    for path in files:
        store.client.log_artifact(run_id, str(path))
    store.client.set_terminated(run_id, status)
