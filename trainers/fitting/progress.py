"""Showing a terminal that a long stage is under way."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar

from rich.console import Console
from rich.progress import track

Step = TypeVar("Step")


def shown(stage: str, steps: Iterable[Step], total: int | None = None) -> Iterable[Step]:
    console = Console(stderr=True)
    if not console.is_terminal:
        return steps
    return track(steps, stage, total, console=console, transient=True)


def working(stage: str) -> AbstractContextManager[object]:
    """For a stage whose steps differ too much in length to be counted."""
    console = Console(stderr=True)
    return console.status(stage) if console.is_terminal else nullcontext()
