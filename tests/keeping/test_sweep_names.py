"""A table is that of one sweep file, and says when its code has changed."""

import shutil

import pandas as pd
import pytest

from orchestrator import clean_store, load_results, stored_sweeps
from orchestrator.tracking.mlflow_store import TABLES
from orchestrator.tracking.sweep_names import FILES_TAG
from tests.helpers import ROOT, fewshot, report, store_in, sweep
from tests.keeping.stores import FLAGS, SIZE, write_sweep
from trainers import Refusal
from trainers.methods.protonet.config import CONFIG

CHANGED = "The code has changed since these rows ran"


def shown(file):
    results = load_results(file, overrides=SIZE)
    return results.manifest.sweep, *results.evaluations["lr"]


def test_two_files_of_one_name_have_two_tables_wherever_they_move(folder, monkeypatch):
    write_sweep(folder / "birds/sweep.yaml", 0.02)
    write_sweep(folder / "cars/sweep.yaml", 0.03)
    sweep(folder, "birds/sweep.yaml", *FLAGS)
    with pytest.raises(Refusal, match=r"no table of 'cars.sweep.yaml'"):
        shown("cars/sweep.yaml")
    assert "results/cars-sweep:" in sweep(folder, "cars/sweep.yaml", *FLAGS).stderr
    assert [shown(f"{x}/sweep.yaml") for x in ("birds", "cars")] == [
        ("sweep", 0.02),
        ("cars-sweep", 0.03),
    ]
    written = (folder / "results" / x / "evaluations.parquet" for x in ("sweep", "cars-sweep"))
    assert [pd.read_parquet(each)["lr"].item() for each in written] == [0.02, 0.03]
    assert list(clean_store(delete=True)["state"]) == ["needed"] * 3

    monkeypatch.chdir(folder := folder.rename(folder.with_name("moved")))
    (folder / "cars").rename(folder / "vans")
    assert shown("vans/sweep.yaml") == ("cars-sweep", 0.03)
    sweep(folder, "vans/sweep.yaml", *FLAGS)
    write_sweep(folder / "vans/sweep.yaml", 0.01)
    sweep(folder, "vans/sweep.yaml", *FLAGS)
    assert [shown(f"{x}/sweep.yaml") for x in ("birds", "vans")] == [
        ("sweep", 0.02),
        ("cars-sweep", 0.01),
    ]
    listed = [each.split()[0] for each in stored_sweeps()["arguments"]]
    assert listed == ["vans/sweep.yaml", "birds/sweep.yaml", "mine.yaml"]


def test_an_included_file_and_one_named_like_a_shipped_sweep_have_their_own_names(folder):
    write_sweep(folder / "parts/mine.yaml", 0.01, "title: Another")
    (folder / "paper.yaml").write_text("include: [parts/mine.yaml]")
    sweep(folder, "paper.yaml", *FLAGS)
    assert (folder / "results/own-paper/parts-mine.md").exists()
    assert [shown(x)[0] for x in ("mine.yaml", "parts/mine.yaml", "paper.yaml")] == [
        *("mine", "parts-mine", "own-paper")
    ]


def test_tables_that_were_stored_by_their_files_name_alone_go_to_the_right_files(folder):
    store = store_in(folder)
    for place, lr in (("birds", 0.01), ("cars", 0.02)):
        for run in store.runs(TABLES):
            if FILES_TAG in run.data.tags:
                store.client.delete_tag(run.info.run_id, FILES_TAG)
        write_sweep(folder / "sweep.yaml", lr)
        sweep(folder, "sweep.yaml", *FLAGS)
        write_sweep(folder / place / "sweep.yaml", lr)
    (latest, *_) = store.runs(TABLES)
    store.client.delete_tag(latest.info.run_id, FILES_TAG)
    (folder / "sweep.yaml").unlink()
    for repeated in ("mine.yaml", "cars/sweep.yaml", "birds/sweep.yaml"):
        sweep(folder, repeated, *FLAGS)
        assert [shown(f"{x}/sweep.yaml") for x in ("birds", "cars")] == [
            ("birds-sweep", 0.01),
            ("sweep", 0.02),
        ]


def test_a_table_says_when_its_methods_revision_has_changed(folder, monkeypatch):
    assert CHANGED not in load_results("mine.yaml", overrides=SIZE).compiled[0].caption
    monkeypatch.setattr(CONFIG, "revision", CONFIG.revision + 1)
    report(folder, "mine.yaml", *FLAGS)
    for name in ("mine.md", "mine.csv", "mine.tex", "report.html"):
        assert CHANGED in (folder / "results/mine" / name).read_text(encoding="utf-8")


def test_a_table_says_when_its_plugin_has_changed(folder):
    plugin = folder / shutil.copy(ROOT / "examples/plugin/cosine_prototypes.py", "cosine.py")
    rows = (
        "[{label: ours, options: {lr: 0.01}}, {label: new, options: {method: cosine_prototypes}}]"
    )
    (folder / "mine.yaml").write_text(f"plugins: [cosine]\nrows: {rows}")
    sweep(folder, "mine.yaml", *FLAGS)
    plugin.write_text(f"# A comment.\n{plugin.read_text()}")
    assert "changed" not in fewshot(folder, "status").stdout

    plugin.write_text(plugin.read_text().replace("@ prototypes.mT", "@ prototypes.mT * 3"))
    assert f"{CHANGED}: new." in load_results("mine.yaml", overrides=SIZE).compiled[0].caption
    assert fewshot(folder, "status").stdout.endswith("the code of 1 has changed since\n")
    lines = fewshot(folder, "status", "mine.yaml", *FLAGS).stdout.splitlines()
    assert ["code has changed" in each for each in lines] == [False, True, False]
