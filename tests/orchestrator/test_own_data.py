"""From a user's folder to its page in a real browser, and to a model that predicts."""

import re
import shutil
from dataclasses import replace

import pandas as pd
import pytest

from orchestrator.planning.plan import make_plan
from orchestrator.planning.sweep_file import load_sweep, shipped_names
from orchestrator.rendering.latex import to_latex
from orchestrator.rendering.page import to_html
from orchestrator.rendering.page_plots import Axis
from orchestrator.rendering.table_formats import to_frame, to_markdown
from orchestrator.tables.aggregate import compile_table
from tests.helpers import (
    TINY,
    TINY_FLAGS,
    predict,
    python,
    report,
    runs_in,
    store_in,
    sweep,
    write_own,
)
from tests.test_released_formats import MANIFEST, STORED
from trainers.errors import Refusal
from trainers.storage.records import EvaluationRecord
from trainers.training.budgets import load_budget

HOSTILE = "<script>document.title='run'</script> & 5%_|$x$"
FOLDER = "=my <i>photos"
SWEEP = f"""
title: "{HOSTILE}"
measure: explanations
options: {{dataset: "{FOLDER}"}}
rows:
  - {{label: "{HOSTILE}", options: {{method: fewxat}}}}
  - {{label: centre, options: {{method: centre_patches}}}}
  - {{label: parts, options: {{method: incopon}}}}
  - {{label: whole, options: {{method: protonet}}}}
claims:
  - {{says: "{HOSTILE}", row: "{HOSTILE}", against: centre, of: coverage}}
"""


@pytest.fixture(scope="module")
def finished(tmp_path_factory, shared_ray):
    folder = tmp_path_factory.mktemp("own")
    write_own(folder / "study" / FOLDER, [f"<b>$_{n}$ é" for n in range(8)])
    (folder / "study" / "mine.yaml").write_text(SWEEP)
    return folder, sweep(folder, "study/mine.yaml", *TINY_FLAGS)


def test_a_folder_beside_the_file_runs_at_the_quick_budget_and_its_split_is_printed(finished):
    _, said = finished
    assert "at the quick budget" in said.stderr
    assert said.stderr.count("novel classes, drawn by a fixed seed: <b>") == 1
    assert f"the folder ./study/{FOLDER} (4 base, 2 validation and 2 novel" in said.stdout
    assert "published" not in said.stdout.lower()


def test_scores_are_columns_and_metrics_and_pictures_are_artifacts(finished):
    folder, _ = finished
    frame = pd.read_parquet(folder / "results/mine/evaluations.parquet").set_index("method")
    has = frame[["coverage_centre", "pck_mean_place", "faithfulness"]].notna()
    assert has.T.to_dict("list") == {
        "fewxat": [True, False, True],
        "centre_patches": [True, False, True],
        "incopon": [False, True, True],
        "protonet": [False, False, False],
    }
    cells = pd.read_csv(folder / "results/mine/mine.csv")
    (pck,) = cells[cells.column.str.endswith(": pck")].score
    assert pck == pytest.approx(frame.pck["incopon"])
    runs = {run.data.params["method"]: run for run in runs_in(folder)}
    assert [v for k, v in runs["incopon"].data.metrics.items() if k.startswith("pck.")] == [
        pytest.approx(pck)
    ]
    for method in ("fewxat", "incopon"):
        artifacts = store_in(folder).client.list_artifacts(runs[method].info.run_id)
        assert {"right", "wrong"} <= {word for each in artifacts for word in each.path.split("-")}


def test_the_summarys_commands_fetch_the_best_model_and_predict(finished, tmp_path):
    folder, said = finished
    fetch = re.search(r"Best model, .*\n +(mlflow .*)", said.stderr)[1]
    python(tmp_path, "-m", *fetch.split(), env={"MLFLOW_TRACKING_URI": store_in(folder).uri})
    photos = folder / "study" / FOLDER
    assert len(predict(tmp_path, "model.pt", "--support", photos, photos).stdout.splitlines()) == 49


