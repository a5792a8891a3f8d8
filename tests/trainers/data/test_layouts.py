"""Folders and image files as people really have them."""

import shutil
import struct
import threading
import time
import zlib

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageCms
from PIL.PngImagePlugin import putchunk

from tests.encoders import write_blotches
from tests.helpers import REAL_DATA, python, tiny, write_mini_imagenet
from tests.trials import evaluate
from trainers.common.words import spreadsheet_text
from trainers.data import reading
from trainers.data.catalog import SPLITS
from trainers.data.datasets import check_fit, open_dataset
from trainers.data.decoded import decoded
from trainers.data.labelled import split_by_image
from trainers.data.photos import images
from trainers.data.photos.images import read_image, read_square
from trainers.data.photos.labelled_folder import read_folder
from trainers.data.preprocessing import Preprocessing
from trainers.errors import Refusal

CLASSIFYING = tiny(task="classification", epochs=1)


def opened(root):
    return open_dataset(str(root), root)


def sizes(root):
    return {name: len(files) for name, files in read_folder(root).classes.items()}


def told(root):
    return "\n".join(opened(root).review(by_class=False))


def flat(root, folders, rows, name="labels.csv"):
    """Each folder has 0.png to 3.png, all different."""
    rng = np.random.default_rng(0)
    for path in (root / folder / f"{n}.png" for folder in folders for n in range(4)):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(256, size=(8, 8, 3), dtype=np.uint8)).save(path)
    if rows:
        (root / name).write_text("\n".join(rows))
    return root


@pytest.mark.parametrize("folder", [".", "images", "batch 1"])
@pytest.mark.parametrize(
    "rows",
    [
        ["image,label", "0.png,cat", "1.png,cat", "2.png,dog", "3.png,dog"],
        ["ID;Class;note", "0;cat;a", "1; Cat ;", ";;", "2;dog;", "3;dog;"],
    ],
)
def test_a_flat_folder_takes_its_labels_from_a_csv(tmp_path, folder, rows):
    assert sizes(flat(tmp_path, [folder], rows)) == {"cat": 2, "dog": 2}


def test_train_and_test_are_never_classes_by_accident(tmp_path):
    with pytest.raises(Refusal, match=r"add a labels.csv"):
        opened(flat(tmp_path, ["train", "test"], []))
    rows = [f"{x}/{n}.png,{'ab'[n % 2]}" for x in ("train", "test") for n in range(4)]
    catalog = opened(flat(tmp_path, [], ["filename,label", *rows]))
    assert catalog.training_classes(CLASSIFYING) == ("a", "b")
    assert {catalog.files[n].parent.name for n in split_by_image(catalog, "novel").images} == {
        "test"
    }
    assert sizes(flat(tmp_path / "vehicles", ["bus", "train"], [])) == {"bus": 4, "train": 4}


def test_train_csv_speaks_of_train_and_an_unlabelled_test_is_named(tmp_path):
    rows = ["id,label", "0,a", "1,a", "2,b", "3,b"]
    assert sizes(flat(tmp_path, ["train", "test"], rows, "train.csv")) == {"a": 2, "b": 2}
    assert "test/ has no labels" in told(tmp_path)


@pytest.mark.parametrize("unlabelled", ["test", "test/images", "test/unknown"])
def test_class_folders_train_beside_an_unlabelled_test(tmp_path, unlabelled):
    flat(tmp_path, ["train/a", "train/b", unlabelled], [])
    check_fit(opened(tmp_path), CLASSIFYING)
    assert (sizes(tmp_path), "test/ has no labels" in told(tmp_path)) == ({"a": 4, "b": 4}, True)


def test_a_csv_that_contradicts_itself_is_refused(tmp_path):
    with pytest.raises(Refusal, match=r"line 3: 0.png is already labelled 'a'"):
        sizes(flat(tmp_path / "flat", ["."], ["image,label", "0.png,a", "0.png,b"]))


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("labels.csv", ["image,label", "a/0.png,0", "b/0.png,1"]),
        ("metadata.csv", ["filename,category", "a/0.png,indoor", "b/0.png,indoor"]),
        ("labels.csv", ["a", "b"]),
        ("classes.csv", ["id,class", "0,a", "1,b"]),
        ("parts.json", ['{"wheels": 4}']),
    ],
)
def test_class_folders_stand_beside_a_file_that_says_no_more(tmp_path, name, rows):
    clean = opened(flat(tmp_path, "ab", [])).fingerprint
    assert opened(flat(tmp_path, [], rows, name)).fingerprint == clean
    assert name in told(tmp_path)


