"""A benchmark is known by what its copy is: cropped, resized, or split another way."""

import pickle
import shutil

import numpy as np
import pytest
from PIL import Image

from tests.helpers import REAL_DATA, tiny
from tests.trainers.data.test_more_benchmarks import write_arrays
from trainers.data.benchmarks.splits import OWN_SPLIT
from trainers.data.datasets import check_fit, open_dataset
from trainers.data.photos.class_folders import shipped_splits
from trainers.errors import Refusal

NUMBERS = range(1, 9)
CHEN = ["base", "validation", "base", "novel"] * 2
WERTHEIMER = ["validation", "base", "novel", "base"] * 2
FOLDERS = {"base": "train", "validation": "val", "novel": "test"}


def write_birds(data, crop=False, scale=1, stale=False):
    """Red birds on grey, each with its beak 30 and 20 px into its box. `stale` lists are those of
    the whole photos."""
    root, rng = data / "CUB_200_2011", np.random.default_rng(0)
    lists = {name: [] for name in ("classes", "images", "image_class_labels", "bounding_boxes")}
    lists |= {"parts/parts": ["1 beak"], "parts/part_locs": []}
    for number in NUMBERS:
        (root / "images" / (name := f"{number:03}.Bird")).mkdir(parents=True)
        box = whole = np.array([*rng.integers(150, 200, 2), *rng.integers(90, 150, 2)])
        photo, corners = Image.new("RGB", (500, 375), "grey"), (*box[:2], *box[:2] + box[2:])
        photo.paste("red", corners)
        if crop:
            photo, box = photo.crop(corners), box * [0, 0, 1, 1]
        photo.reduce(scale).save(root / "images" / name / "0.png", compress_level=1)
        x, y, width, height = whole if stale else box / scale
        lists["classes"].append(f"{number} {name}")
        lists["images"].append(f"{number} {name}/0.png")
        lists["image_class_labels"].append(f"{number} {number}")
        lists["bounding_boxes"].append(f"{number} {x} {y} {width} {height}")
        lists["parts/part_locs"].append(f"{number} 1 {x + 30 / scale} {y + 20 / scale} 1")
    (root / "parts").mkdir()
    for name, lines in lists.items():
        (root / f"{name}.txt").write_text("\n".join(lines))
    return root


def into_split_folders(root, splits, name="cub"):
    for folder, split in zip(sorted((root / "images").iterdir()), splits, strict=True):
        shutil.copytree(folder, root.parent / name / FOLDERS[split] / folder.name)
    shutil.rmtree(root)


def splits_of(catalog):
    return [each.split for each in catalog.classes]


@pytest.mark.parametrize(
    ("made", "asked", "benchmark", "caveat"),
    [
        ({}, "cub", "cub", ""),
        ({}, "cub_cropped_frn", "cub_cropped_frn", ""),
        ({"crop": True}, "cub", "cub_cropped", ""),
        ({"crop": True, "stale": True}, "cub", "cub_cropped", ""),
        ({"crop": True}, "cub_frn", "cub_cropped_frn", ""),
        ({"scale": 2}, "cub", "cub", "resized to 250 px"),
        ({"crop": True, "scale": 2}, "cub", "cub_cropped", "shrunk to "),
    ],
    ids=str,
)
def test_a_copy_of_cub_is_named_for_what_it_is(tmp_path, made, asked, benchmark, caveat):
    write_birds(tmp_path, **made)
    catalog = open_dataset(asked, tmp_path)
    assert (catalog.benchmark, bool(catalog.caveat)) == (benchmark, bool(caveat))
    assert catalog.caveat.startswith(caveat)
    assert splits_of(catalog) == (WERTHEIMER if asked.endswith("frn") else CHEN)


def test_cropping_gives_the_pixels_and_parts_of_a_cropped_copy(tmp_path):
    write_birds(tmp_path / "whole"), write_birds(tmp_path / "cropped", crop=True)
    ours, theirs = (open_dataset("cub_cropped", tmp_path / x) for x in ("whole", "cropped"))
    for index in range(len(NUMBERS)):
        (image, parts), (expected, _) = ours.read(index), theirs.read(index)
        assert np.array_equal(image, expected)
        assert parts.tolist() == [[30, 20]]
    assert ours.fingerprint != open_dataset("cub", tmp_path / "whole").fingerprint
    assert theirs.fingerprint == open_dataset("cub", tmp_path / "cropped").fingerprint


