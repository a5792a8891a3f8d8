"""A bundle holds no path of its sender's, and nothing that runs for its receiver."""

import json
import shlex
import shutil

import pandas as pd

from orchestrator.bundles.paths import _short_names
from tests.helpers import report, sweep
from tests.keeping.stores import FLAGS, models_of, run_with, write_sweep


def test_a_bundle_holds_no_path_and_gives_the_same_figures(folder, tmp_path):
    secret = tmp_path / "secret é project"
    # So long that a run's name ends within it.
    deep = shutil.copytree(folder / "photos", secret / ("secret" * 40) / "photos")
    shutil.copytree(folder / "photos", secret / "photos")
    shutil.copy(models_of(folder, run_with(folder, 0.01))[0], secret / "best.pt")
    content = {
        "rows": {"init": [f"../{secret.name}/best.pt"]},
        "columns": {"dataset": [str(deep), f"../{secret.name}/photos"]},
    }
    (folder / "sent.yaml").write_text(json.dumps(content))
    flags = [each for each in FLAGS if "dataset" not in each]
    sweep(folder, "sent.yaml", *flags)
    report(folder, "sent.yaml", *flags, "--export=bundle.json")
    text = (folder / "bundle.json").read_text()
    assert [word for word in ("secret", tmp_path.name, "..", '"/') if word in text] == []
    assert all(name in text for name in ("./photos", "./2-photos", "best.pt@"))

    (other := tmp_path / "other").mkdir()
    told = report(other, "--import", folder / "bundle.json").stderr
    report(other, *shlex.split(told.partition("orchestrator.report")[2]))
    ours, theirs = (pd.read_csv(x / "results/sent/sent.csv") for x in (folder, other))
    figures = ["accuracy", "ci95", "ci95_classes"]
    assert len(ours) == 2
    pd.testing.assert_frame_equal(ours[figures], theirs[figures])


def test_paths_of_any_system_keep_only_their_last_part():
    paths = {r"C:\Users\me\cub", "~/data/cub", "cub", "./birds", "a/b.pt"}
    assert _short_names(paths) == {
        r"C:\Users\me\cub": "./2-cub",
        "~/data/cub": "./3-cub",
        "a/b.pt": "./b.pt",
    }


def test_raw_latex_is_written_only_for_its_author(folder, tmp_path):
    write_sweep(folder / "mine.yaml", 0.01, r"rows: [{label: 'a_b', latex: '\input{private}'}]")
    sweep(folder, "mine.yaml", *FLAGS)
    report(folder, "mine.yaml", *FLAGS, "--export=bundle.json")
    report(tmp_path, "--import", folder / "bundle.json", "mine.yaml", *FLAGS)
    ours, theirs = ((x / "results/mine/mine.tex").read_text() for x in (folder, tmp_path))
    assert (r"\input{private}" in ours, "private" in theirs, r"a\_b &" in theirs) == (
        True,
        False,
        True,
    )
