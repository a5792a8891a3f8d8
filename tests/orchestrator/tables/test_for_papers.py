"""LaTeX that is ready to paste, and the plots beside a table."""

import re
import shutil
from dataclasses import replace

import pytest

from orchestrator.planning.plan import make_plan
from orchestrator.planning.sweep_file import load_sweep
from orchestrator.rendering.latex import Style, to_latex
from orchestrator.rendering.page import to_html
from orchestrator.rendering.results import Results
from orchestrator.rendering.table_formats import to_frame, to_markdown
from orchestrator.tables.trends import TIME, trends
from tests.helpers import ROOT, report
from tests.orchestrator.tables.papers import two_columns
from tests.orchestrator.tables.test_tables import AWKWARD, cell, record, table
from trainers.errors import Refusal
from trainers.training.budgets import load_budget


def bold(latex):
    return re.findall(r"^(.*?) & \\textbf", latex, re.M)


def test_a_float_has_a_short_caption_a_label_the_best_in_bold_and_a_note():
    compiled = table([cell("low", ["a"]), cell("high", ["b"]), cell("tied", ["b"])])
    latex = to_latex(compiled)
    assert "\\caption{Title}\n\\label{tab:t}\n" in latex
    assert bold(latex) == ["high", "tied"]
    assert r"\raggedright Accuracy (\%) on novel classes" in latex.partition(r"\end{tabular}")[2]


@pytest.mark.parametrize(
    ("style", "figure", "words"),
    [
        (Style(), r"60.0 $\pm$ 179.7", "over seeds and episodes"),
        (Style(2, "episodes"), r"60.00 $\pm$ 19.60", "over episodes alone"),
        (Style(0, "none"), "60", "intervals are left out"),
    ],
)
def test_the_note_names_the_interval_that_was_chosen(style, figure, words):
    latex = to_latex(table([cell("row", ["a", "b"])]), style)
    assert rf"row & {figure} \\" in latex
    assert words in latex
    with pytest.raises(Refusal, match="Did you mean 'seeds'"):
        Style(1, "seed")


def test_a_transductive_row_is_marked_everywhere_and_takes_no_bold():
    compiled = table([cell("plain", ["a"]), replace(cell("peeks", ["b"]), transductive=True)])
    for text in (to_markdown(compiled), to_latex(compiled)):
        assert "peeks (transductive)" in text
        assert "sees all of an episode's queries" in text
    assert list(to_frame(compiled)["transductive"]) == [False, True]
    assert bold(to_latex(compiled)) == ["plain"]


def made_up(tmp_path, text, name="mine"):
    """Accuracy rises with the shots, and time with the width."""
    (tmp_path / f"{name}.yaml").write_text(text)
    plan = make_plan(load_sweep(str(tmp_path / f"{name}.yaml")), load_budget("demo"), tmp_path)
    records = {
        x.id: replace(
            record([x.config.tested_shots, 5] * 300), stage_seconds=[60.0 * x.config.width]
        )
        for x in plan.evaluations
    }
    return Results(plan.manifest, records)


def test_only_a_label_given_as_latex_is_raw(tmp_path):
    results = made_up(
        tmp_path,
        f"rows:\n- {{label: alpha, latex: '[$\\alpha_0$] \\&', options: {{method: tim}}}}\n"
        f"- label: '{AWKWARD}'\ncolumns: [{{latex: '$K=1$', options: {{shots: 1}}}}]",
        name="a#b c",
    )
    (compiled,) = results.compiled
    latex = to_latex(compiled)
    assert r"{[$\alpha_0$] \&} (transductive) & " in latex
    assert r" & {$K=1$} \\" in latex
    assert r"\textless{}script" in latex
    assert "alpha_0" not in to_markdown(compiled)
    assert "alpha (transductive)" in to_html(results.manifest, [compiled], results.records, None)
    if shutil.which("pdflatex"):
        two_columns(tmp_path, latex)


@pytest.mark.parametrize("text", ["rows: {lr: [0.1, 0.2]}", "extends: incopon-table2"])
def test_a_users_own_table_is_never_called_not_comparable(tmp_path, text):
    (compiled,) = made_up(tmp_path, text).compiled
    assert "comparable" not in " ".join([compiled.caption, *compiled.standing]).lower()


def test_published_figures_beside_a_users_own_runs_keep_a_warning():
    caption = table([cell("a", ["a"], "70.0")], own_options={}, budget="quick").caption
    assert "The published runs differ: the quick budget trains for less" in caption
    assert "Reproductions: a." in table([cell("a", ["a"], "70.0")]).caption


GRID = "rows: {width: [8, 16], optimizer: [adam, sgd]}\ncolumns: {test_shots: [1, 5, 9]}"


def test_each_thing_that_varies_has_its_trend(tmp_path):
    results = made_up(tmp_path, GRID)
    found = trends(results.manifest.tables[0], results.compiled[0], results.records)
    panels = {each.against: each.panels for each in found}
    assert panels.keys() == {"shots", "width", "optimizer", TIME}

    def points(against, panel):
        return [[mark[:2] for mark in marks] for marks in panels[against][panel].values()]

    assert points("shots", "synthetic") == [[(1, 30), (5, 50), (9, 70)]] * 4
    assert points("width", "1-shot") == [[(8, 30), (16, 30)]] * 2
    assert points(TIME, "9-shot") == [[(8, 70)], [(8, 70)], [(16, 70)], [(16, 70)]]


def test_rows_that_trained_differently_keep_their_own_lines(tmp_path):
    results = made_up(tmp_path, "rows: {shots: [1, 5]}\ncolumns: {test_shots: [1, 5]}")
    found = trends(results.manifest.tables[0], results.compiled[0], results.records)
    panels = {each.against: each.panels for each in found}
    assert list(panels["shots"]["synthetic"]) == ["1-shot", "5-shot"]
    assert list(panels["training-shots"]) == ["1-shot", "5-shot"]


def test_plots_are_drawn_once_and_stale_ones_go(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = f"title: '{AWKWARD} $_$ 鳥'\nrows: {{width: [8, 16]}}"
    plots = {x: x.stat().st_mtime_ns for x in made_up(tmp_path, text).write() if x.suffix == ".pdf"}
    assert {each.name for each in plots} == {"mine.by-width.pdf", "mine.by-training-time.pdf"}
    made_up(tmp_path, text).write()
    assert plots == {each: each.stat().st_mtime_ns for each in plots}
    made_up(tmp_path, "rows: {width: [8]}").write()
    assert not list(tmp_path.rglob("*.pdf"))


def test_report_restyles_the_latex_alone(tmp_path):
    bundle = ROOT / "results" / "measured" / "incopon-table3" / "bundle.json"
    report(tmp_path, "incopon-table3", "--import", bundle, "--decimals=2", "--interval=classes")
    latex, markdown = (
        (tmp_path / "results" / "incopon-table3" / f"incopon-table3.{x}").read_text("utf-8")
        for x in ("tex", "md")
    )
    assert re.search(r"\d\.\d\d \$\\pm\$ \d+\.\d\d", latex)
    assert "over classes and episodes" in latex
    assert markdown == bundle.with_name("incopon-table3.md").read_text("utf-8")
