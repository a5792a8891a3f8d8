"""Short names for content, the same on every machine."""

import hashlib
import json
import re
import zlib
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from trainers.errors import Refusal

# Between a file's path and the digest of its content.
PIN = "@"


def digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def checksum(pieces: Iterable[bytes]) -> str:
    """Stored with whatever can be made again, to show damage. It is several times as fast."""
    total = 0
    for piece in pieces:
        total = zlib.crc32(piece, total)
    return f"{total:08x}"


@lru_cache
def _file_digest(path: Path, *signature: int) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:16]


def is_pinned(file: object) -> bool:
    return bool(re.search(f"{PIN}[0-9a-f]{{16}}$", str(file)))


def pinned(file: str) -> str:
    """As PATH@DIGEST, which then names the same content when the file has changed or gone."""
    if is_pinned(file):
        return file
    path = Path(file).expanduser().absolute()
    try:
        stat = path.stat()
        return f"{path}{PIN}{_file_digest(path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)}"
    except OSError as error:
        raise Refusal(f"Cannot read {path}: {error.strerror}.") from error