@pytest.mark.parametrize("folders", [("train", "test"), ("train_images", "test_images")])
def test_a_competitions_folder_takes_no_labels_from_answers(tmp_path, folders):
    flat(tmp_path, folders, ["id,label", "0,1", "1,1.0", "2,2", "3,NA"], "train.csv")
    flat(tmp_path, [], ["id,label", f"{folders[1]}/0.png,0"], "sample_submission.csv")
    flat(tmp_path, [], ["image,label,probability", f"{folders[1]}/1.png,2,0.9"], "out.csv")
    (tmp_path / "notebooks").mkdir()
    assert sizes(tmp_path) == {"1": 2, "2": 1}
    assert "train.csv gives the classes of 3 photos" in told(tmp_path)


def test_split_folders_may_share_a_prefix(tmp_path):
    flat(tmp_path, ["seg_train/a", "seg_train/b", "seg_test/a"], [])
    assert (sizes(tmp_path), "no test images of 1 of" in told(tmp_path)) == ({"a": 8, "b": 4}, True)


def test_dim_sixteen_bit_photos_are_no_masks_and_a_mask_alone_is_warned_of(tmp_path):
    Image.open(flat(tmp_path, "a", []) / "a/0.png").save(tmp_path / "a/x.jpg")
    Image.fromarray(np.arange(1024, dtype=np.uint16).reshape(32, 32)).save(tmp_path / "a/x.tif")
    Image.new("L", (8, 8)).save(tmp_path / "a/x_mask_1.png")
    assert (sizes(tmp_path), "look like masks" in told(tmp_path)) == ({"a": 7}, True)


def test_the_same_classes_in_every_split_are_used_as_they_are(tmp_path):
    root = flat(
        tmp_path / "mine", ["train/apple", "train/b", "valid/apple", "valid/b", "test/Apple"], []
    )
    catalog = opened(root)
    assert sizes(root) == {"apple": 12, "b": 8}
    for split, folder in zip(SPLITS, ("train", "valid", "test"), strict=True):
        found = {catalog.files[image] for image in split_by_image(catalog, split).images}
        assert found == set((root / folder).rglob("*.png"))
    assert len(evaluate(CLASSIFYING, catalog, tmp_path / "trials")[0].correct) == 4
    assert "fixed seed" not in str(catalog.review())
    with pytest.raises(Refusal, match=r"'apple' is in both .* task=classification.*trainers.fit"):
        check_fit(catalog, tiny())


def test_a_photo_in_two_classes_is_counted(tmp_path):
    flat(tmp_path, "ab", [])
    shutil.copy(tmp_path / "a/1.png", tmp_path / "b/copy.png")
    assert "1 image in two classes" in told(tmp_path)
    assert f"a/1.png is also {tmp_path}/b/copy.png" in told(tmp_path)


@pytest.mark.parametrize(
    "mask", ["a/Imgs/{}.png", "a/Imgs/{}_mask.png", "a/masks/{}.png", "masks/a/{}.png"]
)
def test_masks_are_left_out_and_other_namesakes_are_warned_of(tmp_path, mask):
    write_blotches(tmp_path, {"red": 2, "blue": 2})
    (tmp_path / "a/Imgs").mkdir(parents=True)
    for number in range(2):
        Image.open(tmp_path / f"red/0-{number}.png").save(tmp_path / f"a/Imgs/x{number}.jpg")
        (path := tmp_path / mask.format(f"x{number}")).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.tri(120, 160, dtype=np.uint8) * 255 * number).save(path)
    assert sizes(tmp_path) == {"a": 2, "blue": 2, "red": 2}
    assert "is read without 2 masks" in told(tmp_path)
    shutil.copy(tmp_path / "blue/0-0.png", path)
    assert sum(sizes(tmp_path).values()) == 7
    assert "They count as photos. If they are masks" in told(tmp_path)


@pytest.mark.skipif(not REAL_DATA.exists(), reason="no real samples beside the checkout")
def test_the_real_tiles_are_their_photos_alone():
    root = REAL_DATA / "own" / "tiles"
    assert sorted(read_folder(root).photos) == sorted(root.rglob("*.jpg"))


