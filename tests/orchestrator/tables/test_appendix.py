"""From one real sweep in a user's repository: the appendix, each class, and adding seeds."""

import re
import shlex
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from orchestrator import Resources
from orchestrator.manifest import Tuning
from orchestrator.tables.checklist import by_scope
from orchestrator.tables.costs import EARLIER, SEARCHED, TESTED, TESTS, Stored, costs
from tests.helpers import ROOT, fewshot, report, runs_in, sweep, tiny, tiny_flags, write_own
from tests.orchestrator.tables.papers import two_columns
from tests.orchestrator.tables.test_claims import table_of

FILE, FLAGS = "it's mine.yaml", [*tiny_flags(), "--set=dataset=./my $photos"]
ROWS = """
plugins: [cosine_prototypes]
rows:
  - {label: Ours 5% <b>, options: {method: cosine_prototypes}}
  - {label: Two stages, options: {method: meta_baseline}}
  - {label: Left out, options: {method: matchingnet}}
"""
ONLY = "--only=method=cosine_prototypes,meta_baseline"


def git(folder, *words):
    identity = ["-c", "user.name=A", "-c", "user.email=a@example.org"]
    return subprocess.check_output(["git", *identity, *words], cwd=folder, text=True).strip()


@pytest.fixture(scope="module")
def folder(tmp_path_factory, shared_ray):
    """Two sweeps, of which the second has only a trial of the first."""
    folder = tmp_path_factory.mktemp("author")
    write_own(folder / "my $photos", [f"=kind {n}" for n in range(10)], marked_every=0)
    shutil.copy(ROOT / "examples/plugin/cosine_prototypes.py", folder)
    (folder / FILE).write_text(ROWS)
    (folder / "again.yaml").write_text("rows: [{label: Again, options: {method: meta_baseline}}]")
    git(folder, "init", "-q")
    git(folder, "add", "*.py", "*.yaml")
    git(folder, "commit", "-qm", "An idea")
    with (folder / "cosine_prototypes.py").open("a") as plugin:
        plugin.write("UNCOMMITTED = 1\n")
    sweep(folder, FILE, *FLAGS, ONLY)
    sweep(folder, "again.yaml", *FLAGS)
    return folder


def test_the_appendix_of_two_sweeps_comes_from_the_database_alone(folder, tmp_path):
    shutil.copy(folder / "mlflow.db", tmp_path)
    fewshot(tmp_path, "appendix", FILE, "again.yaml", *FLAGS)
    text = (tmp_path / "results/appendix.md").read_text(encoding="utf-8")
    two_columns(tmp_path, r"\appendix\input{results/appendix.tex}")
    runs = {run.data.params["method"]: run.data for run in runs_in(folder)}
    assert len(runs) == 3
    assert "for 3 trials and their tests" in text
    assert re.findall(r"\*\*(\d \D+):", text) == ["2 tested models", "1 earlier stage", "2 tests"]
    ours = runs["cosine_prototypes"]
    (row,) = (x for x in text.splitlines() if x.startswith("- **Ours 5% &lt;b&gt;"))
    assert f"Parameters: {ours.metrics['parameters']:,.0f}" in row
    assert f"cosine_prototypes {ours.tags['source.cosine_prototypes']}" in row
    assert f"Commit: {git(folder, 'rev-parse', 'HEAD')} with uncommitted changes" in text
    facts = [ours.tags[key] for key in ("hardware", "data_fingerprint", "version.torch")]
    unread = {"seed", "dataset", *tiny("protonet").unread(), "logit_scale"}
    options = [f"{key}={value}" for key, value in ours.params.items() if key not in unread]
    assert {"lr=0.001", "width=8"} < set(options) and "adapter_width" not in text
    assert [each for each in [*facts, *options, "Seeds: 0."] if each not in text] == []
    assert str(folder) not in text and "Left out" not in text


@pytest.mark.slow
def test_a_real_search_is_captioned_and_its_trials_are_counted_once(tmp_path, shared_ray):
    (tmp_path / "mine.yaml").write_text(
        "ranges: {lr: [0.001, 0.01]}\nrows:\n"
        "  - {label: Ours, options: {method: meta_baseline}}\n"
        "  - {label: Plain, options: {method: protonet}, trials: 0}\n"
    )
    caption = sweep(tmp_path, "mine.yaml", *tiny_flags(), "--seeds=2").stdout
    assert "Ours, 2 trials (every combination) over lr 0.001 or 0.01." in caption
    assert "Not searched: Plain. The rows were not searched equally" in caption
    fewshot(tmp_path, "appendix", "mine.yaml", "mine.yaml", *tiny_flags())
    text, runs = (tmp_path / "results/appendix.md").read_text("utf-8"), runs_in(tmp_path)
    assert f"for {len(runs)} trials" in text and "Not in the total" not in text
    assert "further search trial" in text and "Winner: lr=" in text


