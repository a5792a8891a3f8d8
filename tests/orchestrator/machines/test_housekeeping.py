"""`status` and `clean`, on a real store."""

import shutil

import pytest

from orchestrator import clean_store, plan_sweep, stored_sweeps, sweep_state
from orchestrator.tracking.mlflow_store import TABLES
from orchestrator.tracking.sweep_runs import record_manifest
from tests.helpers import (
    TINY,
    fewshot,
    report,
    runs_in,
    start,
    store_in,
    sweep,
    terminate_as_slurm_does,
    tiny_flags,
    train,
    wait_for,
)
from trainers.storage.trial_folders import Storage

FLAGS = tiny_flags()


def test_an_empty_folder_has_nothing_and_gains_nothing(tmp_path):
    assert "holds no sweep" in fewshot(tmp_path, "status").stdout
    assert "nothing to free" in fewshot(tmp_path, "clean", "--delete").stdout
    assert "holds no table" in fewshot(tmp_path, "status", "ablations", status=2).stderr
    assert not list(tmp_path.iterdir())


@pytest.fixture(scope="module")
def edited(tmp_path_factory, shared_ray):
    """A sweep that has lost a row, and has one that fails. One trial is not the store's."""
    folder = tmp_path_factory.mktemp("edited")
    (folder / "mine.yaml").write_text("rows: {method: [rfs, random_patches]}")
    sweep(folder, "mine.yaml", *FLAGS)
    rows = "[{options: {method: rfs}}, {label: wild, options: {lr: 1e30, optimizer: sgd}}]"
    (folder / "mine.yaml").write_text(f"rows: {rows}")
    sweep(folder, "mine.yaml", *FLAGS, status=1)
    train(folder, *(f"{key}={value}" for key, value in TINY.items()))
    return folder


@pytest.fixture
def folder(edited, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(edited, tmp_path / "copy"))
    return tmp_path / "copy"


def models(folder):
    return {x.parent.name for x in folder.glob("trials/*/model.pt")}, len(
        list(folder.glob("mlartifacts/**/model.pt"))
    )


def run_of(folder, method):
    (run,) = (each for each in runs_in(folder) if each.data.params["method"] == method)
    return run


def test_status_lists_the_sweeps_and_gives_the_cause_of_a_failure(folder):
    (line,) = fewshot(folder, "status").stdout.splitlines()
    assert "mine.yaml --budget demo --set device=cpu" in line
    assert line.endswith("1 done, 0 running, 1 failed, 0 waiting")
    done, failed, _ = fewshot(folder, "status", "mine.yaml", *FLAGS).stdout.splitlines()
    assert done.split() == ["done", "mine:", "method=rfs,", "accuracy,", "seed", "0"]
    assert failed.startswith("failed   mine: wild")
    assert failed.endswith("try a lower lr")


def test_clean_frees_only_what_no_table_needs_and_only_when_told(folder, edited):
    stale = run_of(folder, "random_patches").data.tags["trial_id"]
    stored, logged = before = models(folder)
    table = report(folder, "mine.yaml", *FLAGS).stdout
    said = fewshot(folder, "clean").stdout
    assert f"{stale}  unneeded" in said
    # Two stages, and the trial that failed, whose output is kept.
    assert "Needed by tables: 3 trials" in said
    assert models(folder) == before
    sizes = clean_store().set_index("trial_id").loc[stale]
    assert sizes["storage_bytes"] == sum(x.stat().st_size for x in folder.glob(f"trials/{stale}/*"))
    assert sizes["mlflow_bytes"] == (folder / "trials" / stale / "model.pt").stat().st_size

    assert "Freed: 1 trial" in fewshot(folder, "clean", "--delete").stdout
    assert models(folder) == (stored - {stale}, logged - 1)
    assert models(edited) == before
    assert report(folder, "mine.yaml", *FLAGS).stdout == table
    assert "nothing to free" in fewshot(folder, "clean").stdout

    # Its score is still there, and a new score trains it again.
    (folder / "back.yaml").write_text("options: {method: random_patches}")
    assert "0 to train; 1 evaluation, 0 to score" in sweep(folder, "back.yaml", *FLAGS).stderr
    assert "models are gone" in sweep(folder, "back.yaml", *FLAGS, "--set=test_shots=1").stderr


def test_clean_leaves_a_trial_that_is_locked_or_running(folder):
    run, before, store = run_of(folder, "random_patches"), models(folder), store_in(folder)
    with Storage(folder / "trials").lock_by_id(run.data.tags["trial_id"]):
        assert set(clean_store(delete=True)["state"]) == {"needed", "running"}
    for each in store.runs(TABLES):
        store.client.delete_run(each.info.run_id)
    store.client.update_run(run.info.run_id, "RUNNING")
    assert sorted(clean_store()["state"]) == ["running", *["unneeded"] * 3]
    # With no sweep's tag, they are as a search's trials.
    for each in runs_in(folder):
        store.client.delete_tag(each.info.run_id, "sweep.mine")
    assert set(clean_store(delete=True, searches=True)["state"]) == {"running", "searched"}
    store.client.set_terminated(run.info.run_id)
    assert set(clean_store(delete=True)["state"]) == {"searched"}
    assert models(folder) == before
    assert list(clean_store(delete=True, searches=True)["state"]) == ["freed"] * 4
    assert [len(models(folder)[0]), models(folder)[1]] == [1, 0]


def test_clean_keeps_a_model_that_a_table_starts_from(folder):
    stale = run_of(folder, "random_patches").data.tags["trial_id"]
    (folder / "on.yaml").write_text(f"options: {{init: trials/{stale}/model.pt}}")
    plan = plan_sweep("on.yaml", overrides=TINY)
    record_manifest(store_in(folder), plan.work.manifest, {"budget": "demo"}, plan.sources)
    assert set(clean_store()["state"]) == {"needed"}
    assert list(sweep_state("on.yaml", overrides=TINY)["state"]) == ["waiting"]


@pytest.mark.slow
def test_a_sweep_that_is_under_way_is_seen_from_another_process(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "long.yaml").write_text("rows: {train_episodes: [1000000, 2000000]}")
    sizes = {key: value for key, value in TINY.items() if key != "train_episodes"}
    command = ["long.yaml", *tiny_flags("train_episodes"), "--cpus-per-trial=1", "--seeds=20"]
    with start(tmp_path, "-m", "orchestrator.sweep", *command) as process:
        try:
            wait_for(lambda: stored_sweeps()["running"].sum())
            wait_for(lambda: list(tmp_path.glob("trials/*/checkpoint.pt")))
            cells = sweep_state("long.yaml", overrides=sizes)
            assert set(cells["state"]) == {"running", "waiting"}
            assert "protonet at step" in cells["detail"].max()
            assert set(clean_store(delete=True)["state"]) == {"running"}
            assert list(tmp_path.glob("trials/*/checkpoint.pt"))
        finally:
            terminate_as_slurm_does(process.pid)
            process.communicate()
