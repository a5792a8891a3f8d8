"""Why a sweep ends early: errors from the world around it become a reason to repeat it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from trainers.common.commands import FAILED, Halted
from trainers.common.files import FULL
from trainers.errors import Refusal, StorageFault

if TYPE_CHECKING:
    from orchestrator.rendering.results import Results

# By name, because importing them is slow and may be needless.
TRACKING_LIBRARIES = ("mlflow", "sqlalchemy", "sqlite3", "requests")


class Stopped(Halted):
    """The sweep ended early with nothing lost. Repeating its command goes on."""

    def __init__(self, reason: str, status: int = FAILED) -> None:
        super().__init__(reason)
        self.status = status
        # The tables so far, if it stopped at a limit of time or money.
        self.results: Results | None = None


class NoWinner(Exception):
    """A search has no trial to test. The message says what to do."""


def cause_of(error: BaseException) -> str:
    """One line. SQLite's own is plainer than those that wrap it."""
    deepest = error
    while deepest.__cause__:
        deepest = deepest.__cause__
    telling = deepest if type(deepest).__module__ == "sqlite3" else error
    return str(telling).partition("\n")[0].rstrip(".")


def _reason(error: BaseException | None) -> str | None:
    if error is None:
        return None
    first_line = cause_of(error)
    if isinstance(error, StorageFault):
        return first_line
    if isinstance(error, OSError) and error.errno in FULL:
        return f"a disk is full ({first_line})"
    if type(error).__module__.partition(".")[0] in TRACKING_LIBRARIES:
        return f"MLflow failed ({first_line}). The storage holds what has finished"
    return _reason(error.__cause__)


@contextmanager
def stopping_at_outages() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not isinstance(error, Refusal) and (reason := _reason(error)):
            raise Stopped(reason) from error
        raise
