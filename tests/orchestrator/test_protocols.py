"""Scoring apart from training: other ways, shots and data, and the sweeps that use them."""

import json
from pathlib import Path

import pandas as pd
import pytest

from orchestrator.planning.grid import resolve_grids
from orchestrator.planning.plan import make_plan, trials_of
from orchestrator.planning.sweep_file import load_sweep
from tests.helpers import (
    CPU,
    report,
    runs_in,
    sweep,
    tiny,
    tiny_flags,
    train,
    write_mini_imagenet,
    write_own,
)
from tests.trials import VARIANTS
from trainers.contract import new_loop
from trainers.data.datasets import check_data, open_datasets
from trainers.data.episodes import episodes_of
from trainers.errors import Refusal
from trainers.storage.identity import Evaluation
from trainers.storage.trial_folders import Storage
from trainers.training.budgets import load_budget
from trainers.training.trainer import Trainer

ROW = """
options: {dataset: synthetic}
columns: {test_dataset: [auto, synthetic_dusk], test_shots: [1, 2, 10]}
"""


def test_three_test_shots_and_a_second_data_set_train_once(tmp_path, shared_ray):
    (tmp_path / "row.yaml").write_text(ROW)
    sizes = tiny_flags(train_episodes=40, val_every=40, test_episodes=40, lr=0.01)
    command = ["row.yaml", "--budget=quick", *sizes]
    result = sweep(tmp_path, *command)
    assert "1 trial, 1 to train; 6 evaluations, 6 to score" in result.stderr
    (run,) = runs_in(tmp_path)
    assert len(list((tmp_path / "trials").glob("*/model.pt"))) == 1
    rows = pd.read_parquet(tmp_path / "results" / "row" / "evaluations.parquet")
    found = rows.set_index(["test_dataset", "test_shots"])["accuracy"]
    assert found["synthetic", 10] > found["synthetic", 1] != found["synthetic_dusk", 1]
    size = "test_episodes-40.test_queries-2"
    assert run.data.metrics[f"test_accuracy.{size}"] == found["synthetic", 2]
    assert run.data.metrics[f"test_accuracy.test_shots-10.{size}"] == found["synthetic", 10]
    for words in (
        "2-way 1-shot or 2-shot or 10-shot",
        "training are 2-way 2-shot",
        "dusk creatures",
    ):
        assert words in result.stdout
    assert (tmp_path / "results" / "row" / "row.by-shots.pdf").read_bytes().startswith(b"%PDF")
    report(tmp_path, *command, "--export=bundle.json")
    (other := tmp_path / "other").mkdir()
    assert report(other, *command, "--import=../bundle.json").stdout == result.stdout


def test_a_test_like_the_training_keeps_the_old_id():
    same = tiny(test_ways=2, test_shots=2, val_ways=2, test_dataset="synthetic")
    assert Evaluation(same, "data").id == Evaluation(tiny(), "data").id
    crossing = [Evaluation(tiny(test_dataset=x), "data", y) for x, y in ("a1", "b1", "a2")]
    assert crossing[0].id == crossing[1].id != crossing[2].id
    assert {each.trial.id for each in crossing} == {Evaluation(tiny(), "data").trial.id}


def test_more_ways_than_the_validation_split_has_are_validated_5_way(synthetic, tmp_path):
    flags = [x.removeprefix("--set=") for x in tiny_flags(ways=20, test_ways=5, train_episodes=1)]
    row = json.loads(train(tmp_path, *flags).stdout)
    assert (row["ways"], row["test_ways"], row["test_shots"]) == (20, 5, 2)
    for options, ways in (({"ways": 20}, 5), ({"ways": 10}, 10), ({"ways": 20, "val_ways": 8}, 8)):
        assert episodes_of(synthetic, "validation", tiny(**options)).shape[1] == ways


