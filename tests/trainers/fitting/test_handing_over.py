"""Tables of answers, sorted folders and the ONNX file."""

import codecs
import re
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from PIL import ExifTags, Image

from tests.encoders import COLOURS, write_blotches
from tests.helpers import ROOT, fewshot, predict, python
from trainers import Predictor, Refusal, export_model
from trainers.outputs.onnx_file import _resized
from trainers.outputs.sorted_folders import _folder_names

HERE = Path()


@pytest.fixture
def model(fit):
    write_blotches(Path("new"), dict.fromkeys(COLOURS, 7), seed=1)
    photos = write_blotches(Path("photos"), {"=é red": 8, "green": 8, "blue": 8})
    return fit(photos, overrides={"image_size": 64}).model


def test_the_table_has_every_probability_and_replaces_no_file(model):
    assert predict(HERE, model, "new", "--out=answers.csv").stdout == ""
    assert Path("answers.csv").read_bytes().startswith(codecs.BOM_UTF8)
    table, answers = pd.read_csv("answers.csv"), Predictor(model).predict("new")
    chances = table[["p(=é red)", "p(blue)", "p(green)"]].to_numpy()
    ranked = np.array(["'=é red", "blue", "green"])[chances.argsort(axis=1)]
    assert list(table.label) == list(ranked[:, -1])
    seconds = [row[f"p({row.runner_up.lstrip(chr(39))})"] for _, row in table.iterrows()]
    assert seconds == list(np.sort(chances)[:, -2])
    assert chances.max(axis=1) == pytest.approx([x.probability for x in answers], abs=1e-4)
    assert chances.sum(axis=1) == pytest.approx(1, abs=1e-3)
    assert "exists" in predict(HERE, model, "new", "--out=answers.csv", status=2).stderr


def test_ctrl_c_keeps_the_rows_so_far(model, monkeypatch):
    true_answers, calls = Predictor._answers, []

    def interrupted(*arguments):
        if calls:
            assert len(pd.read_csv("answers.csv")) == 16
            raise KeyboardInterrupt
        calls.append(arguments)
        return true_answers(*arguments)

    monkeypatch.setattr(Predictor, "_answers", interrupted)
    predict(HERE, model, "new", "--out=answers.csv", status=130)
    assert len(pd.read_csv("answers.csv")) == 16


def test_sorting_replaces_nothing_and_keeps_corrections(model):
    Path("sorted/green").mkdir(parents=True)
    Path("sorted/green/1-0.png").write_text("mine")
    predict(HERE, model, "new", "--sort=sorted", "--sure-from=0")
    assert Path("sorted/green/1-0.png").read_text() == "mine"
    assert Path("sorted/green/1-0 (2).png").read_bytes() == Path("new/green/1-0.png").read_bytes()
    Path("sorted/blue/1-1.png").rename("sorted/green/1-1 (7).png")
    before = sorted(Path("sorted").rglob("*"))
    assert "21 were there already" in predict(HERE, model, "new", "--sort=sorted").stderr
    assert sorted(Path("sorted").rglob("*")) == before
    assert "one in the other" in predict(HERE, model, "new", "--sort=new/out", status=2).stderr


def test_the_unsure_stay_unsorted_but_a_labelled_photo_goes_where_it_was_put(model):
    shutil.copy("photos/blue/0-0.png", "new/labelled.png")
    predict(HERE, model, "new", "--sort=sorted", "--link", "--sure-from=1")
    assert len(list(Path("sorted/unsorted").iterdir())) == 21
    assert Path("sorted/blue/labelled.png").readlink() == Path("new/labelled.png").resolve()
    shutil.copy("new/blue/1-0.png", f"new/{'é' * 125}.png")
    predict(HERE, model, "new", "--sort=sorted", "--sure-from=0")
    counts = {each.name: len(list(each.iterdir())) for each in Path("sorted").iterdir()}
    assert counts == {"unsorted": 0, "=é red": 7, "green": 7, "blue": 9}


