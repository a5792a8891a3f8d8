"""Recipes, and which figures may stand beside a published one."""

from dataclasses import replace
from pathlib import Path

import pytest

from orchestrator.manifest import Manifest
from orchestrator.planning.grid import resolve_grids
from orchestrator.planning.plan import make_plan
from orchestrator.planning.sweep_file import load_sweep
from orchestrator.rendering.table_formats import grid_of, to_frame
from orchestrator.tables.aggregate import compile_table
from tests.helpers import tiny
from trainers.data.catalog import SPLITS, Catalog
from trainers.data.datasets import dataset_kind
from trainers.errors import Refusal
from trainers.recipes import shipped_recipes
from trainers.storage.records import EvaluationRecord
from trainers.training.budgets import load_budget
from trainers.training.one_trial import train_trial

PAPER = load_budget("paper")


class Counted(Catalog):
    """It has a benchmark's numbers of classes and images, and no pixels."""

    fingerprint = "counted"

    def __init__(self, name, benchmark=None, caveat="", missing=0):
        classes, images = dataset_kind(name).full_size
        each, more = divmod(images - missing, classes)
        sizes = [(str(n), SPLITS[max(0, n % 4 - 1)], each + (n < more)) for n in range(classes)]
        super().__init__(name, sizes, ("beak",))
        self.benchmark, self.caveat = benchmark or name, caveat

    def read(self, index):
        raise NotImplementedError


@pytest.fixture
def table_of(monkeypatch):
    """The table of a sweep whose every trial scored 75."""

    def get(sweep, only=(), overrides=(), budget=PAPER, **copy):
        monkeypatch.setattr(
            "orchestrator.planning.plan.open_datasets",
            lambda names, *_: {name: Counted(name, **copy) for name in names},
        )
        flags = {"only": only, "overrides": [*overrides], "seeds": 1}
        plan = make_plan(load_sweep(str(sweep)), budget, Path(), **flags)
        records = {
            x.id: EvaluationRecord(x.id, x.trial.id, {}, 1, 0, [1], 1, "a CPU", 80, [59, 61] * 300)
            for x in plan.evaluations
        }
        (table,) = Manifest.from_json(plan.manifest.selected().to_json()).tables
        return compile_table(table, records)

    return get


def published_in(table):
    return {table.label(x.row): x.published for x in table.figures if x.published}


def test_only_the_method_as_published_stands_beside_its_figure(table_of):
    table = table_of("fewxat-table1", ["dataset=mini_imagenet", "shots=5", "backbone=conv4"])
    assert published_in(table) == {
        "ProtoNet (Conv-4)": "66.98",
        "Random patches (Conv-4)": "48.76",
        "FewXAT as published (Conv-4)": "68.32",
    }
    assert "FewXAT (Conv-4) (our variant)" in [line[0] for line in grid_of(table)]
    assert table.caption.endswith(f"given the departures: {'; '.join(published_in(table))}.")


@pytest.mark.parametrize(
    "sweep", ["fewxat-table1", "fewxat-table2", "fewxat-table3", "incopon-table3"]
)
def test_one_recipe_runs_any_table_as_published(table_of, sweep):
    table = table_of(sweep, ["shots=5"], ["recipe=as-published"])
    assert all(x.published or "Centre" in x.row for x in table.figures)
    assert "Reproductions: " in table.caption
    assert not any(word in table.caption for word in ("Departures", "variant", "Comparable"))


def test_another_recipe_than_the_sources_reproduces_nothing(table_of, tmp_path):
    only = ["dataset=mini_imagenet", "shots=5", "backbone=conv4", "method=protonet"]
    (short := tmp_path / "short.yaml").write_text("source: us\noptions: {train_episodes: 10}")
    for recipe, name in (("chen", "chen"), (short, "short.yaml"), ("frn-cub", "frn-cub")):
        table = table_of("fewxat-table1", only, [f"recipe={recipe}"])
        assert f"Departures from the paper: recipe={name}" in table.caption
        assert table.caption.endswith("figures: the recipe is not the published one.")
    # It trains on 20 ways, which only its own source's figures allow.
    assert not published_in(table)


def test_a_split_of_our_own_reproduces_nothing(table_of):
    caption = table_of("fewxat-table5", overrides=["recipe=as-published"]).caption
    assert caption.endswith("figures: the split of the images is ours.")


def test_an_override_for_our_variant_leaves_out_the_published_row(table_of):
    for agent in ("dense", "map"):
        table = table_of("fewxat-table1", ["dataset=cub", "method=fewxat"], [f"agent={agent}"])
        assert {x.row for x in table.figures} == {"FewXAT (Conv-4)", "FewXAT (ResNet-10)"}


