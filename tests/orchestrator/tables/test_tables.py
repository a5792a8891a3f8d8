"""Tables from made-up scores."""

import csv
import io
import math
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from rich.console import Console

from orchestrator.manifest import Cell, DataSummary, Manifest, TableManifest
from orchestrator.planning.plan import make_plan
from orchestrator.planning.sweep_file import load_sweep
from orchestrator.rendering.latex import to_latex
from orchestrator.rendering.results import Results
from orchestrator.rendering.table_formats import print_table, to_csv, to_markdown
from orchestrator.tables.aggregate import compile_table
from orchestrator.tables.intervals import mean_and_interval
from orchestrator.tables.recall import recall
from orchestrator.tracking.mlflow_store import long_tags, read_long_tags
from tests.orchestrator.tables.papers import two_columns
from trainers.errors import Refusal
from trainers.methods import make_config
from trainers.storage.records import EvaluationRecord
from trainers.training.budgets import load_budget

AWKWARD = r"=<script> & 5% a_b | *c* [d] \e"
FULL_CUB = DataSummary("CUB", "f", [100, 50, 50], 11_788, [200, 11_788])
OPTIONS = make_config({"method": "protonet"}).values()


def record(correct):
    return EvaluationRecord("e", "t", OPTIONS, 1, 50.0, [1.0], 1.0, "a CPU", 10, correct)


def table(cells, **changes):
    manifest = TableManifest(
        "t", "Title", "", "Them, 2020", "paper", {}, None, "d", {"cub": FULL_CUB}, cells
    )
    return compile_table(replace(manifest, **changes), {"a": record([4, 6]), "b": record([6, 8])})


def cell(row, evaluations, published=None, column="CUB"):
    return Cell(row, column, OPTIONS, published, [], evaluations)


def test_one_seed_has_the_protocols_interval():
    scores = record([4, 6, 8, 6])
    expected = (60, approx(1.96 * math.sqrt(800 / 3) / 2))
    assert (scores.accuracy, scores.ci95) == expected
    assert mean_and_interval([scores.episode_accuracies]) == expected


def test_several_seeds_add_students_t():
    # Seed means are 50 and 70, as are episode means, so each standard error is 10, of two numbers.
    assert mean_and_interval([[40, 60], [60, 80]]) == (
        60,
        approx(math.hypot(127.062, 127.062), 1e-4),
    )


@pytest.mark.parametrize("between_seeds", [0, 0.5, 3])
def test_the_interval_covers_the_truth(between_seeds):
    rng, covered = np.random.default_rng(0), 0
    for _ in range(1000):
        scores = rng.normal(0, between_seeds, (3, 1)) + rng.normal(0, 8, 200)
        mean, half_width = mean_and_interval(scores + rng.normal(0, 4, scores.shape))
        covered += abs(mean) <= half_width
    assert 930 <= covered <= 999


def test_cells_read_as_measured_partial_missing_or_published():
    cells = [cell("one", ["a"], "78.6 ± 0.7"), cell("two", ["b", "c"]), cell("none", [None])]
    assert to_markdown(table(cells)).splitlines()[2:8] == [
        "|  | CUB | published |",
        "| --- | ---: | ---: |",
        "| one | 50.0 ± 19.6 (1 of 2 seeds) | 78.6 ± 0.7 |",
        "| two | 70.0 ± 19.6 (1 of 2 seeds) | - |",
        "| none | missing | - |",
        "",
    ]


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"budget": "quick"}, "the quick budget trains for less"),
        ({"overrides": {"lr": "0.1"}}, "options are overridden"),
        ({"overrides": {"width": "512"}}, "options are overridden"),
        ({"data": {"cub": replace(FULL_CUB, images=900)}}, "the data is not the full benchmark"),
    ],
)
def test_the_caption_says_when_figures_are_not_comparable(changes, reason):
    cells = [cell("one", ["a", "b"], "78.6")]
    comparable = table(cells).caption
    assert "Not comparable" not in comparable
    assert all(words in comparable for words in ("11,788 images", "2 seeds", "a CPU", "Them, 2020"))
    assert f"Not comparable with the paper's figures: {reason}." in table(cells, **changes).caption


