"""Photos given to a trained model, which are read as they are needed."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageOps

from trainers.common.words import counted, say
from trainers.data.photos.file_facts import oddity_notices
from trainers.data.photos.images import files_under, is_image, oddity, read_image, read_square
from trainers.data.photos.labelled_folder import LabelledFolder, read_folder
from trainers.data.photos.masks import without_masks
from trainers.data.photos.parts_file import read_parts
from trainers.data.preprocessing import Square, blank_warning, looks_blank
from trainers.data.reading import each_file, try_each
from trainers.data.views import Views, centre_views
from trainers.errors import Refusal, Unreadable, unknown
from trainers.methods.base import Learner

Photo = str | Path | bytes | Image.Image


@contextmanager
def as_files(given: Photo | Iterable[Photo]) -> Iterator[tuple[list[Path], dict[Path, Path]]]:
    """With a name for each that was in memory. As a file, it is read as any other photo is."""
    photos = [given] if isinstance(given, Photo) else list(given)
    paths, names = [], {}
    with ExitStack() as stack:
        scratch = cache(lambda: stack.enter_context(tempfile.TemporaryDirectory()))
        for number, photo in enumerate(photos):
            if not isinstance(photo, bytes | Image.Image):
                paths.append(Path(photo))
                continue
            paths.append(path := Path(scratch(), f"image {number}"))
            names[path] = Path(path.name)
            if isinstance(photo, bytes):
                path.write_bytes(photo)
            else:
                kind = "PNG" if photo.has_transparency_data else "TIFF"
                ImageOps.exif_transpose(photo).save(path, kind)
        yield paths, names


def _images_under(folder: Path) -> list[Path]:
    files = files_under(folder)
    if others := [x for x in files if not is_image(x) and x.suffix.lower() != ".csv"]:
        count = counted(len(others), "file")
        say(f"Warning: {count} left out, in no known image format, such as {others[0]}.")
    images, notices = without_masks(list(filter(is_image, files)), folder)
    for notice in notices:
        say(notice)
    if not images:
        raise Refusal(f"{folder} holds no images.")
    return images


def find_images(given: Iterable[Path]) -> list[Path]:
    files = []
    try:
        for path in given:
            path.stat()
            files += _images_under(path) if path.is_dir() else [path]
    except OSError as error:
        raise Refusal(f"Cannot read the image {error.filename}: {error.strerror}.") from error
    if not files:
        raise Refusal("Name the images to classify, or folders of them.")
    return files


def labelled_photos(
    root: Path, label_column: str | None = None, group_by: str | None = None
) -> LabelledFolder:
    if not root.is_dir():
        raise Refusal(f"There is no folder at {root}.")
    folder = read_folder(root, None, label_column, group_by)
    for notice in folder.notices:
        say(notice)
    if not folder.photos:
        raise Refusal(f"{root} holds no images.")
    return folder


def require_classes(classes: dict[str, list[Path]], root: Path) -> dict[str, list[Path]]:
    """Those that have examples, which must be two or more."""
    if empty := [name for name in classes if not classes[name]]:
        say(f"Warning: {root} has no image of {', '.join(empty)}, which cannot be an answer.")
    if len(kept := {name: files for name, files in classes.items() if files}) < 2:
        raise Refusal(
            f"{root} has images of {'1 class' if kept else 'no class'}, and needs 2 or more. Give "
            "each a folder that is named after it. To find defects from good photos alone, use a "
            "tool for anomaly detection, such as anomalib."
        )
    return kept


class NewPhotos:
    # The batch that `readable` last gave, so that no photo is decoded twice.
    held: Mapping[int, Square] = MappingProxyType({})

    def __init__(self, learner: Learner[Any], device: torch.device, listings: list[Path]) -> None:
        self.preprocessing, self.part_names = learner.preprocessing, learner.part_names
        self.needs_every_mark = learner.config.marks_read == "all"
        self.device, self.listings = device, listings
        self.files: list[Path] = []
        self.parts: dict[Path, NDArray[np.float32]] = {}

    def _hidden(self) -> NDArray[np.float32]:
        return np.full((len(self.part_names), 2), np.nan, np.float32)

    def _read_parts(self, listing: Path, files: list[Path]) -> None:
        listed = read_parts(listing, list(dict.fromkeys(self.files)), Path())
        names = [name.lower() for name in self.part_names]
        if strays := [name for name in listed.names if name not in names]:
            raise Refusal(f"{listing}: {unknown('part', strays[0], names)}")
        if not (listed.points or self.needs_every_mark):
            raise Refusal(f"{listing} has no row for any of the examples, such as {files[0]}.")
        if listed.points.keys() & files:
            # It may well list other photos too.
            for warning in replace(listed, absent=[]).review():
                say(warning)
        for path, points in listed.points.items():
            self.parts[path] = self._hidden()
            self.parts[path][[names.index(name) for name in listed.names]] = points

    def add(self, files: list[Path], as_examples: bool = False) -> NDArray[np.int64]:
        """Returns their numbers."""
        self.files += files
        for listing in self.listings if as_examples or self.needs_every_mark else ():
            self._read_parts(listing, files)
        if self.needs_every_mark and (bare := [x for x in files if x not in self.parts]):
            raise Refusal(
                f"--parts has no row for {counted(len(bare), 'image')}, such as {bare[0]}. Mark "
                "them, or use a model that finds parts itself."
            )
        return np.arange(len(self.files) - len(files), len(self.files))

    def photo(self, image: int) -> Image.Image:
        return read_image(self.files[image], self.preprocessing.bits, self.preprocessing.profiles)

    def square(self, image: int) -> Square:
        if image in self.held:
            return self.held[image]
        path = self.files[image]
        return read_square(path, self.parts.get(path, self._hidden()), self.preprocessing)

    def readable(
        self, images: NDArray[np.int64], batch_size: int, skipped: dict[Path, Unreadable]
    ) -> Iterator[NDArray[np.int64]]:
        """In batches, without those that cannot be read, which are named and added to `skipped`."""
        blank = []
        for batch in np.split(images, range(batch_size, len(images), batch_size)):
            self.held = held = {}
            for image, read in zip(batch.tolist(), try_each(self.square, batch), strict=True):
                if isinstance(read, Unreadable):
                    skipped[self.files[image]] = read
                    say(f"Skipped: {read}")
                else:
                    held[image] = read
            blank += [self.files[image] for image in held if looks_blank(held[image][0])]
            if held:
                yield np.array(list(held))
        self.held = {}
        files = [self.files[image] for image in images]
        for notice in oddity_notices(files, try_each(oddity, files)):
            say(notice)
        if blank:
            say(blank_warning(f"{len(blank):,} of {counted(len(images), 'photo')}", blank[0]))

    def test_views(self, images: NDArray[np.int64]) -> Views:
        how, files = self.preprocessing, [self.files[image] for image in images]
        columns = zip(*each_file(self.square, images), strict=True)
        pixels, parts = (torch.from_numpy(np.stack(each)).to(self.device) for each in columns)
        views = centre_views(pixels, parts, how.size, how.mean, how.std)
        if self.needs_every_mark:
            return views
        marked = torch.tensor([path in self.parts for path in files], device=self.device)
        return replace(views, marked=marked)
