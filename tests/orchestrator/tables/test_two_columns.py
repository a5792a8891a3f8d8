"""What goes into a two-column paper, compiled by pdflatex, on made-up scores."""

import re
from dataclasses import replace

import numpy as np
import pytest

from orchestrator.manifest import Manifest, Quote
from orchestrator.planning.plan import make_plan
from orchestrator.planning.sweep_file import load_sweep
from orchestrator.rendering import claim_formats
from orchestrator.rendering.escaping import latex_prose, latex_text
from orchestrator.rendering.latex import Style, to_latex, to_tabular
from orchestrator.rendering.results import Results
from orchestrator.tables.aggregate import compile_table
from tests.helpers import ROOT, fewshot, report
from tests.orchestrator.tables.papers import said, scales, two_columns
from tests.orchestrator.tables.test_claims import table_of
from tests.orchestrator.tables.test_tables import AWKWARD, record
from tests.test_manual import blocks
from trainers.training.budgets import load_budget

MINE = """
plugins: [{plugin}]
title: Cosine prototypes against their baselines
options: {{width: 16}}
rows:
  - {{label: "P>M>F", quoted: {{source: "Hu, 2022", cite: hu_22, figures: {{5-shot: 98.4}}}}}}
  - {{label: Cosine prototypes with a learnt scale, options: {{method: cosine_prototypes}}}}
  - {{label: "The same, with λ = 0", options: {{method: cosine_prototypes, lr: 0.01}}}}
columns: {{test_shots: [1, 2, 3, 5]}}
claims:
  - {{says: It helps, row: Cosine prototypes with a learnt scale, against: "The same, with λ = 0"}}
"""
OWN_FLOATS = r"""
\input{results/mine/mine.tex} \input{results/mine/mine.claims.tex}
\begin{table}\centering\caption{\protect\input{results/mine/mine.caption.tex}}
\input{results/mine/mine.tabular.tex}\end{table}
\begin{figure}\includegraphics{results/mine/mine.by-shots.pdf}
\caption{\protect\input{results/mine/mine.by-shots.caption.tex}}\end{figure}
"""


def scored(plan):
    rng = np.random.default_rng(0)
    return Results(
        plan.manifest, {x.id: record(rng.integers(4, 11, 600).tolist()) for x in plan.evaluations}
    )


def test_a_new_methods_table_of_one_seed_fits_a_column_and_says_what_is_true(
    tmp_path, monkeypatch, own_plugins
):
    monkeypatch.chdir(tmp_path)
    text = MINE.format(plugin=ROOT / "examples/plugin/cosine_prototypes")
    (tmp_path / "mine.yaml").write_text(text, encoding="utf-8")
    files = scored(make_plan(load_sweep("mine.yaml"), load_budget("demo"), tmp_path)).write()
    assert scales(two_columns(tmp_path, OWN_FLOATS, r"\usepackage{hyperref}")) == []
    texts = {x.name: x.read_text(encoding="utf-8") for x in files if x.suffix in (".tex", ".md")}
    assert texts["mine.tex"].count(r"\begin{table}") == 1
    assert not re.search(r"\\begin\{table\*?\}|\\caption", texts["mine.tabular.tex"])
    assert r"\cite{hu_22}" in texts["mine.tabular.tex"]
    for name, text in texts.items():
        assert not re.search("over seeds|by seed|Departures|the paper", text), name
    assert "over episodes alone" in texts["mine.claims.tex"]


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    folder, names = tmp_path_factory.mktemp("none"), ("fewxat-table1", "incopon-explanations")
    plans = (make_plan(load_sweep(x), load_budget("demo"), folder, seeds=2) for x in names)
    return [table for plan in plans for table in scored(plan).compiled]


def grid(rows, columns, label="Row {}", published=None):
    table, records = table_of({label.format(n): [[60 + n, 70]] * 2 for n in range(rows)}, [])
    cells = [
        replace(cell, column=f"miniImageNet {n}-shot", published=published)
        for n in range(columns)
        for cell in table.cells
    ]
    return compile_table(replace(table, cells=cells), records)


def decided():
    table, records = table_of({"a": [[10, 20]] * 3, "b": [[80, 90]] * 3}, [("a", "b", 0)])
    names = ["tieredImageNet 5-shot: pck_mean_place", "dataset=/home/a/very_long_folder_name_2024"]
    cells = [replace(cell, column=name) for name in names for cell in table.cells]
    claims = [replace(table.comparisons[0], column=name) for name in names]
    return compile_table(replace(table, cells=cells, comparisons=claims), records)


@pytest.mark.parametrize(
    ("options", "preamble", "least"),
    [
        ("twocolumn", "", 1),
        # Columns of 7.7 cm, in large type.
        ("twocolumn,11pt,a4paper", r"\textwidth=16cm\columnsep=0.6cm", 0.88),
        ("onecolumn", "", 1),
    ],
)
def test_wide_tables_fit_at_a_legible_size(tmp_path, shipped, options, preamble, least):
    long = "A method with a long name, and a remark {}"
    tables = [*shipped, grid(3, 12), grid(8, 8, long, "78.6 ± 0.7"), grid(2, 3, "x" * 90 + "{}")]
    tables += [grid(70, 1), decided()]
    floats = [*map(to_latex, tables), *(claim_formats.to_latex(x) for x in tables if x.findings)]
    log = two_columns(tmp_path, "\\clearpage\n".join(floats), preamble, options)
    assert min(scales(log), default=1) >= least


