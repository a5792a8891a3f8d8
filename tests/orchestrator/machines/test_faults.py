"""Whatever stops a sweep, repeating its command finishes it with nothing done twice."""

import re
import shlex
import subprocess
import sys

import pytest

from orchestrator.tracking.mlflow_store import TABLES, TRIALS
from tests.helpers import (
    TINY_FLAGS,
    python,
    runs_in,
    start,
    store_in,
    sweep,
    terminate_as_slurm_does,
    tiny_flags,
    wait_for,
)

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


def statuses(folder):
    return sorted(run.info.status for run in runs_in(folder))


def validated_at(folder, run):
    curve = store_in(folder).client.get_metric_history(run.info.run_id, "val_accuracy")
    return sorted(point.step for point in curve)


@pytest.mark.slow
def test_the_fault_drill_in_short(tmp_path):
    said = python(tmp_path, "-m", "tests.drills.faults", "drill", "--faults=4", "--episodes=400")
    assert "every curve and score equals the undisturbed run's" in said.stdout


@pytest.mark.slow
def test_a_failure_and_an_interruption_cost_the_other_trials_nothing(tmp_path, shared_ray):
    rows = ["train_episodes: 4, lr: 1e30", "train_episodes: 4", *["train_episodes: 400"] * 2]
    lines = (f"- {{label: r{n}, options: {{{row}, seed: {n}}}}}" for n, row in enumerate(rows))
    (tmp_path / "four.yaml").write_text("\n".join(["rows:", *lines]))
    command = ["four.yaml", *tiny_flags("train_episodes", val_every=25)]
    with start(tmp_path, "-m", "orchestrator.sweep", *command) as driver:
        found = ("trials/*/evaluation*", "trials/*/checkpoint-2.pt")
        wait_for(lambda: driver.poll() is not None or all(any(tmp_path.glob(x)) for x in found))
        terminate_as_slurm_does(driver.pid)
        driver.communicate()
    assert driver.returncode == 130
    assert "RUNNING" not in statuses(tmp_path)
    kept = {path: path.stat().st_mtime_ns for path in tmp_path.glob("trials/*/model.pt")}

    again = sweep(tmp_path, *command, status=1)
    assert again.stdout.count("±") == 3
    assert re.search("Failed: .*lower lr", again.stderr)
    assert statuses(tmp_path) == ["FAILED", *["FINISHED"] * 3]
    assert kept
    assert kept == {path: path.stat().st_mtime_ns for path in kept}


@pytest.mark.slow
def test_two_sweeps_at_once_on_a_new_store_share_their_common_trials(tmp_path):
    (tmp_path / "a.yaml").write_text("rows: {method: [comet, protonet]}")
    (tmp_path / "b.yaml").write_text("rows: {method: [incopon, protonet]}")
    flags = tiny_flags(train_episodes=100, val_every=20)
    drivers = [start(tmp_path, "-m", "orchestrator.sweep", f"{x}.yaml", *flags) for x in "ab"]
    said = [driver.communicate() for driver in drivers]
    assert [driver.returncode for driver in drivers] == [0, 0], said
    assert not any("MLflow failed" in errors for _, errors in said), said
    assert len({re.search(r"protonet +(\S+ ± \S+)", table)[1] for table, _ in said}) == 1
    assert statuses(tmp_path) == ["FINISHED"] * 3
    assert len(list(store_in(tmp_path).runs(TABLES))) == 2
    for run in runs_in(tmp_path):
        assert run.data.tags["resumed"] == "false"
        assert validated_at(tmp_path, run) == list(range(20, 101, 20))


def test_a_deleted_experiment_is_refused_with_a_remedy_that_works(tmp_path):
    store = store_in(tmp_path)
    store.client.delete_experiment(store.experiment_id(TRIALS))
    command = ["incopon-table2", *TINY_FLAGS]
    remedy = re.search("`(mlflow .*)`", sweep(tmp_path, *command, status=2).stderr)[1]
    python(tmp_path, "-m", *remedy.split())
    assert "to train" in sweep(tmp_path, *command, "--dry-run").stdout


@pytest.mark.slow
def test_max_hours_saves_a_checkpoint_and_gives_the_tables_so_far(tmp_path, shared_ray):
    (tmp_path / "long.yaml").write_text("rows: {train_episodes: [4, 100000]}")
    command = ["long.yaml", *tiny_flags("train_episodes", val_every=100_000)]
    sweep(tmp_path, *command, "--only=train_episodes=4")
    # Longer each time, until start-up leaves it time to train.
    for seconds in (8, 30, 200):
        stopped = sweep(tmp_path, *command, f"--max-hours={seconds / 3600}", status=130)
        assert "Stopped: the time that --max-hours gave has passed" in stopped.stderr
        if len(runs_in(tmp_path)) == 2:
            break
    for table in (stopped.stdout, (tmp_path / "results/long/long.md").read_text()):
        assert re.search(r"4 .*\d ± .*100000 .*missing", table, re.S)
    assert len(list(tmp_path.glob("trials/*/checkpoint.pt"))) == 1
    assert statuses(tmp_path) == ["FINISHED", "KILLED"]


OWN_MOUNTS = ["unshare", "--map-root-user", "--mount"]
FILLING_THE_DISK = """
mount -t tmpfs -o size=16m tmpfs small && cd small || exit
"$@" 2>../full.log &
until ls trials/*/checkpoint-2.pt || ! kill -0 $!; do sleep 0.05; done
while kill -0 $!; do cat /dev/zero >>ballast; sleep 0.05; done
wait $!
echo $? >../status
rm ballast
"$@" && cp mlflow.db ..
"""


@pytest.mark.slow
def test_a_full_disk_stops_the_sweep_and_loses_nothing(tmp_path):
    if subprocess.run(f"{shlex.join(OWN_MOUNTS)} true", shell=True, check=False).returncode:
        pytest.skip("cannot mount a small disk")
    (tmp_path / "small").mkdir()
    flags = tiny_flags("image_size", train_episodes=500, val_every=25)
    (tmp_path / "one.yaml").write_text("options: {method: protonet, image_size: 32}")
    command = [sys.executable, "-m", "orchestrator.sweep", "../one.yaml", *flags]
    script = [*OWN_MOUNTS, "bash", "-c", FILLING_THE_DISK, "script", *command]
    python(tmp_path, "-c", f"import os; os.execvp('unshare', {script})")
    assert (tmp_path / "status").read_text() == "1\n"
    errors = (tmp_path / "full.log").read_text()
    assert re.search("Stopped: .*(disk is full|no room on the disk)", errors), errors
    assert "Traceback" not in errors
    (run,) = runs_in(tmp_path)
    assert (run.info.status, run.data.tags["resumed"]) == ("FINISHED", "true")
    assert validated_at(tmp_path, run) == list(range(25, 501, 25))
