"""A data set of image files."""

import hashlib
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from trainers.common.digests import digest
from trainers.common.words import counted
from trainers.data.catalog import SPLITS, Catalog, Split
from trainers.data.photos.file_facts import Facts, bits_notice, common_folder, facts_of, shared_bits
from trainers.data.photos.images import is_image, read_image, read_square
from trainers.data.preprocessing import Preprocessing, Square


@dataclass(frozen=True)
class PhotoClass:
    name: str
    split: Split
    files: list[Path]


def images_in(folder: Path) -> list[Path]:
    return sorted(filter(is_image, folder.iterdir()))


class Photos(Catalog):
    # Not on benchmarks, whose published figures ignore them.
    applies_profiles = False

    def __init__(
        self,
        name: str,
        classes: list[PhotoClass],
        part_names: tuple[str, ...] = (),
        parts: dict[Path, NDArray[np.float32]] | None = None,
    ) -> None:
        super().__init__(name, [(c.name, c.split, len(c.files)) for c in classes], part_names)
        self.files = [path for each in classes for path in each.files]
        self.parts = np.full((self.size, len(part_names), 2), np.nan, np.float32)
        for index, path in enumerate(self.files):
            if parts and path in parts:
                self.parts[index] = parts[path]

    @cached_property
    def fingerprint(self) -> str:
        classes = [(each.name, each.split, len(each.images)) for each in self.classes]
        parts = hashlib.sha256(np.nan_to_num(self.parts, nan=-1).astype("<f4").tobytes())
        unmarked = [] if self.marked is None else [np.flatnonzero(~self.marked).tolist()]
        hashes = digest([each.sha256 for each in self.facts])
        # Each only where it changes what is read, so that other data sets keep their ids.
        profiled = self.applies_profiles and any(each.has_profile for each in self.facts)
        reading = {
            "bits": None if self.bits == 16 else self.bits,
            "profiles": profiled,
            "splits": None if self.image_splits is None else self.image_splits.tolist(),
        }
        particular = [reading] if any(reading.values()) else []
        particular += [] if self.twins is None else [{"twins": digest(self.twins.tolist())}]
        return digest([classes, self.part_names, parts.hexdigest(), hashes, *unmarked, *particular])

    @cached_property
    def facts(self) -> list[Facts]:
        return facts_of(self.files)

    @cached_property
    def bits(self) -> int | None:
        return shared_bits(self.facts)

    @property
    def origin(self) -> str:
        return f"{Path(self.name).name} in {common_folder(self.files)}"

    def _copies(self, groups: list[tuple[object, object]]) -> list[list[Path]]:
        """For each image's (scope, group): the same bytes in several groups of one scope."""
        found: dict[object, dict[object, Path]] = defaultdict(dict)
        for path, facts, (scope, group) in zip(self.files, self.facts, groups, strict=True):
            found[facts.sha256, scope][group] = path
        return [list(paths.values()) for paths in found.values() if len(paths) > 1]

    def review(self, by_class: bool = True) -> list[str]:
        names = [each.name for each in self.classes for _ in each.images]
        splits = [each.split if by_class else None for each in self.classes for _ in each.images]
        if self.image_splits is not None:
            splits = [SPLITS[index] for index in self.image_splits]
        found = {
            "in two splits, which can flatter its scores": self._copies([(0, x) for x in splits]),
            "in two classes, so one label may be wrong": self._copies(
                list(zip(splits, names, strict=True))
            ),
        }
        return bits_notice(self.name, self.bits) + [
            f"Warning: {self.name} has {counted(len(copies), 'image')} {fault}. "
            f"{copies[0][0]} is also {copies[0][1]}."
            for fault, copies in found.items()
            if copies
        ]

    def image_name(self, index: int) -> str:
        return str(self.files[index])

    def read(self, index: int) -> tuple[Image.Image, NDArray[np.float32]]:
        return read_image(self.files[index], self.bits, self.applies_profiles), self.parts[index]

    def square(self, index: int, how: Preprocessing) -> Square:
        how = replace(how, bits=self.bits, profiles=self.applies_profiles)
        return read_square(self.files[index], self.parts[index], how)
