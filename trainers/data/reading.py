"""Working through many image files at once, in bounded memory, and naming all that are faulty."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from typing import TypeVar

from trainers.errors import Refusal, Unreadable

MOST_THREADS = 8
# Each takes over a kilobyte while it waits, and a data set may have a million.
MOST_QUEUED = 4096
# Of all the images that are being decoded. A larger one is decoded alone.
PIXELS_AT_ONCE = 50_000_000
MOST_NAMED = 50

Item = TypeVar("Item")
Result = TypeVar("Result")

_decoding: list[int] = []
_changed = threading.Condition()


@contextmanager
def room_for(pixels: int) -> Iterator[None]:
    with _changed:
        _changed.wait_for(lambda: not _decoding or sum(_decoding) + pixels <= PIXELS_AT_ONCE)
        _decoding.append(pixels)
    try:
        yield
    finally:
        with _changed:
            _decoding.remove(pixels)
            _changed.notify_all()


def try_each(read: Callable[[Item], Result], items: Iterable[Item]) -> list[Result | Unreadable]:
    def attempt(item: Item) -> Result | Unreadable:
        try:
            return read(item)
        except Unreadable as fault:
            # Anew, since its traceback holds what was decoded so far.
            return Unreadable(str(fault))

    results: list[Result | Unreadable] = []
    waiting = iter(items)
    with ThreadPoolExecutor(min(MOST_THREADS, os.cpu_count() or 1)) as pool:
        while some := list(islice(waiting, MOST_QUEUED)):
            results += pool.map(attempt, some)
    return results


def refusal_of(faults: Iterable[Unreadable]) -> Refusal:
    lines = list(dict.fromkeys(map(str, faults)))
    rest = [f"{len(lines) - MOST_NAMED:,} more cannot be read."] if len(lines) > MOST_NAMED else []
    return Refusal("\n".join(lines[:MOST_NAMED] + rest))


def each_file(read: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    results = try_each(read, items)
    if faults := [each for each in results if isinstance(each, Unreadable)]:
        raise refusal_of(faults)
    return [each for each in results if not isinstance(each, Unreadable)]
