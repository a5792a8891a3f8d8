from pathlib import Path

import pytest

from orchestrator.grid import resolve_grids
from orchestrator.plan import make_plan, trials_of
from orchestrator.published import published_figure
from orchestrator.sweep_file import load_sweep
from tests.helpers import write_cub
from trainers.budgets import load_budget
from trainers.errors import Refusal
from trainers.methods import make_config


def plan(sweep="ablations", budget="demo", data=Path("absent"), **flags):
    return make_plan(load_sweep(str(sweep)), load_budget(budget), data, **flags)


def ids(planned):
    return {trial.id for trial in trials_of(planned.evaluations)}


@pytest.fixture
def plan_of(tmp_path):
    def get(text, encoding="utf-8", **flags):
        (tmp_path / "mine.yaml").write_text(text, encoding=encoding)
        return plan(tmp_path / "mine.yaml", **flags)

    return get


def test_cells_shared_among_tables_train_once():
    planned = plan()
    cells = {table.name: len(table.cells) for table in planned.manifest.tables}
    assert cells == {
        "fewxat-table2": 4,
        "fewxat-table3": 4,
        "fewxat-loss-weights": 7,
        "incopon-table2": 6,
        "incopon-table3": 6,
    }
    # 14 agents with a classifier each, 6 concept encoders, and detectors on 2 of those.
    assert len(ids(planned)) == 2 * 14 + 6 + 2
    assert not any(cell.published for table in planned.manifest.tables for cell in table.cells)


def test_the_real_grids_are_the_papers():
    grids = resolve_grids(load_sweep("ablations"), load_budget("paper"), {}, seeds=3)
    published = {
        (grid.spec.name, cell.row, cell.column): figure
        for grid in grids
        for cell in grid.cells
        if (figure := published_figure(grid.spec.published, cell.row, cell.configs[0]))
    }
    assert len(published) == 16 + 4 + 4 + 6
    assert published["fewxat-table2", "without contrastive loss", "FC100 1-shot"] == "35.22"
    assert published["incopon-table2", "probability weights", "CUB 5-shot"] == "78.6 ± 0.7"
    for config in (config for grid in grids for cell in grid.cells for config in cell.configs):
        assert config.train_episodes == {1: 60_000, 5: 40_000}[config.shots]
        assert config.image_size == (32 if config.dataset in ("cifar_fs", "fc100") else 84)


def test_the_loss_weights_are_a_tenth_and_ten_times_the_defaults():
    default = make_config({"method": "fewxat"})
    ratios = [
        [round(getattr(e.config, k) / getattr(default, k), 6) for k in ("alpha", "beta", "gamma")]
        for e in plan("fewxat-loss-weights").evaluations
    ]
    varied = [[f if i == j else 1 for j in range(3)] for i in range(3) for f in (0.1, 10)]
    assert ratios == [[1, 1, 1], *varied]


def test_every_first_seed_comes_before_any_second():
    seeds = [each.config.seed for each in plan(seeds=3, overrides=["seed=4"]).evaluations]
    assert seeds == sorted(seeds)
    assert set(seeds) == {4, 5, 6}


def test_s6_an_override_touches_only_the_methods_that_have_it():
    changed = trials_of(plan(overrides=["detector_ratio=2"]).evaluations)
    assert [t.config.method for t in changed if t.id not in ids(plan())] == ["incopon"] * 2


def test_only_and_redo():
    kept = plan(only=["method=comet", "shots=1.0"], redo=["concept_backbone=shared"])
    assert [table.name for table in kept.manifest.tables] == ["incopon-table3"]
    assert [each.config.shots for each in kept.evaluations] == [1, 1, 1]
    assert [trial.config.concept_backbone for trial in kept.redo] == ["shared"]
    redone = plan(redo=["method=comet", "concept_backbone=multi-head", "shots=5"]).redo
    assert [trial.config.method for trial in redone] == ["comet", "incopon"]


