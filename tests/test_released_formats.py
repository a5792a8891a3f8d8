"""What users stored in format 1 still opens. The files in released/ were written by that code."""

import json
import shutil

import pytest
import torch

from orchestrator.aggregate import compile_table
from orchestrator.manifest import Manifest
from orchestrator.plan import make_plan
from orchestrator.recall import recall
from orchestrator.render import to_csv, to_latex, to_markdown
from orchestrator.sweep_file import load_sweep
from tests.helpers import ROOT, evaluate, tiny
from trainers.budgets import load_budget
from trainers.identity import Evaluation
from trainers.records import EvaluationRecord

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
    assert [to_markdown(table), to_csv(table), to_latex(table)] == STORED["tables"]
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