def test_a_moved_store_gives_the_same_page_and_the_database_alone_all_but_pictures(
    finished, tmp_path
):
    folder, _ = finished
    page = (folder / "results/mine/report.html").read_text(encoding="utf-8")
    shutil.copy(folder / "mlflow.db", tmp_path)
    away = (folder / "mlartifacts").rename(tmp_path / "away")
    try:
        report(tmp_path, "mine", *TINY_FLAGS)
        alone = (tmp_path / "results/mine/report.html").read_text(encoding="utf-8")
        shutil.copytree(away, tmp_path / "mlartifacts")
        report(tmp_path, "mine", *TINY_FLAGS)
    finally:
        away.rename(folder / "mlartifacts")
    # The sweep file stayed behind, so no command could add seeds here.
    (seeds,) = re.findall(r'<h2 id="seeds">.*\n.*\n.*\n', page)
    assert (tmp_path / "results/mine/report.html").read_text("utf-8") == page.replace(seeds, "")
    assert ("<img" in alone, "<polyline" in alone, "which are not here" in alone) == (
        False,
        True,
        True,
    )


@pytest.mark.parametrize("width", [360, 1280], ids=["phone", "laptop"])
def test_the_page_is_whole_fits_the_screen_and_keeps_text_as_text(finished, browser, width):
    page, heard = browser.new_page(viewport={"width": width, "height": 800}), []
    page.on("request", lambda request: heard.append(request.url))
    page.on("console", lambda message: heard.append(message.text))
    address = (finished[0] / "results/mine/report.html").as_uri()
    page.goto(address)
    assert [each for each in heard if not each.startswith("data:")] == [address]
    assert page.locator("h2").all_inner_texts() == [
        f"mine: {HOSTILE}",
        "Adding seeds",
        "Explanations",
    ]
    assert (page.title(), page.locator("script, i").count()) == ("mine", 0)
    assert page.locator("tbody th span").first.inner_text() == f"{HOSTILE} (our variant)"
    assert page.locator(".claim b").all_inner_texts() == ["undecided (one seed)"]
    assert page.locator("polyline").count() == 4
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    widths = page.locator("img").evaluate_all("all => all.map(x => x.naturalWidth && x.width)")
    assert len(widths) >= 6
    assert min(widths) >= 250


def test_a_dot_and_its_published_ring_lie_at_their_values(browser):
    records = {x.evaluation_id: x for x in map(EvaluationRecord.from_json, STORED["records"])}
    table = compile_table(MANIFEST.selected().tables[0], records)
    table.figures[0] = replace(table.figures[0], published="77.2 ± 0.7")
    page = browser.new_page()
    page.set_content(to_html(MANIFEST, [table], records, None))
    plot = page.locator(".dots").first

    def centre(element):
        box = element.bounding_box()
        return box["x"] + box["width"] / 2

    (low, left), *_, (high, right) = [
        (float(x.text_content()), centre(x)) for x in plot.locator("text").all()
    ]
    for kind, value in (("ours", table.figures[0].accuracy), ("theirs", 77.2)):
        share = (centre(plot.locator(f"circle.{kind}").first) - left) / (right - left)
        assert low + share * (high - low) == pytest.approx(value, abs=0.3)


@pytest.mark.parametrize("values", [[50.0], [0.0, 0.0], [-3.2, 0.4], [96.55, 97.0], [0, 240_000]])
def test_an_axis_holds_its_values_with_few_ticks(values):
    axis = Axis.around(values)
    assert 2 <= len(axis.ticks) <= 6
    assert all(0 <= axis.at(value) <= 100 for value in values)


