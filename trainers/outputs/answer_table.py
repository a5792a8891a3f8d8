"""Answers as CSV, written as they come, so that an interruption keeps them."""

import codecs
import csv
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from trainers.common.files import require_writable
from trainers.common.words import spreadsheet_text
from trainers.errors import Refusal
from trainers.predictor import Answer

HEADINGS = ["image", "label", "probability"]


def _write(stream: BinaryIO, cells: list[str]) -> None:
    # A file's encoding, and not the terminal's, which could cost a name its letters.
    text = codecs.getwriter("utf-8")(stream, "surrogateescape")
    # Otherwise a carriage return may go unquoted, as it does not end these lines.
    quoted = any("\r" in each for each in cells)
    rows = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_ALL if quoted else 0)
    rows.writerow(map(spreadsheet_text, cells))
    stream.flush()


def _number(probability: float) -> str:
    return "" if math.isnan(probability) else f"{probability:.4f}"


def require_new(out: Path) -> None:
    """An earlier table may hold someone's corrections."""
    require_writable(out.parent, "Choose another with --out.")
    if out.exists() or out.is_symlink():
        raise Refusal(f"{out} exists. Move it, or choose another name with --out.")


@contextmanager
def answer_table(out: Path | None) -> Iterator[Callable[[Answer], None]]:
    """A file has each class's probability too. Nothing is written before the first answer."""
    opened: list[BinaryIO] = []

    def add(answer: Answer) -> None:
        if not opened and out:
            out.parent.mkdir(parents=True, exist_ok=True)
            opened.append(out.open("xb"))
            # By this mark, Excel knows UTF-8.
            opened[0].write(codecs.BOM_UTF8)
            _write(opened[0], [*HEADINGS, "runner_up", *(f"p({x})" for x in answer.probabilities)])
        elif not opened:
            opened.append(sys.stdout.buffer)
            _write(opened[0], HEADINGS)
        more = [answer.runner_up, *map(_number, answer.probabilities.values())] if out else []
        _write(opened[0], [str(answer.image), answer.label, _number(answer.probability), *more])

    try:
        yield add
    finally:
        if out and opened:
            opened[0].close()
