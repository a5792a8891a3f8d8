"""A data set of image files."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from trainers.data.cache import cache_root
from trainers.data.catalog import Catalog, Split
from trainers.errors import Refusal
from trainers.files import write_text
from trainers.identity import digest

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".bmp"}


@dataclass(frozen=True)
class PhotoClass:
    name: str
    split: Split
    files: list[Path]


def images_in(folder: Path) -> list[Path]:
    return sorted(
        path
        for path in folder.iterdir()
        if path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")
    )


def _unreadable(path: Path, error: Exception) -> Refusal:
    cause = getattr(error, "strerror", None) or error
    return Refusal(f"Cannot read the image {path}: {cause}. Replace the file.")


class Photos(Catalog):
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
        try:
            return digest([classes, self.part_names, parts.hexdigest(), self._bytes_digest()])
        except OSError as error:
            if error.filename and Path(error.filename) in self.files:
                raise _unreadable(error.filename, error) from error
            raise

    def _bytes_digest(self) -> str:
        """Hashes every file, once: the answer is kept until a file's size or times change."""
        stats = [(str(path), path.stat()) for path in self.files]
        signature = digest([(p, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for p, s in stats])
        kept = cache_root() / "fingerprints" / signature
        if not kept.exists():
            hashes = [hashlib.sha256(path.read_bytes()).hexdigest() for path in self.files]
            write_text(kept, digest(hashes))
        return kept.read_text(encoding="utf-8")

    def read(self, index: int) -> tuple[Image.Image, NDArray[np.float32]]:
        try:
            with Image.open(self.files[index]) as image:
                return ImageOps.exif_transpose(image).convert("RGB"), self.parts[index]
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
            raise _unreadable(self.files[index], error) from error