def test_a_search_that_only_scores_again_has_its_time_counted(tmp_path, shared_ray):
    (tmp_path / "mine.yaml").write_text("options: {method: rfs}\nranges: {regression_c: [2, 3]}")
    sweep(tmp_path, "mine.yaml", *tiny_flags())
    fewshot(tmp_path, "appendix", "mine.yaml", *tiny_flags())
    text = (tmp_path / "results/appendix.md").read_text("utf-8")
    assert "2 further search trials" in text and "not recorded" not in text.split("Data")[0]


@pytest.mark.parametrize(
    ("resources", "flags"),
    [
        ({"storage": "trials"}, ""),
        ({"slurm": {"partition": "a b"}, "max_hours": 2}, "--slurm 'partition=a b' --max-hours 2"),
        ({"address": "auto", "max_dollars": 0}, "--address auto --max-dollars 0"),
    ],
)
def test_the_command_that_adds_seeds_keeps_where_it_ran_and_its_limits(resources, flags):
    assert shlex.join(Resources(**resources).as_flags()) == flags


def test_an_authors_own_appendix_is_never_replaced(folder, tmp_path):
    for _ in range(2):
        fewshot(folder, "appendix", "again.yaml", *FLAGS, "--out", tmp_path)
    (tmp_path / "appendix.tex").write_text("My proofs")
    refused = fewshot(folder, "appendix", "again.yaml", *FLAGS, "--out", tmp_path, status=2)
    assert "--out" in refused.stderr
    assert (tmp_path / "appendix.tex").read_text() == "My proofs"


def test_the_classes_add_up_to_each_cell(folder):
    results = folder / "results" / "it's mine"
    classes = pd.read_csv(results / "it's mine.classes.csv")
    for cell in pd.read_csv(results / "it's mine.csv").dropna(subset="accuracy").itertuples():
        own = classes[classes.row == cell.row]
        assert np.average(own.accuracy, weights=own.queries) == pytest.approx(cell.accuracy)
    assert classes["class"].str.startswith("'=kind").all()
    hardest = classes.groupby("class").accuracy.sum().idxmin().removeprefix("'")
    assert f"of which {hardest} is the hardest" in (results / "report.html").read_text("utf-8")


def test_the_command_that_adds_seeds_adds_only_those(folder):
    (command,) = re.findall("To add seeds: (.*)", report(folder, FILE, *FLAGS).stderr)
    by_a_shell = subprocess.check_output(["sh", "-c", rf"printf '%s\n' {command}"], text=True)
    assert (words := by_a_shell.splitlines()) == shlex.split(command)
    assert words[:3] == ["python", "-m", "orchestrator.sweep"]
    assert "9 trials, 6 to train" in sweep(folder, *words[3:], "--dry-run").stdout


def test_a_trial_costs_once_however_many_tables_and_searches_use_it():
    table, records = table_of({"a": [100.0, 200.0], "b": [400.0]}, [], "training")
    records = {x: replace(records[x], evaluation_id=x, trial_id=x.upper()) for x in records}
    tried = {"first": 9.0, "A0": 100.0, "stopped": 1000.0, "loser": 2000.0}
    cells = [replace(x, tuning=Tuning("s", {}, 3, trial_seconds=tried)) for x in table.cells]
    table = replace(table, cells=cells, stages={x: ["first", x.upper()] for x in records})
    found = pd.DataFrame(costs([table, table], records, Stored({}, {}, {})).values())
    totals = found.groupby("kind").seconds.sum().to_dict()
    assert totals == {TESTED: 700, EARLIER: 9, SEARCHED: 3000, TESTS: 3}


@pytest.mark.parametrize("seed", range(20))
def test_the_entries_that_apply_to_a_cell_give_exactly_its_facts(seed):
    rng = np.random.default_rng(seed)
    cells = {
        (row, column): {key: str(rng.integers(2)) for key in "xyz" if rng.random() < 0.9}
        | {"row": row, "column": column, "all": "1"}
        for row in "abc"
        for column in "12"
        if rng.random() < 0.8
    }
    scopes = by_scope(cells)
    for (row, column), facts in cells.items():
        applying = (scopes.get((r, c), {}) for r in (None, row) for c in (None, column))
        assert sorted(x for each in applying for x in each.items()) == sorted(facts.items())
    assert scopes[None, None]["all"] == "1"


def test_an_old_record_has_an_appendix_and_says_what_it_lacks(tmp_path):
    report(tmp_path, "--import", ROOT / "results/measured/incopon-table2/bundle.json")
    fewshot(tmp_path, "appendix", "incopon-table2")
    two_columns(tmp_path, r"\input{results/appendix.tex}")
    text = (tmp_path / "results/appendix.md").read_text(encoding="utf-8")
    assert "Parameters: not recorded" in text and "Commit: not recorded" in text
    assert f"for {len(runs_in(tmp_path))} trials" in text
    assert "# and any --data" in report(tmp_path, "incopon-table2").stderr
    assert "did not record it" in (tmp_path / "results/incopon-table2/report.html").read_text()
    assert not list(tmp_path.rglob("*.classes.csv"))
