"""The command itself, on real Ray and real MLflow."""

import json
import re
import shutil
import signal
import socket
import sys
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest

from orchestrator.compute.local_ray import local_ray
from orchestrator.compute.nodes import Node
from orchestrator.tracking.mlflow_store import TABLES
from tests.helpers import (
    TINY,
    TINY_FLAGS,
    report,
    runs_in,
    start,
    store_in,
    sweep,
    sweep_alone,
    train,
    used_ray,
    write_cub,
)

SWEEP = """
title: Mine
rows:
  - {label: whole image, options: {method: protonet, lr: 1e-3}}
  - {label: true parts, options: {method: comet}}
  - {label: found parts, options: {method: incopon}}
"""
MINE = ["my sweep.yaml", "--data", "my data", *TINY_FLAGS]


def run_ids(folder):
    return {run.info.run_id for run in runs_in(folder)}


def evaluations(folder, name="my sweep"):
    return pd.read_parquet(folder / "results" / name / "evaluations.parquet")


@pytest.fixture(scope="module")
def finished(tmp_path_factory, shared_ray):
    folder = tmp_path_factory.mktemp("a folder, 100% mine")
    write_cub(folder / "my data")
    (folder / "my sweep.yaml").write_text(SWEEP)
    return folder, sweep(folder, *MINE)


@pytest.fixture
def copy(finished, tmp_path):
    """Of the finished folder, to change."""
    shutil.copytree(finished[0], tmp_path, dirs_exist_ok=True)
    return tmp_path


def test_relative_paths_make_one_store_and_nothing_stray(finished):
    folder, result = finished
    assert {path.name for path in folder.iterdir()} == {
        *("my data", "my sweep.yaml"),
        *("mlflow.db", "mlartifacts", "results", "trials"),
    }
    assert not list(folder.rglob("mlruns"))
    assert "a sample of CUB (4 base, 2 validation and 2 novel classes, 48 images" in result.stdout
    assert "pid=" not in result.stdout + result.stderr


def test_mlflow_holds_names_parameters_curves_models_and_tables(finished):
    folder, _ = finished
    store, frame = store_in(folder), evaluations(folder).set_index("trial_id")
    assert len(runs_in(folder)) == 3
    for run in runs_in(folder):
        row = frame.loc[run.data.tags["trial_id"]]
        assert re.fullmatch(
            rf"\w+ (image|parts)(, and a first stage)?: {row.method} .*width=8 2-shot cub conv4 "
            rf"\(quick\) {row.name[:4]}",
            run.info.run_name,
        )
        assert (run.data.params["method"], run.data.params["lr"]) == (row.method, "0.001")
        assert run.data.metrics["test_accuracy.test_episodes-6.test_queries-2"] == row.accuracy
        steps = [point.step for point in store.client.get_metric_history(run.info.run_id, "loss")]
        assert sorted(steps) == [1, 2, 3, 4]
        assert "model.pt" in [each.path for each in store.client.list_artifacts(run.info.run_id)]
    (tables,) = store.runs(TABLES)
    markdown = (folder / "results" / "my sweep" / "my sweep.md").read_text(encoding="utf-8")
    assert markdown in tables.data.tags["mlflow.note.content"].replace("&emsp;", "")


def test_a_worker_gives_the_numbers_of_a_trial_run_alone(finished, tmp_path):
    folder, _ = finished
    options = ["method=incopon", *TINY_FLAGS[1::2]]
    alone = train(tmp_path, "--data", folder / "my data", *options)
    trial_id = json.loads(alone.stdout)["trial_id"]
    histories = [
        json.loads((where / "trials" / trial_id / "training.json").read_text())["history"]
        for where in (folder, tmp_path)
    ]
    assert histories[0] == histories[1]


