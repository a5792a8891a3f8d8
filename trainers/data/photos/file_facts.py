"""What is known of image files without training on them. It is kept until a file changes."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from trainers.common.cache import Entry
from trainers.common.digests import digest
from trainers.common.words import counted
from trainers.data.photos.images import colour_facts
from trainers.data.reading import each_file
from trainers.errors import Unreadable

# Raised when the same file would give other facts.
REVISION = 2


class Facts(NamedTuple):
    sha256: str
    # That its values need, if it is a 16-bit image.
    bits: int | None
    has_profile: bool


def _signature(path: Path) -> tuple[str, int, int, int]:
    try:
        stat = path.stat()
    except OSError:
        return str(path), 0, 0, 0  # Reading it then names the cause.
    return str(path), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def common_folder(files: list[Path]) -> str:
    return os.path.commonpath({path.parent.absolute() for path in files}) if files else ""


def entry_for(kind: str, files: list[Path], *also_decided_by: object) -> Entry:
    family = digest([common_folder(files), len(files)])
    return Entry(kind, digest([REVISION, *map(_signature, files), *also_decided_by]), family)


def remembered(kind: str, files: list[Path], compute: Callable[[Path], object]) -> list[Any]:
    entry = entry_for(kind, files)
    found: list[Any] = entry.value(lambda: each_file(compute, files)) if files else []
    return found


def facts_about(path: Path) -> Facts:
    colours = colour_facts(path)
    try:
        with path.open("rb") as stream:
            return Facts(hashlib.file_digest(stream, "sha256").hexdigest(), *colours)
    except OSError as error:
        raise Unreadable(f"Cannot read the image {path}: {error.strerror}.") from error


def facts_of(files: list[Path]) -> list[Facts]:
    return [Facts(*each) for each in remembered("hashes", files, facts_about)]


def oddity_notices(files: list[Path], oddities: Iterable[object]) -> list[str]:
    """From what `oddity` gave for each."""
    found = defaultdict(list)
    for path, each in zip(files, oddities, strict=True):
        if isinstance(each, str):
            found[each].append(path)
    return [
        f"Warning: {counted(len(paths), 'file')}, such as {paths[0]}, "
        f"{'has' if len(paths) == 1 else 'have'} {each}."
        for each, paths in found.items()
    ]


def shared_bits(facts: list[Facts]) -> int | None:
    """One scale for them all, so that a dark image stays darker than a bright one."""
    return max((each.bits for each in facts if each.bits), default=None)


def bits_notice(name: object, bits: int | None) -> list[str]:
    if bits is None or bits == 16:
        return []
    return [f"{name}: its 16-bit images use {bits} bits, so {2**bits - 1:,} is read as white."]