@pytest.mark.parametrize(
    ("copy", "heading", "said"),
    [
        ({"benchmark": "cub_cropped"}, "cropped CUB 5-shot", "figures: the data is cropped CUB."),
        ({"benchmark": "cub_frn"}, "CUB in Wertheimer's split 5-shot", "Data: CUB in Wertheimer"),
        ({"caveat": "resized to 128 px"}, "CUB 5-shot", "resized to 128 px"),
        ({"missing": 100}, "CUB 5-shot", "a sample of CUB"),
    ],
)
def test_other_data_stands_beside_no_published_figure(table_of, copy, heading, said):
    assert len(published_in(table_of("incopon-table1", ["shots=5"]))) == 8
    table = table_of("incopon-table1", ["shots=5"], **copy)
    assert grid_of(table)[0] == ["", heading]
    assert {each.comparison.column for each in table.findings} == {heading}
    assert said in table.caption
    assert "Not comparable" in table.caption


def test_reproduce_sets_every_figure_beside_its_own_with_the_gap(table_of):
    table = table_of("reproduce")
    assert len(table.figures) == 36
    assert all(each.published for each in table.figures)
    assert "Not comparable" not in table.caption
    (line,) = (x for x in grid_of(table) if x[0] == "FRN, Conv-4, cropped CUB")
    assert line[2:4] + line[5:] == ["73.48", "+1.5", "88.43", "-13.4"]
    assert to_frame(table)["gap"][0] == pytest.approx(75 - 47.05)
    assert "Wertheimer, Tang and Hariharan, 2021, Table 3" in table.caption


def test_a_shortened_or_altered_recipe_is_no_reproduction(table_of):
    only = ["method=frn", "backbone=conv4"]
    assert "Reproductions: FRN" in table_of("reproduce", only).caption
    assert "Reproductions: FRN" in table_of("reproduce", only, ["kernels=fused"]).caption
    # 800 passes over this copy's 5,894 base images, in episodes of 20 x 20.
    shortened = table_of("reproduce", only, ["train_episodes=500"]).caption
    assert "(500 training episodes" in shortened
    assert "training is shortened from 11,788 episodes" in shortened
    altered = table_of("reproduce", only, ["min_crop=0.5"]).caption
    assert "Departures from the paper: min_crop=0.5." in altered
    assert "Reproductions" not in shortened + altered


def test_a_caption_gives_the_rate_that_each_stage_used(table_of, tmp_path):
    rows = "rows: {pretrain_ratio: [0, 1]}"
    (tmp_path / "mine.yaml").write_text(
        f"options: {{method: frn, optimizer: sgd, lr: 0.1}}\n{rows}"
    )
    assert "by stage: pretrain_ratio=1 0.1 then 0.001." in table_of(tmp_path / "mine.yaml").caption


def test_every_shipped_recipe_is_used_and_only_the_full_budget_takes_its_length():
    sweeps = map(load_sweep, ("reproduce", "fewxat-table1"))
    used = {each.get("recipe") for sweep in sweeps for each in sweep.every_options()}
    assert used - {None} == set(shipped_recipes())
    given = {"method": "frn", "recipe": "frn-cub"}
    full, quick = PAPER.resolve(given), load_budget("quick").resolve(given)
    assert (full.train_epochs, quick.train_epochs, quick.steps) == (800, None, 1200)
    assert (full.optimizer, full.stage_lr) == (quick.optimizer, quick.stage_lr) == ("nesterov", 0.1)


def configs_of(folder, text):
    (folder / "mine.yaml").write_text(text)
    (grid,) = resolve_grids(load_sweep(str(folder / "mine.yaml")), PAPER, {}, 1)
    return [cell.configs[0] for cell in grid.cells]


def test_a_users_recipe_lies_beside_the_sweep_and_yields_to_a_row(tmp_path):
    recipe = "source: our lab\noptions: {lr: 0.5, schedule: steps, milestones: [0.2], beta: 3}"
    (tmp_path / "lab.yaml").write_text(recipe)
    rows = "[{options: {method: fewxat}}, {options: {lr: 0.25}}]"
    agent, plain = configs_of(tmp_path, f"options: {{recipe: lab.yaml}}\nrows: {rows}")
    assert (agent.lr, agent.beta, agent.milestones, plain.lr) == (0.5, 3, "0.2", 0.25)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("options: {lr: 1}", "source is missing"),
        ("source: us\noptions: {lrr: 1}", "Did you mean 'lr'"),
        ("source: us\noption: {lr: 1}", "Did you mean 'options'"),
        ("source: us\noptions: {method: frn}", "cannot set method"),
        ("source: us\noptions: {lr: {a: b}}", "lr must be one value"),
        ("source: us\noptions: {lr: [1, 2]}", "lr must be a number"),
        ("source: us\nversion: 2", "this release reads 1"),
        ("source: us\nspecial_cases: {when: {shots: 1}}", "must be a list"),
        ("", "must hold `key: value` pairs"),
    ],
)
def test_a_faulty_recipe_is_refused(tmp_path, text, message):
    (tmp_path / "lab.yaml").write_text(text)
    with pytest.raises(Refusal, match=message):
        PAPER.resolve({"recipe": str(tmp_path / "lab.yaml")})