@pytest.mark.parametrize("name", shipped_names())
def test_every_sweep_plans_on_a_folder_with_no_published_figure(finished, name):
    overrides = [f"{key}={TINY[key]}" for key in ("ways", "shots", "queries", "test_queries")]
    overrides += ["test_dataset=auto", "test_shots=auto", "test_ways=auto", "val_ways=auto"]
    # It has no episodes.
    overrides *= name != "fewxat-table5"
    overrides.append(f"dataset={finished[0] / 'study' / FOLDER}")
    plan = make_plan(load_sweep(name), load_budget("quick"), finished[0], overrides=overrides)
    assert len(plan.catalogs) == 1
    assert not any(cell.published for table in plan.manifest.tables for cell in table.cells)


def planned(tmp_path, *flags, only=(), classes=3, images=6, marked_every=0):
    root = tmp_path / f"mine{classes}"
    if not root.exists():
        write_own(root, [f"c{n}" for n in range(classes)], images, marked_every)
    told, overrides = [], [f"dataset={root}", *flags]
    sweep, budget = load_sweep("own-data"), load_budget("quick")
    plan = make_plan(sweep, budget, tmp_path, overrides=overrides, only=only, tell=told.append)
    return [each.config for each in plan.evaluations], "\n".join(told)


def test_own_data_suits_itself_to_three_classes_and_says_how(tmp_path):
    configs, told = planned(tmp_path)
    assert {each.method for each in configs} == {"whole_photo", "sealed_patches", "protonet"}
    assert {(x.ways, x.shots, x.test_queries, x.test_classes, x.steps) for x in configs} == {
        (3, 5, 1, "all", 0)
    }
    assert "runs with ways=3 queries=1 test_queries=1 test_classes=all" in told
    assert "leaves out 'named parts': matched_parts needs part locations" in told
    assert "leaves out 'ProtoNet': protonet trains" in told
    assert "drawn by a fixed seed" not in told
    assert {each.shots for each in planned(tmp_path, "shots=2")[0]} == {2}
    with pytest.raises(Refusal, match=r"shots=6 .* python -m trainers.fit"):
        planned(tmp_path, "shots=6", "ways=3", "test_classes=all")
    (tmp_path / "mine3" / "empty").mkdir()
    with pytest.raises(Refusal, match="class 'empty' has 0 images"):
        planned(tmp_path)


def test_own_data_keeps_every_row_and_its_split_where_there_is_room(tmp_path):
    configs, told = planned(tmp_path, classes=15, images=7, marked_every=2)
    assert (len(configs), {(x.ways, x.test_classes) for x in configs}) == (9, {(5, "novel")})
    assert "leaves out" not in told


def test_a_method_that_only_removed_refuses_nothing(tmp_path):
    configs, told = planned(tmp_path, "task=classification", only=["method=protonet"])
    assert ([each.method for each in configs], told) == (["protonet"] * 2, "")
    with pytest.raises(Refusal, match="comet is a few-shot method alone"):
        planned(tmp_path, "task=classification", only=["method=comet"])
    fixed = load_sweep("incopon-table1"), load_budget("demo"), tmp_path
    assert make_plan(
        *fixed, overrides=["task=classification"], only=["method=protonet"]
    ).evaluations
    with pytest.raises(Refusal, match="is a few-shot method alone"):
        make_plan(*fixed, overrides=["task=classification"])


def test_a_pretrained_figure_beside_one_from_scratch_is_marked():
    records = {x.evaluation_id: x for x in map(EvaluationRecord.from_json, STORED["records"])}
    table = MANIFEST.selected().tables[0]
    first, *rest = table.cells
    first = replace(first, pretrained=True)
    mixed = compile_table(replace(table, cells=[first, *rest]), records)
    for text in (to_markdown(mixed), to_latex(mixed), to_html(MANIFEST, [mixed], records, None)):
        assert "(pretrained)" in text.replace("\\", "")
    assert to_frame(mixed).pretrained.tolist() == [True] + [False] * len(rest)
    assert "pretrained" not in to_frame(compile_table(replace(table, cells=[first]), records))
