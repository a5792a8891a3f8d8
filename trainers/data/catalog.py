"""What a data set holds, known without decoding an image."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from trainers.config import Config
from trainers.data.preprocessing import Preprocessing, Square

Split = Literal["base", "validation", "novel"]
SPLITS: tuple[Split, ...] = ("base", "validation", "novel")


@dataclass(frozen=True)
class ImageClass:
    name: str
    split: Split
    images: range


def mirrored(part_names: tuple[str, ...]) -> list[int]:
    """For each part, the part that it becomes in a mirror image."""
    other = {"left": "right", "right": "left"}
    twins = [re.sub("left|right", lambda side: other[side[0]], name) for name in part_names]
    return [
        part_names.index(twin) if twin in part_names else index for index, twin in enumerate(twins)
    ]


class Catalog(ABC):
    """Images are numbered class by class."""

    # How these images differ from the benchmark's, where their number does not show it.
    caveat = ""
    # Why its parts cannot be used, if so.
    parts_fault = ""
    # For each image, whether its parts were marked. None where all are, or it has no parts.
    marked: NDArray[np.bool_] | None = None
    # For each image, its folder's place in SPLITS. None unless split folders share classes.
    image_splits: NDArray[np.int64] | None = None
    # For each image, the first that shows the same object. None if no two are known to.
    twins: NDArray[np.int64] | None = None
    # Why it cannot be split by class, if so.
    class_leak = ""

    def __init__(
        self, name: str, sizes: list[tuple[str, Split, int]], part_names: tuple[str, ...] = ()
    ) -> None:
        self.name = name
        # The data set that it turns out to be, which may be a variant of the one asked for.
        self.benchmark = name
        self.part_names = part_names
        self.classes: list[ImageClass] = []
        self.size = 0
        for class_name, split, count in sizes:
            self.classes.append(ImageClass(class_name, split, range(self.size, self.size + count)))
            self.size += count

    def add_caveat(self, caveat: str) -> None:
        self.caveat = "; ".join(filter(None, [self.caveat, caveat]))

    def split(self, split: Split) -> list[ImageClass]:
        return [each for each in self.classes if each.split == split]

    def class_numbers(self, images: NDArray[np.int64]) -> NDArray[np.int64]:
        """Each image's place in `classes`."""
        starts = [each.images.start for each in self.classes]
        return np.searchsorted(starts, images, side="right") - 1

    def drawn_from(self, split: Split, config: Config) -> list[ImageClass]:
        """The classes that stand for `split` in this config's episodes."""
        return self.classes if config.test_classes == "all" else self.split(split)

    def with_epoch(self, config: Config) -> Config:
        """With a length in epochs turned into episodes of these base images."""
        if not config.awaits_epoch_images:
            return config
        return replace(config, epoch_images=sum(len(x.images) for x in self.split("base")) or 1)

    def training_classes(self, config: Config) -> tuple[str, ...]:
        """The names of the classes that labels count through."""
        return tuple(c.name for c in (self.classes if config.classifies else self.split("base")))

    def marked_classes(self, config: Config | None = None) -> list[NDArray[np.int64]]:
        """The marked images of each base class that has any."""
        base = self.drawn_from("base", config) if config else self.split("base")
        classes = [np.array(each.images, np.int64) for each in base]
        if self.marked is not None:
            classes = [images[self.marked[images]] for images in classes]
        return [images for images in classes if len(images)]

    def review(self, by_class: bool = True) -> list[str]:
        """What its user should be told first. `by_class` if its split by class will be used."""
        return []

    @property
    def bits(self) -> int | None:
        """As in `Preprocessing`."""
        return None

    @property
    def origin(self) -> str:
        """Where it lies, which stays the same when its images change."""
        return self.name

    def image_name(self, index: int) -> str:
        return f"image {index}"

    def square(self, index: int, how: Preprocessing) -> Square:
        return how.square(*self.read(index))

    @property
    def mirrored_parts(self) -> list[int]:
        return mirrored(self.part_names)

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """Changes with the images, classes, splits or parts, and not with their location."""

    @abstractmethod
    def read(self, index: int) -> tuple[Image.Image, NDArray[np.float32]]:
        """An RGB image, and [parts, 2] x and y in its pixels, NaN where a part is hidden."""
