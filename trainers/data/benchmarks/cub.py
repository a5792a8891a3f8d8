"""CUB-200-2011 in its four published forms: whole or cropped to the bird, in either split."""

import re
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from trainers.common.digests import digest
from trainers.data.benchmarks.cub_lists import Box, Listing, read_lists
from trainers.data.benchmarks.photo_sizes import Size, common_side, mostly, sampled_sizes
from trainers.data.benchmarks.splits import OWN_SPLIT, agree, resplit, splits_on_disk
from trainers.data.catalog import Split
from trainers.data.photos.class_folders import class_folders, photo_class
from trainers.data.photos.photo_catalog import PhotoClass, Photos
from trainers.data.preprocessing import Preprocessing, Square
from trainers.errors import Refusal

# Each by the remainder of a class's number divided by 4.
CHEN: tuple[Split, ...] = ("novel", "base", "validation", "base")
WERTHEIMER: tuple[Split, ...] = ("base", "validation", "base", "novel")
# Of most of the original photos.
LONGER_SIDE = 500
# Pixels by which a crop may differ from its box, which may overhang the photo.
SLACK = 2


class Form(NamedTuple):
    cropped: bool
    split: tuple[Split, ...]


FORMS = {
    "cub": Form(False, CHEN),
    "cub_cropped": Form(True, CHEN),
    "cub_frn": Form(False, WERTHEIMER),
    "cub_cropped_frn": Form(True, WERTHEIMER),
}


class CroppedToBoxes(Photos):
    def __init__(self, name: str, classes: list[PhotoClass], listing: Listing) -> None:
        super().__init__(name, classes, listing.part_names, listing.parts)
        if missing := [path for path in self.files if path not in listing.boxes]:
            raise Refusal(
                f"{name} is cropped to the bird, and no bounding_boxes.txt gives the box of "
                f"{missing[0]}. Unpack CUB_200_2011.tgz, which has that file."
            )
        self.boxes = [listing.boxes[path] for path in self.files]

    @cached_property
    def fingerprint(self) -> str:
        return digest([super().fingerprint, self.boxes])

    def read(self, index: int) -> tuple[Image.Image, NDArray[np.float32]]:
        (image, parts), (x, y, width, height) = super().read(index), self.boxes[index]
        left, top = max(0, round(x)), max(0, round(y))
        right, bottom = min(image.width, round(x + width)), min(image.height, round(y + height))
        if right <= left or bottom <= top:
            raise Refusal(f"bounding_boxes.txt puts the box of {self.files[index]} outside it.")
        return image.crop((left, top, right, bottom)), parts - np.array([left, top], np.float32)

    def square(self, index: int, how: Preprocessing) -> Square:
        return how.square(*self.read(index))


def _list_class_folders(root: Path) -> list[tuple[int, str, list[Path]]]:
    """Folders named as in the archive, such as 001.Black_footed_Albatross."""
    return [
        (int(number[1]), label, photo_class(label, "base", folders).files)
        for label, folders in sorted(class_folders(root).items())
        if (number := re.match(r"([0-9]{3})\.", label))
    ]


def _fills(box: Box, size: Size) -> bool:
    return all(abs(side - own) <= SLACK for side, own in zip(box[2:], size, strict=True))


def _making(photos: Photos, boxes: dict[Path, Box], sizes: dict[int, Size]) -> tuple[bool, str]:
    """Whether this copy is cropped already, and a caveat if it is resized."""
    boxed = {each: boxes[photos.files[each]] for each in sizes if photos.files[each] in boxes}
    cropped = mostly(_fills(box, sizes[each]) for each, box in boxed.items())
    if side := common_side(sizes.values()):
        original = mostly(max(size) == LONGER_SIDE for size in sizes.values())
        return cropped, "" if original else f"resized to {side} px"
    if boxed and not cropped:
        return False, "cropped or resized in some way of its own"
    # Nothing but cropping leaves every photo with a size of its own.
    return bool(sizes), ""


def _parts_fault(photos: Photos, sizes: dict[int, Size]) -> str:
    marks = np.array([photos.parts[each] / size for each, size in sizes.items()]).reshape(-1, 2)
    # A few may lie outside even in a faithful copy.
    if np.count_nonzero((marks > 1).any(axis=1)) <= np.count_nonzero(marks[:, 0] >= 0) / 10:
        return ""
    return (
        f"{photos.name}: many marks in parts/part_locs.txt lie outside their photos, which were "
        "cropped or resized without them. Unpack CUB_200_2011.tgz, or move the marks to match."
    )


def open_cub(name: str, root: Path) -> Photos | None:
    """A name asks for cropping or for the second split. A copy that has either keeps it."""
    if listed := (root / "images.txt").exists():
        listing = read_lists(root)
    else:
        listing = Listing(_list_class_folders(root))
    on_disk, (cropping, split) = {} if listed else splits_on_disk(root), FORMS[name]

    def splits_by(rule: tuple[Split, ...]) -> dict[str, Split]:
        return {label: rule[number % 4] for number, label, _ in listing.classes}

    known = [rule for rule in (split, CHEN, WERTHEIMER) if agree(on_disk, splits_by(rule))]
    if split is CHEN and known:
        split = known[0]
    own_split = split is CHEN and not known
    unsplit = [PhotoClass(label, "base", files) for _, label, files in listing.classes]
    if not (classes := resplit(unsplit, on_disk if own_split else splits_by(split))):
        return None
    photos = Photos(name, classes, listing.part_names, listing.parts)
    sizes = sampled_sizes(photos)
    cropped, resizing = _making(photos, listing.boxes, sizes)
    parts_fault = _parts_fault(photos, sizes)
    if cropping and not cropped:
        photos = CroppedToBoxes(name, classes, listing)
    photos.benchmark = next(x for x in FORMS if FORMS[x] == (cropping or cropped, split))
    photos.parts_fault = parts_fault
    photos.add_caveat(resizing)
    photos.add_caveat(OWN_SPLIT if own_split else "")
    return photos
