"""Bold type, quoted and pretrained rows, and what a caption says of seeds and searches."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from orchestrator.manifest import Manifest, Quote, Tuning
from orchestrator.rendering.latex import to_latex
from orchestrator.rendering.page import to_html
from orchestrator.rendering.table_formats import grid_of, to_frame
from orchestrator.tables.aggregate import compile_table
from orchestrator.tables.bold import bold
from orchestrator.tables.searches import UNEQUAL
from tests.orchestrator.tables.test_claims import OPTIONS, table_of


def bold_rows(table, records):
    return sorted(row for row, _ in bold(table, records).places)


def changed(table, **by_row):
    return replace(table, cells=[replace(x, **by_row.get(x.row, {})) for x in table.cells])


@pytest.mark.parametrize("seed", range(10))
def test_with_one_seed_it_is_scipys_paired_t_test(seed):
    rng = np.random.default_rng(seed)
    shared = rng.normal(60, 10, 50)
    rows = {f"r{n}": shared + rng.normal(0.3 * n, 1, 50) for n in range(4)}
    best = max(rows, key=lambda row: rows[row].mean())
    level = [x for x in rows if x == best or stats.ttest_rel(rows[best], rows[x])[1] > 0.05 / 3]
    table, records = table_of({row: [scores] for row, scores in rows.items()}, [])
    assert bold_rows(table, records) == level
    assert "t test over episodes cannot" in bold(table, records).note
    assert "these models and not their methods" in bold(table, records).note


def test_a_truly_best_row_keeps_its_bold_and_a_poor_one_loses_it():
    rng, kept = np.random.default_rng(0), []
    for _ in range(300):
        shared = rng.normal(60, 8, 20)
        rows = {
            f"r{n}": shared + rng.normal(-20 * (n == 5), 1, (5, 1)) + rng.normal(0, 2, (5, 20))
            for n in range(6)
        }
        found = bold_rows(*table_of(rows, []))
        kept.append(["r0" in found, "r5" in found])
    best, poor = np.mean(kept, axis=0)
    assert (best >= 0.96, poor) == (True, 0)


def test_seeds_that_disagree_keep_a_rival_bold_however_many_episodes_there_are():
    rows = {"a": [[60 + gap, 70 + gap] * 300 for gap in (2, 3, 4)], "b": [[60, 70] * 300] * 3}
    table, records = table_of(rows, [])
    assert bold_rows(table, records) == ["a"]
    assert bold_rows(replace(table, interim_analyses=[3, 5]), records) == ["a", "b"]
    rows["a"][0] = [59, 69] * 300
    assert bold_rows(*table_of(rows, [])) == ["a", "b"]


def test_times_are_bold_only_where_they_can_be_tested():
    table, records = table_of({"a": [10.0, 10.1, 10.2], "b": [20.0, 20.2, 20.3]}, [], "training")
    assert bold_rows(table, records) == ["a"]
    assert bold_rows(table, records | {"b1": replace(records["b1"], hardware="a GPU")}) == []
    assert bold_rows(*table_of({"a": [10.0], "b": [20.0]}, [], "training")) == []


@pytest.mark.parametrize("alone", [False, True])
def test_a_row_pretrained_on_the_test_classes_is_marked_and_never_bold(alone):
    table, records = table_of({"a": [[90, 95]], "b": [[50, 55]]}, [])
    seen = {"pretrained": True, "saw_test_classes": True}
    table = changed(table, a=seen, b=seen if alone else {})
    compiled = compile_table(table, records)
    assert [x.row for x in compiled.figures if x.bold] == ([] if alone else ["b"])
    assert grid_of(compiled)[1][0] == "a (pretrained)"
    assert "never bold" in compiled.caption
    page = to_html(Manifest("s", [table], []), [compiled], records, None)
    assert (page.count('class="best"'), "<b>a" in page) == (not alone, False)


def test_a_quoted_row_is_marked_cited_never_bold_and_no_result_of_ours():
    table, records = table_of({"a": [[60, 70]], "b": [[50, 60]]}, [])
    quotes = [Quote("theirs", "CUB", "99.10 ± 0.2", "Them, 2022, Table 4", "them22")]
    compiled = compile_table(replace(table, quotes=quotes), records)
    assert grid_of(compiled)[1] == ["theirs (quoted)", "99.10 ± 0.2"]
    assert compiled.caption.endswith("differ from these: theirs from Them, 2022, Table 4.")
    assert "theirs \\cite{them22} (quoted) & 99.10 $\\pm$ 0.2 \\\\\n\\midrule" in to_latex(compiled)
    line = to_frame(compiled).set_index("row").loc["theirs"]
    assert (np.isnan(line.accuracy), line.published, line.quoted, line.bold) == (
        (True, "99.10", "Them, 2022, Table 4", False)
    )


def test_a_caption_counts_the_seeds_that_have_run():
    table, records = table_of({"a": [[60, 70]] * 3, "b": [[50, 60]] * 3}, [])

    def caption(*done):
        return compile_table(table, {key: records[key] for key in done}).caption

    assert "1 seed; the 95% interval is over episodes alone" in caption("a0", "b0")
    mixed = "1 to 2 seeds; the 95% interval is over seeds and episodes, or over episodes alone"
    assert mixed in caption("a0", "a1", "b0")


def test_a_caption_gives_no_length_of_training_to_rows_that_took_no_step():
    table, records = table_of({"a": [[60, 70]], "b": [[50, 60]]}, [])
    idle = {key: replace(each, best_step=0, stage_seconds=[1.0]) for key, each in records.items()}
    assert "(no training, " in compile_table(table, idle).caption
    longer = {"steps": [7], "options": table.cells[0].options | {"train_episodes": 7}}
    assert "(7 training episodes, " in compile_table(changed(table, a=longer), records).caption


def test_a_caption_says_what_was_searched_for_each_row_and_how_much():
    table, records = table_of({row: [[60, 70]] for row in "abcd"}, [])
    search = Tuning("s", {"lr": "0.001 to 0.1 (log)"}, 12, 12, 12, winner={"lr": "0.1"})

    def caption(**tunings):
        rows = {
            row: {"tuning": tunings.get(row, search), "options": x.options | {"lr": 0.1**n}}
            for n, (row, x) in enumerate(zip("abcd", table.cells, strict=True))
        }
        return compile_table(changed(table, **rows), records).caption

    assert "classes: a, b, c and d, 12 trials over lr 0.001 to 0.1 (log). " in caption()
    assert "The winner is lr=0.1." in caption()
    assert not [x for x in (UNEQUAL, "Set differently", "stopped") if x in caption()]
    small = Tuning("t", {"width": "8 or 16", "lr": "1"}, 12, 2, 1, True, {"width": "8"})
    mixed = caption(b=small, c=replace(search, taken_from="a"))
    assert (
        "a and d, 12 trials over lr 0.001 to 0.1 (log); b, 2 trials (every combination) over width "
        "8 or 16 and lr 1; c, the lr that won for a. Of a search's trials, 0 to 1 stopped early"
    ) in mixed
    assert UNEQUAL not in mixed and "The winner is" not in mixed
    assert f"Not searched: d. {UNEQUAL}" in caption(d=None)
    assert UNEQUAL in caption(d=replace(search, tried=6, finished=6))
    assert "d, 3 of 12 trials so far" in caption(d=replace(search, tried=3, winner={}))


def test_a_departure_names_its_method_and_is_never_a_searchs_winner():
    table, records = table_of({row: [[60, 70]] for row in "ab"}, [])
    search = Tuning("s", {"logit_scale": "1 or 2"}, 2, 2, 2, winner={"logit_scale": "2"})
    a = {"departures": ["width=8", "logit_scale=2"], "tuning": search}
    b = {"departures": ["width=8", "svm_c=1"], "options": OPTIONS | {"method": "metaoptnet"}}
    caption = compile_table(changed(table, a=a, b=b), records).caption
    assert "own papers: width=8 (protonet and metaoptnet); svm_c=1 (metaoptnet)." in caption
