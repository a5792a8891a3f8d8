"""Writing files so that a reader sees all of one or none of it."""

import errno
import os
import re
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from trainers.errors import Refusal

# What `atomic` leaves if it is killed. The group is the name that the file was to have.
DRAFT = re.compile(r"\.(.+)\.[0-9a-f]{32}\.partial")
# A draft that is younger may have a live writer.
ABANDONED_SECONDS = 600
FULL = (errno.ENOSPC, errno.EDQUOT)
NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


@contextmanager
def atomic(path: Path, durable: bool = True) -> Iterator[Path]:
    """Yields a path to write, which replaces `path` only if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        yield draft
        if durable:
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")


def from_here(path: Path, here: Path) -> Path:
    """As a user who is there would write it."""
    return path.relative_to(here) if path.is_relative_to(here) else path


def drop_drafts(folder: Path) -> None:
    """Those that a writer which was killed left there."""
    for path in (each for each in folder.glob(".*") if DRAFT.fullmatch(each.name)):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > ABANDONED_SECONDS:
                path.unlink()


def _nearest_existing(folder: Path) -> Path:
    # Unlike Path.exists, this does not raise below a folder that may not be entered.
    return next(path for path in (folder, *folder.absolute().parents) if os.access(path, os.F_OK))


def is_writable(folder: Path) -> bool:
    """Whether it can be made and written. It creates nothing."""
    existing = _nearest_existing(folder)
    return existing.is_dir() and os.access(existing, os.W_OK)


def require_writable(folder: Path, remedy: str) -> None:
    if not is_writable(folder):
        existing = _nearest_existing(folder)
        raise Refusal(f"Cannot write to {folder}: {existing} is not a writable folder. {remedy}")


def require_locks(folder: Path, remedy: str) -> None:
    """Without flock, filelock marks a lock with a file, which outlives a holder that is killed."""
    if sys.platform == "win32":
        return
    import fcntl

    with tempfile.TemporaryFile(dir=_nearest_existing(folder)) as probe:
        try:
            fcntl.flock(probe, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            if error.errno not in NO_LOCKS:
                raise
            raise Refusal(
                f"The file system of {folder} has no file locks (flock), so a killed job would "
                f"block its successor for ever. {remedy}"
            ) from error