def test_cropping_needs_the_boxes(tmp_path):
    (write_birds(tmp_path) / "bounding_boxes.txt").unlink()
    with pytest.raises(Refusal, match=r"no bounding_boxes\.txt gives the box"):
        open_dataset("cub_cropped", tmp_path)


@pytest.mark.parametrize("made", [{"crop": True}, {"scale": 4}], ids=str)
def test_marks_that_were_not_moved_with_their_photos_are_refused(tmp_path, made):
    write_birds(tmp_path, **made, stale=True)
    with pytest.raises(Refusal, match="lie outside their photos"):
        check_fit(open_dataset("cub", tmp_path), tiny("comet", dataset="cub"))


@pytest.mark.parametrize(
    ("splits", "crop", "benchmark", "caveat"),
    [
        (WERTHEIMER, True, "cub_cropped_frn", ""),
        (WERTHEIMER, False, "cub_frn", ""),
        (CHEN, False, "cub", ""),
        (sorted(CHEN), False, "cub", OWN_SPLIT),
    ],
)
def test_cubs_split_on_disk_is_used_and_named(tmp_path, splits, crop, benchmark, caveat):
    into_split_folders(write_birds(tmp_path, crop), splits, "CUB_fewshot_cropped")
    catalog = open_dataset("cub", tmp_path)
    assert (splits_of(catalog), catalog.benchmark, catalog.caveat) == (splits, benchmark, caveat)


def write_folders(root, splits, side=84):
    for name, split in splits.items():
        (folder := root / FOLDERS[split] / name).mkdir(parents=True)
        Image.new("RGB", (side, side)).save(folder / "0.png")


@pytest.mark.parametrize("name", ["mini_imagenet", "tiered_imagenet", "cifar_fs"])
def test_any_benchmarks_split_on_disk_is_used_and_named(tmp_path, name):
    published = {split: label for label, split in shipped_splits(name).items()}
    swapped = dict(zip(map(published.get, FOLDERS), reversed(FOLDERS), strict=True))
    write_folders(tmp_path / name, swapped)
    catalog = open_dataset(name, tmp_path)
    assert ({x.name: x.split for x in catalog.classes}, catalog.caveat) == (swapped, OWN_SPLIT)


def test_cifar_in_one_benchmarks_split_serves_the_other(tmp_path):
    write_folders(tmp_path / "CIFAR-FS", shipped_splits("cifar_fs"), 32)
    catalog = open_dataset("fc100", tmp_path)
    assert {x.name: x.split for x in catalog.classes} == shipped_splits("fc100")
    assert catalog.caveat == ""


def test_a_shrunken_mini_imagenet_is_named(tmp_path):
    write_folders(tmp_path / "mini-imagenet", {"n01532829": "base"}, 32)
    assert open_dataset("mini_imagenet", tmp_path).caveat == "shrunk to 32 px"


def test_tiered_imagenets_arrays_have_their_true_colours_and_their_authors_labels(tmp_path):
    root = write_arrays(tmp_path)
    # Red, as OpenCV holds it.
    np.savez(root / "train_images.npz", images=np.tile(np.uint8([0, 0, 255]), (8, 12, 12, 1)))
    labels = {"label_general": [0] * 8, "label_specific": np.arange(8) % 4, "names": ["a"]}
    (root / "train_labels.pkl").write_bytes(pickle.dumps(labels, 2))
    catalog = open_dataset("tiered_imagenet", tmp_path)
    assert catalog.read(0)[0].getpixel((0, 0)) == (255, 0, 0)
    assert len(catalog.split("base")) == 4


def test_tiered_imagenets_numbered_folders_are_read_split_by_split(tmp_path):
    for split in FOLDERS:
        write_folders(tmp_path / "tiered-ImageNet", dict.fromkeys(("0_0", "0_1"), split))
    catalog = open_dataset("tiered_imagenet", tmp_path)
    assert splits_of(catalog) == np.repeat(list(FOLDERS), 2).tolist()
    assert len({each.name for each in catalog.classes}) == 6


@pytest.mark.skipif(not REAL_DATA.is_dir(), reason="needs the samples")
def test_the_sample_of_cub_is_resized_and_whole():
    catalog = open_dataset("cub", REAL_DATA)
    assert (catalog.benchmark, catalog.caveat) == ("cub", "resized to 128 px")
    assert catalog.parts_fault == ""