def test_a_new_scoring_trains_nothing_even_without_the_storage(copy):
    before = run_ids(copy)
    shutil.rmtree(copy / "trials")
    result = sweep(copy, *MINE, "--set", "weighting=equal")
    assert "0 to train; 3 evaluations, 1 to score" in result.stderr
    assert run_ids(copy) == before
    assert list(evaluations(copy).weighting.dropna()) == ["equal"]
    every_run = [*runs_in(copy), *store_in(copy).runs(TABLES)]
    assert all(run.info.artifact_uri.startswith(copy.as_uri()) for run in every_run)


def test_the_database_alone_rebuilds_the_tables_elsewhere(finished, tmp_path):
    folder, result = finished
    shutil.copy(folder / "mlflow.db", tmp_path)
    assert report(tmp_path, "my sweep.yaml", *TINY_FLAGS).stdout == result.stdout
    pd.testing.assert_frame_equal(evaluations(tmp_path), evaluations(folder))


def test_a_terminal_that_has_only_ascii_still_gets_its_tables(copy):
    result = sweep(copy, *MINE, env={"PYTHONIOENCODING": "ascii"})
    assert len(re.findall(r"\d \? \d", result.stdout)) == 3


def test_a_closed_pipe_loses_no_file(copy):
    shutil.rmtree(copy / "results")
    with start(copy, "-m", "orchestrator.sweep", *MINE) as process:
        process.stdout.close()
        assert "Traceback" not in process.stderr.read()
    assert len(evaluations(copy)) == 3


def test_results_that_mlflow_missed_are_recorded_without_training(finished, copy):
    (copy / "mlflow.db").unlink()
    result = sweep(copy, *MINE)
    assert not used_ray(result)
    assert (result.stdout, len(runs_in(copy))) == (finished[1].stdout, 3)


def test_only_changed_redone_and_deleted_trials_train_again_with_one_run_each(copy):
    accuracies = list(evaluations(copy).accuracy)
    by_method = {run.data.params["method"]: run.info.run_id for run in runs_in(copy)}
    (copy / "my sweep.yaml").write_text(SWEEP + "  - {label: faster, options: {lr: 2e-3}}")
    listed = sweep(copy, *MINE, "--dry-run").stdout
    assert (listed.count("  to train  "), listed.count("  done  ")) == (1, 3)
    store_in(copy).client.delete_run(by_method["incopon"])
    assert "4 trials, 3 to train" in sweep(copy, *MINE, "--redo", "method=protonet").stderr
    assert run_ids(copy) & set(by_method.values()) == {by_method["comet"]}
    assert sorted(run.data.params["lr"] for run in runs_in(copy)) == ["0.001"] * 3 + ["0.002"]
    assert list(evaluations(copy).accuracy)[:3] == accuracies


