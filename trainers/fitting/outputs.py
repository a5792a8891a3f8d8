"""The files of a fit. They replace an earlier fit's together, and never anything else."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from trainers.common.files import DRAFT, atomic, require_writable
from trainers.errors import Refusal
from trainers.fitting.album import album_beside, is_album
from trainers.storage.tensor_files import from_bytes

GENERATOR = "explainable-fewshot fit"
MODEL_KEYS = {"format", "options", "weights", "examples", "calibration"}


def _is_model(stored: bytes) -> bool:
    return isinstance(content := from_bytes(stored), dict) and content.keys() >= MODEL_KEYS


def _is_page(stored: bytes) -> bool:
    return f'<meta name="generator" content="{GENERATOR}">'.encode() in stored


def _drop_leftovers(path: Path) -> None:
    """Of a fit that was killed."""
    for each in path.parent.glob(".*"):
        if (draft := DRAFT.fullmatch(each.name)) and draft[1] == path.name:
            each.unlink(missing_ok=True)


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Ctrl-C, or a request to end, takes effect after the block."""
    caught: list[int] = []
    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    # A handler that was not set from Python could not be put back.
    ours = [x for x in numbers if signal.getsignal(x) is not None]
    before = {x: signal.signal(x, lambda number, _: caught.append(number)) for x in ours}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        for each in caught:
            signal.raise_signal(each)


class Outputs(NamedTuple):
    model: Path
    page: Path
    album: Path

    @classmethod
    def checked(cls, model: Path) -> "Outputs":
        """Only what an earlier fit wrote may be replaced, as that can be made again."""
        require_writable(model.parent, "Choose another with --out.")
        if model.is_dir() or model.suffix.lower() not in (".pt", ".pth"):
            raise Refusal(f"--out names a .pt file, not {model}.")
        outputs = cls(model, model.with_suffix(".html"), album_beside(model))
        for path, is_ours in zip(outputs, (_is_model, _is_page, is_album), strict=True):
            if path.exists() and not (path.is_file() and is_ours(path.read_bytes())):
                raise Refusal(
                    f"{path} exists, and fit did not write it. Move it, or choose another name "
                    "with --out."
                )
        return outputs

    def write(self, model: bytes, page: bytes, album: bytes) -> None:
        try:
            with ExitStack() as afterwards, ExitStack() as drafts:
                for path, content in zip(self, (model, page, album), strict=True):
                    _drop_leftovers(path)
                    with drafts.enter_context(atomic(path, durable=False)).open("wb") as stream:
                        stream.write(content)
                        stream.flush()
                        # Now, as some disks say only then that they are full.
                        os.fsync(stream.fileno())
                afterwards.enter_context(_uninterrupted())
        except OSError as error:
            raise Refusal(
                f"Cannot write {self.model}: {error.strerror}. Make room, or choose another place "
                "with --out."
            ) from error
