"""Rows that quote a paper, and rows that may be pretrained on ImageNet's subsets."""

import pytest

import orchestrator
from orchestrator.manifest import Manifest, Quote
from tests.encoders import RESNET
from tests.helpers import TINY, write_mini_imagenet
from trainers.errors import Refusal

QUOTING = """
columns: {shots: [5, 1]}
rows:
  - {label: ours, options: {method: protonet}}
  - label: theirs
    quoted: {source: "Doe, 2020", cite: doe20, figures: {5-shot: 78.60 +- 0.7, 1-shot: 60%}}
"""


def planned(folder, text, **flags):
    (folder / "mine.yaml").write_text(text, encoding="utf-8")
    return orchestrator.plan_sweep(folder / "mine.yaml", **flags).work


def test_a_quoted_row_runs_nothing_and_keeps_its_figures_as_printed(tmp_path):
    plan = planned(tmp_path, QUOTING)
    (table,) = plan.manifest.tables
    assert {cell.row for cell in table.cells} == {"ours"} and len(plan.evaluations) == 2
    assert table.quotes == [
        Quote("theirs", "5-shot", "78.60 ± 0.7", "Doe, 2020", "doe20"),
        Quote("theirs", "1-shot", "60", "Doe, 2020", "doe20"),
    ]
    assert Manifest.from_json(plan.manifest.to_json()) == plan.manifest


@pytest.mark.parametrize(
    ("added", "flags", "columns"),
    [
        ("", {"only": {"shots": 1}}, ["1-shot"]),
        ("", {"overrides": {"shots": 1}}, ["1-shot"]),
        ("", {"overrides": {"lr": 0.1}}, ["5-shot", "1-shot"]),
        ("", {"overrides": {"ways": 2}}, []),
        ("options: {dataset: cub}", {}, []),
    ],
)
def test_a_quote_stands_only_beside_the_question_that_it_answers(tmp_path, added, flags, columns):
    (table,) = planned(tmp_path, QUOTING + added, **flags).manifest.selected().tables
    assert [each.column for each in table.quotes] == columns


def test_only_a_row_that_is_named_may_be_pretrained_on_imagenets_classes(tmp_path, weights):
    write_mini_imagenet(tmp_path)
    flags = {"data": tmp_path, "overrides": TINY}
    text = f"""
        options: {{dataset: mini_imagenet}}
        rows: [{{label: plain}}, {{label: seen, options: {{backbone: "timm:{RESNET}"}}}}]
    """.rstrip(" ")
    allowed = f"{text}        allow_pretrained: seen"
    cells = planned(tmp_path, allowed, **flags).manifest.tables[0].cells
    assert [(x.pretrained, x.saw_test_classes) for x in cells] == [(False, False), (True, True)]
    searched = allowed.replace("plain", f'plain, ranges: {{backbone: [conv4, "timm:{RESNET}"]}}')
    for refused in (text, allowed.replace("pretrained: seen", "pretrained: plain"), searched):
        with pytest.raises(Refusal, match="allow_pretrained in a sweep file"):
            planned(tmp_path, refused, **flags)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (QUOTING.replace("1-shot", "2-shot"), "'1-shot'"),
        (QUOTING.replace("60%", "160"), "not an accuracy"),
        (QUOTING.replace("doe20", "'a}b'"), "BibTeX key"),
        (QUOTING.replace("label: theirs", "label: ours"), "two different lines"),
        (QUOTING + "    options: {lr: 1}", "runs nothing"),
        (QUOTING + "  - {label: x, quoted: {source: y, figures: 50}}", "by column"),
        (QUOTING + "  - {label: x, quoted: {figures: 50}}", "source is missing"),
        (QUOTING + "claims: [{says: x, row: ours, against: theirs}]", "rows that run"),
        (QUOTING + "allow_pretrained: [our]", "'ours'"),
    ],
)
def test_bad_rows_are_refused(tmp_path, text, message):
    with pytest.raises(Refusal, match=message):
        planned(tmp_path, text)
