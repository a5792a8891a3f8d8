"""From a folder's photos to examples, a batch at a time, so that memory stays level."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from trainers.common.words import counted, say
from trainers.data.episodes import in_turns
from trainers.data.photos.file_facts import Facts, bits_notice, facts_about, shared_bits
from trainers.data.photos.images import shown_size, taken_at
from trainers.data.photos.parts_file import Parts, read_parts
from trainers.data.reading import try_each
from trainers.data.twins.alignment import SIDE, sketch
from trainers.data.twins.joining import Groups
from trainers.data.twins.search import MOST_PHOTOS, Sightings, find_twins
from trainers.data.views import Views
from trainers.errors import Refusal, Unreadable
from trainers.fitting.examples import Examples, small_copy
from trainers.fitting.progress import shown, working
from trainers.methods.base import Learner
from trainers.methods.frozen import FrozenLearner
from trainers.scoring.accuracy import scoring
from trainers.scoring.embedding import Embedder
from trainers.scoring.new_photos import NewPhotos, require_classes

PHOTOS_A_BATCH = 16
MOST_CLASSES = 2_000


def read_marks(file: Path | None, root: Path, photos: list[Path], needed: bool) -> Parts | None:
    """A model that does not need them still keeps them, so that it can be asked for parts."""
    try:
        if not file:
            return None
        parts = read_parts(file, photos, root, Path())
        if all(torch.from_numpy(each).isnan().all() for each in parts.points.values()):
            example = f", such as {parts.absent[0]}," if parts.absent else ""
            raise Refusal(f"{file}: no mark{example} is on one of the photos in {root}.")
        warnings = parts.review()
    except Refusal as refusal:
        if needed:
            raise
        say(f"Warning: the marks of parts are not kept. {refusal}")
        return None
    for warning in warnings if needed else ():
        say(warning)
    return parts


def learn_parts(learner: FrozenLearner[Any], photos: NewPhotos, marked: list[list[int]]) -> None:
    """From each class's marked photos."""

    def views(count: int) -> Views:
        classes = [np.array(images) for images in marked if images]
        in_order = in_turns(classes, learner.config.seed) if classes else np.arange(0)
        sound = (x for x in in_order if not isinstance(try_each(photos.square, [x])[0], Unreadable))
        if not (chosen := list(itertools.islice(sound, count))):
            raise Refusal("None of the photos whose parts are marked can be read. Mark another.")
        return photos.test_views(np.array(chosen))

    if learner.config.needs_parts:
        with scoring(learner):
            learner.learn_parts(views)


def require_within_limits(classes: dict[str, list[Path]], root: Path) -> None:
    counts = {"photos": sum(map(len, classes.values())), "classes": len(classes)}
    for (noun, count), most in zip(counts.items(), (MOST_PHOTOS, MOST_CLASSES), strict=True):
        if count > most:
            raise Refusal(f"{root} has {count:,} {noun}, over the limit of {most:,}. Use fewer.")


def _about(path: Path) -> tuple[Facts, tuple[int, int], float]:
    """All at once, since the file may change or go while the others are encoded."""
    return facts_about(path), shown_size(path), taken_at(path)


def _grouped(objects: NDArray[np.int64], declared: list[str | None]) -> torch.Tensor:
    groups = Groups(len(objects))
    groups.join_by(objects.tolist())
    groups.join_by(declared)
    return torch.from_numpy(groups.of)


def _marks(parts: Parts | None, files: list[Path], sizes: list[tuple[int, int]]) -> torch.Tensor:
    marks = np.full((len(files), len(parts.names) if parts else 0, 2), np.nan, np.float32)
    for row, path in enumerate(files):
        if parts and path in parts.points:
            marks[row] = parts.points[path] / sizes[row]
    marks[~((marks >= 0) & (marks <= 1)).all(axis=-1)] = np.nan
    return torch.from_numpy(marks)


