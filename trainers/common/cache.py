"""The cache of whatever can be made again: decoded images, files' hashes and features.

An entry ends with a checksum of its name and content. One that fails it counts as absent.
"""

import itertools
import json
import math
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

from filelock import FileLock

from trainers.common.digests import checksum
from trainers.common.files import atomic, is_writable
from trainers.errors import Refusal

FOLDER = "derived-1"
DEFAULT_GB = 20
CHECKSUM_BYTES = len(checksum([]))
PIECE_BYTES = 2**18
DISK_BLOCK = 4096


def cache_root() -> Path:
    if chosen := os.environ.get("FEWSHOT_CACHE"):
        return Path(chosen).absolute()
    usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "explainable-fewshot"
    return usual if is_writable(usual) else _own_temporary_folder() or usual


def _own_temporary_folder() -> Path | None:
    """For a home that is read-only. None if another user has taken the name."""
    if not hasattr(os, "getuid"):
        return None
    folder = Path(tempfile.gettempdir(), f"explainable-fewshot-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder if folder.lstat().st_uid == os.getuid() else None


def bound_in_bytes() -> float:
    given = os.environ.get("FEWSHOT_CACHE_GB") or DEFAULT_GB
    with suppress(ValueError):
        if 0 <= float(given) < math.inf:
            return float(given) * 1e9
    raise Refusal(f"FEWSHOT_CACHE_GB must be a number of gigabytes, such as 5, not {given!r}.")


def trim(keep: Path | None = None) -> None:
    """Drops the entries that were used longest ago, until the rest are within the bound."""
    sizes, used = {}, {}
    for path in cache_root().glob(f"{FOLDER}/*/[!.]*"):
        with suppress(FileNotFoundError):
            stat = path.stat()
            sizes[path], used[path] = max(stat.st_size, DISK_BLOCK), stat.st_mtime_ns
    excess = sum(sizes.values()) - bound_in_bytes()
    for path in sorted(used, key=used.__getitem__):
        if excess > 0 and path != keep:
            excess -= sizes[path]
            _drop(path)


def _drop(path: Path) -> None:
    # Whoever has it open reads on. Windows refuses then, and it goes another time.
    with suppress(OSError):
        path.unlink()


@dataclass(frozen=True)
class Entry:
    kind: str
    # A digest of all that decides the content.
    key: str
    # A new entry replaces the others of its family, which are of files that have since changed.
    family: str = ""

    @property
    def path(self) -> Path:
        return cache_root() / FOLDER / self.kind / "-".join(filter(None, [self.family, self.key]))

    def _checksum(self, stream: BinaryIO, length: int) -> bytes:
        starts = range(0, length, PIECE_BYTES)
        pieces = (stream.read(min(PIECE_BYTES, length - start)) for start in starts)
        return checksum(itertools.chain([self.path.name.encode()], pieces)).encode()

    def _open(self) -> BinaryIO | None:
        """At its start, if it is there and whole."""
        try:
            stream = self.path.open("rb")
        except FileNotFoundError:
            return None
        if (
            self._checksum(stream, os.fstat(stream.fileno()).st_size - CHECKSUM_BYTES)
            != stream.read()
        ):
            stream.close()
            return None
        with suppress(OSError):
            os.utime(self.path)
        stream.seek(0)
        return stream

    @contextmanager
    def _draft(self) -> Iterator[Path]:
        # Not forced to the disk: if the power fails, the checksum shows it.
        with atomic(self.path, durable=False) as draft:
            yield draft
            with draft.open("rb+") as stream:
                ending = self._checksum(stream, draft.stat().st_size)
                stream.seek(0, os.SEEK_END)
                stream.write(ending)

    def read(self) -> bytes | None:
        if not (stream := self._open()):
            return None
        with stream:
            return stream.read()[:-CHECKSUM_BYTES]

    def write(self, content: bytes) -> None:
        """For one of many small entries. Call `trim` after the last."""
        with self._draft() as draft:
            draft.write_bytes(content)

    def open(self, make: Callable[[Path], object]) -> BinaryIO:
        """`make` writes the content if need be. Processes that come meanwhile wait for it."""
        # Without the lock, or all who share the cache would check it in turn.
        if stream := self._open():
            return stream
        group = self.family or self.key
        with FileLock(cache_root() / "locks" / f"{self.kind}-{group}"):
            while not (stream := self._open()):
                bound_in_bytes()
                folder = self.path.parent
                for stale in (*folder.glob(f"{group}*"), *folder.glob(f".{group}*")):
                    _drop(stale)
                with self._draft() as draft:
                    make(draft)
                trim(keep=self.path)
        return stream

    def value(self, compute: Callable[[], object]) -> Any:
        """As `open`, for what JSON can hold. With nowhere to keep it, it is computed each time."""
        text = cache(lambda: json.dumps(compute()).encode())
        if is_writable(cache_root()):
            with suppress(OSError), self.open(lambda path: path.write_bytes(text())) as stream:
                return json.loads(stream.read()[:-CHECKSUM_BYTES])
        return json.loads(text())
