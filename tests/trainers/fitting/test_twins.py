"""Photos of one object are found, and photos that merely look alike are not."""

from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageEnhance, ImageOps

from benchmarks.fitting.retakes import frame
from benchmarks.fitting.verdicts import true_objects
from tests.encoders import COLOURS, speckles
from tests.helpers import REAL_DATA, tiny
from trainers import Refusal
from trainers.data.catalog import SPLITS
from trainers.data.datasets import check_fit, open_dataset
from trainers.data.episodes import episodes_of
from trainers.data.labelled import split_by_image
from trainers.data.photos.images import taken_at
from trainers.data.twins.alignment import sketch
from trainers.data.twins.search import Sightings, find_twins

CHANGES = {
    "frame": frame,
    "mirrored": lambda photo, rng: ImageOps.mirror(photo),
    "turned": lambda photo, rng: photo.rotate(90 * rng.integers(1, 4), expand=True),
    "resized": lambda photo, rng: photo.resize((90, 90)),
    "recoloured": lambda photo, rng: ImageEnhance.Brightness(photo.convert("L")).enhance(0.6),
}


def twins(photos, labels=None, names=None, times=None):
    numbers = list(map(str, range(len(photos))))
    seen = Sightings(
        list(map(Path, names or numbers)),
        labels or ["a"] * len(photos),
        numbers,
        np.stack(list(map(sketch, photos))),
        np.array(times or [np.nan] * len(photos), float),
    )
    return find_twins(seen).tolist()


def objects(count, rng):
    return [speckles(COLOURS["green"], rng) for _ in range(count)]


@pytest.mark.parametrize("change", CHANGES)
def test_each_changed_copy_joins_its_own_photo(change):
    photos = objects(8, rng := np.random.default_rng(0))
    assert twins(photos + [CHANGES[change](x, rng) for x in photos]) == [*range(8)] * 2


def test_many_copies_do_not_hide_a_further_twin():
    first, second = objects(2, rng := np.random.default_rng(0))
    assert twins([first] * 8 + [frame(first, rng)] * 8 + [second]) == [0] * 16 + [16]


def visits(count, rng):
    """A fixed camera's scene, with something small in a new place each time."""
    scene, photos = objects(1, rng)[0], []
    for animal in objects(count, rng):
        photos.append(scene.copy())
        photos[-1].paste(animal.crop((0, 0, 36, 36)), tuple(rng.integers(10, 80, 2).tolist()))
    return photos


def test_a_fixed_cameras_scene_joins_nothing_and_its_bursts_are_told_by_the_clock():
    photos, labels = visits(12, np.random.default_rng(0)), list("aaaaaabbbbbb")
    assert len(set(twins(photos, labels))) >= 10
    times = [3600 * (n // 3) + n % 3 for n in range(12)]
    assert twins(photos, labels, times=times) == [3 * (n // 3) for n in range(12)]


def test_the_clock_alone_joins_nothing_and_an_exporters_names_do():
    photos = objects(4, np.random.default_rng(0))
    assert twins(photos, times=[0, 1, 2, 3]) == [0, 1, 2, 3]
    names = ["a_jpg.rf.01.jpg", "a_jpg.rf.f2.jpg", "bird (1).jpg", "bird (2).jpg"]
    assert twins(photos, names=names) == [0, 0, 2, 3]


def test_a_copy_in_another_class_is_a_twin():
    photos = objects(8, np.random.default_rng(0))
    assert twins([*photos, photos[0].resize((120, 90))], list("aaaabbbbb")) == [*range(8), 0]


@pytest.mark.parametrize(
    ("written", "seconds"), [("1970:01:02 00:00:03", 86403), ("0000:00:00 00:00:00", np.nan)]
)
def test_the_time_is_read_from_exif(tmp_path, written, seconds):
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: written}
    Image.new("RGB", (8, 8)).save(tmp_path / "a.jpg", exif=exif)
    np.testing.assert_equal(taken_at(tmp_path / "a.jpg"), seconds)


@pytest.mark.skipif(not REAL_DATA.exists(), reason="no real samples beside the checkout")
def test_real_tiles_are_grouped_by_the_tile_and_not_by_their_look():
    files = sorted((REAL_DATA / "own/tiles/MT_Break").rglob("*.jpg"))
    found, truth = twins(list(map(Image.open, files))), true_objects([x.stem for x in files])
    assert len(set(truth)) == 15
    assert 13 <= len(set(found)) <= 17


def write_bursts(root, folders, count, frames):
    rng = np.random.default_rng(0)
    for folder in folders:
        (root / folder).mkdir(parents=True)
        for number, photo in enumerate(objects(count, rng)):
            for take in range(frames):
                frame(photo, rng).save(root / folder / f"{number}-{take}.png")
    return root


def test_a_sweep_never_asks_about_a_twin_of_its_examples(tmp_path):
    catalog = open_dataset(str(write_bursts(tmp_path, "ab", count=4, frames=3)), tmp_path)
    shown = np.arange(catalog.size) // 3
    sizes = {"shots": 3, "test_queries": 4, "test_episodes": 50, "test_classes": "all"}
    episodes = episodes_of(catalog, "novel", tiny("whole_photo", **sizes))
    for row in episodes.reshape(-1, 7):
        assert ({*shown[row[:3]]} & {*shown[row[3:]]}, len({*row // 12})) == (set(), 1)
    splits = [sorted({*shown[split_by_image(catalog, x).images]}) for x in SPLITS]
    assert sorted(each for split in splits for each in split) == [*range(8)]


def test_a_sweep_leaves_training_photos_out_of_its_test_folder(tmp_path):
    root = write_bursts(tmp_path, ["train/a", "train/b", "test/a"], count=3, frames=1)
    clean = open_dataset(str(root), root)
    Image.open(root / "train/a/0-0.png").resize((120, 90)).save(root / "test/a/again.jpg")
    catalog = open_dataset(str(root), root)
    tested = [catalog.files[x].name for x in split_by_image(catalog, "novel").images]
    assert (clean.twins, tested) == (None, ["0-0.png", "1-0.png", "2-0.png"])
    assert "leaves out 1 validation or test photo" in str(catalog.review())
    for path in root.glob("test/a/*.png"):
        path.unlink()
    with pytest.raises(Refusal, match="every test image is a twin"):
        check_fit(open_dataset(str(root), root), tiny(task="classification", epochs=1))
