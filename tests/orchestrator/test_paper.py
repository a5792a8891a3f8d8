"""All nine tables from one command, on real Ray and real MLflow."""

import json
import re
import shutil
import subprocess
import sys

import pandas as pd
import pytest

from orchestrator.compute.idle_check import alone
from orchestrator.tracking.mlflow_store import TABLES
from tests.helpers import (
    report,
    runs_in,
    store_in,
    sweep,
    sweep_alone,
    tiny,
    tiny_flags,
    used_ray,
)
from tests.orchestrator.tables.papers import two_columns
from trainers.errors import Refusal

CELLS = {
    **{"fewxat-table1": 20, "fewxat-table2": 4, "fewxat-table3": 4, "fewxat-table4": 10},
    **{"fewxat-table5": 4, "fewxat-loss-weights": 7},
    **{"incopon-table1": 16, "incopon-table2": 6, "incopon-table3": 6},
}
PLOTS = {
    "fewxat-table1": ("shots", "training-time"),
    "fewxat-table2": ("beta", "shots", "training-time"),
    "fewxat-table3": ("num_steps", "step_size", "training-time"),
    "fewxat-table5": ("training-time",),
    "fewxat-loss-weights": ("alpha", "beta", "gamma", "training-time"),
    "incopon-table1": ("shots", "training-time"),
    "incopon-table2": ("shots", "weighting"),
    "incopon-table3": ("concept_backbone", "shots", "training-time"),
}
TRIALS = 86
# Other tests share this machine.
OF_EPISODES = tiny_flags("shots", train_episodes=2, width=4, other_load=1)
FLAGS = [*OF_EPISODES, "--set=epochs=1", "--set=batch_size=512"]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paper")
    return folder, sweep_alone(folder, "paper", *FLAGS)


@pytest.fixture(scope="module", params=["a part", pytest.param("all", marks=pytest.mark.slow)])
def with_times(request, tmp_path_factory):
    """A folder, its sweep's name, and how many timed trials made it."""
    if request.param == "all":
        return request.getfixturevalue("finished")[0], "paper", 6
    request.getfixturevalue("shared_ray")
    folder = tmp_path_factory.mktemp("times")
    (folder / "paper.yaml").write_text("include: fewxat-table4\noptions: {shots: 1}")
    sweep(folder, "paper.yaml", *OF_EPISODES, "--only=shots=1")
    return folder, "own-paper", 3


def written(folder, name, of="paper"):
    return pd.read_csv(folder / "results" / of / name)


@pytest.mark.slow
def test_every_cell_is_filled_and_named_synthetic(finished):
    folder, result = finished
    assert re.findall(r"^([\w-]+): .*\(synthetic data\)$", result.stdout, re.M) == list(CELLS)
    # A recipe and its rows have the word in their names.
    assert "published" not in re.sub(r"\bas[\s-]+published", "", result.stdout).lower()
    for name, cells in CELLS.items():
        table = written(folder, f"{name}.csv")
        figures = table["seconds" if name[-1] == "4" else "accuracy"]
        assert (figures.count(), len(figures), table.published.count()) == (cells, cells, 0), name
    suffixes = (".md", ".csv", ".tex", ".claims.csv", ".claims.tex")
    suffixes += (".tabular.tex", ".caption.tex", ".numbers.tex")
    expected = {name + suffix for name in CELLS for suffix in suffixes}
    expected |= {"evaluations.parquet", "report.html"}
    expected |= {f"{name}.classes.csv" for name in CELLS if name[-1] != "4"}
    plots = [f"{name}.by-{axis}" for name, axes in PLOTS.items() for axis in axes]
    expected |= {plot + suffix for plot in plots for suffix in (".pdf", ".caption.tex")}
    assert {path.name for path in (folder / "results" / "paper").iterdir()} == expected
    assert [run.info.status for run in runs_in(folder)] == ["FINISHED"] * TRIALS


@pytest.mark.slow
def test_one_seed_shows_every_difference_and_decides_nothing(finished):
    claims = pd.concat(written(finished[0], f"{name}.claims.csv") for name in CELLS)
    assert claims.difference.notna().all()
    assert set(zip(claims.verdict, claims.reason, strict=True)) == {("undecided", "one seed")}


