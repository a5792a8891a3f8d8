"""What names and clocks say about which photos belong together."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePath

import numpy as np
from numpy.typing import NDArray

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
