"""The examples that a fitted model keeps, so that it needs none of their files again."""

import io
from collections import defaultdict
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from trainers.data.preprocessing import Square
from trainers.methods.base import Learner
from trainers.scoring.new_photos import NewPhotos

JPEG_QUALITY = 90
# A model file holds none of these.
PRIVATE = {"files", "aspects", "copies"}


def small_copy(pixels: NDArray[np.uint8]) -> bytes:
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "JPEG", quality=JPEG_QUALITY)
    return buffer.getvalue()


def split_copies(joined: Tensor, lengths: list[int]) -> list[bytes]:
    return [each.numpy().tobytes() for each in joined.split(lengths)]


@dataclass(frozen=True)
class Examples:
    """Photo by photo, and class by class."""

    labels: list[str]
    # From the folder that they were fitted from.
    files: list[str]
    hashes: list[str]
    # Each photo's width over its height.
    aspects: list[float]
    # JPEG files of the squares that the encoder saw. Each is empty until the album is read.
    copies: list[bytes]
    # [n] the same number for twins.
    objects: Tensor
    # [n] the same number for twins, and for photos that were declared to belong together.
    groups: Tensor
    part_names: list[str]
    # [n, parts, 2] from 0 to 1, and NaN where not marked.
    marks: Tensor
    embedded: Tensor

    @property
    def by_class(self) -> dict[str, NDArray[np.int64]]:
        found = defaultdict(list)
        for number, label in enumerate(self.labels):
            found[label].append(number)
        return {label: np.array(numbers) for label, numbers in found.items()}

    @property
    def has_copies(self) -> bool:
        return all(self.copies)

    def _columns(self) -> dict[str, Any]:
        return {x.name: getattr(self, x.name) for x in fields(self) if x.name != "part_names"}

    def take(self, rows: NDArray[np.int64]) -> "Examples":
        taken: dict[str, Any] = {
            name: column[rows] if isinstance(column, Tensor) else [column[row] for row in rows]
            for name, column in self._columns().items()
        }
        return replace(self, **taken)

    def stored(self) -> dict[str, Any]:
        return {x.name: getattr(self, x.name) for x in fields(self) if x.name not in PRIVATE}

    @classmethod
    def from_stored(cls, content: dict[str, Any]) -> "Examples":
        count = len(content["labels"])
        if "copies" in content:
            # Model format 3 held the photos, and had no declared groups.
            rest = {"copies": split_copies(*content["copies"]), "objects": content["groups"]}
        else:
            files = [f"example {number + 1}" for number in range(count)]
            rest = {"files": files, "aspects": [1.0] * count, "copies": [b""] * count}
        examples = cls(**content | rest)
        if any(len(column) != count for column in examples._columns().values()):
            raise ValueError("its examples are incomplete")
        return examples


class KeptPhotos(NewPhotos):
    """A model's examples, and after them any new photos."""

    def __init__(self, learner: Learner[Any], device: torch.device, examples: Examples) -> None:
        super().__init__(learner, device, [])
        self.examples, self.files = examples, list(map(Path, examples.files))

    def _copy(self, image: int) -> Image.Image:
        copy = self.examples.copies[image]
        return Image.open(io.BytesIO(copy)) if copy else Image.new("RGB", (64, 64), "lightgrey")

    def photo(self, image: int) -> Image.Image:
        if image >= len(self.examples.files):
            return super().photo(image)
        copy, stretch = self._copy(image), self.examples.aspects[image] ** 0.5
        return copy.resize((round(copy.width * stretch), max(1, round(copy.height / stretch))))

    def square(self, image: int) -> Square:
        if image >= len(self.examples.files):
            return super().square(image)
        return np.asarray(self._copy(image)), self.examples.marks[
            image, : len(self.part_names)
        ].numpy()
