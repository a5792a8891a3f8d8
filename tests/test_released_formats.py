"""What users stored with a release still opens. That release wrote the files in released/."""

import io
import json
import re
import shutil

import pandas as pd
import pytest
import torch

from orchestrator.manifest import Manifest
from orchestrator.planning.plan import make_plan
from orchestrator.planning.sweep_file import load_sweep
from orchestrator.rendering.latex import to_latex
from orchestrator.rendering.table_formats import to_csv, to_markdown
from orchestrator.tables.aggregate import compile_table
from orchestrator.tables.recall import recall
from tests.helpers import ROOT, TINY_FLAGS, report, runs_in, sweep, tiny, used_ray
from tests.released.save_fitted import answers
from tests.trials import evaluate
from trainers import Predictor
from trainers.storage.identity import Evaluation
from trainers.storage.records import EvaluationRecord
from trainers.training.budgets import load_budget

RELEASED = ROOT / "tests" / "released"
STORED = json.loads((RELEASED / "format-1.json").read_text(encoding="utf-8"))
MANIFEST = Manifest.from_json(STORED["manifest"])


def test_a_manifest_and_its_records_give_the_same_table():
    records = {
        each.evaluation_id: each for each in map(EvaluationRecord.from_json, STORED["records"])
    }
    (found,) = recall(
        "incopon-table2", [MANIFEST], None, MANIFEST.tables[0].overrides, (), None
    ).tables
    table = compile_table(found, records)
    markdown, stored, latex = STORED["tables"]
    before, now = (
        pd.read_csv(io.StringIO(x)).drop(columns="caption") for x in (stored, to_csv(table))
    )
    pd.testing.assert_frame_equal(now[list(before)], before)
    unbolded = re.sub(r"\\textbf\{(.*?)\}", r"\1", to_latex(table))
    for old, new in ((markdown, to_markdown(table)), (latex, unbolded)):
        assert {line for line in old.splitlines() if "Budget:" not in line} <= set(new.splitlines())
    assert {(r.row()["task"], r.row()["timed"]) for r in records.values()} == {("few-shot", "no")}


def test_todays_plan_finds_the_same_trials_and_joins_the_old_table(tmp_path):
    (old,) = MANIFEST.tables
    overrides = [f"{key}={value}" for key, value in old.overrides.items()]
    sweep, budget = load_sweep("incopon-table2"), load_budget("demo")
    (new,) = make_plan(
        sweep, budget, tmp_path, overrides=overrides, only=["shots=1"]
    ).manifest.tables
    assert new.completed_by(old).evaluation_ids() == old.evaluation_ids()


@pytest.mark.parametrize("files", [["model.pt", "training.json"], ["checkpoint.pt"]])
def test_a_model_scores_and_a_checkpoint_resumes(synthetic, tmp_path, files):
    config = tiny(width=4)
    folder = tmp_path / Evaluation(config, synthetic.fingerprint).trial.id
    folder.mkdir()
    for name in files:
        shutil.copy(RELEASED / name, folder)
    assert torch.load(folder / files[0])["format"] == 1
    record, training = evaluate(config, synthetic, tmp_path)
    assert (record.correct, training.resumed) == (STORED["correct"], files == ["checkpoint.pt"])


@pytest.fixture(params=["2438eb9", "d414d81"])
def stored(request, tmp_path):
    """A tiny `incopon-table2` without its pictures, and a trial that was cut short."""
    shutil.unpack_archive(RELEASED / f"{request.param}.tar.xz", tmp_path, filter="data")
    return tmp_path


def test_a_store_is_reused_whole_and_its_models_score_anew(stored, shared_ray):
    folder, table = stored, stored / "results/incopon-table2/evaluations.parquet"
    before, runs = pd.read_parquet(table), {run.info.run_id for run in runs_in(folder)}
    command = ["incopon-table2", *TINY_FLAGS]
    shutil.rmtree(folder / "trials")
    assert not used_ray(sweep(folder, *command))
    pd.testing.assert_frame_equal(pd.read_parquet(table)[list(before)], before)
    tags = [run.data.tags for run in runs_in(folder)]
    assert sum("probability weights" in each.get("table.incopon-table2", "") for each in tags) > 0
    assert all(("model_id" in each) == ("table.incopon-table2" in each) for each in tags)
    for run in runs_in(folder):
        assert run.info.run_name.startswith(
            run.data.tags.get("table.incopon-table2", "First stage")
        )
    assert "0 to train" in sweep(folder, *command, "--set=support_parts=detected").stderr
    assert {run.info.run_id for run in runs_in(folder)} == runs


def test_a_checkpoint_resumes(stored, synthetic):
    record, training = evaluate(tiny(width=4), synthetic, stored / "cut")
    assert (record.correct, training.resumed) == (STORED["correct"], True)


def test_a_bundle_gives_the_figures_of_the_store_that_it_came_from(tmp_path):
    shutil.unpack_archive(RELEASED / "d414d81.tar.xz", tmp_path / "theirs", filter="data")
    assert json.loads((tmp_path / "theirs/bundle.json").read_text())["bundle_format"] == 3
    report(tmp_path, "incopon-table2", "--import=theirs/bundle.json", *TINY_FLAGS)
    before, now = (
        pd.read_csv(folder / "results/incopon-table2/incopon-table2.csv")
        for folder in (tmp_path / "theirs", tmp_path)
    )
    figures = ["row", "column", "accuracy", "ci95", "ci95_classes"]
    pd.testing.assert_frame_equal(now[figures], before[figures])


def test_a_fitted_model_answers_as_it_did(tmp_path, capsys):
    shutil.unpack_archive(RELEASED / "fitted-d414d81.tar.xz", tmp_path, filter="data")
    labels, probabilities = zip(*answers(tmp_path), strict=True)
    then, sure = zip(*json.loads((tmp_path / "answers.json").read_text()), strict=True)
    assert (labels, probabilities) == (then, pytest.approx(sure, abs=1e-4, nan_ok=True))
    Predictor(tmp_path / "model.pt").predict(tmp_path / "new/red/1-0.png", tmp_path / "why")
    assert "grey squares" not in capsys.readouterr().err
