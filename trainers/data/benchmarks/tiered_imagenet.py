"""tieredImageNet (Ren et al., 2018), as class folders or as the arrays of Lee et al., 2019."""

import re
import shutil
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray
from PIL import Image

from trainers.common.cache import Entry
from trainers.common.digests import digest
from trainers.data.benchmarks.number_pickles import read_numbers
from trainers.data.benchmarks.splits import open_class_folders
from trainers.data.catalog import Catalog, Split
from trainers.data.photos.class_folders import photo_class, subfolders
from trainers.data.photos.photo_catalog import Photos
from trainers.errors import Refusal

PREFIXES: dict[Split, str] = {"base": "train", "validation": "val", "novel": "test"}
# The arrays were written with OpenCV.
CHANNELS = "BGR"
MEMBER = "images.npy"
REMEDY = "Download it again, or use a folder of images for each class."
# A zip member's own header, which ends in the lengths of two fields that follow it.
LOCAL_HEADER = struct.Struct("<26xHH")


class _Arrays:
    """One split's. numpy.load would read all its images into memory."""

    def __init__(self, root: Path, prefix: str) -> None:
        self.file, listing = root / f"{prefix}_images.npz", root / f"{prefix}_labels.pkl"
        (labels,) = read_numbers(
            listing, [("labels", "label_specific")], "a list of labels", REMEDY
        )
        with self._archive() as archive, archive.open(MEMBER) as stream:
            self.member, self.labels = archive.getinfo(MEMBER), np.array(labels, np.int64)
            npy.read_magic(stream)
            self.shape, by_column, kind = npy.read_array_header_1_0(stream)
            self.start = stream.tell()
        if by_column or kind != np.uint8 or self.shape[3:] != (3,):
            raise Refusal(
                f"{self.file} holds {kind} of shape {self.shape}, not colour bytes. {REMEDY}"
            )
        if self.labels.shape != self.shape[:1]:
            raise Refusal(
                f"{listing} has {self.labels.size:,} labels for {self.shape[0]:,} images. {REMEDY}"
            )

    @contextmanager
    def _archive(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(self.file) as archive:
                yield archive
        except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError) as error:
            raise Refusal(f"{self.file} is not an array of images: {error}. {REMEDY}") from error

    @property
    def fingerprint(self) -> str:
        return digest([self.member.CRC, self.shape, self.labels.tolist()])

    def _unpack(self, path: Path) -> None:
        with self._archive() as archive, archive.open(MEMBER) as packed, path.open("wb") as plain:
            shutil.copyfileobj(packed, plain)

    @cached_property
    def pixels(self) -> NDArray[np.uint8]:
        if self.member.compress_type != zipfile.ZIP_STORED:
            with Entry("unpacked", self.fingerprint).open(self._unpack) as stream:
                return np.memmap(stream, np.uint8, "r", self.start, self.shape)
        with self.file.open("rb") as stream:
            stream.seek(self.member.header_offset)
            fields = sum(LOCAL_HEADER.unpack(stream.read(LOCAL_HEADER.size)))
            return np.memmap(stream, np.uint8, "r", stream.tell() + fields + self.start, self.shape)


class TieredArrays(Catalog):
    def __init__(self, name: str, root: Path) -> None:
        self.arrays = [_Arrays(root, prefix) for prefix in PREFIXES.values()]
        sizes = [
            (f"{split} class {label}", split, int(count))
            for split, each in zip(PREFIXES, self.arrays, strict=True)
            for label, count in zip(*np.unique(each.labels, return_counts=True), strict=True)
        ]
        super().__init__(name, sizes)
        self.rows = np.concatenate([each.labels.argsort(kind="stable") for each in self.arrays])
        self.ends = np.cumsum([len(each.labels) for each in self.arrays])

    @cached_property
    def fingerprint(self) -> str:
        return digest([CHANNELS, *(each.fingerprint for each in self.arrays)])

    def read(self, index: int) -> tuple[Image.Image, NDArray[np.float32]]:
        pixels = self.arrays[self.ends.searchsorted(index, side="right")].pixels
        in_rgb = pixels[self.rows[index]][..., [CHANNELS.index(each) for each in "RGB"]]
        return Image.fromarray(in_rgb), np.empty((0, 2), np.float32)


def _open_numbered_folders(name: str, root: Path) -> Photos | None:
    """Such as train/0_1: a category's number and a class's, which start again in each split."""
    classes = [
        photo_class(f"{split} class {folder.name}", split, [folder])
        for split, prefix in PREFIXES.items()
        for folder in subfolders(root / prefix)
        if re.fullmatch("[0-9]+_[0-9]+", folder.name)
    ]
    return Photos(name, classes) if classes else None


def open_tiered_imagenet(name: str, root: Path) -> Catalog | None:
    if (root / "train_images.npz").is_file():
        return TieredArrays(name, root)
    return open_class_folders(name, root) or _open_numbered_folders(name, root)
