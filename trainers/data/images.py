"""Image files, read as a viewer shows them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from warnings import catch_warnings

import numpy as np
from PIL import ExifTags, Image, ImageOps

from trainers.errors import Refusal

IMAGE_SUFFIXES = {
    *(".jpg", ".jpeg", ".jfif", ".png", ".webp"),
    *(".bmp", ".tif", ".tiff", ".gif", ".avif"),
}
MAX_PIXELS = 80_000_000
MAX_BYTES = 100_000_000
CLUTTER = {"__macosx", "thumbs.db", "desktop.ini", "@eadir"}
# The EXIF orientations that swap width and height.
QUARTER_TURNS = (5, 6, 7, 8)


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name.lower() in CLUTTER


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES and not is_clutter(path.name)


def files_under(folder: Path) -> list[Path]:
    """At any depth, without the clutter."""
    entries = sorted(path for path in folder.iterdir() if not is_clutter(path.name))
    return [file for path in entries for file in (files_under(path) if path.is_dir() else [path])]


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    """Only its header is read before the limits are checked."""
    too_many = Refusal(f"{path} is over the limit of {MAX_PIXELS:,} pixels. Shrink it.")
    try:
        if path.stat().st_size > MAX_BYTES:
            raise Refusal(f"{path} is over the limit of {MAX_BYTES:,} bytes. Shrink it.")
        with Image.open(path) as image:
            if image.width * image.height > MAX_PIXELS:
                raise too_many
            yield image
    except Image.DecompressionBombError as error:
        raise too_many from error
    except (OSError, SyntaxError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise Refusal(f"Cannot read the image {path}: {cause}. Replace the file.") from error


def check_images(paths: list[Path]) -> None:
    """Refuses a file that is no image, or is past a limit, without decoding any."""
    with catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        for path in paths:
            with _opened(path):
                pass


def shown_size(path: Path) -> tuple[int, int]:
    with _opened(path) as image:
        # Pillow has already turned a TIFF's size.
        turn = None if image.format == "TIFF" else image.getexif().get(ExifTags.Base.Orientation)
        return (image.height, image.width) if turn in QUARTER_TURNS else image.size


def read_image(path: Path) -> Image.Image:
    """Upright, in 8-bit RGB, and on white where it is transparent."""
    with _opened(path) as stored:
        image = ImageOps.exif_transpose(stored)
        if image.mode.startswith("I"):
            # Converting would clip 16 bits, and not scale them.
            image = Image.fromarray((np.asarray(image).clip(0, 0xFFFF) >> 8).astype(np.uint8))
        if image.has_transparency_data:
            white = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(white, image.convert("RGBA"))
        return image.convert("RGB")
