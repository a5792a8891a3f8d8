"""Claims and their statistics, on made-up and simulated scores."""

import csv
import io
import shutil
from dataclasses import replace

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from orchestrator.manifest import Cell, Comparison, DataSummary, TableManifest
from orchestrator.rendering import claim_formats
from orchestrator.rendering.table_formats import to_markdown
from orchestrator.tables.aggregate import compile_table
from orchestrator.tables.intervals import Estimate, holm
from orchestrator.tables.verdicts import judge
from tests.orchestrator.tables.papers import two_columns
from trainers.methods import make_config
from trainers.storage.records import EvaluationRecord

OPTIONS = make_config({"method": "protonet"}).values()
DATA = {"cub": DataSummary("CUB", "f", [100, 50, 50], 11_788, [200, 11_788])}


def table_of(rows, claims, measure="accuracy"):
    """Rows hold each seed's scores or seconds. A claim is (row, rival, margin)."""
    records, cells = {}, []
    for row, seeds in rows.items():
        for seed, scores in enumerate(seeds):
            seconds, correct = (1.0, list(scores)) if measure == "accuracy" else (scores, [1, 2])
            records[f"{row}{seed}"] = EvaluationRecord(
                "e", "t", OPTIONS, 1, 50.0, [9.0, seconds], 1.0, "a CPU", 100, correct
            )
        ids = [f"{row}{seed}" for seed in range(len(seeds))]
        cells.append(Cell(row, "CUB", OPTIONS, None, [], ids, measure))
    comparisons = [
        Comparison("It holds", row, rival, "CUB", margin) for row, rival, margin in claims
    ]
    return TableManifest(
        "t", "T", "", None, "paper", {}, None, "d", DATA, cells, comparisons
    ), records


def verdicts(*arguments):
    return [finding.verdict for finding in judge(*table_of(*arguments))]


def simulated(rng, seeds, between_seeds, episodes=150):
    """Seeds differ, episodes suit one method more than another, and each pair adds noise."""
    by_seed, by_episode = rng.normal(0, between_seeds, (seeds, 1)), rng.normal(0, 2, episodes)
    return by_seed + by_episode + rng.normal(0, 4, (seeds, episodes))


@pytest.mark.parametrize(
    ("seeds", "between_seeds", "most"),
    [(3, 1, 0.975), (3, 3, 0.97), (5, 1, 0.97), (3, 0, 0.995), (2, 1, 0.99)],
)
def test_the_interval_covers_the_true_difference_about_95_percent_of_the_time(
    seeds, between_seeds, most
):
    rng = np.random.default_rng(0)
    estimates = [Estimate.of(simulated(rng, seeds, between_seeds)) for _ in range(2000)]
    assert 0.935 <= np.mean([abs(each.mean) <= each.half_width() for each in estimates]) <= most


def test_an_interval_over_episodes_alone_would_not():
    rng = np.random.default_rng(0)
    estimates = [Estimate.of(simulated(rng, 1, 1)) for _ in range(300)]
    assert np.mean([abs(each.mean) <= each.half_width() for each in estimates]) < 0.6


def test_equal_methods_are_rarely_called_different_anywhere_in_a_table():
    rng, wrong = np.random.default_rng(0), 0
    for _ in range(200):
        difficulty = rng.normal(60, 8, 40)
        rows = {name: difficulty + simulated(rng, 3, 1.5, 40) for name in "abcde"}
        wrong += set(verdicts(rows, [("a", rival, 0) for rival in "bcde"])) != {"undecided"}
    # At most 10 are expected. Without the correction there are 30.
    assert wrong <= 17


def test_with_one_figure_a_seed_it_is_the_paired_t_test():
    differences = np.random.default_rng(0).normal(1, 1, 5)
    estimate, reference = Estimate.of(differences[:, None]), stats.ttest_1samp(differences, -0.5)
    assert estimate.p_value(-0.5) == approx(reference.pvalue, rel=1e-4)
    assert estimate.mean + estimate.half_width() == approx(reference.confidence_interval().high)


def test_seeds_that_tie_by_chance_leave_the_noise_of_their_episodes():
    # Seeds and episodes all have the mean 12.5. The noise has a variance of 4 x 37.5^2 / 1.
    rows = {"a": [[100, 25], [25, 100]], "b": [[50, 50]] * 2}
    (finding,) = judge(*table_of(rows, [("a", "b", 0)]))
    assert (finding.difference, finding.verdict) == (12.5, "undecided")
    assert finding.ci95 == approx(stats.t.ppf(0.975, 1) * 37.5)


def test_advice_on_seeds_is_for_the_author_and_not_in_the_latex():
    rows = {"a": [[60 + gap, 70 + gap] for gap in (0, 1, 2)], "b": [[60, 70]] * 3}
    compiled = compile_table(*table_of(rows, [("a", "b", 0)]))
    assert "more seeds" in to_markdown(compiled)
    assert "more seeds" not in claim_formats.to_latex(compiled)