def test_the_papers_own_settings_are_as_comparable_as_our_defaults():
    settings = {"agent": "paper", "reward": "paper", "logit_scale": "1"}
    options = make_config({"method": "fewxat"} | settings).values()
    cells = [replace(cell("one", ["a", "b"], "78.6"), options=options)]
    assert "Reproductions: one." in table(cells, overrides=settings).caption


def test_labels_stay_text():
    awkward, console = table([cell(AWKWARD, ["a"])]), Console(file=io.StringIO(), width=100)
    print_table(awkward, console)
    assert AWKWARD in console.file.getvalue()
    assert r"| =&lt;script&gt; &amp; 5% a_b \| \*c\* \[d\] \\e |" in to_markdown(awkward)
    (line,) = csv.DictReader(io.StringIO(to_csv(awkward)))
    assert (line["row"], line["accuracy"]) == (f"'{AWKWARD}", "50.0")
    assert r"=\textless{}script\textgreater{} \& 5\% a\_b \textbar{}" in to_latex(awkward)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="no pdflatex")
@pytest.mark.parametrize("columns", [1, 8])
def test_latex_compiles(tmp_path, columns):
    rows = ["[first]", AWKWARD, "#$^~{"]
    cells = [cell(row, ["a"], "1 ± 2", f"c_{n}") for row in rows for n in range(columns)]
    two_columns(tmp_path, to_latex(table(cells, title=AWKWARD)))


def test_a_narrow_terminal_cuts_no_figure():
    console = Console(file=io.StringIO(), width=60)
    print_table(table([cell("row", ["a"], "78.6", f"column {n}") for n in range(8)]), console)
    assert console.file.getvalue().count("50.0 ± 19.6") == 8


@pytest.mark.parametrize("length", [1, 7500, 7501, 100_000])
def test_long_tags_come_back_whole(length):
    text = "".join(np.random.default_rng(0).choice(list("abc±"), length))
    tags = {tag.key: tag.value for tag in long_tags("record.x", text)}
    assert max(map(len, tags.values())) <= 8000
    assert list(read_long_tags(tags, "record.")) == [text]


def stored(budget="demo", **flags):
    plan = make_plan(load_sweep("ablations"), load_budget(budget), Path(), **flags)
    return Manifest.from_json(plan.manifest.to_json())


def recalled(manifests, budget=None, given=None, only=(), seeds=None):
    (found,) = recall("incopon-table3", manifests, budget, given or {}, only, seeds).tables
    return found.evaluation_ids()


def test_a_report_joins_the_parts_of_a_table():
    parts = [stored(only=["shots=1"], seeds=2), stored(only=["shots=5"], seeds=2)]
    assert recalled(parts) == recalled([stored(seeds=2)])
    assert len(recalled(parts)) == 12
    assert recalled(parts, seeds=1) == recalled([stored()])
    assert recalled(parts, only=["shots=5"]) == recalled(parts[1:])


def test_what_never_ran_is_missing_or_named_and_leaves_no_older_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Results(stored(), {}).write()
    part = stored(only=["shots=5", "method=comet"])
    found = recall("ablations", [part], None, {}, (), None)
    assert (len(part.selected().tables[0].cells), len(found.tables[0].cells)) == (3, 6)
    assert len(found.left_out) == 4
    Results(found, {}).write()
    assert [path.name for path in tmp_path.rglob("*.md")] == ["incopon-table3.md"]


def test_a_report_never_mixes_overrides_revisions_or_data(monkeypatch):
    five = stored(only=["shots=5"])
    faster = stored(only=["shots=1"], overrides=["lr=0.1"])
    assert recalled([faster, five]) == recalled([five])
    assert recalled([faster, five], given={"lr": "1e-1"}) == faster.tables[-1].evaluation_ids()
    with pytest.raises(Refusal, match=r"has it with: --budget demo --set lr=0.1"):
        recalled([faster])
    for changed in (
        "trainers.storage.identity.SHARED_REVISION",
        "trainers.data.benchmarks.synthetic.REVISION",
    ):
        with monkeypatch.context() as patch:
            patch.setattr(changed, 99)
            later = stored(only=["shots=1"])
            assert recalled([later, five]) == recalled([later])
            assert len(recalled([five])) == 3
