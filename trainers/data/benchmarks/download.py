"""Fetching and unpacking an official archive. Nothing is kept unless its checksum is right."""

import hashlib
import os
import tarfile
import tempfile
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from urllib.request import Request, urlopen

from filelock import FileLock
from rich.console import Console
from rich.progress import DownloadColumn, Progress

from trainers.common.cache import cache_root
from trainers.errors import MissingData

CHUNK_BYTES = 1 << 20
TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Archive:
    url: str
    md5: str
    # The folder at its top.
    folder: str

    @property
    def file_name(self) -> str:
        return self.url.rpartition("/")[2]

    @property
    def source(self) -> str:
        mirror = os.environ.get("FEWSHOT_MIRROR")
        return f"{mirror.rstrip('/')}/{self.file_name}" if mirror else self.url


def spare_folder() -> Path:
    """Takes downloads when the data folder is read-only."""
    return cache_root() / "downloads"


def _fetch(url: str, path: Path) -> None:
    console = Console(stderr=True)
    console.print(f"Downloading {url}", markup=False, highlight=False, soft_wrap=True)
    request = Request(url, headers={"User-Agent": "explainable-fewshot"})
    progress = Progress(*Progress.get_default_columns(), DownloadColumn(), console=console)
    try:
        with urlopen(request, timeout=TIMEOUT_SECONDS) as reply, path.open("wb") as file, progress:
            task = progress.add_task(path.name, total=getattr(reply, "length", None))
            while chunk := reply.read(CHUNK_BYTES):
                progress.advance(task, file.write(chunk))
    except (OSError, ValueError, HTTPException) as error:
        raise MissingData(f"Downloading {url} failed: {error}.") from error


def _verify(path: Path, expected: str, origin: object) -> None:
    with path.open("rb") as stream:
        found = hashlib.file_digest(stream, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
    if found != expected:
        raise MissingData(
            f"{origin} is not the official archive: its {path.stat().st_size:,} bytes have MD5 "
            f"{found}, not {expected}. It may be cut short, or a web page. Replace it."
        )


def unpack(archive: Archive, data: Path, destination: Path) -> None:
    """Makes `destination / archive.folder`, from the archive in `data` or else from its source."""
    target, own = destination / archive.folder, data / archive.file_name
    for folder in (destination, cache_root()):
        folder.mkdir(parents=True, exist_ok=True)
    with (
        FileLock(cache_root() / f"{archive.folder}.lock"),
        tempfile.TemporaryDirectory(dir=destination, prefix=".unpacking-") as scratch,
    ):
        # Whoever held the lock may have made it.
        if any(target.glob("*")):
            return
        path = own if own.exists() else Path(scratch) / archive.file_name
        if path != own:
            _fetch(archive.source, path)
        _verify(path, archive.md5, own if path == own else archive.source)
        try:
            with tarfile.open(path) as content:
                content.extractall(scratch, filter="data")
            (Path(scratch) / archive.folder).replace(target)
        except OSError as error:
            raise MissingData(f"Cannot unpack {path.name} into {destination}: {error}.") from error
