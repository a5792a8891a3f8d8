"""A full disk gives a message, and a full cache costs only time."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from orchestrator import plan_sweep
from orchestrator.compute.launch import prepare
from tests.helpers import ROOT, report, runs_in, sweep, train
from tests.keeping.stores import FLAGS, SIZE, write_sweep
from trainers import Refusal

OPTIONS = [f"{key}={value}" for key, value in SIZE.items()]


@pytest.fixture
def small(tmp_path):
    """A real file system of a megabyte."""
    (place := tmp_path / "small").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", place]
    if not shutil.which("mount") or subprocess.run(mount, check=False).returncode:
        pytest.skip("cannot mount a small disk")
    yield place
    subprocess.run(["umount", "--lazy", place], check=True)


def fill(disk):
    with (disk / "ballast").open("wb") as stream:
        os.posix_fallocate(stream.fileno(), 0, shutil.disk_usage(disk).free)


def test_a_full_cache_gives_the_same_model(folder, small):
    shutil.copy(ROOT / "examples/plugin/cosine_prototypes.py", folder)
    command = [*OPTIONS, "method=cosine_prototypes", "--plugin=cosine_prototypes"]
    fill(small)
    env = {"FEWSHOT_CACHE": str(small)}
    cramped, usual = train(folder, *command, "--out=a", env=env), train(folder, *command, "--out=b")
    assert "each process decodes photos itself" in cramped.stderr
    rows = [json.loads(each.stdout) for each in (cramped, usual)]
    records = [(folder / x / rows[0]["trial_id"] / "training.json").read_text() for x in "ab"]
    assert json.loads(records[0])["history"] == json.loads(records[1])["history"]
    assert rows[0]["accuracy"] == rows[1]["accuracy"]

    write_sweep(folder / "mine.yaml", 0.02)
    sweep(folder, "mine.yaml", *FLAGS, env=env)
    assert [run.info.status for run in runs_in(folder)] == ["FINISHED"] * 2


def test_a_full_disk_stops_each_command_with_a_message_and_leaves_the_old_tables(folder, small):
    shutil.move(folder / "results", small)
    (folder / "results").symlink_to(small / "results")
    before = {path: path.read_bytes() for path in small.glob("results/mine/*")}
    fill(small)
    said = [
        train(folder, *OPTIONS, f"--out={small}", status=1),
        report(folder, "mine.yaml", *FLAGS, "--decimals=3", status=1),
        report(folder, "mine.yaml", *FLAGS, f"--export={small}/bundle.json", status=1),
    ]
    assert "no room on the disk" in said[0].stderr
    assert [each.stderr.startswith("Stopped: a disk is full") for each in said[1:]] == [True] * 2
    assert {path: path.read_bytes() for path in small.glob("results/mine/*")} == before
    assert not list(small.rglob("*.partial"))


def test_the_drafts_of_a_killed_report_go_and_a_users_files_stay(folder):
    draft, own = (folder / "results/mine" / x for x in (f".mine.md.{'0' * 32}.partial", ".partial"))
    for path in (draft, own):
        path.touch()
        os.utime(path, (0, 0))
    report(folder, "mine.yaml", *FLAGS)
    assert (draft.exists(), own.exists()) == (False, True)


@pytest.mark.parametrize("change", [Path.unlink, lambda path: path.write_bytes(b"")])
def test_a_photo_that_goes_once_its_data_is_planned_is_named(folder, monkeypatch, change):
    monkeypatch.setenv("FEWSHOT_CACHE", str(folder / "cache"))
    plan = plan_sweep("mine.yaml", overrides=SIZE)
    change(folder / "photos/kind 3/1.png")
    with pytest.raises(Refusal, match=r"kind 3.1\.png"):
        prepare(plan.work.catalogs, [each.config for each in plan.work.evaluations])
