"""What the sizes of a few of a copy's photos say about how it was made."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from trainers.data.catalog import Catalog

LOOKED_AT = 25
Size = tuple[int, int]


def sampled_sizes(catalog: Catalog) -> dict[int, Size]:
    """Widths and heights, by the numbers of images that are spread over it."""
    numbers = np.unique(np.linspace(0, catalog.size - 1, min(catalog.size, LOOKED_AT), dtype=int))
    return {int(each): catalog.read(int(each))[0].size for each in numbers}


def mostly(facts: Iterable[bool]) -> bool:
    counts = Counter(facts)
    return counts[True] > counts[False]


def common_side(sizes: Iterable[Size]) -> int | None:
    """The longer or the shorter side that most of them have, as resizing leaves them."""
    for sides in zip(*(sorted(size, reverse=True) for size in sizes), strict=True):
        side: int = Counter(sides).most_common(1)[0][0]
        if mostly(each == side for each in sides):
            return side
    return None


def shrinking(catalog: Catalog, image_size: int) -> str:
    """A caveat, if its photos are smaller than the benchmark's views."""
    shorter = sorted(map(min, sampled_sizes(catalog).values()))
    if not mostly(side < image_size for side in shorter):
        return ""
    return f"shrunk to {shorter[len(shorter) // 2]} px"
