"""Searches, on real Ray, Optuna and MLflow."""

import json
import shutil
import signal
import sys
import time

import optuna
import pandas as pd
import pytest
import yaml
from PIL import Image

from tests.helpers import report, runs_in, start, sweep, tiny_flags, used_ray

SEARCH = """
options: {method: incopon}
trials: 8
ranges:
  lr: {min: 1e-4, max: 0.1, scale: log}
  width: {min: 4, max: 8}
  weighting: [probability, equal]
"""
FLAGS = tiny_flags("width", train_episodes=8, val_episodes=50)


def trials_in(folder):
    storage = f"sqlite:///{folder / 'optuna.db'}"
    return optuna.load_study(study_name=None, storage=storage).trials


def ids_of(folder, state):
    return {t.user_attrs["trial_id"] for t in trials_in(folder) if t.state.name == state}


@pytest.fixture(scope="module")
def finished(tmp_path_factory, shared_ray):
    folder = tmp_path_factory.mktemp("search")
    (folder / "mine.yaml").write_text(SEARCH)
    return folder, sweep(folder, "mine.yaml", *FLAGS)


def test_only_the_best_validated_trial_meets_the_novel_classes(finished):
    folder, result = finished
    (path,) = folder.glob("trials/*/evaluation-*.json")
    tested = json.loads(path.read_text())
    best = max((t for t in trials_in(folder) if t.state.name == "COMPLETE"), key=lambda t: t.value)
    assert (tested["trial_id"], tested["val_accuracy"]) == (best.user_attrs["trial_id"], best.value)
    assert sum(any("test_acc" in key for key in r.data.metrics) for r in runs_in(folder)) == 1
    assert result.stdout.count("±") == 1
    assert "The best of 8 trials" in result.stderr


def test_the_defaults_are_tried_first(finished):
    first = trials_in(finished[0])[0].params
    assert (first["lr"], first["weighting"]) == (3e-3, "probability")


def test_a_stopped_trial_has_no_model_and_is_not_complete(finished):
    folder, _ = finished
    stopped, complete = ids_of(folder, "PRUNED"), ids_of(folder, "COMPLETE")
    assert stopped and complete and len(trials_in(folder)) == 8
    assert not [
        each for each in stopped - complete if (folder / "trials" / each / "model.pt").exists()
    ]
    for run in runs_in(folder):
        stopped_early = "stopped_early" in run.data.tags
        assert run.info.status == ("KILLED" if stopped_early else "FINISHED")


def test_the_winners_file_runs_the_same_trial_and_the_plots_are_there(finished):
    folder, _ = finished
    results = folder / "results" / "mine"
    assert (
        yaml.safe_load((results / "mine-best.yaml").read_text())["options"]["method"] == "incopon"
    )
    listed = sweep(folder, results / "mine-best.yaml", "--dry-run").stdout
    assert "0 to train; 1 evaluation, 0 to score" in listed
    (folder / "table.yaml").write_text(
        "extends: results/mine/mine-best.yaml\nrows: {method: [protonet, incopon]}"
    )
    extended = sweep(folder, "table.yaml", "--dry-run").stdout
    assert "searches method=incopon: 8 trials over lr, width, weighting, 0 to run" in extended
    assert "does not search method=protonet" in extended
    assert "1 to train; 2 evaluations, 1 to score" in extended
    assert len(pd.read_csv(results / "mine.trials.csv")) == 8
    with Image.open(results / "mine.history.png") as plot:
        assert plot.width > 500
    complete = sum(each.state.name == "COMPLETE" for each in trials_in(folder))
    assert (results / "mine.importance.png").exists() == (complete > 1)


