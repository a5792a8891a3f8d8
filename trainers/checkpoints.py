"""A trial's last two checkpoints, so that a damaged one costs only the steps between them."""

import logging
from pathlib import Path
from typing import Any

from trainers.disk import Files
from trainers.errors import Refusal
from trainers.records import check_format
from trainers.tensor_files import from_bytes, to_bytes

# 2 added the method.
CHECKPOINT_FORMAT = 2

log = logging.getLogger(__name__)


class Checkpoints:
    def __init__(self, first: Path, files: Files, method: str) -> None:
        # The one to write next comes first.
        self.paths = [first, first.parent / f"{first.stem}-2.pt"]
        self.files = files
        self.method = method

    def save(self, content: dict[str, Any]) -> None:
        labels = {"format": CHECKPOINT_FORMAT, "method": self.method}
        self.files.write(self.paths[0], to_bytes(labels | content))
        self.paths.reverse()

    def newest(self) -> dict[str, Any] | None:
        whole = {path: content for path in self.paths if (content := self._load(path))}
        self.paths.sort(key=lambda path: whole[path]["state"]["step"] if path in whole else -1)
        return whole.get(self.paths[-1])

    def _load(self, path: Path) -> dict[str, Any] | None:
        stored, name = self.files.read(path), self.files.name(path)
        if stored is None:
            return None
        if (content := from_bytes(stored)) is None:
            log.warning("%s is damaged, and is passed over.", name)
            return None
        check_format(content.get("format"), CHECKPOINT_FORMAT, name)
        if (method := content.get("method", self.method)) != self.method:
            raise Refusal(
                f"{name} is a checkpoint of {method}, not of {self.method}. "
                "Delete it to train afresh."
            )
        return content