def test_milestones_may_be_a_list(tmp_path):
    (one,) = configs_of(tmp_path, "options: {schedule: steps, milestones: [0.5, 0.75]}")
    two = configs_of(tmp_path, "rows: {milestones: [[0.5, 0.75], 0.9]}")
    assert [each.milestone_shares for each in (one, *two)] == [[0.5, 0.75], [0.5, 0.75], [0.9]]
    assert replace(tiny(), milestones="[0.5, 0.75]").milestones == one.milestones


@pytest.mark.parametrize(
    ("text", "flags", "name"),
    [
        ("rows: {epochs: [100, 400]}", {}, "epochs"),
        ("options: {momentum: 0.5}", {}, "momentum"),
        ("options: {train_epochs: 3}", {"overrides": ["dropblock_rate=0"]}, "dropblock_rate"),
        (
            "rows: [{label: a, options: {lr_decay: 1}}, {options: {schedule: steps}}]",
            {},
            "lr_decay",
        ),
        ("options: {method: fewxat}\nrows: {beta: [0, 1]}", {"overrides": ["agent=dense"]}, "beta"),
        (
            "rows: {method: [protonet, fewxat]}",
            {"overrides": ["beta=1"], "only": ["method=protonet"]},
            "beta",
        ),
    ],
)
def test_an_option_that_no_selected_trial_reads_is_refused(table_of, tmp_path, text, flags, name):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(Refusal, match=f"no selected trial reads {name}[ ,]"):
        table_of(tmp_path / "mine.yaml", **flags)


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("rows: {optimizer: [adam, sgd], momentum: [0.5, 0.9]}", {}),
        ("options: {momentum: 0.5}", {"overrides": ["optimizer=sgd"]}),
        ("options: {rotation: 15}", {"overrides": ["augment=no"]}),
        ("options: {method: rfs, batch_size: 8, test_shots: 5}", {}),
        ("options: {beta: 1}\nrows: {method: [protonet, fewxat]}", {"only": ["method=protonet"]}),
    ],
)
def test_an_option_that_has_a_use_is_not(table_of, tmp_path, text, flags):
    (tmp_path / "mine.yaml").write_text(text)
    assert table_of(tmp_path / "mine.yaml", **flags).figures[0].accuracy == 75


@pytest.mark.parametrize("option", ["epochs: 200", "momentum: 0.5"])
def test_so_is_one_in_a_users_recipe(table_of, tmp_path, option):
    (recipe := tmp_path / "lab.yaml").write_text(f"source: us\noptions: {{{option}}}")
    (tmp_path / "mine.yaml").write_text("options: {recipe: lab.yaml}")
    message = f"lab.yaml: no selected trial reads {option.partition(':')[0]} "
    with pytest.raises(Refusal, match=message):
        table_of(tmp_path / "mine.yaml")
    with pytest.raises(Refusal, match=message):
        train_trial({"recipe": str(recipe)}, out=tmp_path)


@pytest.mark.parametrize(
    ("options", "sweep", "overrides"),
    [
        ("beta: 1", "", []),
        ("momentum: 0.5", "rows: {optimizer: [adam, sgd]}", []),
        ("momentum: 0.5, optimizer: sgd", "", ["optimizer=adam"]),
    ],
)
def test_a_recipe_may_serve_other_trials_too(table_of, tmp_path, options, sweep, overrides):
    (tmp_path / "lab.yaml").write_text(f"source: us\noptions: {{{options}}}")
    (tmp_path / "mine.yaml").write_text(f"options: {{recipe: lab.yaml}}\n{sweep}")
    assert table_of(tmp_path / "mine.yaml", overrides=overrides).figures[0].accuracy == 75


def test_a_table_that_is_run_in_parts_keeps_what_each_part_found_of_its_data(monkeypatch):
    def part(dataset, **copy):
        catalogs = {dataset: Counted(dataset, **copy)}
        monkeypatch.setattr("orchestrator.planning.plan.open_datasets", lambda *_: catalogs)
        only = [f"dataset={dataset}", "method=protonet", "backbone=conv4", "shots=5"]
        return make_plan(load_sweep("fewxat-table1"), PAPER, Path(), only=only).manifest.tables[0]

    joined = part("fc100").completed_by(part("cub", benchmark="cub_cropped"))
    found = {x.column: x.published for x in compile_table(joined, {}).figures[:8:2]}
    assert (found["FC100 5-shot"], found["cropped CUB 5-shot"]) == ("48.74", None)
