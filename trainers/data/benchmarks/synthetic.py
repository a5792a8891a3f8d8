"""Synthetic creatures on clutter, drawn from a seed.

A class is the colours of the head, back and tail. The wings and the clutter take the same colours
at random, so a method has to look in the right place, and a test can check that it did.
"""

import colorsys
import itertools
import math

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageChops, ImageDraw, ImageFilter

from trainers.common.digests import digest
from trainers.data.catalog import Catalog, Split

# Raised with any change to the drawing: it stands for the content in the fingerprint.
REVISION = 1
SEED = 2024
SIDE = 128
IMAGES_A_CLASS = 30
CLASSES: dict[Split, int] = {"base": 64, "validation": 12, "novel": 20}
HUES = 6
HIDDEN_SHARE = 0.08
STROKES = 14
DUSK_LIGHT, DUSK_BLUR = (120, 140, 210), 2

# From the creature's centre in pixels, with its head at the top.
LAYOUT = {
    "head": (0, -24),
    "back": (0, 0),
    "tail": (0, 24),
    "left wing": (-21, 0),
    "right wing": (21, 0),
}
TELLING_PARTS = ("head", "back", "tail")
# Parts keep this far from the edge, so that the test view shows them.
BORDER = 15

Colour = tuple[int, int, int]


def _colour(hue: float, saturation: float, value: float) -> Colour:
    red, green, blue = colorsys.hsv_to_rgb(hue / HUES % 1, saturation, value)
    return round(255 * red), round(255 * green), round(255 * blue)


def _paint(hue: float, rng: np.random.Generator) -> Colour:
    return _colour(hue + rng.normal(0, 0.16), rng.uniform(0.7, 1), rng.uniform(0.75, 1))


def _clutter(rng: np.random.Generator) -> Image.Image:
    ground = rng.integers(90, 140, (6, 6, 3), np.uint8)
    image = Image.fromarray(ground).resize((SIDE, SIDE), Image.Resampling.BICUBIC)
    draw = ImageDraw.Draw(image)
    for _ in range(STROKES):
        start = rng.uniform(0, SIDE, 2)
        end = start + rng.uniform(-22, 22, 2)
        draw.line([*start, *end], _paint(int(rng.integers(HUES)), rng), int(rng.integers(3, 7)))
    return image


def _draw_part(draw: ImageDraw.ImageDraw, name: str, x: float, y: float, fill: Colour) -> None:
    if name == "head":
        draw.circle((x, y), 12, fill, outline="white", width=4)
    elif name == "back":
        draw.rectangle((x - 10, y - 10, x + 10, y + 10), fill, outline="black", width=3)
    elif name == "tail":
        draw.circle((x, y), 11, fill)
        draw.rectangle((x - 11, y + 7, x + 11, y + 11), "white")
        draw.rectangle((x - 11, y + 11, x + 11, y + 14), "black")
    else:
        outward = -1 if name == "left wing" else 1
        corners = [(x - 6 * outward, y - 9), (x - 6 * outward, y + 9), (x + 9 * outward, y)]
        draw.polygon(corners, fill, outline="black", width=2)


class Synthetic(Catalog):
    def __init__(self, name: str) -> None:
        splits = [split for split, count in CLASSES.items() for _ in range(count)]
        looks = np.array(list(itertools.product(range(HUES), repeat=len(TELLING_PARTS))))
        self.looks = np.random.default_rng(SEED).permutation(looks)[: len(splits)]
        sizes = [(f"creature {n + 1}", split, IMAGES_A_CLASS) for n, split in enumerate(splits)]
        super().__init__(name, sizes, tuple(LAYOUT))

    @property
    def fingerprint(self) -> str:
        return digest(["synthetic", REVISION, SEED])

    def read(self, index: int) -> tuple[Image.Image, NDArray[np.float32]]:
        rng = np.random.default_rng([SEED, index])
        image = _clutter(rng)
        angle = rng.uniform(-0.6, 0.6)
        turn = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
        parts = np.array(list(LAYOUT.values())) @ turn + rng.normal(0, 1, (len(LAYOUT), 2))
        parts += rng.uniform(BORDER - parts.min(axis=0), SIDE - BORDER - parts.max(axis=0))
        hues = dict(zip(TELLING_PARTS, self.looks[index // IMAGES_A_CLASS], strict=True))
        draw = ImageDraw.Draw(image)
        for row, name in enumerate(LAYOUT):
            fill = _paint(hues.get(name, rng.integers(HUES)), rng)
            if rng.random() < HIDDEN_SHARE:
                parts[row] = np.nan
            else:
                _draw_part(draw, name, parts[row, 0], parts[row, 1], fill)
        return image, parts.astype(np.float32)


class SyntheticDusk(Synthetic):
    """A second domain: the same creatures, blurred and in a dim blue light."""

    @property
    def fingerprint(self) -> str:
        return digest([super().fingerprint, DUSK_LIGHT, DUSK_BLUR])

    def read(self, index: int) -> tuple[Image.Image, NDArray[np.float32]]:
        image, parts = super().read(index)
        dimmed = ImageChops.multiply(image, Image.new("RGB", image.size, DUSK_LIGHT))
        return dimmed.filter(ImageFilter.BoxBlur(DUSK_BLUR)), parts