QUICK = ("fewxat", "joint-locator", "relationnet", "frn")


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(x, marks=() if x in QUICK else pytest.mark.slow)
        for x in VARIANTS
        if not tiny(**VARIANTS[x]).has_fixed_ways
    ],
)
def test_a_method_is_tested_at_other_sizes_on_other_data(name, tmp_path):
    # A method that reads marks needs the same parts, and one that reads none needs no parts.
    root = "synthetic_dusk"
    if tiny(**VARIANTS[name]).marks_read == "none":
        root = write_own(tmp_path / "mine", [f"c{n}" for n in range(9)], 5, 0)
    test = {"test_ways": 3, "test_shots": 3, "test_dataset": str(root), "score_explanations": "yes"}
    config = tiny(**VARIANTS[name], **test)
    check_data(catalogs := open_datasets(config.every_dataset, tmp_path, False), config)
    trainer = Trainer(
        catalogs["synthetic"], Storage(tmp_path), CPU, test_catalog=catalogs[str(root)]
    )
    record = trainer.evaluate(Evaluation.on(config, catalogs))
    assert (record.queries_an_episode, len(record.correct)) == (6, 6)
    assert ("faithfulness" in record.scores) == bool(config.explains_by)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("test_shots=29", "test_shots=29 with test_queries=2 needs 31"),
        ("test_ways=21", "novel split has 20 classes, and test_ways=21"),
        ("val_ways=13", "validation split has 12 classes, and val_ways=13"),
        ("ways=13 val_ways=13", "validation split has 12 classes, and val_ways=13"),
        ("method=maml test_ways=3", "maml tells only its 2 ways apart"),
        ("method=comet test_dataset=mini_imagenet", "reads marks of synthetic's parts"),
        ("task=classification test_dataset=mini_imagenet", "Leave test_dataset out"),
        ("test_dataset=./mine", "such as 'Creature 1', are base or validation classes"),
        ("test_dataset=cubb", "Did you mean 'cub'"),
    ],
)
def test_a_test_that_cannot_be_made_is_refused_before_training(tmp_path, options, message):
    write_mini_imagenet(tmp_path / "data", images=4)
    write_own(tmp_path / "mine", ["Creature 1"], 1, 0)
    (tmp_path / "mine" / "splits.csv").write_text("class,split\nCreature 1,novel")
    given = {"dataset": "synthetic"} | dict(each.split("=") for each in options.split())
    flags = [x.removeprefix("--set=") for x in tiny_flags(**given)]
    assert message in train(tmp_path, *flags, status=2).stderr
    assert not list(tmp_path.glob("trials/*/*.pt"))


def planned(name, budget, data=Path(), **flags):
    return make_plan(load_sweep(str(name)), load_budget(budget), data, **flags)


def test_the_two_sweeps_share_their_trainings_and_pretrainings():
    modern, crossing = (planned(name, "demo") for name in ("modern-baselines", "cross-domain"))
    trials = trials_of(modern.evaluations)
    assert {each.id for each in trials_of(crossing.evaluations)} == {each.id for each in trials}
    stages = [each.config for each in trials if each.config.method == "base_classifier"]
    assert [each.conv4_features for each in stages] == ["map", "peaks"]
    (table,) = crossing.manifest.tables
    assert {cell.column for cell in table.cells} == {
        f"synthetic to synthetic dusk {shots}-shot" for shots in (1, 5)
    }
    assert {cell.row for cell in table.cells if cell.transductive} == {"TIM"}
    assert {"fewxat", "incopon"} < {cell.options["method"] for cell in table.cells}


@pytest.mark.parametrize(
    ("own", "columns"),
    [
        ("", {"CUB to miniImageNet 1-shot", "CUB to miniImageNet 5-shot"}),
        ("columns: {dataset: [tiered_imagenet]}", set()),
        ("options: {dataset: cub}\ncolumns: {test_shots: [1]}", {"1-shot"}),
    ],
)
def test_a_row_has_cells_only_where_it_says(tmp_path, own, columns):
    (tmp_path / "t.yaml").write_text(f"extends: cross-domain\n{own}")
    (grid,) = resolve_grids(load_sweep(str(tmp_path / "t.yaml")), load_budget("quick"), {}, 1)
    assert {cell.column for cell in grid.cells if cell.configs[0].needs_parts} == columns


def test_a_method_that_draws_validation_episodes_needs_its_ways_there(tmp_path):
    loop = new_loop(tiny(**VARIANTS["literal-reward"], ways=20), tmp_path)
    with pytest.raises(Refusal, match="20-way episodes of the validation split"):
        loop.advance()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rows: [{where: {shots: 1}}]", "matches no column"),
        ("columns: [{where: {shots: 1}}]", "where is for rows"),
        ("columns: {shots: [1, 5]}\nrows: [{where: {shots: 2}}]", "matches no column"),
        ("rows: [{label: a, latex: '$x'}]", "must pair up"),
        ("rows: [{label: a, latex: '5%'}]", "need a backslash"),
    ],
)
def test_a_faulty_row_is_refused(tmp_path, text, message):
    (tmp_path / "t.yaml").write_text(text)
    with pytest.raises(Refusal, match=message):
        planned(tmp_path / "t.yaml", "demo")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["modern-baselines", "cross-domain"])
def test_a_new_sweep_fills_its_table(name, tmp_path, shared_ray):
    said = sweep(tmp_path, name, *tiny_flags()).stdout
    assert "TIM (transductive)" in said
    assert "missing" not in said