def test_a_link_that_leads_in_a_circle_is_refused(tmp_path):
    (flat(tmp_path, "ab", []) / "a" / "again").symlink_to(tmp_path)
    with pytest.raises(Refusal, match="limit of 30 folders deep"):
        sizes(tmp_path)


@pytest.mark.parametrize("suffix", [".HEIC", ".avif", ".pgm", ".ppm"])
def test_phones_and_laboratories_formats_are_read(tmp_path, suffix):
    if suffix == ".avif" and suffix not in Image.registered_extensions():
        pytest.skip("needs Pillow 11.3")
    photo = Image.linear_gradient("L").resize((64, 48))
    if suffix == ".HEIC":
        pillow_heif.from_pillow(photo.convert("RGB")).save(tmp_path / f"a{suffix}")
    else:
        photo.save(tmp_path / f"a{suffix}")
    assert images.is_image(tmp_path / f"a{suffix}")
    np.testing.assert_allclose(read_image(tmp_path / f"a{suffix}").convert("L"), photo, atol=8)


def swapped_primaries():
    """A colour profile whose red is sRGB's blue, and whose blue is its red."""
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
    return srgb, swapped.replace("sRGB".encode("utf-16-be"), "odd ".encode("utf-16-be"))


def test_a_colour_profile_is_applied_and_only_one_that_matters_changes_the_id(tmp_path):
    (tmp_path / "a").mkdir()
    srgb, swapped = swapped_primaries()
    for profile, shown in ((srgb, [200, 0, 0]), (b"damaged", [200, 0, 0]), (swapped, [0, 0, 200])):
        Image.new("RGB", (8, 8), (200, 0, 0)).save(tmp_path / "a/0.png", icc_profile=profile)
        catalog, as_before = opened(tmp_path), opened(tmp_path)
        as_before.applies_profiles = False
        np.testing.assert_allclose(decoded(catalog, 24).pixels[0, 0, 0], shown, atol=2)
        assert (catalog.fingerprint == as_before.fingerprint) == (profile != swapped)
    released = read_square(tmp_path / "a/0.png", np.zeros((0, 2), np.float32), Preprocessing.of(24))
    assert released[0][0, 0].tolist() == [200, 0, 0]


@pytest.mark.parametrize("suffix", [".png", ".tiff", ".pgm"])
@pytest.mark.parametrize("bits", [8, 10, 12, 16])
def test_sixteen_bit_files_share_one_scale(tmp_path, bits, suffix):
    (tmp_path / "a").mkdir()
    ramp = np.linspace(0, 2**bits - 1, 27 * 27).reshape(27, 27)
    for name, share in (("bright", 1), ("dim", 0.25)):
        values = (ramp * share).astype(np.int32 if suffix == ".pgm" else np.uint16)
        Image.fromarray(values).save(tmp_path / "a" / f"{name}{suffix}")
    data = decoded(catalog := opened(tmp_path), 24)
    assert (data.pixels.max(axis=(1, 2, 3)).tolist(), data.review()) == ([255, 63], [])
    assert (catalog.bits, f"use {bits} bits" in told(tmp_path)) == (bits, bits < 16)


def write_deep_colour(path, values):
    """As a PNG or a TIFF of 16 bits a channel, which Pillow cannot write."""
    height, width, _ = values.shape
    if path.suffix == ".png":
        rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
        with path.open("wb") as stream:
            stream.write(b"\x89PNG\r\n\x1a\n")
            putchunk(stream, b"IHDR", struct.pack(">IIBBBBB", width, height, 16, 2, 0, 0, 0))
            putchunk(stream, b"IDAT", zlib.compress(rows))
            putchunk(stream, b"IEND", b"")
        return
    pixels, is_packed = values.astype("<u2").tobytes(), "packed" in path.stem
    pixels = zlib.compress(pixels) if is_packed else pixels
    tags = {256: width, 257: height, 258: 16, 259: 8 if is_packed else 1, 262: 2}
    tags |= {273: 14 + 12 * 9, 277: 3, 278: height, 279: len(pixels)}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    path.write_bytes(b"II*\0" + struct.pack("<IH", 8, len(tags)) + entries + bytes(4) + pixels)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "packed.tif"])
