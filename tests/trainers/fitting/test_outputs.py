"""The files that `fit` and `predict` write, and what is in them."""

import csv
import errno
import io
import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.encoders import COLOURS, write_blotches
from tests.helpers import ROOT, fewshot, predict
from trainers import Predictor, Refusal
from trainers.explain.pictures import evidence_for
from trainers.scoring.embedding import Embedder

JPEG_START = b"\xff\xd8\xff\xe0\x00\x10JFIF"


@pytest.fixture
def photos(fit, tmp_path):
    write_blotches(tmp_path / "new", {"red": 1, "blue": 1}, seed=1)
    return write_blotches(tmp_path / "photos", dict.fromkeys(COLOURS, 7))


def outputs():
    return {path.name: path.read_bytes() for path in Path().glob("*model*")}


def fill_the_disk(monkeypatch, is_full):
    """A write there gets the kernel's own answer for a full disk."""
    if not Path("/dev/full").exists():
        pytest.skip("needs /dev/full")
    opened = Path.open

    def open_(path, mode="r", *more, **options):
        is_refused = "w" in mode and is_full(str(path))
        return opened(Path("/dev/full") if is_refused else path, mode, *more, **options)

    monkeypatch.setattr(Path, "open", open_)


def test_a_model_holds_no_photo_or_name_and_answers_alone(fit, photos, capsys):
    fit(photos)
    files, said = outputs(), Predictor("model.pt").predict("new")
    assert (files["model.photos"].count(JPEG_START), b"0-6.png" in files["model.photos"]) == (
        21,
        True,
    )
    assert (JPEG_START in files["model.pt"], b"0-6.png" in files["model.pt"]) == (False, False)
    fit("new", "other.pt")
    Path("other.photos").replace("model.photos")
    assert Predictor("model.pt").predict("new", "why") == said
    assert (len(list(Path("why").iterdir())), "grey squares" in capsys.readouterr().err) == (
        2,
        True,
    )
    with pytest.raises(Refusal, match=r"model\.photos, which is absent or not this model's"):
        Predictor("model.pt").predict("new", decide_from="patches")


def test_asking_why_changes_no_answer_whatever_the_folder_is_called(fit, photos, tmp_path):
    fit(photos)
    plain = predict(tmp_path, "model.pt", "new").stdout
    assert predict(tmp_path, "model.pt", "new", "--explain", "patches").stdout == plain
    assert len(list(Path("patches").iterdir())) == 2
    predictor = Predictor("model.pt")
    for options, method in (
        ({"decide_from": "patches"}, "sealed_patches"),
        ({"explain": "patches"}, "whole_photo"),
    ):
        predictor.predict("new/red", **options)
        assert predictor.learner.config.method == method


def test_the_examples_shares_add_up_to_the_answers_lead(fit, tmp_path):
    fit(write_blotches(tmp_path / "few", {"red": 2, "blue": 1}))
    predictor = Predictor("model.pt")
    predictor.predict("few/blue/0-0.png")
    evidence = evidence_for(predictor.classifier, 3)
    blue, red = predictor.classifier.logits(np.array([3]))[0].tolist()
    shown = sum(each.share for each in (*evidence.supporting, *evidence.opposing))
    assert (evidence.lead, shown) == pytest.approx((blue - red, blue - red), abs=1e-3)
    assert (evidence.supporting[0][:2], evidence.rival) == ((0, "blue"), "red")
    assert evidence.opposing[0].label == "red"


def test_odd_names_are_quoted_and_drawn(fit, photos, tmp_path):
    (photos / "red").rename(photos / os.fsdecode(b"caf\xe9"))
    Path("new/blue/1-0.png").rename("new/blue/a\rb.png")
    fit(photos)
    said = predict(tmp_path, "model.pt", "new/blue").stdout
    (_, row) = csv.reader(io.StringIO(said, newline=""))
    assert row[:2] == ["new/blue/a\rb.png", "blue"]
    (answer,) = Predictor("model.pt").predict("new/red", "why")
    assert (os.fsencode(answer.label), Path("why/1-1-0.png").exists()) == (b"caf\xe9", True)


def test_a_users_own_files_are_never_replaced(fit, photos, tmp_path):
    torch.save({"examples": [1, 2]}, "dataset.pt")
    Path("holiday.photos").write_text("mine")
    Path("notes.html").write_text("I ran explainable-fewshot fit today.")
    for name in ("dataset", "holiday", "notes"):
        with pytest.raises(Refusal, match=rf"{name}\.\w+ exists, and fit did not write it"):
            fit(photos, f"{name}.pt")
    said = predict(tmp_path, "new/red/1-0.png", "new/red/1-0.png", status=2).stderr
    assert "is not a model" in said and "Delete" not in said
    fit(photos)
    for _ in range(2):
        Predictor("model.pt").predict("new/red", ".")
    shutil.copy("new/red/1-0.png", "1-1-0.png")
    with pytest.raises(Refusal, match="exists, and is no explanation"):
        Predictor("model.pt").predict("new/red", ".")


@pytest.mark.parametrize("full", ["model.pt", "model.html", "model.photos"])
def test_a_full_disk_is_named_and_leaves_the_earlier_fit_whole(fit, photos, monkeypatch, full):
    fit("new")
    before = outputs()
    fill_the_disk(monkeypatch, lambda path: full in path)
    with pytest.raises(Refusal, match=f"Cannot write model.pt: {os.strerror(errno.ENOSPC)}"):
        fit(photos)
    assert outputs() == before


def test_an_interrupt_while_the_files_are_swapped_leaves_them_all_new(fit, photos, monkeypatch):
    fit("new")
    before, replace = outputs(), Path.replace
    Path(f".model.pt.{'0' * 32}.partial").touch()

    def interrupted(draft, path):
        if "model" in path.name:
            signal.raise_signal(signal.SIGINT)
        return replace(draft, path)

    monkeypatch.setattr(Path, "replace", interrupted)
    # A test run that was started in the background ignores it.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        fit(photos)
    signal.signal(signal.SIGINT, inherited)
    assert {name: x == before.get(name) for name, x in outputs().items()} == dict.fromkeys(
        before, False
    )


def test_a_full_cache_costs_only_time(fit, photos, tmp_path, monkeypatch):
    fill_the_disk(monkeypatch, lambda path: "derived" in path)
    fewshot(tmp_path, "fit", "photos")
    assert Predictor("model.pt").evaluate("new")[1].accuracy == 100
    assert Predictor("model.pt", "new").labels == ["blue", "red"]
    assert not list(tmp_path.glob("cache/*/features/*"))


def test_photos_that_change_during_a_fit_lose_nothing_else(fit, photos, monkeypatch):
    (filled := photos / "red/late.png").touch()
    early, late, embed = photos / "blue/0-0.png", photos / "red/0-6.png", Embedder.__call__

    def meanwhile(embedder, views):
        for path in (early, late):
            path.unlink(missing_ok=True)
        shutil.copy("new/red/1-0.png", filled)
        return embed(embedder, views)

    monkeypatch.setattr(Embedder, "__call__", meanwhile)
    found = fit(photos)
    assert (found.skipped, found.classes) == ([late, filled], {"blue": 7, "green": 7, "red": 6})


def test_a_model_that_a_release_fitted_is_replaced_by_a_new_fit(fit):
    shutil.unpack_archive(ROOT / "tests/released/fitted-d414d81.tar.xz", ".", filter="data")
    assert fit("new").classes == dict.fromkeys(COLOURS, 2)