def test_a_label_never_hides_an_override():
    (table,) = plan("fewxat-table3", overrides=["step_size=3"]).manifest.tables
    assert [cell.row for cell in table.cells][1:3] == [
        "b=1 K=40 (run with step_size=3)",
        "b=3 K=20",
    ]
    (table,) = plan("incopon-table3", overrides=["shots=2"]).manifest.tables
    assert {cell.column for cell in table.cells} == {"synthetic 2-shot"}
    (table,) = plan("incopon-table3", overrides=["method=protonet"]).manifest.tables
    assert all("(run with method=protonet)" in cell.row for cell in table.cells)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"only": ["dataset=cub"]}, "add --data"),
        ({"only": ["shots=5,2"]}, "shots=2 matches no trial"),
        ({"only": ["method=comet", "beta=0"]}, "every --only at once"),
        ({"only": ["shot=5"]}, "Did you mean 'shots'"),
        ({"overrides": ["lr=1", "lr=2"]}, "given twice"),
        ({"overrides": ["dataset=CUB"]}, "Did you mean 'cub'"),
        ({"budget": "quik"}, "Did you mean 'quick'"),
        ({"sweep": "ablation"}, "Did you mean 'ablations'"),
        ({"sweep": "fewxat-table3", "overrides": ["weighting=equal"]}, "option of incopon"),
    ],
)
def test_bad_flags(flags, message):
    with pytest.raises(Refusal, match=message):
        plan(**flags)


def test_missing_data_is_named_with_the_flag_that_skips_it(tmp_path):
    write_cub(tmp_path)
    with pytest.raises(Refusal, match=r"(?s)mini_imagenet was not.*fc100 was not.*dataset=cub$"):
        plan(budget="quick", data=tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_s7_scientific_notation_is_a_number(plan_of, encoding):
    (evaluation,) = plan_of("options:\n  lr: 1e-3\n  seed: 010\n", encoding).evaluations
    assert (evaluation.config.lr, evaluation.config.seed) == (0.001, 10)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("optoins: {lr: 1}", "Did you mean 'options'"),
        ("options: {train_episode: 1}", "Did you mean 'train_episodes'"),
        ("rows: [{lable: a}]", "Did you mean 'label'"),
        ("options:\n  lr: 1\n  lr: 2", "'lr' is given twice, on lines 2 and 3"),
        (
            "options: {method: protonet, alpha: 1}",
            "'alpha' is an option of fewxat.*not of protonet",
        ),
        ("rows: {method: [fewxat, protnet]}", "Did you mean 'protonet'"),
        (
            "rows: [{options: {method: comet, beta: 0}}, {options: {method: fewxat}}]",
            "not of comet",
        ),
        ("columns: {dataset: [cubs]}", "Did you mean 'cub'"),
        ("options: {lr: [1, 2]}", "under rows or columns"),
        ("options: {lr: }", "lr must be a number"),
        ("rows: {lr: []}", "lr lists no values"),
        ("rows: {lr: [1]}\ncolumns: {lr: [2]}", "both rows and columns"),
        ("rows: [{label: a, options: {lr: 1}}, {label: a}]", "labelled 'a'"),
        ("include: [mine.yaml]", "includes itself"),
        ("include: [absent.yaml]", "Cannot read .*absent.yaml"),
        ("published: {paper: fewxat, table: 9}", "Unknown published table"),
        ("version: 2\noptions: {}", "this release reads 1"),
        ("options: {lr: 1", "line 1"),
        ("", "key: value"),
        ("title: nothing", "nothing to run"),
        ("rows:\n" + "".join(f"  a{n}: {list(range(10))}\n" for n in range(7)), "10,000,000 cells"),
    ],
)
def test_s7_bad_sweep_files(plan_of, text, message):
    with pytest.raises(Refusal, match=message):
        plan_of(text)


def test_a_users_file_cannot_pass_for_a_shipped_one(tmp_path):
    (tmp_path / "incopon-table3.yaml").write_text("options: {lr: 0.5}")
    with pytest.raises(Refusal, match="Rename the file"):
        plan(tmp_path / "incopon-table3.yaml")


def test_a_users_file_includes_ours_and_shares_its_trials(plan_of):
    mine = plan_of("include: incopon-table3\nrows: {method: [comet, protonet]}")
    assert [table.name for table in mine.manifest.tables] == ["incopon-table3", "mine"]
    assert len(ids(mine) - ids(plan("incopon-table3"))) == 1
