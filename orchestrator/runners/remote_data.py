"""Data that only the driver's node has. A worker borrows it decoded, at the size it needs."""

import socket
import threading
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from orchestrator.compute.nodes import NODE_LABEL
from orchestrator.runners.jobs import Job
from trainers.data.catalog import Catalog
from trainers.data.datasets import open_dataset
from trainers.data.decoded import Decoded, decoded
from trainers.data.preprocessing import Preprocessing, Square
from trainers.errors import Refusal
from trainers.storage.identity import Evaluation

BYTES_A_PIECE = 2**24
# A data set's name, its folder, the working directory and the planned fingerprint.
Source = tuple[str, Path, Path, str]


def _as_planned(source: Source) -> Catalog:
    name, data, here, fingerprint = source
    catalog = open_dataset(name, data, here)
    if catalog.fingerprint != fingerprint:
        raise Refusal(f"{name} on {socket.gethostname()} differs from the data that was planned")
    return catalog


_lent = lru_cache(maxsize=4)(_as_planned)


@lru_cache(maxsize=4)
def _lent_pixels(source: Source, how: Preprocessing) -> Decoded:
    return decoded(_lent(source), how)


def _lend_facts(source: Source) -> dict[str, Any]:
    catalog = _lent(source)
    plain = ("name", "part_names", "classes", "size", "caveat", "marked", "image_splits")
    return {name: getattr(catalog, name) for name in (*plain, "twins")} | {"_bits": catalog.bits}


def _lend_piece(source: Source, how: Preprocessing, rows: slice) -> list[NDArray[Any]]:
    data = _lent_pixels(source, how)
    return [np.array(data.pixels[rows]), np.array(data.parts[rows])]


def _lend_photo(source: Source, index: int) -> tuple[Image.Image, NDArray[np.float32]]:
    return _lent(source).read(index)


class Borrowed(Catalog):
    _bits: int | None

    def __init__(self, source: Source, lender: str) -> None:
        self.source, self.lender = source, lender
        vars(self).update(self._ask(_lend_facts))
        # Several threads fill the cache, each with the next image.
        self._turn, self._piece = threading.Lock(), lru_cache(maxsize=2)(self._fetch_piece)

    def _ask(self, question: Any, *arguments: object) -> Any:
        import ray

        # Without DEFAULT, a trial's tasks are confined to the node that the trial is on.
        there = {NODE_LABEL: self.lender}
        task = ray.remote(num_cpus=0, label_selector=there, scheduling_strategy="DEFAULT")(question)
        try:
            return ray.get(task.remote(self.source, *arguments))
        except ray.exceptions.RayTaskError as error:
            raise error.cause from error

    def _fetch_piece(self, how: Preprocessing, start: int, stop: int) -> Any:
        return self._ask(_lend_piece, how, slice(start, stop))

    @property
    def fingerprint(self) -> str:
        return self.source[-1]

    @property
    def bits(self) -> int | None:
        return self._bits

    def square(self, index: int, how: Preprocessing) -> Square:
        count = max(1, BYTES_A_PIECE // (3 * how.side**2))
        start = index - index % count
        with self._turn:
            pixels, parts = self._piece(how, start, start + count)
        return pixels[index - start], parts[index - start]

    def read(self, index: int) -> tuple[Image.Image, NDArray[np.float32]]:
        photo, parts = self._ask(_lend_photo, index)
        return photo, parts.copy()


def catalog_for(evaluation: Evaluation, job: Job, tested: bool = False) -> Catalog:
    """This node's own copy, if it has the right one. `tested` asks for the test_dataset."""
    config = evaluation.config
    name = config.tested_dataset if tested else config.dataset
    fingerprint = evaluation.test_fingerprint if tested else evaluation.fingerprint
    source = name, job.data, job.here, fingerprint
    if not job.lender:
        return _as_planned(source)
    with suppress(Refusal):
        return _as_planned(source)
    return Borrowed(source, job.lender)