def encoded_batches(
    learner: Learner[Any],
    photos: NewPhotos,
    numbers: NDArray[np.int64],
    skipped: dict[Path, Unreadable],
) -> Iterator[tuple[NDArray[np.int64], torch.Tensor]]:
    """The photos that can be read, with their embeddings. The others are added to `skipped`."""
    readable, count = photos.readable(numbers, PHOTOS_A_BATCH, skipped), 0
    with Embedder(learner) as embed:
        for batch in shown("Encoding", readable, math.ceil(len(numbers) / PHOTOS_A_BATCH)):
            with scoring(learner):
                made = embed(photos.test_views(batch)).as_support.cpu()
            count += len(batch)
            yield batch, made
    if count:
        cached = count - embed.encoded
        say(f"Encoded {counted(embed.encoded, 'photo')}; {cached:,} came from the cache.")


def encode_examples(
    learner: FrozenLearner[Any],
    device: torch.device,
    root: Path,
    classes: dict[str, list[Path]],
    parts: Parts | None = None,
    declared: Mapping[Path, str] = MappingProxyType({}),
) -> tuple[Examples, dict[Path, Unreadable]]:
    """With the photos that were skipped. With `parts`, the learner first learns how they look."""
    label_of = {path: label for label, files in classes.items() for path in files}
    with working("Reading"):
        read = dict(zip(label_of, try_each(_about, label_of), strict=True))
    about = {path: each for path, each in read.items() if not isinstance(each, Unreadable)}
    skipped = {path: each for path, each in read.items() if isinstance(each, Unreadable)}
    for fault in skipped.values():
        say(f"Skipped: {fault}")
    if learner.preprocessing.bits is None:
        bits = shared_bits([facts for facts, *_ in about.values()])
        learner.preprocessing = replace(learner.preprocessing, bits=bits)
        for notice in bits_notice(root, bits):
            say(notice)
    photos = NewPhotos(learner, device, [])
    numbers = photos.add(list(about))
    if parts and learner.config.needs_parts:
        photos.parts = parts.points
        number_of = {x: n for n, x in enumerate(about) if x in parts.points}
        marked = [[number_of[x] for x in files if x in number_of] for files in classes.values()]
        learn_parts(learner, photos, marked)
    files, copies = list[Path](), list[bytes]()
    # Filled in place. Pieces kept between a batch's large tensors stop their memory being reused.
    sketches, embedded = np.empty((len(numbers), SIDE, SIDE), np.uint8), torch.empty(0)
    for batch, made in encoded_batches(learner, photos, numbers, skipped):
        embedded = embedded if files else torch.empty(len(numbers), *made.shape[1:])
        rows = slice(len(files), len(files) + len(batch))
        squares = [photos.square(image)[0] for image in batch]
        embedded[rows], sketches[rows] = made, [sketch(Image.fromarray(x)) for x in squares]
        files += [photos.files[image] for image in batch]
        copies += map(small_copy, squares)
    require_classes({c: [x for x in classes[c] if x not in skipped] for c in classes}, root)
    facts, sizes, times = map(list, zip(*map(about.__getitem__, files), strict=True))
    embedded, labels = embedded[: len(files)], [label_of[path] for path in files]
    hashes, features = [x.sha256 for x in facts], learner.characteristic(embedded).flatten(1)
    seen = Sightings(
        files, labels, hashes, sketches[: len(files)], np.array(times), features.numpy()
    )
    objects = find_twins(seen, partial(shown, "Finding twins"))
    examples = Examples(
        labels=labels,
        files=[path.relative_to(root).as_posix() for path in files],
        hashes=hashes,
        aspects=[width / height for width, height in sizes],
        copies=copies,
        objects=torch.from_numpy(objects),
        groups=_grouped(objects, list(map(declared.get, files))),
        part_names=list(parts.names) if parts else [],
        marks=_marks(parts, files, sizes),
        embedded=embedded,
    )
    return examples, dict(sorted(skipped.items()))
