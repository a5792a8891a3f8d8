"""Images decoded once into a memory-mapped file, which every worker of a node shares."""

import errno
import math
import mmap
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trainers.common.cache import Entry, bound_in_bytes, cache_root
from trainers.common.digests import digest
from trainers.common.files import FULL
from trainers.common.words import say
from trainers.data.catalog import Catalog
from trainers.data.preprocessing import Preprocessing, blank_warning, looks_blank
from trainers.data.reading import each_file
from trainers.errors import Refusal

LOOKED_AT = 200
# For one process's images where the cache cannot hold them. Several workers may each take as much.
MOST_OF_THE_MEMORY = 0.25

_in_memory: dict[str, NDArray[Any]] = {}


@dataclass(frozen=True)
class Decoded:
    catalog: Catalog
    pixels: NDArray[np.uint8]  # [images, side, side, 3]
    parts: NDArray[np.float32]  # [images, parts, 2] from 0 to 1, NaN where hidden
    key: str = ""

    def review(self) -> list[str]:
        sample = np.unique(np.linspace(0, len(self.pixels) - 1, LOOKED_AT, dtype=int))
        notices = []
        if self.pixels.nbytes > bound_in_bytes() > 0:
            notices.append(
                f"Warning: {self.catalog.name} takes {self.pixels.nbytes / 1e9:.1f} GB when "
                "decoded, which is over the cache's bound, so it may be decoded again and again. "
                "Raise FEWSHOT_CACHE_GB."
            )
        if not (blank := [index for index in sample if looks_blank(self.pixels[index])]):
            return notices
        count = f"{len(blank)} of {len(sample)} images that were looked at in {self.catalog.name}"
        return [*notices, blank_warning(count, self.catalog.image_name(blank[0]))]


def _needs(catalog: Catalog, side: int) -> str:
    return f"{catalog.name} takes {catalog.size * side**2 * 3 / 1e9:.1f} GB when decoded"


def _decode(catalog: Catalog, how: Preprocessing, records: NDArray[Any]) -> None:
    def decode(index: int) -> None:
        records["pixels"][index], records["parts"][index] = catalog.square(index, how)

    each_file(decode, range(catalog.size))


def _without_the_cache(
    catalog: Catalog, how: Preprocessing, layout: np.dtype[Any], key: str
) -> NDArray[Any]:
    if key not in _in_memory:
        memory = os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE if hasattr(os, "sysconf") else math.inf
        if catalog.size * layout.itemsize > MOST_OF_THE_MEMORY * memory:
            raise Refusal(
                f"{_needs(catalog, how.side)}, and there is no room in {cache_root()}, or in "
                "memory. Set FEWSHOT_CACHE to another folder, or lower image_size."
            )
        say(f"There is no room in {cache_root()}, so each process decodes {catalog.name} itself.")
        _decode(catalog, how, records := np.zeros(catalog.size, layout))
        # A trial may test on a second data set.
        for earlier in list(_in_memory)[:-1]:
            del _in_memory[earlier]
        _in_memory[key] = records
    return _in_memory[key]


def decoded(catalog: Catalog, how: Preprocessing | int) -> Decoded:
    """A number stands for the central view of that size."""
    how = Preprocessing.of(how) if isinstance(how, int) else how
    fields = [
        ("pixels", "u1", (how.side, how.side, 3)),
        ("parts", "<f4", (len(catalog.part_names), 2)),
    ]
    layout, form = np.dtype(fields, align=True), [how.side, how.side == how.size, how.resampling]
    entry = Entry("decoded", digest([catalog.fingerprint, form]), digest([catalog.origin, form]))

    def decode_into(path: Path) -> None:
        records = np.memmap(path, layout, "w+", shape=catalog.size)
        if hasattr(os, "posix_fallocate"):
            # A full disk then raises an error here, where a mapped page would kill the process.
            with path.open("rb+") as file:
                os.posix_fallocate(file.fileno(), 0, records.nbytes)
        _decode(catalog, how, records)
        records.flush()

    records: NDArray[Any]
    try:
        with entry.open(decode_into) as stream:
            records = np.memmap(stream, layout, "r", shape=catalog.size)
    except OSError as error:
        if error.errno == errno.ENOMEM:
            raise Refusal(
                f"{_needs(catalog, how.side)}, which is more than this process's limit on virtual "
                "memory allows. Raise that limit (ulimit -v), or lower image_size."
            ) from error
        if error.errno not in (*FULL, errno.EFBIG, errno.EACCES, errno.EROFS):
            raise
        records = _without_the_cache(catalog, how, layout, entry.key)
    return Decoded(catalog, records["pixels"], records["parts"], entry.key)
