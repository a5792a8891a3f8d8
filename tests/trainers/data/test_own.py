"""A user's own folder: its images, its splits, and `check`."""

import shutil
import unicodedata

import numpy as np
import pytest
from PIL import Image, ImageOps

from tests.helpers import CPU, fewshot, tiny, write_own
from tests.trials import evaluate, sampled
from trainers.common.cache import cache_root
from trainers.data.catalog import SPLITS
from trainers.data.datasets import check_fit, open_dataset
from trainers.data.decoded import decoded
from trainers.data.loader import Loader
from trainers.data.photos import images
from trainers.data.photos.images import read_image, shown_size
from trainers.errors import Refusal


def opened(root):
    return open_dataset(str(root), root)


def splits(root):
    catalog = opened(root)
    return [[each.name for each in catalog.split(split)] for split in SPLITS]


@pytest.mark.parametrize(
    ("count", "sizes"), [(6, [2, 2, 2]), (15, [5, 5, 5]), (17, [7, 5, 5]), (40, [20, 10, 10])]
)
def test_a_seeded_split_is_printed_and_is_the_same_anywhere(tmp_path, count, sizes):
    names = [f"c{n}" for n in range(count)]
    here, there = (write_own(tmp_path / x, names, images=1, marked_every=0) for x in "ab")
    assert list(map(len, splits(here))) == sizes
    assert splits(here) == splits(there)
    assert opened(here).fingerprint == opened(there).fingerprint
    assert (
        f"novel classes, drawn by a fixed seed: {', '.join(splits(here)[2])}."
        in opened(here).review()[1]
    )


def test_split_folders_are_obeyed_and_a_missing_one_is_drawn_from_training(tmp_path):
    write_own(tmp_path, ["Train/a", "Train/b", "Train/c", "Train/d", "test/e", "test/train"], 2)
    base, validation, novel = splits(tmp_path)
    assert (len(base), sorted(base + validation), novel) == (2, list("abcd"), ["e", "train"])
    assert len(opened(tmp_path).review()) == 1
    write_own(tmp_path, ["stray"], marked_every=0)
    with pytest.raises(Refusal, match="stray lies beside split folders"):
        opened(tmp_path)


def test_a_class_in_two_splits_is_refused_and_an_image_is_counted(tmp_path):
    write_own(tmp_path, ["train/a", "val/b", "test/c"], marked_every=0)
    assert opened(tmp_path).review() == []
    for name in ("0.png", "1.png"):
        shutil.copy(tmp_path / "train/a" / name, tmp_path / "test/c" / f"copy of {name}")
    assert "has 2 images in two splits" in opened(tmp_path).review()[0]
    shutil.copytree(tmp_path / "train/a", tmp_path / "test/a")
    with pytest.raises(Refusal, match=r"class 'a' is in both .*test/a and .*train/a"):
        check_fit(opened(tmp_path), tiny())


def test_clutter_wrappers_and_spellings_of_an_accent_change_nothing(tmp_path):
    names = ["pájaro rojo", "b", "c"]
    clean = write_own(tmp_path / "clean", names)
    messy = write_own(tmp_path / "messy" / "images", names).parent
    (messy / "images" / "parts.csv").rename(messy / "Parts.CSV")
    (messy / "images" / names[0]).rename(messy / "images" / unicodedata.normalize("NFD", names[0]))
    for junk in ("__MACOSX/b/._0.png", "images/b/._0.png", "images/b/Thumbs.db", ".DS_Store"):
        (messy / junk).parent.mkdir(parents=True, exist_ok=True)
        (messy / junk).write_bytes(b"junk")
    assert opened(messy).fingerprint == opened(clean).fingerprint
    assert not [each for each in opened(messy).review() if "Warning" in each]
    (messy / "images/b/phone.DNG").write_bytes(b"")
    assert "is read without 1 file (.dng)" in opened(messy).review()[-1]


def halves(left, right, mode):
    image = Image.new(mode, (32, 16), right)
    image.paste(Image.new(mode, (16, 16), left))
    return image


RED, WHITE, GREY = (255, 0, 0), (255, 255, 255), (128, 128, 128)


