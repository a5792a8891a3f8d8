"""A trial with two earlier stages, an agent and a teacher, which other rows have too."""

import re

from orchestrator.planning.grid import resolve_grids
from orchestrator.planning.sweep_file import load_sweep
from tests.helpers import report, runs_in, sweep, tiny_flags
from trainers.training.budgets import load_budget

TABLE = """
options: {dataset: synthetic, method: simpleshot}
rows:
  - {label: whole}
  - {label: FewXAT, options: {method: fewxat}}
  - {label: taught, options: {patches: fewxat, teacher: yes, patch_options: [alpha=2, gamma=1]}}
"""


def first_configs(name, **overrides):
    (grid,) = resolve_grids(load_sweep(str(name)), load_budget("quick"), overrides, 1)
    return {cell.row: cell.configs[0] for cell in grid.cells}


def test_an_override_of_the_agent_reaches_every_row_that_has_one():
    rows = first_configs("cost-of-explaining", agent="dense", retrain_ratio="2")
    agents = {rows[row].every_stage[0] for row in rows if row.endswith("our patches")}
    assert [each.agent for each in agents] == ["dense"]
    assert rows["Meta-Baseline, centre patches"].patch_options is None


def test_patch_options_may_be_written_as_a_mapping(tmp_path):
    mapping = "{alpha: 1, schedule: steps, milestones: [0.3, 0.6]}"
    (tmp_path / "table.yaml").write_text(TABLE.replace("[alpha=2, gamma=1]", mapping))
    chooser = first_configs(tmp_path / "table.yaml")["taught"].chooser
    assert (chooser.alpha, chooser.milestones) == (1, "0.3,0.6")


def test_shared_stages_train_once_and_are_redone_and_exported_together(tmp_path, shared_ray):
    (tmp_path / "table.yaml").write_text(TABLE)
    command = ["table.yaml", "--budget=quick", *tiny_flags()]
    first = sweep(tmp_path, *command)
    assert "6 trials, 6 to train; 3 evaluations" in first.stderr
    before = {run.info.run_id for run in runs_in(tmp_path)}
    assert len(before) == 6

    # A new agent makes its student stale, which then learns from the same teacher.
    assert "4 to train" in sweep(tmp_path, *command, "--redo=method=fewxat").stderr
    kept = [run for run in runs_in(tmp_path) if run.info.run_id in before]
    assert [run.data.params["teacher"] for run in kept] == ["no", "no"]
    assert {run.data.params["method"] for run in kept} == {"base_classifier", "simpleshot"}
    assert report(tmp_path, *command).stdout == first.stdout

    # With no other row to bring them, its bundle still has both.
    (tmp_path / "table.yaml").write_text(re.sub(r".*label: (whole|FewXAT).*\n", "", TABLE))
    sweep(tmp_path, *command)
    report(tmp_path, *command, "--export=bundle.json")
    (other := tmp_path / "other").mkdir()
    report(other, "--import=../bundle.json")
    assert len(runs_in(other)) == 4
