"""What the explanations and the contact sheet draw alike."""

import io
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from warnings import catch_warnings

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray
from PIL import Image

from trainers.common.words import encodable

DPI = 110
LARGEST_PHOTO = 640
# An explanation's width, narrow enough for a phone.
PHONE_INCHES = 5.0
# Apart for colour-blind eyes too.
BLUE, ORANGE, PINK, GREEN = "#0072b2", "#e69f00", "#cc79a7", "#009e73"


def style() -> AbstractContextManager[None]:
    """Users' names stay text, even with a $ in them."""
    return matplotlib.rc_context({"text.parse_math": False, "text.usetex": False, "font.size": 9})


def short(name: str, width: int) -> str:
    name = encodable(name)
    return name if len(name) <= width else f"{name[: width // 2]}…{name[1 - width + width // 2 :]}"


def shrunk(photo: Image.Image) -> Image.Image:
    photo.thumbnail((LARGEST_PHOTO, LARGEST_PHOTO))
    return photo


def show_photo(axes: Axes, photo: Image.Image) -> None:
    """Its coordinates then run from 0 to 1, from the top left."""
    axes.imshow(photo, extent=(0, 1, 1, 0), aspect=photo.height / photo.width)
    axes.set_autoscale_on(False)
    axes.set_axis_off()


def show_parts(axes: Axes, places: NDArray[np.float32]) -> None:
    """Each as its number, counting from 1. Parts at one place share a label."""
    for place in np.unique(places[((places >= 0) & (places <= 1)).all(axis=1)], axis=0):
        numbers = " ".join(map(str, 1 + np.flatnonzero((places == place).all(axis=1))))
        badge = {
            "boxstyle": "round,pad=0.15",
            "fc": "white",
            "ec": "black",
            "lw": 0.5,
            "alpha": 0.8,
        }
        x, y = place
        axes.text(x, y, numbers, size=7, ha="center", va="center", bbox=badge, in_layout=False)


def is_drawn(path: Path) -> bool:
    """Whether `to_png` may have made that file."""
    with suppress(OSError), Image.open(path) as image:
        return str(image.info.get("Software")).startswith("Matplotlib")
    return False


def to_png(figure: Figure) -> bytes:
    # A name in a script that the font lacks is drawn as boxes, which is no reason to warn.
    with io.BytesIO() as buffer, catch_warnings(action="ignore", category=UserWarning):
        figure.savefig(buffer, format="png", dpi=DPI)
        return buffer.getvalue()
