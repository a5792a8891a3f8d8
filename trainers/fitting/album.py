"""The examples' names and small copies. They lie beside a model, so that it can travel alone."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from trainers.common.formats import check_format
from trainers.fitting.examples import Examples, split_copies
from trainers.storage.disk import DISK
from trainers.storage.tensor_files import from_bytes, to_bytes

KIND, ALBUM_FORMAT = "the photos of a fit", 1


def album_beside(model: Path) -> Path:
    return model.with_suffix(".photos")


def album_bytes(examples: Examples) -> bytes:
    # As one tensor, since a pickle would write bytes as text, at half as long again.
    joined = torch.frombuffer(bytearray().join(examples.copies), dtype=torch.uint8)
    copies = joined, [len(each) for each in examples.copies]
    listed = {name: getattr(examples, name) for name in ("hashes", "files", "aspects")}
    return to_bytes({"kind": KIND, "format": ALBUM_FORMAT, "copies": copies} | listed)


def _content(stored: bytes) -> dict[str, Any] | None:
    content = from_bytes(stored)
    return content if isinstance(content, dict) and content.get("kind") == KIND else None


def is_album(stored: bytes) -> bool:
    return _content(stored) is not None


def with_album(examples: Examples, path: Path) -> Examples:
    """Unchanged if it is absent, damaged or of other photos."""
    if not (path.is_file() and (content := _content(DISK.read(path) or b""))):
        return examples
    check_format(content.get("format"), ALBUM_FORMAT, str(path))
    if content["hashes"] != examples.hashes:
        return examples
    copies = split_copies(*content["copies"])
    return replace(examples, files=content["files"], aspects=content["aspects"], copies=copies)
