"""Colour images of 16 bits a channel, of which Pillow keeps only the upper 8."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

# Each way of unpacking, and the one that takes the other byte of every value.
OTHER_BYTE = {"RGB;16B": "RGB;16L", "RGB;16L": "RGB;16B"}
OTHER_BYTE["RGB;16N"] = "RGB;16B" if sys.byteorder == "little" else "RGB;16L"


def _unpacking(tile: Any) -> object:
    return tile[3][0] if isinstance(tile[3], tuple) and tile[3] else tile[3]


def has_deep_colour(image: Image.Image) -> bool:
    """Ask before it is decoded."""
    tiles = getattr(image, "tile", None)
    return bool(tiles and all(_unpacking(each) in OTHER_BYTE for each in tiles))


def _for_the_lower_bits(tile: Any) -> Any:
    other = OTHER_BYTE[str(_unpacking(tile))]
    arguments = (other, *tile[3][1:]) if isinstance(tile[3], tuple) else other
    # A plain tuple in Pillow 10, and a named one since.
    return getattr(tile, "_make", tuple)([*tile[:3], arguments])


def sixteen_bits(image: Any) -> NDArray[np.integer[Any]]:
    """The values of a 16-bit file, grey or in colour, that has been opened and not yet decoded."""
    if not has_deep_colour(image):
        return np.asarray(image)
    with Image.open(image.filename) as again:
        again.tile = list(map(_for_the_lower_bits, again.tile))
        return np.asarray(np.asarray(image).astype(np.uint16) << 8 | np.asarray(again))