@pytest.mark.parametrize(
    ("name", "image", "shown"),
    [
        ("grey.JPG", halves(128, 255, "L"), GREY),
        ("sixteen bits.png", halves(128 * 257, 0xFFFF, "I;16"), GREY),
        ("sixteen bits.tiff", halves(128 * 257, 0xFFFF, "I;16"), GREY),
        ("clear.png", halves((*RED, 255), (0, 0, 0, 0), "RGBA"), RED),
        ("clear grey.png", halves((128, 255), (0, 0), "LA"), GREY),
        ("clear.webp", halves((*RED, 255), (0, 0, 0, 0), "RGBA"), RED),
        ("palette.gif", halves(RED, WHITE, "RGB").quantize(), RED),
        ("print.jpeg", halves((0, 255, 255, 0), (0, 0, 0, 0), "CMYK"), RED),
    ],
)
def test_an_image_is_read_as_a_viewer_shows_it(tmp_path, name, image, shown):
    image.save(tmp_path / name)
    assert images.is_image(tmp_path / name)
    pixels = np.asarray(read_image(tmp_path / name))
    np.testing.assert_allclose(pixels[8, [4, 28]], [shown, WHITE], atol=6)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tiff"])
def test_parts_are_in_pixels_of_the_upright_photo(tmp_path, suffix):
    (tmp_path / "a").mkdir()
    upright, exif = Image.new("RGB", (60, 120), "white"), Image.Exif()
    upright.paste("black", (0, 90, 30, 120))
    exif[0x0112] = 6
    path = tmp_path / "a" / f"phone{suffix}"
    upright.transpose(Image.Transpose.ROTATE_90).save(path, exif=exif)
    (tmp_path / "parts.csv").write_text(f"image,part,x,y\n{path.name},foot,15,105")
    assert shown_size(path) == read_image(path).size == (60, 120)
    data = decoded(opened(tmp_path), 32)
    x, y = (data.parts[0, 0] * len(data.pixels[0])).astype(int)
    assert data.pixels[0, y, x].max() < 20
    assert not [each for each in opened(tmp_path).review() if "Warning" in each]


@pytest.mark.parametrize("side", [9_000, 20_000])
def test_an_image_past_a_limit_is_refused_from_its_header(tmp_path, side):
    root = write_own(tmp_path, ["a"], marked_every=0)
    # A header alone, which nothing could decode.
    (root / "a" / "huge.png").write_bytes(b"P4 %d %d " % (side, side))
    with pytest.raises(Refusal, match=r"huge.png is over the limit of 80,000,000 pixels"):
        opened(root).review()
    with (root / "a" / "huge.png").open("wb") as sparse:
        sparse.truncate(images.MAX_BYTES + 1)
    with pytest.raises(Refusal, match=r"huge.png is over the limit of 100,000,000 bytes"):
        opened(root).review()


@pytest.mark.parametrize("spoil", [lambda good: good[:2000], lambda good: b"<html>"])
def test_a_bad_image_is_named_and_works_once_replaced(
    tmp_path, tmp_path_factory, monkeypatch, spoil
):
    path = write_own(tmp_path, ["a", "b"]) / "b" / "3.png"
    good = path.read_bytes()
    path.write_bytes(spoil(good))
    # A cache of its own, as other tests write to the shared one meanwhile.
    monkeypatch.setenv("FEWSHOT_CACHE", str(tmp_path_factory.mktemp("cache")))
    with pytest.raises(Refusal, match=r"Cannot read the image .*b/3.png"):
        decoded(opened(tmp_path), 32)
    assert not list(cache_root().glob("*/decoded/*"))
    path.write_bytes(good)
    assert len(decoded(opened(tmp_path), 32).pixels) == 12
    assert list(cache_root().glob("*/decoded/*"))


def test_a_folder_that_is_absent_or_has_no_classes_is_refused(tmp_path):
    with pytest.raises(Refusal, match="is not a folder"):
        opened(tmp_path / "absent")
    with pytest.raises(Refusal, match="has no class folders"):
        opened(tmp_path)
    with pytest.raises(Refusal, match="Did you mean 'cub'"):
        open_dataset("cubb", tmp_path)


def test_an_image_without_rows_is_unmarked_and_one_with_empty_rows_is_hidden(tmp_path):
    root = write_own(tmp_path, images=10, marked_every=5)
    unmarked = opened(root)
    with (root / "parts.csv").open("a") as stream:
        stream.write("kind 0/1.png,head,,\n")
    hidden = opened(root)
    assert (unmarked.marked.sum(), hidden.marked.sum()) == (16, 17)
    assert unmarked.fingerprint != hidden.fingerprint


