"""Intervals that cover what they say, verdicts that selection cannot sway, and like with like."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from orchestrator.manifest import Manifest
from orchestrator.planning.grid import resolve_grids
from orchestrator.planning.plan import make_plan
from orchestrator.planning.sweep_file import load_sweep, shipped_names
from orchestrator.rendering.table_formats import to_frame
from orchestrator.tables.aggregate import compile_table
from orchestrator.tables.intervals import Estimate, mean_and_interval, over_classes, over_episodes
from orchestrator.tables.verdicts import judge
from tests.helpers import report, sweep, tiny_flags
from tests.orchestrator.tables.test_claims import simulated, table_of
from trainers.data.episodes import episodes_of
from trainers.training.budgets import load_budget

WAYS, EPISODES = 5, 600


def world(rng, classes, seeds, between_classes, between_seeds):
    """Scores whose true mean is 0. Classes differ, as do pairs of them, and seeds on each."""
    drawn = rng.random((EPISODES, classes)).argsort()[:, :WAYS]
    own = rng.normal(0, between_classes, classes) + rng.normal(0, 2, (seeds, classes))
    confusions = np.triu(rng.normal(0, between_classes, (classes, classes)), 1)
    pairs = confusions[drawn[:, :, None], drawn[:, None]].sum(axis=(1, 2)) / 10
    noise = rng.normal(0, 4, EPISODES) + rng.normal(0, 4, (seeds, EPISODES))
    return rng.normal(0, between_seeds, (seeds, 1)) + own[:, drawn].mean(-1) + pairs + noise, drawn


OTHER_WORLDS = [
    (12, 3, 6, 3),
    (12, 3, 2, 4),
    (12, 5, 8, 1),
    (12, 10, 3, 1),
    (20, 3, 10, 1),
    (50, 3, 10, 2),
]


@pytest.mark.parametrize(
    ("classes", "seeds", "between_classes", "between_seeds"),
    [(12, 3, 12, 1), *(pytest.param(*each, marks=pytest.mark.slow) for each in OTHER_WORLDS)],
)
def test_the_interval_over_classes_covers_95_percent(
    classes, seeds, between_classes, between_seeds
):
    rng, covered = np.random.default_rng(0), []
    for _ in range(2000):
        scores, drawn = world(rng, classes, seeds, between_classes, between_seeds)
        widths = over_classes(scores, drawn), Estimate.of(scores).half_width()
        covered.append([abs(scores.mean()) <= each for each in widths])
    wide, narrow = np.mean(covered, axis=0)
    # 93 to 97%, give or take the simulation's own standard error.
    assert 0.926 <= wide <= 0.974
    assert narrow < 0.93 or between_seeds > between_classes


@pytest.mark.parametrize("seeds", [1, 3])
def test_a_cells_intervals_cover_95_percent(seeds):
    rng = np.random.default_rng(0)
    # One seed's interval speaks of that model alone, so its seeds do not differ.
    tables = [simulated(rng, seeds, between_seeds=seeds > 1) for _ in range(2000)]
    covered = np.mean([abs(mean) <= half for mean, half in map(mean_and_interval, tables)])
    assert 0.93 <= covered <= 0.97
    assert seeds > 1 or mean_and_interval(tables[0])[1] == over_episodes(tables[0])


def test_episodes_that_all_have_the_same_classes_give_no_interval_over_classes():
    assert over_classes(*world(np.random.default_rng(0), WAYS, 3, 5, 1)) is None


def test_a_lead_that_comes_from_a_few_classes_is_said_to():
    rng = np.random.default_rng(0)
    _, drawn = world(rng, 12, 1, 0, 0)
    for effects, reason in (([48, *[0] * 11], "on these classes only"), ([4] * 12, "")):
        rows = {"b": 50 + rng.normal(0, 1, (3, EPISODES))}
        rows["a"] = (
            rows["b"] + np.array(effects)[drawn].mean(axis=1) + rng.normal(0, 1, (3, EPISODES))
        )
        table, records = table_of(rows, [("a", "b", 0)])
        listed = {table.cells[0].test: " ".join(map(str, drawn.ravel()))}
        compiled = compile_table(replace(table, episode_classes=listed), records)
        assert [(each.verdict, each.reason) for each in compiled.findings] == [
            ("supported", reason)
        ]
        assert "For other classes like them it is ±" in compiled.caption
        assert (to_frame(compiled).ci95_classes[1] > 8) == bool(reason)


def test_a_plan_lists_the_classes_of_the_episodes_that_are_tested(synthetic, tmp_path):
    plan = make_plan(load_sweep("incopon-table2"), load_budget("demo"), tmp_path, only=["shots=1"])
    (table,) = Manifest.from_json(plan.manifest.selected().to_json()).tables
    episodes = episodes_of(synthetic, "novel", plan.evaluations[0].config)
    assert (table.classes_of(table.cells[0]) == episodes[..., -1] // 30).all()


def leading_by(gaps):
    return {"a": [[60 + gap, 70 + gap] for gap in gaps], "b": [[60, 70]] * len(gaps)}


def test_leaving_claims_out_cannot_decide_another():
    rows = leading_by([2, 3, 4]) | {"c": [[62, 72], [65, 75], [62, 72]]}
    assert judge(*table_of(rows, [("a", "b", 0)]))[0].verdict == "supported"
    table, records = table_of(rows, [("a", "b", 0), ("a", "c", 0)])
    whole, (part,) = judge(table, records), judge(replace(table, cells=table.cells[:2]), records)
    assert (part.verdict, part.p_value) == ("undecided", whole[0].p_value)


def test_an_undecided_claim_says_how_many_seeds_would_decide_it():
    (finding,) = judge(*table_of(leading_by([0, 1, 2]), [("a", "b", 0)]))
    # A mean of one standard deviation: t is 2.57 at 6 seeds, above sqrt(6), and 2.45 at 7.
    assert (finding.more_seeds, finding.reason) == (4, "about 4 more seeds would decide it")
    (tied,) = judge(*table_of(leading_by([-1, 0, 1]), [("a", "b", 0)]))
    assert (tied.more_seeds, tied.reason) == (None, "too close for more seeds to decide")


def test_stopping_at_the_first_look_that_decides_keeps_the_error_rate():
    rng, analyses, wrong = np.random.default_rng(0), [3, 5, 10], np.zeros(2)
    for _ in range(600):
        gaps = rng.normal(0, 1, 10)
        tables = [table_of(leading_by(gaps[:count]), [("a", "b", 0)]) for count in analyses]
        for row, planned in enumerate((analyses, [])):
            findings = (
                judge(replace(table, interim_analyses=planned), records)[0]
                for table, records in tables
            )
            wrong[row] += any(each.verdict != "undecided" for each in findings) / 600
    assert wrong[0] <= 0.06 < 0.09 < wrong[1]


@pytest.mark.slow
def test_automatic_seeds_go_only_to_undecided_cells_and_models_are_ranked_with_their_like(
    tmp_path, shared_ray
):
    (tmp_path / "mine.yaml").write_text(
        "rows: {lr: [0.001, 0.002, 0.003]}\ncolumns: {shots: [1, 2]}\nclaims:\n"
        "  - {says: close, row: lr=0.001, against: lr=0.002, where: {shots: 1}}\n"
        "  - {says: plain, row: lr=0.001, against: lr=0.003, margin: 1e6}\n"
    )
    flags = tiny_flags("shots", train_episodes=1)
    said = sweep(tmp_path, "mine.yaml", *flags, "--seeds=auto", "--max-seeds=4")
    cells = pd.read_csv(tmp_path / "results/mine/mine.csv")
    assert cells.seeds.tolist() == [4, 3, 4, 3, 3, 3]
    assert "3 to 4 seeds, with more where a claim was undecided" in said.stdout
    assert report(tmp_path, "mine.yaml", *flags).stdout == said.stdout
    assert sorted(re.findall(r"Best model, .* (\d)-shot", said.stderr)) == ["1", "2"]


def test_reproduce_compares_rows_with_their_sources_alone():
    (grid,) = resolve_grids(load_sweep("reproduce"), load_budget("quick"), {}, seeds=1)
    assert not grid.spec.claims
    assert all(
        x.source and x.configs[0].recipe and not x.configs[0].explains_by for x in grid.cells
    )


@pytest.mark.parametrize(
    "name", [x for x in shipped_names() if not re.search("search|reproduce", x)]
)
def test_every_row_of_a_shipped_table_gets_the_same_augmentation(name):
    for grid in resolve_grids(load_sweep(name), load_budget("quick"), {}, seeds=1):
        configs = [cell.configs[0] for cell in grid.cells]
        assert len({(x.rotation, x.min_crop, x.jitter) for x in configs}) == 1


def test_a_caption_names_what_differs_between_rows_and_from_the_paper(tmp_path):
    (tmp_path / "t.yaml").write_text(
        "rows: {method: [protonet, incopon]}\noptions: {dataset: synthetic}"
    )
    plan = make_plan(load_sweep(str(tmp_path / "t.yaml")), load_budget("quick"), tmp_path)
    caption = compile_table(plan.manifest.tables[0], {}).caption
    assert "for some rows: rotation (0 or 15), locator_weight=10, detector_lr=0.01." in caption
    assert "min_crop=0.3" in caption.partition("own papers: ")[2].partition("incopon)")[0]


def test_a_table_of_times_names_its_units():
    table, records = table_of({"a": [10.0, 11.0]}, [], "training")
    table = replace(table, cells=[replace(table.cells[0], published="3.5")])
    (line,) = to_frame(compile_table(table, records)).itertuples()
    assert (line.seconds, line.unit, line.published_unit) == (10.5, "seconds", "hours")
