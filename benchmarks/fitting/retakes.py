"""Simulated further photos of one object: frames of a hand-held burst, and an exporter's copies."""

import itertools
import shutil
import zlib
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

KINDS = ("bursts", "augmented")


def frame(photo: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Tilted by up to 3 degrees, and cropped anywhere to 88% of each side."""
    (x, y), (width, height) = rng.uniform(0, 0.12, 2), photo.size
    tilted = photo.rotate(
        rng.uniform(-3, 3), Image.Resampling.BICUBIC, fillcolor=photo.getpixel((3, 3))
    )
    return tilted.crop((x * width, y * height, (x + 0.88) * width, (y + 0.88) * height))


def retakes(path: Path, kind: str) -> list[Image.Image]:
    """Two of them, which are the same on every call."""
    rng = np.random.default_rng(zlib.crc32(path.name.encode()))
    photo = Image.open(path).convert("RGB")
    if kind == "bursts":
        return [frame(photo, rng), frame(photo, rng)]
    recoloured = ImageEnhance.Color(photo).enhance(rng.uniform(0.5, 1.5))
    recoloured = ImageEnhance.Brightness(recoloured).enhance(rng.uniform(0.8, 1.2))
    turned = photo.transpose(Image.Transpose.ROTATE_90)
    return [ImageOps.mirror(recoloured), ImageOps.scale(turned, 0.8)]


def write_retakes(classes: dict[str, list[Path]], most: int, folder: Path) -> None:
    """Every photo as CLASS/NAME, and retakes of a class's first `most` as CLASS/STEM~KIND~N.jpg."""
    for label, files in classes.items():
        (folder / label).mkdir(parents=True)
        for path in files:
            shutil.copyfile(path, folder / label / path.name)
        for path, kind in itertools.product(files[:most], KINDS):
            for number, photo in enumerate(retakes(path, kind)):
                photo.save(folder / label / f"{path.stem}~{kind}~{number}.jpg", quality=92)
