"""`clean` frees only what the product wrote, for this store, and nothing refers to."""

import json
import shutil

import pytest

from orchestrator import clean_store
from orchestrator.tracking.mlflow_store import TABLES, MlflowStore, sqlite_uri
from orchestrator.tracking.sweep_names import FILES_TAG
from tests.helpers import fewshot, store_in, sweep, train
from tests.keeping.stores import (
    FLAGS,
    SIZE,
    answer_of,
    models_of,
    register,
    run_with,
    write_sweep,
)

OPTIONS = [f"{key}={value}" for key, value in SIZE.items()]


def forget_the_tables(folder, database="mlflow.db"):
    """So that no table needs anything."""
    store = MlflowStore(sqlite_uri(folder / database))
    for run in store.runs(TABLES):
        store.client.delete_run(run.info.run_id)


def left(folder, run):
    return [each.exists() for each in models_of(folder, run)]


def test_a_registered_model_stays(folder):
    store_in(folder).prepare_for_writing()
    address = register(folder, run := run_with(folder, 0.01))
    before = answer_of(folder, address)
    write_sweep(folder / "mine.yaml", 0.02)
    sweep(folder, "mine.yaml", *FLAGS)
    assert "Registered in MLflow: 1 trial" in fewshot(folder, "clean", "--delete").stdout
    assert answer_of(folder, address) == before
    store_in(folder).client.delete_registered_model(run.info.run_id)
    clean_store(delete=True)
    assert left(folder, run) == [False, False]


def test_a_users_files_in_a_trials_folder_stay(folder):
    trial = models_of(folder, run_with(folder, 0.01))[0].parent
    own = {"notes.txt", "best-checkpoint.pt", "evaluation-notes.json", "explanation-mine.png"}
    for name in own:
        (trial / name).write_text("mine")
    sweep(folder, "mine.yaml", *FLAGS, "--redo=lr=0.01")
    forget_the_tables(folder)
    clean_store(delete=True)
    assert {each.name for each in trial.iterdir()} == own


def test_a_model_of_train_stays_though_a_sweep_used_it(folder):
    made = json.loads(train(folder, *OPTIONS, "lr=0.02").stdout)["model"]
    write_sweep(folder / "mine.yaml", 0.02)
    assert "0 to train" in sweep(folder, "mine.yaml", *FLAGS).stderr
    # And the other way round.
    found = json.loads(train(folder, *OPTIONS, "lr=0.01").stdout)["model"]
    forget_the_tables(folder)
    clean_store(delete=True)
    assert set(map(str, folder.glob("trials/*/model.pt"))) == {made, found}
    assert not list(folder.glob("mlartifacts/*/artifacts/model.pt"))
    assert list(clean_store()["state"]) == ["shared"] * 2


def test_a_folder_whose_maker_is_unknown_stays(folder):
    shutil.rmtree(folder / "trials" / "users")
    sweep(folder, "mine.yaml", *FLAGS)
    forget_the_tables(folder)
    clean_store(delete=True)
    assert left(folder, run_with(folder, 0.01)) == [True, False]


@pytest.mark.parametrize("copy", [0, 1], ids=["in the storage", "in MLflow"])
def test_a_model_that_a_table_starts_from_through_a_link_stays(folder, copy):
    run = run_with(folder, 0.01)
    (folder / "best.pt").symlink_to(models_of(folder, run)[copy])
    (folder / "mine.yaml").write_text("options: {init: best.pt}")
    sweep(folder, "mine.yaml", *FLAGS)
    assert list(clean_store(delete=True)["state"]) == ["needed"] * 2
    assert left(folder, run) == [True, True]


def test_a_storage_that_two_stores_share_is_freed_by_the_last_to_need_it(folder, tmp_path):
    (other := tmp_path / "other").mkdir()
    env, run = {"MLFLOW_TRACKING_URI": sqlite_uri(other / "mlflow.db")}, run_with(folder, 0.01)
    sweep(folder, "mine.yaml", *FLAGS, env=env)
    forget_the_tables(folder)
    clean_store(delete=True)
    assert left(folder, run) == [True, False]
    forget_the_tables(other)
    fewshot(folder, "clean", "--delete", env=env)
    assert left(folder, run) == [False, False]


@pytest.mark.parametrize("place", ["../mlflow.db", "backup.db"])
def test_a_database_that_was_copied_alone_and_its_original_spare_each_other(folder, place):
    store_in(folder).prepare_for_writing()
    copy, run = (folder / place).resolve(), run_with(folder, 0.01)
    shutil.copy(folder / "mlflow.db", copy)
    env = {"MLFLOW_TRACKING_URI": sqlite_uri(copy)}
    forget_the_tables(copy.parent, copy.name)
    assert "Kept, as another store" in fewshot(folder, "clean", "--delete", env=env).stdout
    assert left(folder, run) == [True, True]
    forget_the_tables(folder)
    clean_store(delete=True)
    assert left(folder, run) == [False, True]


def test_a_table_whose_file_the_store_does_not_know_keeps_its_models(folder):
    store = store_in(folder)
    for run in store.runs(TABLES):
        store.client.delete_tag(run.info.run_id, FILES_TAG)
    write_sweep(folder / "mine.yaml", 0.02)
    sweep(folder, "mine.yaml", *FLAGS)
    assert list(clean_store(delete=True)["state"]) == ["needed"] * 2