def test_every_class_gets_a_folder_of_its_own_within_the_target():
    names = _folder_names(["..", "a/b", "a_b", "C", "c", "Unsorted", "nul", ".git"])
    expected = ["__", "a_b", "a_b (2)", "C", "c (2)", "Unsorted (2)", "_nul", "_git"]
    assert list(names.values()) == expected


def test_evaluating_counts_the_known_photos_and_the_strangers_that_are_rejected(model):
    Path("strangers").mkdir()
    for seed in range(4):
        noise = np.random.default_rng(seed).integers(2, size=(64, 64), dtype=np.uint8)
        Image.fromarray(255 * noise).save(f"strangers/{seed}.png")
    Path("new/red").rename("new/=é red")
    said = predict(HERE, model, "--evaluate=new", "--strangers=strangers").stdout
    rejected = sum(x.label == "unknown" for x in Predictor(model).predict("new", unknown=0.05))
    assert f"calls {rejected} of 21 photos of known classes unknown" in said
    assert "calls 4 of 4 strangers unknown (100%)" in said


def test_images_and_bytes_get_the_answers_of_their_files(model):
    file, predictor, tags = Path("new/red/1-0.png"), Predictor(model), Image.Exif()
    tags[ExifTags.Base.Orientation] = 6
    Image.open(file).transpose(Image.Transpose.ROTATE_90).save("turned.png", exif=tags)
    given = [file, file.read_bytes(), b"no image", Image.open(file), Image.open("turned.png")]
    found = predictor.predict(given)
    assert [str(each.image) for each in found] == [str(file), "image 1", "image 3", "image 4"]
    assert [x.probability for x in found] == pytest.approx([found[0].probability] * 4)
    assert list(predictor.skipped) == [Path("image 2")]
    assert predictor.predict(file.read_bytes())[0].label == "=é red"


@pytest.mark.parametrize("resampling", ["bilinear", "bicubic"])
@pytest.mark.parametrize("width", [1, 9, 64, 65, 701])
def test_the_exported_resizing_is_pillows(resampling, width):
    pixels = np.random.default_rng(width).integers(256, size=(5, width), dtype=np.uint8)
    theirs = Image.fromarray(pixels).resize((64, 5), Image.Resampling[resampling.upper()])
    ours = _resized(torch.from_numpy(pixels).float(), 64, resampling).numpy()
    assert np.abs(ours - np.asarray(theirs)).max() <= 1


def test_the_manuals_lines_run_the_exported_model_as_predict_does(model):
    fewshot(HERE, "export", model)
    stored = Path("model.onnx").read_bytes()
    assert not re.search(rb"\.py\b|0-0\.png", stored)
    files = sorted(Path("new").glob("*/*"))
    expected = list(Predictor(model).answers(files, unknown=0.05))
    session = onnxruntime.InferenceSession(stored)
    _, chances, familiarity = session.run(None, {"images": np.stack(list(map(Image.open, files)))})
    assert np.allclose(chances, [list(x.probabilities.values()) for x in expected], atol=2e-3)
    threshold = float(session.get_modelmeta().custom_metadata_map["threshold"])
    assert list(familiarity < threshold) == [x.label == "unknown" for x in expected]

    Image.open("photos/green/0-0.png").resize((33, 501)).save("new.jpg", quality=98)
    page = (ROOT / "docs" / "labelling.md").read_text(encoding="utf-8")
    hidden = "import sys; sys.modules.update(torch=None, trainers=None)\n"
    said = python(HERE, "-c", hidden + re.search(r"```python\n(.*?)```", page, re.S)[1]).stdout
    ((_, label, _),) = Predictor(model).predict("new.jpg", unknown=0.05)
    assert said.rsplit(maxsplit=1)[0] == label


def test_export_replaces_no_strangers_file_and_takes_only_whole_photos(model, fit):
    Path("model.onnx").write_text("mine")
    with pytest.raises(Refusal, match="export did not write it"):
        export_model(model)
    patches = fit("photos", "patches.pt", explain="patches", overrides={"image_size": 64}).model
    with pytest.raises(Refusal, match="not a model of whole photos"):
        export_model(patches)
