"""Image files, read as a viewer shows them."""

import io
import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from warnings import filterwarnings

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageCms

from trainers.data.photos.deep_colour import has_deep_colour, sixteen_bits
from trainers.data.preprocessing import Preprocessing, Square
from trainers.data.reading import room_for
from trainers.errors import Refusal, Unreadable

IMAGE_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif"),
    *(".avif", ".pgm", ".ppm", ".pbm", ".pnm", ".heic", ".heif", ".hif"),
}
# Of the formats that may hold several pages, or a fourth band.
LAYERED_SUFFIXES = {".tif", ".tiff", ".png", ".gif", ".webp"}
MAX_DEPTH = 30
MAX_PIXELS = 80_000_000
MAX_BYTES = 100_000_000
CLUTTER = {"__macosx", "thumbs.db", "desktop.ini", "@eadir"}
# Where Windows, macOS, Linux and network drives keep what was deleted.
BINS = {"$recycle.bin", "recycler", "#recycle", "@recycle", "#snapshot", "lost+found"}
CLUTTER |= {"system volume information", *BINS}
# By EXIF orientation. ImageOps.exif_transpose also rewrites the tags, and fails on a faulty one.
UPRIGHTING = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
SWAPS_THE_SIDES = (5, 6, 7, 8)
# The depths at which cameras and microscopes fill 16-bit files.
DEPTHS = (8, 10, 12, 14, 16)
# The colours that a profile describes, by the image's mode. Any other mode's are RGB.
PROFILED_AS = {"CMYK": "CMYK", "L": "L", "LA": "L", "1": "L"}

# Our own limit is lower than the one that Pillow warns of.
filterwarnings("ignore", category=Image.DecompressionBombWarning)


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name.lower() in CLUTTER


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES and not is_clutter(path.name)


def files_under(folder: Path, depth: int = 0) -> list[Path]:
    """Without the clutter."""
    if depth > MAX_DEPTH:
        raise Refusal(
            f"{folder} is over the limit of {MAX_DEPTH} folders deep. A link may lead in a circle."
        )
    entries = sorted(path for path in folder.iterdir() if not is_clutter(path.name))
    return [
        x for path in entries for x in (files_under(path, depth + 1) if path.is_dir() else [path])
    ]


def _is_heif(path: Path) -> bool:
    """By its content, since phones and messengers name such files .jpg too."""
    with path.open("rb") as stream:
        start = stream.read(12)
    return start[4:8] == b"ftyp" and not start[8:].startswith(b"avi")


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    """Only its header is read before the limits are checked."""
    too_many = f"{path} is over the limit of {MAX_PIXELS:,} pixels. Shrink it."
    try:
        if path.stat().st_size > MAX_BYTES:
            raise Unreadable(f"{path} is over the limit of {MAX_BYTES:,} bytes. Shrink it.")
        if _is_heif(path):
            # Late, so that a machine without it still reads every other format.
            import pillow_heif

            pillow_heif.register_heif_opener()
        with Image.open(path) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Unreadable(too_many)
            # Pillow holds a 16-bit PGM in 32.
            if image.mode == "F" or (image.mode == "I" and image.format != "PPM"):
                raise Unreadable(
                    f"{path} has 32-bit values, with no fixed white. Save it in 8 or 16."
                )
            yield image
    except Image.DecompressionBombError as error:
        raise Unreadable(too_many) from error
    except ImportError as error:
        raise Unreadable(f"{path} needs a HEIC reader. Run: pip install pillow-heif") from error
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:
        cause = str(getattr(error, "strerror", None) or error).strip()
        raise Unreadable(f"Cannot read the image {path}: {cause}. Replace the file.") from error


def _orientation(image: Image.Image) -> int:
    # Pillow turns a TIFF by itself.
    return 1 if image.format == "TIFF" else image.getexif().get(ExifTags.Base.Orientation, 1)


def is_on_its_side(path: Path) -> bool:
    with _opened(path) as image:
        return image.getexif().get(ExifTags.Base.Orientation) in SWAPS_THE_SIDES


def taken_at(path: Path) -> float:
    """In seconds, by the camera's clock. NaN if the file does not say."""
    with suppress(Unreadable), _opened(path) as image:
        # Pillow would decode a PNG to look for its tags.
        if image.format != "PNG":
            written = image.getexif().get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal)
            return datetime.strptime(f"{written}Z", "%Y:%m:%d %H:%M:%S%z").timestamp()
    return math.nan


