import itertools
from pathlib import Path

import pytest

from orchestrator.manifest import MEASURES
from orchestrator.planning.grid import resolve_grids
from orchestrator.planning.plan import make_plan, trials_of
from orchestrator.planning.published import published_figure
from orchestrator.planning.sweep_file import load_sweep
from orchestrator.tables.recall import recall
from orchestrator.tables.verdicts import judge
from tests.helpers import ROOT, write_cub
from trainers.errors import Refusal
from trainers.methods import make_config
from trainers.training.budgets import load_budget

TWO_ROWS = "rows: {lr: [1, 2]}\nclaims: "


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


def as_published(sweep):
    return resolve_grids(load_sweep(sweep), load_budget("paper"), {"recipe": "as-published"}, 3)


def figure_of(cell, measure="accuracy"):
    config = cell.configs[0]
    return published_figure(cell.source, cell.published_row, config, config.dataset, measure)


def test_the_real_grids_are_the_papers():
    grids = as_published("ablations")
    published = {
        (grid.spec.name, cell.row, cell.column): figure
        for grid in grids
        for cell in grid.cells
        if (figure := figure_of(cell))
    }
    assert len(published) == 16 + 4 + 4 + 6
    assert published["fewxat-table2", "without contrastive loss", "FC100 1-shot"] == "35.22"
    assert published["incopon-table2", "probability weights", "CUB 5-shot"] == "78.6 ± 0.7"
    for config in (config for grid in grids for cell in grid.cells for config in cell.configs):
        assert config.train_episodes == {1: 60_000, 5: 40_000}[config.shots]
        assert config.image_size == (32 if config.dataset in ("cifar_fs", "fc100") else 84)


def test_every_published_figure_has_its_cell():
    found = set()
    others = resolve_grids(load_sweep("reproduce"), load_budget("paper"), {}, seeds=1)
    for grid in as_published("paper") + others:
        for cell, measure in itertools.product(grid.cells, MEASURES[grid.spec.measure]):
            if figure := figure_of(cell, measure):
                found.add((grid.spec.name, cell.row, cell.column, measure, figure))
    assert len(found) == len((ROOT / "search_spaces/published.csv").read_text().splitlines()) - 1
    assert found >= {
        ("fewxat-table1", "Random patches (ResNet-10)", "FC100 1-shot", "accuracy", "29.88"),
        ("fewxat-table4", "without FewXAT", "miniImageNet 1-shot", "testing", "0.12"),
        ("fewxat-table5", "FewXAT (ResNet-50)", "ImageNet-Dogs", "accuracy", "60.64"),
        ("incopon-table1", "MAML", "CUB 5-shot", "accuracy", "74.4 ± 0.8"),
    }


def test_a_table_of_times_shares_no_trial_and_takes_no_untimed_one():
    assert not ids(plan("fewxat-table4")) & ids(plan("fewxat-table1"))
    with pytest.raises(Refusal, match="only timed runs"):
        plan("fewxat-table4", overrides=["timed=no"])


def compared(planned):
    return [(each.against, each.column) for each in planned.manifest.tables[-1].comparisons]


def test_claims_follow_their_columns_and_leave_rows_that_an_override_changed():
    assert {column for _, column in compared(plan("incopon-table1"))} == {"synthetic 5-shot"}
    assert len(compared(plan("incopon-table3"))) == 4
    assert compared(plan("incopon-table3", overrides=["concept_backbone=shared"])) == [
        ("COMET shared, COMET distinct", "")
    ]


def test_a_file_extends_a_table_with_a_row_and_a_claim(plan_of):
    mine = plan_of(
        "extends: incopon-table3\nrows: [{label: plain, options: {method: protonet}}]\n"
        "claims: [{says: Parts help, row: COMET shared, against: plain, where: {shots: 1}}]"
    )
    (table,) = mine.manifest.tables
    assert (table.name, len(table.cells)) == ("mine", 8)
    assert compared(mine) == [*compared(plan("incopon-table3")), ("plain", "synthetic 1-shot")]
    assert len(ids(mine) - ids(plan("incopon-table3"))) == 2


def test_an_inherited_claim_whose_column_is_gone_reads_as_undecided(plan_of):
    (table,) = plan_of("extends: incopon-table1\ncolumns: {shots: [1]}").manifest.tables
    assert [each.reason for each in judge(table, {})] == ["this table has no such cells"] * 2