def test_timed_trials_ran_last_and_one_at_a_time(with_times):
    folder, _, count = with_times

    def spans(timed):
        runs = [run for run in runs_in(folder) if run.data.params["timed"] == timed]
        return sorted((run.info.start_time, run.info.end_time) for run in runs)

    timed = spans("yes")
    assert len(timed) == count
    assert max(end for _, end in spans("no")) <= timed[0][0]
    assert all(timed[n][1] <= timed[n + 1][0] for n in range(count - 1))


def test_the_times_are_those_of_each_stage(with_times):
    folder, name, _ = with_times
    seconds = written(folder, "fewxat-table4.csv", name).set_index(["row", "column"]).seconds
    frame = pd.read_parquet(folder / "results" / name / "evaluations.parquet")
    (run,) = frame.query("timed == 'yes' and method == 'fewxat' and shots == 1").itertuples()
    record = json.loads((folder / "trials" / run.trial_id / "training.json").read_text())
    assert [
        seconds["with FewXAT", f"synthetic 1-shot: {each}"]
        for each in ("training", "testing", "agent")
    ] == pytest.approx([record["seconds"], run.test_seconds, run.train_seconds - record["seconds"]])


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="no pdflatex")
@pytest.mark.slow
def test_every_tex_compiles(finished, tmp_path):
    folder = finished[0] / "results" / "paper"
    files = [folder / f"{name}{kind}.tex" for name in CELLS for kind in ("", ".claims")]
    two_columns(tmp_path, "\\clearpage\n".join(path.read_text() for path in files))


@pytest.mark.slow
def test_nothing_is_left_to_do_and_the_database_alone_gives_the_tables(finished, tmp_path):
    folder, first = finished
    again = sweep(folder, "paper", *FLAGS)
    assert again.stdout == first.stdout
    assert "0 to train" in again.stderr
    assert used_ray(first)
    assert not used_ray(again)
    assert len(list(store_in(folder).runs(TABLES))) == 1
    shutil.copy(folder / "mlflow.db", tmp_path)
    assert report(tmp_path, "paper", *FLAGS).stdout == first.stdout


@pytest.mark.slow
def test_a_dry_run_says_what_is_done_and_what_is_shared(finished, tmp_path):
    shutil.copy(finished[0] / "mlflow.db", tmp_path)
    listed = sweep(tmp_path, "paper", *FLAGS, "--seeds", "2", "--dry-run").stdout
    assert (listed.count("  done  "), listed.count("  to train  ")) == (TRIALS, TRIALS)
    sharers = "fewxat-table1, fewxat-table3, fewxat-loss-weights"
    assert re.search(
        rf"done +fewxat .*5-shot synthetic conv4 \(demo\)  shared by {sharers}$", listed, re.M
    )
    assert not re.search("timed=yes.*shared by", listed)


def test_an_estimate_gives_each_tables_hours_and_trains_nothing(tmp_path, shared_ray):
    (tmp_path / "short.yaml").write_text("options: {train_episodes: 1000}")
    (tmp_path / "long.yaml").write_text("include: short.yaml\noptions: {train_episodes: 1000000}")
    printed = sweep(tmp_path, "long.yaml", *tiny_flags("train_episodes"), "--estimate").stdout
    hours = {
        name: float(value) for name, value in re.findall(r"^(\w+).* ([\d.]+) h", printed, re.M)
    }
    # One probe stands for both, so the ratio does not depend on the machine.
    assert hours["short"] == pytest.approx(hours["long"] / 1000, abs=0.006)
    assert hours["all"] >= hours["long"] > 0
    assert {path.suffix for path in tmp_path.iterdir()} == {".yaml"}


def test_a_time_measured_beside_a_busy_process_does_not_count(monkeypatch):
    # A glance too short to see the other tests, so that only the span itself is judged.
    monkeypatch.setattr("orchestrator.compute.idle_check.GLANCE_SECONDS", 0.001)

    def beside_a_busy_second(other_load):
        burn = "import time\nwhile time.process_time() < 1: pass"
        with alone(tiny(timed="yes", other_load=other_load)):
            subprocess.run([sys.executable, "-c", burn], check=True)

    with pytest.raises(Refusal, match=r"other processes used over \d+% of the CPUs"):
        beside_a_busy_second(0)
    beside_a_busy_second(1)