def oddity(path: Path) -> str | None:
    """What a file holds that is not read as its maker may expect."""
    if path.suffix.lower() not in LAYERED_SUFFIXES:
        return None
    with _opened(path) as image:
        if getattr(image, "n_frames", 1) > 1:
            return "several pages, of which only the first is read. Save each as a file"
        if image.mode in ("RGBA", "LA"):
            with room_for(image.width * image.height):
                levels = image.getchannel("A").histogram()
            # Transparency is all or nothing, except at edges.
            if sum(levels[1:-1]) > sum(levels) / 2:
                return (
                    "a last band that is read as transparency, which washes the picture out. If "
                    "it is infrared or the like, save three bands"
                )
    return None


def shown_size(path: Path) -> tuple[int, int]:
    with _opened(path) as image:
        tags, (width, height) = image.getexif(), image.size
        if image.format == "TIFF":
            # As stored: only Pillow 11 and later turn its size before they decode it.
            width, height = tags[ExifTags.Base.ImageWidth], tags[ExifTags.Base.ImageLength]
        swapped = tags.get(ExifTags.Base.Orientation) in SWAPS_THE_SIDES
        return (height, width) if swapped else (width, height)


@lru_cache(maxsize=16)
def _to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None for sRGB itself, and for a profile that is damaged or of other colours."""
    with suppress(ImageCms.PyCMSError, OSError):
        embedded = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if "srgb" not in ImageCms.getProfileDescription(embedded).lower():
            srgb = ImageCms.createProfile("sRGB")
            # Without LittleCMS's cache, threads can share a transform.
            return ImageCms.buildTransform(
                embedded, srgb, mode, "RGB", flags=ImageCms.Flags.NOCACHE
            )
    return None


def _profile_of(image: Image.Image) -> ImageCms.ImageCmsTransform | None:
    profile = image.info.get("icc_profile")
    if not isinstance(profile, bytes) or image.mode.startswith("I"):
        return None
    return _to_srgb(profile, PROFILED_AS.get(image.mode, "RGB"))


def colour_facts(path: Path) -> tuple[int | None, bool]:
    """The bits that a 16-bit image's values need, and whether a profile changes its colours."""
    with _opened(path) as image:
        has_profile = bool(_profile_of(image))
        if not (image.mode.startswith("I") or has_deep_colour(image)):
            return None, has_profile
        with room_for(image.width * image.height):
            needed = int(sixteen_bits(image).max()).bit_length()
        return next(depth for depth in DEPTHS if depth >= needed), has_profile


def _scaled(image: Image.Image, bits: int) -> Image.Image:
    """Converting would clip 16 bits, and not scale them."""
    scaled = sixteen_bits(image) >> (bits - 8)
    if np.count_nonzero(scaled > 255) > scaled.size / 100:
        raise ValueError(f"it is brighter than the {bits} bits of the model's own photos allow")
    return Image.fromarray(scaled.clip(max=255).astype(np.uint8))


def _shown(image: Image.Image, bits: int | None, profiles: bool) -> Image.Image:
    is_deep = image.mode.startswith("I") or (bits not in (None, 16) and has_deep_colour(image))
    scaled = _scaled(image, bits or 16) if is_deep else None
    # Before that, Pillow 10 gives a TIFF's size as it is stored.
    image.load()
    to_srgb = _profile_of(image) if profiles else None
    turn, image = UPRIGHTING.get(_orientation(image)), scaled or image
    if turn is not None:
        image = image.transpose(turn)
    alpha = image.convert("RGBA").getchannel("A") if image.has_transparency_data else None
    if to_srgb:
        image = to_srgb.apply(image.convert(to_srgb.input_mode))
    if alpha:
        (image := image.convert("RGBA")).putalpha(alpha)
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    return image if image.mode == "RGB" else image.convert("RGB")


def read_image(path: Path, bits: int | None = 16, profiles: bool = True) -> Image.Image:
    """Upright, in 8-bit RGB, and on white where it is transparent."""
    with _opened(path) as image, room_for(image.width * image.height):
        (shown := _shown(image, bits, profiles)).load()
        return shown


def read_square(path: Path, in_pixels: NDArray[np.float32], how: Preprocessing) -> Square:
    """No more than `room_for` allows are ever held at their full size."""
    with ExitStack() as afterwards, _opened(path) as image:
        width = image.width
        # A JPEG can be decoded at an eighth of its size, several times as fast. The central view
        # does not do that, because stored results depend on its exact pixels.
        if how.side == how.size and (drafted := image.draft(None, (2 * how.side, 2 * how.side))):
            in_pixels = in_pixels * np.float32(drafted[1][2] / width)
        afterwards.enter_context(room_for(image.width * image.height))
        # This frees its pixels. Pillow 10 fails if that comes before the end of its own block.
        afterwards.callback(image.close)
        return how.square(_shown(image, how.bits, how.profiles), in_pixels)
