"""`python -m benchmarks.operations`: what each method would ask of a GPU, before and now."""

import json
import os
import subprocess
import sys
import tarfile
from importlib.metadata import version
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import torch
import typer

from benchmarks import counting
from benchmarks.counting import Counts
from benchmarks.timing import print_table
from trainers.common.commands import run_command
from trainers.errors import Refusal

BEFORE = Path(__file__).with_name("operations-before.json")
HEADER = ("Method", "A step, before", "Now", "A validation, before", "Now", "Times fewer")


def _git(*arguments: str) -> bytes:
    done = subprocess.run(["git", *arguments], cwd=BEFORE.parent.parent, capture_output=True)
    if done.returncode:
        raise Refusal(f"git {' '.join(arguments)} failed: {done.stderr.decode().strip()}")
    return done.stdout


def count_at(commit: str) -> None:
    """Runs today's counting on that commit's code, and stores what it finds."""
    name = _git("rev-parse", "--short", "--verify", "--end-of-options", commit).decode().strip()
    with TemporaryDirectory() as folder:
        with tarfile.open(fileobj=BytesIO(_git("archive", name, "trainers", "search_spaces"))) as x:
            x.extractall(folder, filter="data")
        command, env = [sys.executable, counting.__file__], os.environ | {"PYTHONPATH": folder}
        counts = json.loads(subprocess.check_output(command, env=env))
    stored = {"commit": name, "torch": version("torch"), "counts": counts}
    BEFORE.write_text(json.dumps(stored, indent=1) + "\n", encoding="utf-8")


def _row(case: str, before: Counts | None, gigabytes: float) -> tuple[str, ...]:
    try:
        now = counting.count(case, 1e9 * gigabytes)
    except torch.OutOfMemoryError:
        raise Refusal(f"{case} does not fit in {gigabytes:g} GB. Raise --gigabytes.") from None
    step, validation = before or (None, None)
    counts = ("" if x is None else f"{x:,}" for x in (step, now.step, validation, now.validation))
    return case, *counts, f"{validation / now.validation:.1f}" if validation else ""


def operations(
    cases: Annotated[
        list[str] | None, typer.Argument(metavar="['METHOD KEY=VALUE...']...", show_default="all")
    ] = None,
    gigabytes: Annotated[
        float, typer.Option(min=0, help="A trial's share of the card.")
    ] = counting.ALLOTTED_BYTES / 1e9,
    before: Annotated[
        str | None, typer.Option(metavar="COMMIT", help="Count there first, and store that.")
    ] = None,
) -> None:
    """Needs no GPU and no data. A step is one update, without the optimiser's operations."""
    if before:
        count_at(before)
    stored = json.loads(BEFORE.read_text(encoding="utf-8"))
    earlier = {case: Counts(*counts) for case, counts in stored["counts"].items()}
    print(
        f"The paper budget at 5 shots, on blank images in miniImageNet's split, in {gigabytes:g} "
        f"GB.\nBefore is commit {stored['commit']} with torch {stored['torch']}, and now has torch "
        f"{version('torch')}."
    )
    rows = (_row(case, earlier.get(case), gigabytes) for case in cases or counting.cases())
    print_table(HEADER, rows)


if __name__ == "__main__":
    run_command(operations)
