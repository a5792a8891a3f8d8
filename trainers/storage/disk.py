"""The operations that a storage needs of its files, on a folder that every node mounts."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from filelock import FileLock, Timeout

from trainers.common.files import FULL, atomic, require_locks, require_writable
from trainers.errors import Busy, DiskFull


class Files(Protocol):
    def read(self, path: Path) -> bytes | None:
        """None if there is no such file."""

    def write(self, path: Path, content: bytes) -> None:
        """A reader sees all of it or none."""

    def exists(self, path: Path) -> bool: ...

    def within(self, folder: Path) -> list[Path]: ...

    def delete(self, path: Path) -> None: ...

    def bytes_in(self, folder: Path) -> int: ...

    @contextmanager
    def lock(self, path: Path, wait: bool = True) -> Iterator[None]:
        """Waits for it, or else raises Busy. It comes free when its holder dies."""

    def require_writable(self, folder: Path, remedy: str) -> None: ...

    def name(self, path: Path) -> str:
        """As a user would write it."""


@contextmanager
def _naming_a_full_disk(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in FULL:
            raise DiskFull(f"there is no room on the disk for {path}") from error
        raise


@dataclass(frozen=True)
class Disk:
    def read(self, path: Path) -> bytes | None:
        try:
            return path.read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def write(self, path: Path, content: bytes) -> None:
        with _naming_a_full_disk(path), atomic(path) as draft:
            draft.write_bytes(content)

    def exists(self, path: Path) -> bool:
        return path.exists()

    def within(self, folder: Path) -> list[Path]:
        return [path for path in folder.glob("*") if path.is_file()]

    def delete(self, path: Path) -> None:
        path.unlink(missing_ok=True)

    def bytes_in(self, folder: Path) -> int:
        total = 0
        for path in folder.rglob("*"):
            # A running trial replaces its files.
            with suppress(FileNotFoundError):
                total += path.stat().st_size if path.is_file() else 0
        return total

    @contextmanager
    def lock(self, path: Path, wait: bool = True) -> Iterator[None]:
        with _naming_a_full_disk(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            # Here too, as a compute node may mount it otherwise than the login node does.
            require_locks(path.parent, "Choose another storage.")
            try:
                held = FileLock(path).acquire(blocking=wait)
            except Timeout as error:
                raise Busy from error
        with held:
            yield

    def require_writable(self, folder: Path, remedy: str) -> None:
        require_writable(folder, remedy)
        require_locks(folder, remedy)

    def name(self, path: Path) -> str:
        return str(path)


DISK = Disk()