def test_a_finished_search_starts_nothing_and_reports(finished, tmp_path):
    folder, first = finished
    again = sweep(folder, "mine.yaml", *FLAGS)
    assert (again.stdout, used_ray(again)) == (first.stdout, False)
    assert "2 to run" in sweep(folder, "mine.yaml", *FLAGS, "--trials=10", "--dry-run").stdout
    assert "8 to run" in sweep(folder, "mine.yaml", *FLAGS, "--set=jitter=0", "--dry-run").stdout
    shutil.copy(folder / "mlflow.db", tmp_path)
    assert report(tmp_path, "mine.yaml", *FLAGS).stdout == first.stdout


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.slow
def test_an_interrupted_search_runs_its_cut_trials_again_and_tests_nothing_early(
    tmp_path, shared_ray
):
    (tmp_path / "mine.yaml").write_text("trials: 2\nranges: {jitter: {min: 0.1, max: 0.9}}")
    command = ["mine.yaml", *tiny_flags(train_episodes=400, val_every=25)]
    with start(tmp_path, "-m", "orchestrator.sweep", *command) as process:
        while process.poll() is None and not list(tmp_path.glob("trials/*/checkpoint.pt")):
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        _, errors = process.communicate()
    assert (process.returncode, "Traceback" in errors) == (130, False), errors
    assert not list(tmp_path.glob("trials/*/evaluation-*"))
    cut = ids_of(tmp_path, "RUNNING")
    sweep(tmp_path, *command)
    answered = ids_of(tmp_path, "COMPLETE") | ids_of(tmp_path, "PRUNED")
    assert cut and cut <= answered and len(answered) == 2
    assert "RUNNING" not in [run.info.status for run in runs_in(tmp_path)]


@pytest.mark.slow
def test_choices_alone_are_each_tried_once(tmp_path, shared_ray):
    (tmp_path / "mine.yaml").write_text("ranges: {lr: [0.01, 3e-3], logit_scale: [1, auto]}")
    sweep(tmp_path, "mine.yaml", *tiny_flags(), "--trials=1")
    assert (
        "4 trials over lr, logit_scale, 3 to run"
        in sweep(tmp_path, "mine.yaml", *tiny_flags()).stderr
    )
    tried = [(each.params["lr"], each.params["logit_scale"]) for each in trials_in(tmp_path)]
    assert tried[0] == ("0.003", "auto")
    assert sorted(tried) == [("0.003", "1"), ("0.003", "auto"), ("0.01", "1"), ("0.01", "auto")]


def test_a_search_in_which_everything_diverges_has_no_winner(tmp_path, shared_ray):
    (tmp_path / "mine.yaml").write_text("trials: 2\nranges: {lr: {min: 1e29, max: 1e30}}")
    assert "Every trial diverged" in sweep(tmp_path, "mine.yaml", *tiny_flags(), status=1).stderr
    assert not list(tmp_path.glob("trials/*/evaluation-*"))


@pytest.mark.parametrize("name", ["fewxat-search", "incopon-search"])
def test_the_shipped_searches_plan(tmp_path, name):
    assert "30 to run" in sweep(tmp_path, name, "--dry-run").stdout
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("ranges: {lr: {min: 1, max: 0.1}}", [], "below its max"),
        ("ranges: {jitter: {min: 0, max: 1, scale: log}}", [], "above 0 on a log scale"),
        ("ranges: {jitter: {min: 0, max: 2}}", [], "jitter must be at most 1"),
        ("ranges: {width: {min: 4.5, max: 8}}", [], "whole number"),
        ("ranges: {lr: 0.1}", [], "{min: A, max: B}"),
        ("ranges: {backbone: {min: 1, max: 2}}", [], "list of choices"),
        ("ranges: {epochs: [1, 5]}", [], "does not read epochs"),
        ("ranges: {shots: [1, 5]}", [], "cannot be searched"),
        ("ranges: {alpha: [1, 5]}", [], "option of fewxat"),
        ("ranges: {lr: [1, 2]}\ntrials: 1e9", [], "from 1 to 10,000"),
        ("ranges: {lr: [1, 2]}", ["--only=lr=1"], "which is searched"),
        ("options: {lr: 1}", ["--trials=3"], "has no ranges"),
    ],
)
def test_bad_searches_are_refused(tmp_path, text, flags, message):
    (tmp_path / "mine.yaml").write_text(text)
    assert message in sweep(tmp_path, "mine.yaml", *flags, status=2).stderr
    assert len(list(tmp_path.iterdir())) == 1
