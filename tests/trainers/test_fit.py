"""From a folder of photos to answers, with no training."""

import csv
import io
import shutil
from collections import Counter

import numpy as np
import pytest
import torch
from huggingface_hub import try_to_load_from_cache
from huggingface_hub.constants import default_cache_path
from PIL import Image

from tests.encoders import COLOURS, RESNET, VIT, blotches, publish, write_blotches
from tests.helpers import REAL_DATA, fewshot, predict, python, write_own
from trainers import Predictor, Refusal, fit_photos
from trainers.config.encoder import DEFAULT_ENCODER
from trainers.explain.concept_evidence import Sighting
from trainers.explain.pictures import evidence_for
from trainers.fitting.calibration import Calibration
from trainers.fitting.cross_validation import HeldOut

HOSTILE = "\t=2+2 <b>red"


@pytest.fixture(autouse=True)
def in_a_new_folder(weights, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FEWSHOT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("FEWSHOT_ENCODER", VIT)


@pytest.fixture
def photos(tmp_path):
    write_blotches(tmp_path / "new", dict.fromkeys(COLOURS, 2), seed=1)
    return write_blotches(tmp_path / "photos", {"red": 12, "green": 8, "blue": 5})


def fit(root, **options):
    return fit_photos(root, **{"encoder": VIT, "device": "cpu"} | options)


def rows_of(said):
    return list(csv.DictReader(io.StringIO(said.stdout)))


def test_two_commands_answer_without_the_photos_the_hub_or_ray(photos, tmp_path, hub):
    (photos / "red").rename(photos / HOSTILE)
    code = "import sys, runpy, atexit; atexit.register(lambda: print(*sys.modules));"
    code += "runpy.run_module('trainers.fit', run_name='__main__')"
    said = python(tmp_path, "-c", code, "photos/", "--out", "model.pt").stdout
    assert said.splitlines()[:2] == [
        "It gets about 100 of 100 right when each class counts alike (95% interval 77 to 100), "
        "where guessing gets 33.",
        f"The 3 classes come from the folders' names: {HOSTILE}, blue and green.",
    ]
    assert not {"ray", "mlflow", "matplotlib"} & set(said.split())
    for folder in (photos, hub, tmp_path / "cache"):
        shutil.rmtree(folder)
    labels = [row["label"] for row in rows_of(predict(tmp_path, "model.pt", "new/"))]
    assert labels == ["blue"] * 2 + ["green"] * 2 + [f"'{HOSTILE}"] * 2


def test_one_photo_a_class_gives_answers_and_says_what_it_cannot_know(tmp_path, photos):
    write_blotches(tmp_path / "few", {"red": 1, "blue": 1})
    said = fewshot(tmp_path, "fit", "few").stdout
    assert "too few photos to calibrate" in said and "Accuracy cannot be measured" in said
    answered = predict(tmp_path, "model.pt", "new/blue")
    assert [(row["label"], row["probability"]) for row in rows_of(answered)] == [("blue", "")] * 2
    assert "too few photos to calibrate" in answered.stderr
    assert "and that takes 19" in predict(tmp_path, "model.pt", "new", "--unknown", status=2).stderr
    write_blotches(tmp_path / "few", {"red": 3}, seed=2)
    assert "The accuracy leaves out blue" in fit("few").warnings[-1]


def test_only_new_photos_are_encoded_and_a_damaged_feature_again(photos, tmp_path, capsys):
    first = fit(photos)
    before = Predictor("model.pt").predict("new")
    for path in list(tmp_path.glob("cache/*/features/*"))[:31]:
        path.write_bytes(bytes(path.stat().st_size))
    assert fit(photos) == first
    assert Predictor("model.pt").predict("new") == before
    capsys.readouterr()
    write_blotches(photos, {"dark red": 2, "red": 1}, seed=3)
    fit(photos.rename("moved"))
    assert "Encoded 3 photos; 25 came from the cache." in capsys.readouterr().err


def test_a_weights_file_needs_no_hub_and_other_weights_share_no_features(photos, hub, capsys):
    fit(photos, encoder="test_resnet")
    publish(hub, RESNET, seed=1)
    shutil.copy(hub / f"models--timm--{RESNET}/snapshots/0/model.safetensors", ".")
    shutil.rmtree(hub)
    assert fit(photos, encoder=RESNET, weights="model.safetensors").confusion.accuracy > 90
    assert capsys.readouterr().err.count("Encoded 25 photos") == 2
    with pytest.raises(Refusal, match=r"Cannot load .* from model.safetensors"):
        fit(photos, weights="model.safetensors")


def test_the_page_shows_a_wrong_label_and_a_resized_copy(photos, browser):
    (photos / "red").rename(photos / HOSTILE)
    wrong = shutil.move(photos / "green/0-7.png", photos / HOSTILE / "stray.png")
    Image.open(photos / "blue/0-1.png").resize((80, 60)).save(photos / "blue/small.jpg")
    found = fit(photos)
    assert [each[:3] for each in found.suspects] == [(wrong, HOSTILE, "green")]
    assert found.near_duplicates == [[photos / "blue/0-1.png", photos / "blue/small.jpg"]]
    assert (found.confusion.counts[HOSTILE, "green"], list(found.curve)) == (
        1,
        [1, 2, 3, 5, 12],
    )
    page = browser.new_page(viewport={"width": 320, "height": 800})
    page.goto(found.page.absolute().as_uri())
    assert page.locator(".matrix tbody tr").first.locator("td").all_inner_texts() == ["12", "", "1"]
    assert "<b>red/stray.png" in page.locator(".suspects figcaption").inner_text()
    widths = page.locator("img").evaluate_all("all => all.map(x => x.naturalWidth)")
    assert (widths, page.evaluate("document.documentElement.scrollWidth")) == ([160] * 3, 320)
    overflows = "all => all.filter(x => x.scrollWidth > x.clientWidth).length"
    assert page.locator(".scroll").evaluate_all(overflows) == 0
    assert min(page.locator("tbody th").evaluate_all("all => all.map(x => x.clientWidth)")) > 80
    assert page.locator("p").first.inner_text() == found.summary()[0]


def test_copies_of_a_photo_do_not_flatter_the_accuracy(tmp_path):
    rng = np.random.default_rng(0)
    for number in range(24):
        (folder := tmp_path / "noise" / "abc"[number % 3]).mkdir(parents=True, exist_ok=True)
        photo = blotches(rng.integers(60, 200, 3), rng)
        for copy in range(3):
            photo.save(folder / f"{number}-{copy}.jpg", quality=95 - 5 * copy)
    found = fit("noise")
    assert (len(found.near_duplicates), found.confusion.accuracy < 60) == (24, True)


def test_a_test_folder_is_scored_and_never_an_example(tmp_path):
    counts = {"train/red": 4, "train/blue": 4, "valid/red": 1, "test/Red": 2, "test/green": 2}
    found = fit(write_blotches(tmp_path / "split", counts))
    assert found.classes == {"blue": 4, "green": 2, "red": 5}
    assert found.test.counts == Counter({("red", "red"): 2})
    assert "On 2 photos of test/, which shows only red, it gets" in str(found.summary())
    shutil.copy("split/train/red/0-0.png", "split/test/Red/copy.png")
    Image.open("split/train/red/0-1.png").resize((144, 108)).save("split/test/Red/small.jpg")
    again = fit("split")
    assert (again.test, [x.name for x in again.left_out]) == (found.test, ["copy.png", "small.jpg"])
    assert "The test leaves out 2 photos" in str(again.summary())


def test_a_cache_that_cannot_be_written_stops_nothing(photos, monkeypatch):
    monkeypatch.setenv("FEWSHOT_CACHE", str(photos / "red/0-0.png/cache"))
    fit(photos)
    assert Predictor("model.pt").evaluate("new")[1].accuracy == 100


def test_parts_are_learnt_from_the_marked_photos_that_can_be_read(tmp_path):
    path = write_own(tmp_path / "mine", "ab", images=2, marked_every=2) / "a/0.png"
    path.write_bytes(path.read_bytes()[:2000])
    assert fit(path.parents[1], explain="parts").skipped == [path]


def test_a_stranger_is_unknown(photos, tmp_path):
    fit(photos)
    blotches((230, 220, 40), np.random.default_rng(0)).save("yellow.png")
    said = predict(tmp_path, "model.pt", "yellow.png", "photos/red/0-0.png", "--unknown")
    stranger, known = rows_of(said)
    assert (stranger["label"], stranger["probability"], known["label"]) == ("unknown", "", "red")
    assert "About 5% of the photos of known classes" in said.stderr


@pytest.mark.parametrize(("count", "rate"), [(19, 0.05), (50, 0.1), (200, 0.05)])
def test_known_photos_are_rejected_at_no_more_than_the_stated_rate(count, rate):
    familiarity = np.random.default_rng(count).random((2000, count))
    # The familiarity is uniform, so a threshold is its own rate of rejection.
    rates = [Calibration(1, sorted(each)).threshold(rate) for each in familiarity]
    assert rate - 1 / count < np.mean(rates) < rate + 0.003


@pytest.mark.parametrize("truth", [0.3, 1, 3])
def test_calibration_finds_how_sharp_the_logits_should_be(truth):
    generator = torch.Generator().manual_seed(0)
    logits = 2 * torch.randn(3000, 5, generator=generator)
    labels = logits.softmax(dim=-1).multinomial(1, generator=generator)[:, 0]
    held_out = HeldOut(np.arange(3000), labels, logits / truth, torch.zeros(3000), np.arange(3000))
    assert Calibration.of(held_out).sharpness == pytest.approx(truth, rel=0.11)


@pytest.mark.parametrize("way", ["patches", "parts"])
def test_either_command_can_ask_for_an_explanation(way, tmp_path):
    root = write_own(tmp_path / "mine", "abc", images=4, marked_every=4)
    new = shutil.copy(root / "b/1.png", "new.png")
    fewshot(tmp_path, "fit", "mine", "--explain", way, "--out", "decides.pt")
    fewshot(tmp_path, "fit", "mine")
    for *model, folder in (("decides.pt", "why"), ("model.pt", "--decide-from", way, "other")):
        predict(tmp_path, *model, new, "--explain", folder)
        assert [path.name for path in (tmp_path / folder).iterdir()] == ["1-new.png"]

    predictor = Predictor("decides.pt")
    (answer,), image = predictor.predict(new), len(predictor.photos.files) - 1
    evidence = evidence_for(predictor.classifier, image)
    first, second = predictor.classifier.logits(np.array([image]))[0].topk(2).values.tolist()
    if way == "parts":
        assert sum(x.share for x in evidence.concepts) == pytest.approx(first - second, abs=1e-4)
        likest = [each.sightings[:2] for each in evidence.concepts]
    else:
        likest = [
            (Sighting(image, at), x[0][1])
            for at, x in zip(evidence.centres, evidence.likest, strict=True)
        ]
    # The photo is among the examples, so nothing is more like it than itself.
    assert answer.label == "b"
    assert all(theirs.image == 5 and (theirs.place == own.place).all() for own, theirs in likest)


def test_unreadable_photos_are_named_and_lose_nothing_else(photos, tmp_path):
    for folder in ("photos/red", "new/red"):
        (tmp_path / folder / "cut.png").write_bytes((photos / "red/0-0.png").read_bytes()[:900])
        (tmp_path / folder / "empty.jpg").touch()
    assert [path.name for path in fit(photos).skipped] == ["cut.png", "empty.jpg"]
    said = predict(tmp_path, "model.pt", "new", status=1)
    assert (len(rows_of(said)), said.stderr.count("Skipped: Cannot read")) == (6, 2)
    assert "empty.jpg" in predict(tmp_path, "model.pt", "new/red/empty.jpg", status=2).stderr


def test_a_cameras_twelve_bits_are_kept_in_the_model_and_blank_photos_are_named(tmp_path, capsys):
    rng = np.random.default_rng(0)
    for name, level in (("dark", 300), ("light", 3000)):
        (tmp_path / "deep" / name).mkdir(parents=True)
        for number in range(3):
            values = rng.integers(level, level + 700, (32, 32), np.uint16)
            Image.fromarray(values).save(f"deep/{name}/{number}.png")
    fit("deep")
    assert "use 12 bits, so 4,095 is read as white" in capsys.readouterr().err
    predictor = Predictor("model.pt")
    # Alone it would fit in 10 bits, and look light.
    assert [each.label for each in predictor.predict("deep/dark/0.png")] == ["dark"]
    Image.fromarray(rng.integers(0, 200, (32, 32), np.uint16)).save("dim.png")
    predictor.predict("dim.png")
    assert "1 of 1 photo look blank, such as dim.png" in capsys.readouterr().err
    Image.fromarray(rng.integers(2**16, size=(32, 32), dtype=np.uint16)).save("full.png")
    with pytest.raises(Refusal, match="brighter than the 12 bits"):
        predictor.predict("full.png")


def test_other_examples_replace_a_models_own_and_an_empty_class_shows_no_images(photos, tmp_path):
    fit(photos)
    write_blotches(tmp_path / "other", {"my red": 2, "my blue": 2}, seed=4)
    assert [x.label for x in Predictor("model.pt", "other").predict("new/red")] == ["my red"] * 2
    for path in (tmp_path / "new/blue").iterdir():
        path.unlink()
    assert Predictor("model.pt").evaluate("new")[1].recalls == {"green": 100, "red": 100}


def test_bad_input_is_refused_before_any_photo_is_encoded(photos, tmp_path):
    torch.save(torch.nn.Linear(1, 1), "trained.pt")
    (tmp_path / "notes.html").write_text("mine")
    attempts = {
        "no folder at absent": lambda: fit("absent"),
        "has no class folders": lambda: fit(photos / "red"),
        "images of 1 class.*anomaly detection": lambda: fit(
            write_blotches(tmp_path / "one", {"red": 2})
        ),
        "trained.pt exists, and fit did not": lambda: fit(photos, out="trained.pt"),
        "notes.html exists, and fit did not": lambda: fit(photos, out="notes.pt"),
        "names a .pt file": lambda: fit(photos, out="new"),
        "Did you mean 'patches'": lambda: fit(photos, explain="patch"),
        "mark them on one to five photos": lambda: fit(photos, explain="parts"),
        "needs a vision transformer": lambda: fit(photos, explain="patches", encoder=RESNET),
        "timm has no pretrained 'dino'": lambda: fit(photos, encoder="dino"),
        "Unknown option 'ways'": lambda: fit(photos, overrides={"ways": 2}),
        "no weights file": lambda: fit(photos, weights="absent.bin"),
        "absent.json": lambda: fit(photos, parts="absent.json"),
    }
    for message, attempt in attempts.items():
        with pytest.raises(Refusal, match=message):
            attempt()
    assert not [*tmp_path.glob("cache/*/features"), *tmp_path.glob("model.*")]


REAL_WEIGHTS = try_to_load_from_cache(
    f"timm/{DEFAULT_ENCODER}", "model.safetensors", default_cache_path
)


@pytest.mark.skipif(
    not (REAL_WEIGHTS and REAL_DATA.exists()), reason="needs real weights and photos"
)
@pytest.mark.parametrize(
    "way",
    [
        pytest.param("none", marks=pytest.mark.slow),
        "patches",
        pytest.param("parts", marks=pytest.mark.slow),
    ],
)
def test_the_default_encoder_tells_real_birds_apart(way, tmp_path):
    birds = REAL_DATA / "own" / "birds"
    for species in sorted(x for x in birds.iterdir() if x.is_dir())[::6]:
        (tmp_path / "birds" / species.name).mkdir(parents=True)
        for path in sorted(species.iterdir())[:5]:
            shutil.copy(path, tmp_path / "birds" / species.name)
    shutil.copy(birds / "parts.csv", "birds")
    found = fit("birds", encoder=DEFAULT_ENCODER, weights=REAL_WEIGHTS, explain=way)
    assert (found.confusion.accuracy >= 88, found.near_duplicates) == (True, [])