@pytest.mark.parametrize("method", ["comet", "incopon"])
def test_a_fifth_marked_trains_on_those_alone_and_writes_nothing_there(tmp_path, method):
    root = write_own(tmp_path / "mine", images=10, marked_every=5)
    before = sorted(root.rglob("*"))
    catalog, config = opened(root), tiny(method, dataset=str(root), score_explanations="yes")
    check_fit(catalog, config)
    loader, rng = (
        Loader(catalog, tiny(method, min_crop=1, rotation=0), CPU),
        np.random.default_rng(0),
    )
    assert all(sampled(loader, "base", rng).visible.any(dim=1).all() for _ in range(10))
    record, training = evaluate(config, catalog, tmp_path / "trials")
    assert np.isfinite([point["loss"] for point in training.history]).all()
    assert len(record.scores["faithfulness"]) == 6
    assert record.pictures
    assert sorted(root.rglob("*")) == before


def test_too_few_marked_classes_are_refused(tmp_path):
    root = write_own(tmp_path)
    (root / "parts.csv").write_text(f"image,part,x,y\n{splits(root)[0][0]}/0.png,head,9,9")
    check_fit(opened(root), tiny())
    with pytest.raises(Refusal, match="1 of the base classes have an image with marked parts"):
        check_fit(opened(root), tiny("incopon"))


def test_check_gives_flags_that_fit_and_a_contact_sheet(tmp_path):
    root = write_own(tmp_path / "mine", [f"$_{n}$ 鳥" for n in range(9)], images=9, marked_every=3)
    said = fewshot(tmp_path, "check", "mine")
    assert "mine: 81 images of 9 classes" in said.stdout
    assert "5 parts, marked on 27 images" in said.stdout
    assert "a flip makes it right wing" in said.stdout
    assert "Warning" not in said.stdout + said.stderr
    assert said.stdout.endswith("add: --set ways=3 --set queries=4 --set test_queries=4\n")
    most = {"ways": 3, "shots": 5, "queries": 4, "test_queries": 4}
    check_fit(opened(root), tiny("incopon", **most))
    for key in most:
        with pytest.raises(Refusal):
            check_fit(opened(root), tiny(**most | {key: most[key] + 1}))
    with Image.open(tmp_path / "contact-sheet.png") as sheet:
        assert np.asarray(sheet.convert("L")).std() > 20


def test_a_mistyped_part_gets_a_warning(tmp_path):
    listing = write_own(tmp_path) / "parts.csv"
    listing.write_text(listing.read_text().replace("head", "haed", 1))
    assert opened(tmp_path).review()[-1].endswith("may be mistyped: haed.")


def test_a_row_never_marks_a_namesake_in_another_class(tmp_path):
    write_own(tmp_path, ["a/day 1", "b/day 2"], marked_every=0)
    (tmp_path / "parts.csv").write_text("image,part,x,y\nc/day 1/1.png,p,5,5\nday 2/1.png,p,5,5")
    catalog = opened(tmp_path)
    assert [catalog.files[n] for n in np.flatnonzero(catalog.marked)] == [
        tmp_path / "b/day 2/1.png"
    ]
    assert "1 absent image" in catalog.review()[-1]


def test_an_unzipped_folder_keeps_its_parts_and_copies_in_a_class_are_counted(tmp_path):
    inner = write_own(tmp_path / "birds" / "birds")
    assert opened(inner.parent).fingerprint == opened(inner).fingerprint
    shutil.copy(inner / "kind 0/1.png", inner / "kind 0/1 (1).png")
    assert "1 twin of other photos in their class" in opened(inner).review()[-1]
    with pytest.raises(Refusal, match="holds the working directory"):
        open_dataset(".", inner, here=inner)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_undone_even_beside_a_faulty_tag(tmp_path, orientation):
    path, exif = tmp_path / "a.png", Image.Exif()
    exif[0x0112], exif[0x010F] = orientation, "text"
    image = Image.fromarray(np.arange(18, dtype=np.uint8).reshape(2, 3, 3))
    image.save(path, exif=exif)
    with Image.open(path) as sound:
        expected = ImageOps.exif_transpose(sound)
    # The maker's name becomes a resolution, which should be a number.
    image.save(path, exif=exif.tobytes().replace(b"\x01\x0f", b"\x01\x1a"))
    np.testing.assert_array_equal(read_image(path), expected)
    assert shown_size(path) == expected.size


def test_an_image_of_floats_is_refused(tmp_path):
    Image.new("F", (8, 8), 0.5).save(tmp_path / "a.tiff")
    with pytest.raises(Refusal, match="32-bit values"):
        read_image(tmp_path / "a.tiff")