@pytest.mark.parametrize("bits", [12, 16])
def test_deep_colour_is_scaled_as_grey_is(tmp_path, name, bits):
    values = np.random.default_rng(0).integers(2**bits, size=(6, 8, 3))
    write_deep_colour(tmp_path / name, values)
    assert images.colour_facts(tmp_path / name) == (bits, False)
    np.testing.assert_array_equal(read_image(tmp_path / name, bits), values >> (bits - 8))


def test_a_heic_named_jpg_is_read_in_a_new_process(tmp_path):
    pillow_heif.from_pillow(Image.new("RGB", (64, 48))).save(tmp_path / "a.jpg")
    code = "from trainers.data.photos.images import *; print(read_image(Path('a.jpg')).size)"
    assert python(tmp_path, "-c", code).stdout == "(64, 48)\n"


def test_further_pages_and_a_band_that_is_no_transparency_are_named(tmp_path):
    photo = Image.open(flat(tmp_path, "a", []) / "a/0.png")
    photo.convert("RGBA").save(tmp_path / "a/opaque.tif")
    assert "Warning" not in told(tmp_path)
    photo.save(tmp_path / "a/stack.tif", save_all=True, append_images=[photo])
    photo.putalpha(photo.getchannel("R"))
    photo.save(tmp_path / "a/rgbn.tif")
    assert "stack.tif, has several pages" in told(tmp_path)
    assert "rgbn.tif, has a last band" in told(tmp_path)


def test_blank_images_are_warned_of(tmp_path):
    Image.new("L", (8, 8), 9).save(flat(tmp_path, "a", []) / "a/2.png")
    (warning,) = decoded(opened(tmp_path), 24).review()
    assert "1 of 4 images" in warning and "look blank, such as" in warning and "2.png" in warning


def test_every_truncated_photo_is_named_at_once(tmp_path):
    write_blotches(tmp_path, {"red": 3, "blue": 3})
    for name in ("red", "blue"):
        Image.open(tmp_path / name / "0-0.png").save(path := tmp_path / name / "cut.jpg")
        path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(Refusal, match=r"blue/cut.jpg.*\n.*red/cut.jpg"):
        decoded(opened(tmp_path), 24)


def test_parts_stay_in_place_when_a_large_jpeg_is_decoded_small(tmp_path):
    photo = Image.new("RGB", (1601, 1203), "white")
    photo.paste("black", (1150, 250, 1250, 350))
    photo.save(tmp_path / "large.jpg")
    marks = np.array([[1200, 300]], np.float32)
    pixels, parts = read_square(tmp_path / "large.jpg", marks, Preprocessing(64, 64))
    np.testing.assert_allclose(parts, marks / photo.size, atol=0.005)
    assert pixels[15, 47].max() < 30


def test_no_number_of_cores_decodes_more_than_the_bound_at_once(tmp_path, monkeypatch):
    write_blotches(tmp_path, {"red": 24})
    monkeypatch.setattr("os.cpu_count", lambda: 128)
    monkeypatch.setattr(reading, "PIXELS_AT_ONCE", 3 * 160 * 120)
    square, inside, most = Preprocessing.square, set(), []

    def watched(*arguments):
        inside.add(threading.get_ident())
        time.sleep(0.02)
        most.append(len(inside))
        inside.remove(threading.get_ident())
        return square(*arguments)

    monkeypatch.setattr(Preprocessing, "square", watched)
    decoded(opened(tmp_path), 25)
    # Each is decoded for the search for twins too.
    assert (len(most), max(most) <= 3) == (48, True)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace(",", ";"),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace("filename,label", " FileName , Label "),
        lambda text: text.replace("\n", "\r\n,\r\n"),
    ],
)
def test_mini_imagenets_lists_may_come_from_a_spreadsheet(tmp_path, save):
    listing = write_mini_imagenet(tmp_path, images=2) / "train.csv"
    clean = open_dataset("mini_imagenet", tmp_path).fingerprint
    listing.write_text(save(listing.read_text()))
    assert open_dataset("mini_imagenet", tmp_path).fingerprint == clean


@pytest.mark.parametrize("text", ["\t=2+2", "\r=1", " @x", "\n-1", "\uff1d1"])
def test_a_formula_after_blanks_stays_text(text):
    assert (spreadsheet_text(text), spreadsheet_text("a=b")) == (f"'{text}", "a=b")
