"""Twins: photos of one object. Likeness proposes a few pairs, and geometry decides."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePath

import numpy as np
from numpy.typing import NDArray

from trainers.data.twins.alignment import Floats, agreement, details, halved, turns, unit
from trainers.data.twins.joining import Groups

Numbers = NDArray[np.int64]

# The agreement that twins need: as a rule, if taken seconds apart, and if taken at other times.
USUAL_BAR, BURST_BAR, COPY_BAR = 0.8, 0.5, 0.95
OTHER_TIME_SECONDS = 1800
# Of a photo's likest, by each measure, in each round.
CANDIDATES, MOST_ROUNDS = 3, 4
# Not the very likest photo of another class, which may be a mislabelled twin.
SCENE_RANK = 3
AT_ONCE = 128
# Proposing pairs takes the square of their number, which up to here is little.
MOST_PHOTOS = 30_000
# Each captures what the copies or the frames of one photo share.
ORIGINS = (
    re.compile(r"(.+)\.rf\.[0-9a-f]+"),  # Roboflow
    re.compile(r".*_(BURST\d{14,}).*"),  # Pixel phones
    re.compile(r"(.+)_BURST\d{1,3}(?:_COVER)?"),  # other Android phones
)
# More copies than this come from several photos that had one name, such as "download".
MOST_COPIES = 10
# In seconds: between two frames, and from the first to the last. A longer run is a time lapse.
BURST_GAP, LONGEST_BURST = 5, 60


def origins(files: Sequence[PurePath], labels: Sequence[str]) -> list[tuple[str, str] | None]:
    found = [next(filter(None, (x.fullmatch(path.stem) for x in ORIGINS)), None) for path in files]
    keys = [(label, each[1]) if each else None for label, each in zip(labels, found, strict=True)]
    counts = Counter(keys)
    return [
        x if counts[x] <= MOST_COPIES or ".rf." not in y.name else None
        for x, y in zip(keys, files, strict=True)
    ]


def successive_frames(times: NDArray[np.float64]) -> NDArray[np.int64]:
    """[pairs, 2] of photos that were taken one just after the other. NaN is an unknown time."""
    order = np.argsort(times, kind="stable")
    runs = np.split(order, 1 + np.flatnonzero(~(np.diff(times[order]) <= BURST_GAP)))
    bursts = [run for run in runs if len(run) > 1 and np.ptp(times[run]) <= LONGEST_BURST]
    pairs = [np.stack([run[:-1], run[1:]], axis=1) for run in bursts]
    return np.concatenate([np.empty((0, 2), np.int64), *pairs])


@dataclass(frozen=True)
class Sightings:
    """Photo by photo."""

    files: Sequence[PurePath]
    labels: Sequence[str]
    hashes: Sequence[str]
    sketches: NDArray[np.uint8]
    # In seconds, and NaN where unknown.
    times: NDArray[np.float64]
    # An encoder's. Without them, fewer frames of a burst are proposed.
    features: Floats | None = None


def _pieces(rows: Numbers) -> list[Numbers]:
    return np.split(rows, range(AT_ONCE, len(rows), AT_ONCE)) if len(rows) else []


class _Search:
    def __init__(self, photos: Sightings) -> None:
        self.photos, self.groups = photos, Groups(len(photos.files))
        self.everyone = np.arange(len(photos.files))
        self.labels = np.unique(photos.labels, return_inverse=True)[1]
        self.details = np.concatenate([details(photos.sketches[x]) for x in _pieces(self.everyone)])
        self.tried: set[tuple[int, int]] = set()
        # How well each agrees with photos of other classes. That much is owed to the scene alone.
        self.scene = np.zeros(len(self.everyone), np.float32)

    def compare_classes(self) -> None:
        """A fixed camera gives all its photos the same detail, in the same place."""
        flat, copies = unit(halved(self.details).reshape(len(self.labels), -1)), []
        for rows in _pieces(self.everyone):
            alike = np.where(self.labels[rows, None] == self.labels, 0, flat[rows] @ flat.T)
            rank = min(SCENE_RANK, len(self.labels))
            self.scene[rows] = np.partition(alike, -rank)[:, -rank]
            copies.append(np.stack([rows, alike.argmax(axis=1)], axis=1)[alike.max(1) > COPY_BAR])
        self.confirm(np.concatenate(copies))

    def _bars(self, pairs: Numbers) -> Floats:
        apart = np.ptp(self.photos.times[pairs], axis=1) > OTHER_TIME_SECONDS
        above_the_scene = (1 + self.scene[pairs].min(axis=1)) / 2
        return np.asarray(np.maximum(np.where(apart, COPY_BAR, USUAL_BAR), above_the_scene))

    def confirm(self, pairs: Numbers, bar: float | None = None) -> None:
        new = sorted({(min(pair), max(pair)) for pair in pairs.tolist()} - self.tried)
        self.tried.update(new)
        for some in _pieces(np.array(new, np.int64)):
            if len(some := some[np.ptp(self.groups.of[some], axis=1) > 0]):
                found = agreement(self.details[some[:, 0]], self.details[some[:, 1]])
                for first, second in some[found >= (bar or self._bars(some))]:
                    self.groups.join(first, second)

    def _likest(self, asking: Numbers, members: Numbers) -> Iterator[Numbers]:
        """Pairs of each asking photo with the likest members outside its group."""
        small = halved(halved(self.photos.sketches[members].astype(np.float32)))
        outlines = unit(turns(small - small.mean((1, 2), keepdims=True)).reshape(8, len(small), -1))
        features = self.photos.features
        looks = [outlines] if features is None else [unit(features[members])[None], outlines]
        for rows in _pieces(np.searchsorted(members, asking)):
            is_joined = self.groups.of[members[rows], None] == self.groups.of[members]
            for look in looks:
                alike = np.where(is_joined, -2, (look[:, rows] @ look[0].T).max(axis=0))
                count = min(CANDIDATES, len(members))
                likest = members[np.argpartition(alike, -count)[:, -count:]]
                yield np.stack([members[rows].repeat(count), likest.ravel()], axis=1)

    def search_class(self, members: Numbers) -> None:
        self.confirm(members[successive_frames(self.photos.times[members])], BURST_BAR)
        asking = members
        for _ in range(MOST_ROUNDS):
            before = np.bincount(self.groups.of)[self.groups.of[members]]
            for pairs in self._likest(asking, members):
                self.confirm(pairs)
            # The twins that a photo has just found may have hidden others from it.
            asking = members[np.bincount(self.groups.of)[self.groups.of[members]] > before]


def find_twins(
    photos: Sightings, progress: Callable[[list[Numbers]], Iterable[Numbers]] = iter
) -> Numbers:
    """[n]: for each photo, the first of those that it is joined to by a chain of twins."""
    search = _Search(photos)
    search.groups.join_by(photos.hashes)
    search.groups.join_by(origins(photos.files, photos.labels))
    search.compare_classes()
    for members in progress([np.flatnonzero(search.labels == x) for x in set(search.labels)]):
        search.search_class(members)
    return search.groups.of