def test_holms_correction_steps_down_and_is_capped_at_one():
    assert holm([0.01, 0.04, 0.03, 0.005]) == approx([0.03, 0.06, 0.06, 0.02])
    assert holm([0.6, 0.7]) == [1, 1]
    assert holm([]) == []


def behind_by(points, seeds=5):
    rng = np.random.default_rng(0)
    difficulty = rng.normal(60, 10, 600)
    return {
        row: difficulty - gap + simulated(rng, seeds, 0.1, 600) / 2
        for row, gap in (("a", points), ("b", 0))
    }


@pytest.mark.parametrize(
    ("behind", "margin", "verdict"),
    [
        (-2, 0, "supported"),
        (2, 0, "contradicted"),
        (0, 0, "undecided"),
        (0, 0.5, "supported"),
        (1, 2, "supported"),
        (0.5, 0.5, "undecided"),
        (2, 0.5, "contradicted"),
    ],
)
def test_a_claim_is_tested_against_its_margin(behind, margin, verdict):
    (finding,) = judge(*table_of(behind_by(behind), [("a", "b", margin)]))
    assert (finding.verdict, finding.difference) == (verdict, approx(-behind, abs=0.2))


def test_too_little_evidence_does_not_support_no_worse_than():
    rows = {"a": [[50, 60], [56, 66]], "b": [[53, 63], [53, 63]]}
    assert verdicts(rows, [("a", "b", 0.5)]) == ["undecided"]


def test_one_seed_shows_the_difference_and_is_undecided():
    (finding,) = judge(*table_of(behind_by(-30, seeds=1), [("a", "b", 0)]))
    assert (finding.verdict, finding.reason, finding.p_value) == ("undecided", "one seed", None)
    assert finding.difference == approx(30, abs=0.3)


def test_only_seeds_that_both_rows_have_are_paired():
    rows = {"a": [[90, 90], [60, 70], [62, 72]], "b": [[0, 0], [50, 60], [50, 60]]}
    table, records = table_of(rows, [("a", "b", 0)])
    del records["b0"]
    assert [(each.seeds, each.difference) for each in judge(table, records)] == [(2, 11)]
    assert [each.reason for each in judge(table, {})] == ["missing"]


def test_identical_rows_are_within_any_margin_and_not_better():
    rows = dict.fromkeys("ab", ((50, 60), (55, 70)))
    assert verdicts(rows, [("a", "b", 0), ("a", "b", 0.5)]) == ["undecided", "supported"]


def test_two_rows_of_one_evaluation_decide_nothing():
    table, records = table_of(behind_by(0), [("a", "b", 0.5)])
    table.cells[1].evaluations[:] = table.cells[0].evaluations
    assert [each.verdict for each in judge(table, records)] == ["undecided"]


def test_less_time_is_better_and_only_on_the_same_hardware():
    rows = {"a": [10.0, 10.2, 10.1], "b": [30.0, 30.1, 30.3]}
    claims = [("a", "b", 0), ("b", "a", 0), ("b", "a", 25)]
    assert verdicts(rows, claims, "training") == ["supported", "contradicted", "supported"]
    table, records = table_of(rows, claims[:1], "training")
    assert "| a | 10.1 ± 0.2 s |" in to_markdown(compile_table(table, records))
    records["a1"] = replace(records["a1"], hardware="a GPU")
    assert [(f.verdict, f.reason) for f in judge(table, records)] == [
        ("undecided", "different hardware")
    ]


def test_a_claims_words_stay_text(tmp_path):
    awkward = r"=<script> & 5% a_b | *c* [d] \e"
    table, records = table_of(behind_by(-2), [("a", "b", 0)])
    table = replace(table, comparisons=[replace(table.comparisons[0], says=awkward)] * 60)
    compiled = compile_table(table, records)
    assert r"| =&lt;script&gt; &amp; 5% a_b \| \*c\* \[d\] \\e: a minus b |" in to_markdown(
        compiled
    )
    line = next(csv.DictReader(io.StringIO(claim_formats.to_csv(compiled.findings))))
    assert (line["claim"], line["verdict"]) == (f"'{awkward}", "supported")
    if shutil.which("pdflatex"):
        two_columns(tmp_path, claim_formats.to_latex(compiled))


@pytest.mark.parametrize(
    ("task", "said", "unsaid"),
    [("few-shot", "test episode", "image"), ("classification", "test image", "episode")],
)
def test_the_claims_say_what_their_differences_are_paired_by(task, said, unsaid):
    table, records = table_of({"a": [[60, 70]] * 2, "b": [[50, 65]] * 2}, [("a", "b", 0)])
    cells = [replace(cell, options=OPTIONS | {"task": task}) for cell in table.cells]
    compiled = compile_table(replace(table, cells=cells), records)
    for text in (claim_formats.to_markdown(compiled.findings), claim_formats.to_latex(compiled)):
        assert f"paired by seed and {said}." in text
        assert unsaid not in text
