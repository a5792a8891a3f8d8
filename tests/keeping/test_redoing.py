"""A result stays until its replacement is whole."""

import itertools
import shutil

import pytest

from orchestrator import clean_store, load_results
from tests.helpers import report, runs_in, start, store_in, sweep, wait_for
from tests.keeping.stores import (
    FLAGS,
    SIZE,
    answer_of,
    killed_at,
    models_of,
    register,
    run_with,
    write_sweep,
)
from trainers.errors import Diverged

REDO = ["mine.yaml", *FLAGS, "--redo=lr=0.01"]
POINTS = {
    "before any step is saved": lambda name, *x: name == "write" and x[0].suffix == ".pt",
    "before its score": lambda name, *x: name == "write" and x[0].match("evaluation-*"),
    "between the files": lambda name, *x: name == "write" and x[0].match("trials/*/training.json"),
    "in its new run": lambda name, *x: name == "log_artifact",
    "before the old run goes": lambda name, *x: name == "delete_run",
}


def scores(name="mine.yaml", **more):
    results = load_results(name, overrides=SIZE | more)
    assert not results.missing
    return list(results.evaluations["accuracy"])


@pytest.mark.parametrize("point", POINTS)
def test_a_killed_redo_leaves_the_old_result_and_a_repeat_finishes_it(folder, point):
    old, before = run_with(folder, 0.01), scores()
    with killed_at(POINTS[point]) as dead:
        sweep(folder, *REDO)
    assert dead
    clean_store(delete=True)
    assert scores() == before
    assert all(each.exists() for each in models_of(folder, old))

    sweep(folder, "mine.yaml", *FLAGS)
    (new,) = runs_in(folder)
    assert (new.info.status, new.info.run_id != old.info.run_id) == ("FINISHED", True)
    assert len({each.read_bytes() for each in models_of(folder, new)}) == 1
    assert scores() == before
    assert not list(folder.glob("trials/again/*/*.pt"))
    assert "0 to train" in sweep(folder, "mine.yaml", *FLAGS, "--dry-run").stdout


@pytest.mark.slow
def test_a_redo_of_two_stages_survives_a_kill_at_every_write(folder):
    (folder / "mine.yaml").write_text("options: {method: simpleshot}")
    sweep(folder, "mine.yaml", *FLAGS)
    before = scores()
    for point in itertools.count():
        with killed_at(point) as dead:
            sweep(folder, "mine.yaml", *FLAGS, "--redo=method=simpleshot")
        assert scores() == before
        sweep(folder, "mine.yaml", *FLAGS)
        runs = runs_in(folder)
        assert [(x.info.status, "redo" in x.data.tags) for x in runs] == [("FINISHED", False)] * 3
        for run in runs:
            assert len({each.read_bytes() for each in models_of(folder, run)}) == 1
        if not dead:
            break
    assert point > 20


@pytest.mark.slow
def test_a_redo_on_ray_that_gets_sigkill_leaves_the_old_result(folder):
    before = scores()
    with start(folder, "-m", "orchestrator.sweep", *REDO) as process:
        wait_for(lambda: any("redo" in run.data.tags for run in runs_in(folder)), seconds=900)
        process.kill()
    assert scores() == before
    assert all(each.exists() for each in models_of(folder, run_with(folder, 0.01)))


def test_a_redo_that_fails_leaves_the_old_result_and_is_not_tried_again(folder, monkeypatch):
    def diverge(*_):
        raise Diverged("its loss is NaN")

    old, before = run_with(folder, 0.01), scores()
    monkeypatch.setattr("trainers.training.loop.Loop.update", diverge)
    assert "its loss is NaN" in sweep(folder, *REDO, status=1).stderr
    assert (scores(), run_with(folder, 0.01).info.run_id) == (before, old.info.run_id)
    kept = store_in(folder).artifact(old.info, "failed-redo-output.log", str(folder))
    assert "its loss is NaN" in kept.read_text()
    assert "0 to train" in sweep(folder, "mine.yaml", *FLAGS, "--dry-run").stdout


def test_a_redo_renews_both_stages_and_the_scores_that_other_tables_show(folder):
    (folder / "mine.yaml").write_text("options: {method: simpleshot}")
    sweep(folder, "mine.yaml", *FLAGS, "--set=test_shots=1")
    before, old = scores(test_shots=1), {run.info.run_id for run in runs_in(folder)}
    said = sweep(folder, "mine.yaml", *FLAGS, "--redo=method=simpleshot").stderr
    assert "2 to train; 1 evaluation, 1 to score. It also renews 1 evaluation" in said
    new = {run.info.run_id for run in runs_in(folder)}
    assert (len(new), len(new - old), scores(test_shots=1)) == (3, 2, before)


def test_a_redo_leaves_a_registered_model_and_a_score_that_it_cannot_renew(folder):
    shutil.copytree(folder / "photos", folder / "other")
    (folder / "other/kind 0").rename(folder / "other/another kind")
    sweep(folder, "mine.yaml", *FLAGS, "--set=test_dataset=other")
    across = scores(test_dataset="other")
    sweep(folder, *REDO)
    assert scores(test_dataset="other") == across

    (run,) = (each for each in runs_in(folder) if "trial_id" in each.data.tags)
    before = answer_of(folder, address := register(folder, run))
    sweep(folder, *REDO)
    clean_store(delete=True)
    assert answer_of(folder, address) == before
    assert run.info.run_id in {each.info.run_id for each in runs_in(folder)}
    assert scores(test_dataset="other") == across


def test_an_imported_result_stays_until_its_trial_has_trained_here(folder, tmp_path, monkeypatch):
    before, other = scores(), tmp_path / "other"
    report(folder, "mine.yaml", *FLAGS, "--export=bundle.json")
    write_sweep(other / "mine.yaml", 0.01)
    shutil.copytree(folder / "photos", other / "photos")
    report(other, "--import", folder / "bundle.json")
    monkeypatch.chdir(other)
    command = ["mine.yaml", *FLAGS, "--set=test_shots=1"]
    with killed_at(POINTS["before its score"]) as dead:
        sweep(other, *command)
    assert (dead, scores()) == (["write", *dead[1:]], before)
    sweep(other, *command)
    assert (["imported" in run.data.tags for run in runs_in(other)], scores()) == ([False], before)


def test_no_variable_asks_for_a_redo(folder):
    said = sweep(folder, "mine.yaml", *FLAGS, "--dry-run", env={"FEWSHOT_REDO": "lr=0.01"})
    assert "0 to train" in said.stdout
