"""Images decoded once into a memory-mapped file, which every worker of a node shares."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from trainers.common.derived import Entry, bound_in_bytes
from trainers.common.derived import cache_root as cache_root
from trainers.common.digests import digest
from trainers.data.catalog import Catalog
from trainers.data.preprocessing import Preprocessing, blank_warning, looks_blank
from trainers.data.reading import each_file
from trainers.errors import Refusal

LOOKED_AT = 200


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


@contextmanager
def _naming_the_limit(catalog: Catalog, side: int) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        needs = f"{catalog.name} takes {catalog.size * side**2 * 3 / 1e9:.1f} GB when decoded"
        if error.errno == errno.ENOMEM:
            raise Refusal(
                f"{needs}, which is more than this process's limit on virtual memory allows. "
                "Raise that limit (ulimit -v), or lower image_size."
            ) from error
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise Refusal(
                f"{needs}, and there is no room in {cache_root()}. Set FEWSHOT_CACHE to another "
                "folder, or lower image_size."
            ) from error
        raise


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

        def decode(index: int) -> None:
            records["pixels"][index], records["parts"][index] = catalog.square(index, how)

        each_file(decode, range(catalog.size))
        records.flush()

    with _naming_the_limit(catalog, how.side), entry.open(decode_into) as stream:
        records = np.memmap(stream, layout, "r", shape=catalog.size)
    return Decoded(catalog, records["pixels"], records["parts"], entry.key)
