"""A worker has nobody at its terminal: it never waits for a key, and its output goes to a file."""

import faulthandler
import os
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path

from trainers.errors import Paused, StorageFault
from trainers.storage.disk import DISK
from trainers.storage.identity import Trial
from trainers.storage.trial_folders import Storage

# Of a longer output, the start and the end are kept.
MOST_BYTES = 2_000_000
GAP = b"\n[... the middle of this output is left out ...]\n"


def never_wait() -> None:
    """For the rest of this process. Ray's own hook would wait for a debugger to attach."""
    os.environ["PYTHONBREAKPOINT"] = "0"
    sys.breakpointhook = lambda *arguments, **keywords: None
    # So that `input()` and `pdb.set_trace()` fail, with their line.
    with Path(os.devnull).open("rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    # A crash in compiled code then leaves its Python lines in the trial's output.
    faulthandler.enable(2, all_threads=False)


@contextmanager
def passing_breakpoints(tell: Callable[[traceback.FrameSummary], None]) -> Iterator[None]:
    """`tell` hears of each one once."""
    seen = set()

    def pass_over(*arguments: object, **keywords: object) -> None:
        frame = traceback.extract_stack(limit=2)[0]
        if (frame.filename, frame.lineno) not in seen:
            seen.add((frame.filename, frame.lineno))
            tell(frame)

    usual, sys.breakpointhook = sys.breakpointhook, pass_over
    try:
        yield
    finally:
        sys.breakpointhook = usual


@contextmanager
def _output_into(file: Path) -> Iterator[None]:
    """With that of compiled code, of loggers and of child processes."""
    with ExitStack() as stack:
        stream = stack.enter_context(file.open("a", 1, "utf-8", "backslashreplace"))
        for number, usual in ((1, sys.stdout), (2, sys.stderr)):
            usual.flush()
            stack.callback(os.close, saved := os.dup(number))
            stack.callback(os.dup2, saved, number)
            stack.callback(usual.flush)
            os.dup2(stream.fileno(), number)
        stack.enter_context(redirect_stdout(stream))
        stack.enter_context(redirect_stderr(stream))
        try:
            yield
        except Exception as error:
            if not isinstance(error, Paused | StorageFault):
                traceback.print_exc()
            raise


def _shortened(file: Path) -> bytes:
    with file.open("rb") as stream:
        if file.stat().st_size <= MOST_BYTES:
            return stream.read()
        start = stream.read(half := (MOST_BYTES - len(GAP)) // 2)
        stream.seek(-half, os.SEEK_END)
        return start + GAP + stream.read()


@contextmanager
def keeping_output(storage: Storage, trial: Trial) -> Iterator[None]:
    """After that of earlier attempts. In a folder it is written at once, and outlives a kill."""
    kept, on_disk = storage.output(trial), storage.files == DISK
    with ExitStack() as stack:
        if on_disk:
            file = kept
            file.parent.mkdir(parents=True, exist_ok=True)
        else:
            file = Path(stack.enter_context(tempfile.TemporaryDirectory()), kept.name)
            file.write_bytes(storage.files.read(kept) or b"")
        try:
            with _output_into(file):
                yield
        finally:
            # A trial is worth more than its output.
            with suppress(OSError, StorageFault):
                if not (size := file.stat().st_size):
                    file.unlink()
                elif size > MOST_BYTES or not on_disk:
                    storage.files.write(kept, _shortened(file))
