"""A plugin's source as models and bundles carry it: text by path, which is data and never run."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from trainers.common.digests import digest
from trainers.common.files import atomic, require_writable
from trainers.errors import Refusal

# It takes any bytes there and back, whatever coding a file declares.
CODING = "latin-1"


def digest_of(sources: Mapping[str, bytes]) -> str:
    return digest({path: hashlib.sha256(source).hexdigest() for path, source in sources.items()})


def as_text(sources: Mapping[str, bytes]) -> dict[str, str]:
    return {path: source.decode(CODING) for path, source in sources.items()}


def as_bytes(stored: Mapping[str, str]) -> dict[str, bytes]:
    """Raises ValueError unless each path is a Python file's, and stays within its folder."""
    for path in stored:
        parts = path.split("/")
        is_plain = path.isprintable() and not set(path) & set("\\:") and len(path.encode()) < 250
        in_a_file = any(other.startswith(f"{path}/") for other in stored)
        if {"", ".", ".."} & set(parts) or in_a_file or not (is_plain and path.endswith(".py")):
            raise ValueError(f"{path!r} is not the path of a plugin's file")
    return {path: text.encode(CODING) for path, text in stored.items()}


def write_sources(sources: Mapping[str, bytes], folder: Path) -> None:
    """It replaces no file."""
    files = {folder / path: source for path, source in sources.items()}
    for file, source in files.items():
        require_writable(file.parent, "Choose another folder.")
        if file.exists() and not (file.is_file() and file.read_bytes() == source):
            raise Refusal(f"{file} exists, with other contents. Choose another folder.")
    for file, source in files.items():
        with atomic(file) as draft:
            draft.write_bytes(source)