def test_what_cannot_be_wrapped_is_shrunk_and_not_left_sticking_out(tmp_path):
    table = replace(grid(1, 1), latex_labels={"Row 0": r"\hspace{20em}raw"})
    (scale,) = scales(two_columns(tmp_path, to_latex(table)))
    assert 0.5 < scale < 1


@pytest.mark.parametrize("seed", range(5))
def test_every_layout_has_every_figure_once(seed):
    rows, columns = np.random.default_rng(seed).integers(1, 10, 2)
    for layout in to_tabular(grid(rows, columns), Style()).split(r"\sbox0")[1:]:
        assert layout.count(r"$\pm$") == rows * columns
        assert all(layout.count(f"{65 + n / 2:.1f} $") == columns for n in range(rows))
        assert all(layout.count(f"{n}-shot") == 1 for n in range(columns))


@pytest.mark.parametrize("seed", range(5))
def test_places_to_break_a_word_change_none_of_its_characters(seed):
    text = "".join(np.random.default_rng(seed).choice(list("abcdefgh" * 9 + "_=/ \n%"), 400))
    assert latex_prose(text).replace(r"\allowbreak{}", "") == latex_text(text)


def written(tmp_path, monkeypatch, rows, claims=(), **changes):
    monkeypatch.chdir(tmp_path)
    table, records = table_of(rows, claims)
    Results(Manifest("s", [replace(table, **changes)], []), records).write()
    return r"\input{results/s/t.numbers.tex}"


def test_running_text_cites_cells_differences_and_verdicts(tmp_path, monkeypatch):
    rows = {"ours": [[62, 72], [63, 73], [64, 74]], "a_b & c": [[60, 70]] * 3}
    rows |= {"5%": [[10, 10]] * 3, "5": [[20, 20]] * 3, AWKWARD: [[1, 1]], "^^5cinput": [[1, 1]]}
    quotes = [
        Quote("theirs", "CUB", "70.25 ± 0.3", "Them"),
        Quote("bad", "CUB", r"\input{x}", "Them"),
    ]
    numbers = written(tmp_path, monkeypatch, rows, [("ours", "a_b & c", 0)], quotes=quotes)
    expected = {
        r"\fsresult{t}{ours}{CUB}": "68.0",
        r"\fsresult[seeds]{t}{ours}{CUB}": "3",
        r"\fsresult{t}{5}{CUB}/\fsresult{t}{5'}{CUB}": "20.0/10.0",
        r"\fsresult[pm]{t}{theirs}{CUB}": "70.25±0.3",
        # The seeds' differences are 2, 3 and 4: 4.303 standard errors of 0.577.
        r"\fsdiff[pm]{t}{ours}{a_b & c}{CUB}": "3.0±2.5",
        r"\fsdiff{t}{a_b & c}{ours}{CUB}": "-3.0",
        r"\fsdiff[abs]{t}{a_b & c}{ours}{CUB}": "3.0",
        r"\fsdiff{t}{ours}{theirs}{CUB}": "-2.2",
        r"\fsdiff[verdict]{t}{ours}{a_b & c}{CUB}": "supported",
        # In mathematics, the font's colon is a full stop.
        r"\fsdiff[p]{t}{ours}{a_b & c}{CUB}": "p=0:035",
    }
    moving = r"\section{At \fsresult{t}{a_b & c}{CUB}}"
    body = numbers + moving + "".join(rf"\say{{{each}}}" for each in expected)
    assert said(two_columns(tmp_path, body, numbers)) == list(expected.values())
    with pytest.raises(AssertionError, match=r"No \.numbers\.tex has \[mean\]\{t\}\{our\}"):
        two_columns(tmp_path, numbers + r"\fsresult{t}{our}{CUB}")


def test_a_citation_key_from_a_bundle_runs_no_code():
    table, records = table_of({"a": [[1, 2]]}, [])
    quotes = [Quote("theirs", "CUB", "1", "Them", r"x}\input{private")]
    assert "private" not in to_latex(compile_table(replace(table, quotes=quotes), records))


def test_a_plot_has_no_title_and_its_caption_has_the_warnings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    drawn = []
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda x, *_, **__: drawn.append(x))
    (tmp_path / "mine.yaml").write_text("title: Wider\nrows: {width: [8, 16]}")
    scored(make_plan(load_sweep("mine.yaml"), load_budget("demo"), tmp_path)).write()
    (figure,) = drawn
    assert (figure.texts, [each.get_title() for each in figure.axes]) == ([], [""])
    caption = (tmp_path / "results/mine/mine.by-width.caption.tex").read_text()
    assert caption.startswith("Wider (synthetic data). Accuracy against width")
    assert "There is one seed" in caption


def test_the_manuals_example_compiles(tmp_path):
    report(tmp_path, "--import", ROOT / "results/measured/incopon-table2/bundle.json")
    report(tmp_path, "incopon-table2")
    fewshot(tmp_path, "appendix", "incopon-table2")
    (example,) = blocks("tables.md", "latex")
    assert scales(two_columns(tmp_path, example.replace("{synthetic ", "{CUB "))) == []
