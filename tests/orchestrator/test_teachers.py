"""A trial with two earlier stages, an agent and a teacher, which other rows have too."""

import re

from tests.helpers import report, runs_in, sweep, tiny_flags

TABLE = """
options: {dataset: synthetic, method: simpleshot}
rows:
  - {label: whole}
  - {label: FewXAT, options: {method: fewxat}}
  - {label: taught, options: {patches: fewxat, teacher: yes, patch_options: [alpha=2, gamma=1]}}
"""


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
