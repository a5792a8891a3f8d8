"""What is committed in results/measured follows from its bundles, and matches the defaults."""

import re
import shlex

import pytest

from tests.helpers import ROOT, report
from trainers.training.budgets import load_budget

MEASURED = ROOT / "results" / "measured"
TABLES = sorted(str(each.parent.relative_to(MEASURED)) for each in MEASURED.rglob("bundle.json"))
# Pieces of the float, and macros by the thousand.
NOT_COMMITTED = (".tabular.tex", ".caption.tex", ".numbers.tex")


def tables_in(folder):
    """As text, but for the unrounded figures of a CSV, whose last digits depend on the CPU."""

    def pieces(file):
        split = re.split(r"(?<=,)(-?\d+\.\d+(?:e-\d+)?)(?=[,\n])", file.read_text(encoding="utf-8"))
        return [float(each) if place % 2 else each for place, each in enumerate(split)]

    files = (x for x in folder.iterdir() if x.suffix in (".md", ".csv", ".tex"))
    return {x.name: pieces(x) for x in files if not x.name.endswith(NOT_COMMITTED)}


@pytest.mark.parametrize("folder", TABLES)
def test_a_bundle_rebuilds_its_committed_tables(folder, tmp_path):
    name = (MEASURED / folder).name
    told = report(tmp_path, "--import", MEASURED / folder / "bundle.json").stderr
    report(tmp_path, *shlex.split(told.partition("orchestrator.report")[2]))

    rebuilt, committed = tables_in(tmp_path / "results" / name), tables_in(MEASURED / folder)
    assert f"{name}.csv" in committed
    assert rebuilt.keys() == committed.keys()
    for file, pieces in committed.items():
        assert rebuilt[file] == pytest.approx(pieces), file


@pytest.mark.parametrize(
    ("given", "option", "winner", "default"),
    [
        ({"method": "incopon", "locator": "joint"}, "locator_weight", 10, 1),
        ({"method": "incopon"}, "detector_lr", 0.01, None),
        ({"method": "baselinepp"}, "cosine_scale", 10, 2),
        ({"method": "matchingnet"}, "cosine_scale", 10, 100),
        ({"method": "frn"}, "sharpness", 64, 1),
        ({"method": "metaoptnet"}, "svm_c", 1, 0.1),
        ({"method": "centre_patches", "dataset": "cub"}, "logit_scale", 0.005, None),
    ],
)
def test_a_winner_applies_only_where_it_was_searched(given, option, winner, default):
    def resolved(budget, **changes):
        return getattr(load_budget(budget).resolve(given | changes), option)

    assert resolved("quick") == winner
    assert resolved("quick", **{option: 0.5}) == 0.5
    assert resolved("quick", backbone="resnet10") == resolved("paper") == default