def test_a_diverging_trial_fails_alone(copy):
    (copy / "my sweep.yaml").write_text(SWEEP.replace("incopon", "incopon, lr: 1e30"))
    result = sweep(copy, *MINE, status=1)
    assert re.search(r"found parts +missing", result.stdout)
    assert result.stdout.count("±") == 2
    assert re.search(r"Failed: comet .*lr=1e\+30.*lower lr", result.stderr)
    (failed,) = [run for run in runs_in(copy) if run.info.status != "FINISHED"]
    assert failed.info.status == "FAILED"
    assert "lower lr" in failed.data.tags["error"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize(
    "stop",
    [signal.SIGINT, pytest.param(signal.SIGTERM, marks=pytest.mark.slow)],
    ids=["ctrl-c", "sigterm"],
)
def test_an_interrupted_sweep_goes_on_from_its_checkpoint(tmp_path, stop, shared_ray):
    (tmp_path / "two.yaml").write_text("rows: {train_episodes: [2, 500]}\noptions: {val_every: 25}")
    small = {key: TINY[key] for key in TINY.keys() - {"train_episodes", "val_every"}}
    command = ["two.yaml", *(f"--set={key}={value}" for key, value in small.items())]
    with start(tmp_path, "-m", "orchestrator.sweep", *command) as process:
        while process.poll() is None and not (
            len(list(tmp_path.glob("trials/*/*.pt"))) == 2 and list(tmp_path.glob("trials/*/eval*"))
        ):
            time.sleep(0.05)
        process.send_signal(stop)
        _, errors = process.communicate()
    assert (process.returncode, "Traceback" in errors) == (130, False), errors
    assert "RUNNING" not in [run.info.status for run in runs_in(tmp_path)]

    assert "1 to train" in sweep(tmp_path, *command).stderr
    runs = {run.data.params["train_episodes"]: run for run in runs_in(tmp_path)}
    assert [run.info.status for run in runs_in(tmp_path)] == ["FINISHED"] * 2
    assert runs["500"].data.tags["resumed"] == "true"
    curve = store_in(tmp_path).client.get_metric_history(runs["500"].info.run_id, "val_accuracy")
    assert sorted(point.step for point in curve) == list(range(25, 501, 25))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--gpus-per-trial", "99"], r"asks for 1 CPUs and 99 GPUs.* is \d+ CPUs and \d+ GPUs"),
        (["--cpus-per-trial", "9999"], r"asks for 9999 CPUs.* is \d+ CPUs"),
        (["--set", "val_ways=13"], "validation split has 12 classes"),
        (["--set", "learning_rate=1"], "Unknown option"),
        (["--data", "nowhere"], "cub was not found"),
        (["--storage", "gs://bucket/trials"], "must be a folder"),
    ],
)
def test_a_refusal_starts_no_ray_and_writes_nothing(tmp_path, flags, message):
    said = sweep_alone(tmp_path, "incopon-table2", *flags, status=2)
    assert re.search(message, said.stderr)
    assert not used_ray(said)
    assert not list(tmp_path.iterdir())


def test_a_cluster_or_server_that_is_not_there_is_refused(tmp_path):
    # Bound and not listening, so nothing else can be on this port.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        no_ray = sweep_alone(tmp_path, "ablations", "--address", address, status=2)
        env = {"MLFLOW_TRACKING_URI": f"http://{address}", "no_proxy": "*"}
        no_mlflow = sweep(tmp_path, "ablations", status=2, env=env)
    assert "No Ray cluster answers" in no_ray.stderr
    assert "No MLflow server answers" in no_mlflow.stderr
    assert not list(tmp_path.iterdir())


def test_a_report_without_a_store_is_refused(tmp_path):
    assert "Run the sweep first" in report(tmp_path, "ablations", status=2).stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_local_ray_is_on_loopback_without_a_dashboard_and_can_be_joined(tmp_path):
    (tmp_path / "one.yaml").write_text("options: {method: protonet}")
    others = psutil.Process().children(recursive=True)
    with local_ray(Node(cpus=2, gpus=0)) as address:
        started = set(psutil.Process().children(recursive=True)) - set(others)
        scripts = {Path(word).name for each in started for word in each.cmdline()[:3]}
        assert address.startswith("127.0.0.1:")
        assert {"raylet", "monitor.py"} <= scripts
        assert "dashboard.py" not in scripts

        command = ["one.yaml", "--address", address, *TINY_FLAGS]
        # A driver that joins has to be told, as the cluster was, to stay on loopback.
        env = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
        assert sweep_alone(tmp_path, *command, env=env).stdout.count("±") == 1
    assert not psutil.wait_procs(started, timeout=20)[1]


def test_a_trial_larger_than_any_node_of_a_running_ray_is_refused(tmp_path, shared_ray):
    too_many = sweep(tmp_path, "incopon-table2", "--cpus-per-trial", "3", status=2)
    assert re.search("asks for 3 CPUs.* is 1 CPUs", too_many.stderr)
    elsewhere = sweep(tmp_path, "incopon-table2", "--address", "127.0.0.1:1", status=2)
    assert "cannot also join" in elsewhere.stderr
