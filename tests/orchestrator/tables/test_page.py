"""The report in a real browser, on made-up scores that show what the demo cannot."""

from dataclasses import replace

import numpy as np

from orchestrator.manifest import Manifest
from orchestrator.rendering.latex import to_latex
from orchestrator.rendering.page import to_html
from orchestrator.rendering.table_formats import to_csv
from orchestrator.tables.aggregate import compile_table
from tests.orchestrator.tables.test_claims import table_of

MEANS = {"worst": 50, "best": 70, "second": 68.6}
CLAIMS = [("best", "worst", 0), ("worst", "second", 0)]


def shown(browser, tmp_path, seeds=5, published=None, width=1280):
    rng = np.random.default_rng(0)
    rows = {row: mean + rng.normal(0, 0.5, (seeds, 200)) for row, mean in MEANS.items()}
    table, records = table_of(rows, CLAIMS)
    cells = [
        replace(cell, column=column, published=published, options=cell.options | {"lr": n})
        for column in ("CUB", "a second column, with a long name")
        for n, cell in enumerate(table.cells)
    ]
    table = replace(table, cells=cells, citation="A paper", budget="quick")
    compiled, alone = compile_table(table, records), tmp_path / "alone.html"
    alone.write_text(to_html(Manifest("s", [table], []), [compiled], records, None), "utf-8")
    page = browser.new_page(viewport={"width": width, "height": 800})
    page.goto(alone.as_uri())
    return page, compiled


def test_a_table_can_be_downloaded_from_the_page_alone(browser, tmp_path):
    page, table = shown(browser, tmp_path)
    for label, name, text in (("CSV", "t.csv", to_csv(table)), ("LaTeX", "t.tex", to_latex(table))):
        with page.expect_download() as started:
            page.get_by_role("link", name=f"Download {label}", exact=True).click()
        assert started.value.suggested_filename == name
        assert started.value.path().read_text(encoding="utf-8") == text


def test_the_finding_and_the_standing_come_first_and_the_best_row_is_no_claim(browser, tmp_path):
    page, table = shown(browser, tmp_path)
    first = page.locator("h2 + .finding").inner_text()
    assert "CUB: best is best, 1.4 points ahead of second (95% interval 1.4 to 1.5)." in first
    assert "It is not a tested claim" in first and "Not comparable with the paper" in first
    assert page.locator("tr:has(.best) th").all_inner_texts() == ["best\nlr=1"]
    assert len(table.findings) == len(CLAIMS)
    page.get_by_role("link", name="Claims", exact=True).click()
    assert page.locator(":target").inner_text() == "Claims"


def test_verdicts_p_values_and_published_figures_are_shown_and_explained(browser, tmp_path):
    page, _ = shown(browser, tmp_path, published="77.2 ± 0.7")
    assert page.locator(".claim b").all_inner_texts() == ["supported", "contradicted"]
    claim = page.locator(".claim").first.inner_text()
    assert "difference +20.0" in claim and "95% interval [" in claim and "p <0.001" in claim
    assert page.locator("td.published").all_inner_texts() == ["77.2 ± 0.7"] * 6
    assert "A ring is" in page.inner_text("body") and "p below 0.05" in page.inner_text("body")


def test_nothing_is_explained_that_the_page_does_not_have(browser, tmp_path):
    text = shown(browser, tmp_path, seeds=1)[0].inner_text("body")
    assert "for this seed alone" in text
    assert not [each for each in ("A ring", "p below", "pale band", "MLflow") if each in text]


def test_no_figure_is_cut_on_the_narrowest_phone(browser, tmp_path):
    page, _ = shown(browser, tmp_path, published="77.2 ± 0.7", width=320)
    edges = page.locator("td span").evaluate_all(
        "all => all.map(x => x.getBoundingClientRect().right)"
    )
    assert (len(edges), max(edges) <= 320) == (12, True)
    assert page.evaluate("document.documentElement.scrollWidth") == 320