def test_maml_makes_as_many_updates_as_the_others_at_the_paper_budget():
    (grid,) = resolve_grids(load_sweep("incopon-table1"), load_budget("paper"), {}, seeds=1)
    configs = [cell.configs[0] for cell in grid.cells]
    assert {(c.shots, c.steps / c.episodes_an_update) for c in configs} == {
        (1, 60_000),
        (5, 40_000),
    }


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


def test_an_override_touches_only_the_methods_that_have_it():
    changed = trials_of(plan(overrides=["detector_ratio=2"]).evaluations)
    usual = ids(plan())
    assert [t.config.method for t in changed if t.id not in usual] == ["incopon"] * 2


def test_only_keeps_what_matches_and_redo_reaches_later_stages():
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
def test_a_bad_flag_is_refused_with_the_nearest_remedy(flags, message):
    with pytest.raises(Refusal, match=message):
        plan(**flags)


def test_missing_data_is_named_with_the_flag_that_skips_it(tmp_path):
    write_cub(tmp_path)
    with pytest.raises(Refusal, match=r"(?s)mini_imagenet was not.*fc100 was not.*dataset=cub$"):
        plan(budget="quick", data=tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_scientific_notation_is_a_number(plan_of, encoding):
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
        ("extends: ablations", "takes one table"),
        ("extends: fewxat-table1\noptions: {backbone: resnet50}", "would reach no cell"),
        ("measure: times", "Did you mean 'time'"),
        ("rows: {lr: {min: 1, max: 2}}", "put it under ranges"),
        ("options: {method: maml, task: classification}", "few-shot method alone"),
        (f"{TWO_ROWS}[{{says: x, row: lr=1}}]", "claims, entry 1, against is missing"),
        (f"{TWO_ROWS}[{{says: x, row: lr=1, against: lr=1}}]", "with itself"),
        (f"{TWO_ROWS}[{{says: x, row: lr=1, against: lr=22}}]", "Did you mean 'lr=2'"),
        (f"{TWO_ROWS}[{{says: x, row: lr=1, against: lr=2, margin: half}}]", "must be a number"),
        (f"{TWO_ROWS}[{{says: x, row: lr=1, against: lr=2, where: {{shots: 2}}}}]", "shots=2"),
        (f"{TWO_ROWS}[{{says: x, row: lr=1, against: lr=2, of: training}}]", "Unknown of"),
        ("rows: {shots: [1, 5]}\nclaims: [{says: x, row: 5-shot, against: 1-shot}]", "in shots"),
        ("rows: [{label: [a]}]", "rows, entry 1, label must be one value"),
        ("rows: plain", "rows must hold `key: value` pairs"),
        ("rows: []", "rows lists no values"),
        ("claims: {says: x}", "claims must be a list"),
        ("published: {paper: fewxat}", "published, table is missing"),
        ("plugins: {a: b}", "plugins must be one value"),
        ("title: nothing", "nothing to run"),
        ("rows:\n" + "".join(f"  a{n}: {list(range(10))}\n" for n in range(7)), "10,000,000 cells"),
    ],
)
def test_a_bad_sweep_file_is_refused_with_the_place_of_its_fault(plan_of, text, message):
    with pytest.raises(Refusal, match=message):
        plan_of(text)


def test_a_users_file_cannot_pass_for_a_shipped_one(tmp_path):
    (tmp_path / "incopon-table3.yaml").write_text("options: {lr: 0.5}")
    mine, ours = (
        plan(each).manifest for each in (tmp_path / "incopon-table3.yaml", "incopon-table3")
    )
    assert mine.tables[0].own_options == {"lr": "0.5"}
    for name, expected in (("incopon-table3", ours), (tmp_path / "incopon-table3.yaml", mine)):
        for stored in ([mine, ours], [ours, mine]):
            assert recall(str(name), stored, None, {}, (), None).tables == expected.tables


def test_a_users_file_includes_ours_and_shares_its_trials(plan_of):
    mine = plan_of("include: incopon-table3\nrows: {method: [comet, protonet]}")
    assert [table.name for table in mine.manifest.tables] == ["incopon-table3", "mine"]
    assert len(ids(mine) - ids(plan("incopon-table3"))) == 1
