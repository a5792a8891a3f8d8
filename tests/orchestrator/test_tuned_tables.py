"""A table with tuned rows, on real Ray, Optuna and MLflow."""

import json
import shutil

import pytest

from orchestrator.manifest import ARGUMENTS_TAG
from tests.helpers import ROOT, fewshot, report, runs_in, store_in, sweep, tiny_flags, used_ray

SOURCE = (ROOT / "examples/plugin/cosine_prototypes.py").read_text()
TABLE = """
plugins: [cosine_prototypes]
trials: 2
ranges: {lr: [0.002, 0.02]}
rows:
  - {label: ProtoNet, options: {method: protonet}}
  - {label: Ours, options: {method: cosine_prototypes}, trials: 6,
     ranges: {sharpness: [3, 30], jitter: [0.1, 0.2]}}
  - {label: No jitter, options: {method: cosine_prototypes, jitter: 0}, tuned_as: Ours}
"""
COMMAND = ["table.yaml", *tiny_flags()]


def write_files(folder, table=TABLE, source=SOURCE):
    (folder / "cosine_prototypes.py").write_text(source)
    (folder / "table.yaml").write_text(table)


def cells_in(folder):
    return {cell.row: cell for cell in store_in(folder).sweep_runs()[0][1].tables[0].cells}


@pytest.fixture(scope="module")
def finished(tmp_path_factory, shared_ray):
    write_files(folder := tmp_path_factory.mktemp("tuned"))
    return folder, sweep(folder, *COMMAND)


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished[0], tmp_path / "copy")


def test_each_row_tests_its_own_winner_and_nothing_else_meets_novel_classes(finished):
    folder, said = finished
    cells = cells_in(folder)
    tested = [json.loads(x.read_text()) for x in folder.glob("trials/*/evaluation-*.json")]
    by_id = {each["evaluation_id"]: each for each in tested}
    assert by_id.keys() == {cell.evaluations[0] for cell in cells.values()}
    for row in ("ProtoNet", "Ours"):
        record, tuning = by_id[cells[row].evaluations[0]], cells[row].tuning
        assert record["val_accuracy"] == tuning.val_accuracy
        assert all(record["options"][key] == float(x) for key, x in tuning.winner.items())
    assert cells["No jitter"].winner | {"jitter": cells["Ours"].winner["jitter"]} == (
        cells["Ours"].winner
    )
    assert cells["No jitter"].options["jitter"] == 0
    assert len(store_in(folder).sweep_runs()) == 1
    assert "The best of 6 trials for Ours is lr=" in said.stderr


def test_six_trials_over_eight_combinations_are_six_and_each_is_accounted_for(finished):
    cells, runs = cells_in(finished[0]), {x.data.tags["trial_id"]: x for x in runs_in(finished[0])}
    ours, theirs = cells["Ours"].tuning, cells["ProtoNet"].tuning
    assert (ours.tried, ours.exhausted, theirs.tried, theirs.exhausted) == (6, False, 2, True)
    tried = [runs[each].data.params for each in ours.trial_seconds]
    assert len({(x["lr"], x["sharpness"], x["jitter"]) for x in tried}) == 6
    assert len(runs) == 6 + 2 + 1
    for trial, seconds in ours.trial_seconds.items():
        assert runs[trial].data.metrics["train_seconds"] == pytest.approx(seconds, abs=0.01)
    assert len(list((finished[0] / "results/table").glob("table.search-*.trials.csv"))) == 2


def test_a_repeat_runs_nothing_and_the_store_alone_has_the_table(finished, copy):
    again = sweep(copy, *COMMAND, "--only=method=protonet,cosine_prototypes")
    assert (again.stdout, used_ray(again)) == (finished[1].stdout, False)
    run, _ = store_in(copy).sweep_runs()[0]
    assert run.data.tags[ARGUMENTS_TAG] == "--only method=protonet,cosine_prototypes"
    (copy / "optuna.db").unlink()
    assert report(copy, *COMMAND).stdout == finished[1].stdout
    assert "3 done, 0 running" in fewshot(copy, "status", *COMMAND).stdout


def test_a_bundle_carries_the_searches_so_that_they_are_not_run_again(finished, copy, tmp_path):
    report(copy, *COMMAND, "--export", tmp_path / "bundle.json")
    write_files(tmp_path)
    report(tmp_path, "--import", "bundle.json")
    assert cells_in(tmp_path) == cells_in(copy)
    assert sweep(tmp_path, *COMMAND, "--dry-run").stdout.count(", 0 to run.") == 2


def test_an_edit_to_a_method_searches_its_row_again_and_no_other(copy):
    write_files(copy, source=SOURCE.replace("support.mean(dim=2)", "support.sum(dim=2)"))
    listed = sweep(copy, *COMMAND, "--dry-run").stdout
    assert "searches ProtoNet: 2 trials over lr, 0 to run" in listed
    assert "searches Ours: 6 trials over lr, sharpness, jitter, 6 to run" in listed
    assert "1 trial, 0 to train" in listed and "will add 2 evaluations" in listed


def test_cleaning_keeps_the_winners(finished):
    def states(*flags):
        return fewshot(finished[0], "clean", *flags).stdout

    cells = cells_in(finished[0])
    winners = {
        store_in(finished[0]).evaluations()[x.evaluations[0]].trial_id for x in cells.values()
    }
    losers = {each.parent.name for each in finished[0].glob("trials/*/model.pt")} - winners
    assert losers and "There is nothing to free" in states()
    freed = states("--searches")
    assert all(each in freed for each in losers) and not any(each in freed for each in winners)


@pytest.mark.slow
def test_a_row_whose_search_fails_reads_as_missing_beside_the_others(copy, shared_ray):
    broken = SOURCE.replace(
        "        prototypes = ", "        assert False, 'planted'\n        x = "
    )
    write_files(copy, TABLE.replace("trials: 6", "trials: 1"), broken)
    said = sweep(copy, *COMMAND, status=1)
    assert "Failed: the search of Ours: There is no winner yet" in said.stderr
    assert "cosine_prototypes.py" in said.stderr and "To debug it: " in said.stderr
    assert "2 of 3 evaluations are missing" in said.stderr
    states = fewshot(copy, "status", *COMMAND).stdout
    assert "1 done, 0 running, 2 failed" in states
    assert "its search has tried 0 of 1; " in states and "planted" in states


@pytest.mark.slow
def test_an_estimate_counts_the_searches_and_their_winners(tmp_path, shared_ray):
    (tmp_path / "mine.yaml").write_text("trials: 1000\nranges: {jitter: {min: 0, max: 1}}")
    lines = sweep(tmp_path, "mine.yaml", *tiny_flags(train_episodes=2000), "--estimate").stdout
    hours = [float(x.partition(" h")[0].split()[-1]) for x in lines.splitlines()[-3:]]
    searches, winners, total = hours
    assert searches > 100 * winners and total == pytest.approx(searches + winners, abs=0.02)
