"""What the commands share: common flags, and refusals without a traceback."""

import io
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated

import typer

from trainers.common.files import FULL
from trainers.errors import Refusal, StorageFault

FAILED = 1
REFUSED = 2
INTERRUPTED = 130


class Halted(Exception):
    """The world around a command ended it early. The message says how."""


DataFlag = Annotated[
    Path | None,
    typer.Option(
        "--data",
        envvar="FEWSHOT_DATA",
        metavar="DIR",
        help="Where the data sets are.",
        show_default="./data",
    ),
]
BudgetFlag = Annotated[
    str | None,
    typer.Option(
        "--budget",
        envvar="FEWSHOT_BUDGET",
        metavar="B",
        help="demo, quick or paper.",
        show_default="quick with --data or your own folder, else demo",
    ),
]
DownloadFlag = Annotated[
    bool, typer.Option(envvar="FEWSHOT_DOWNLOAD", help="Fetch CUB or CIFAR-100 if it is absent.")
]
DeviceFlag = Annotated[
    str, typer.Option(envvar="FEWSHOT_DEVICE", metavar="D", help="auto, cpu, cuda or mps.")
]
PluginFlag = Annotated[
    list[str] | None,
    typer.Option(envvar="FEWSHOT_PLUGIN", metavar="MODULE", help="Your own methods. Repeatable."),
]


def run_commands(commands: Sequence[Callable[..., None]], about: str | None = None) -> None:
    """One alone takes the whole command line. Several are subcommands, named as the functions."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A label that the terminal cannot show must not cost a finished sweep its tables.
        sys.stdout.reconfigure(errors="replace")
    app = typer.Typer(
        help=about,
        no_args_is_help=len(commands) > 1,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for command in commands:
        app.command()(command)
    try:
        app()
    except Refusal as refusal:
        print(f"Refused: {refusal}", file=sys.stderr)
        sys.exit(REFUSED)
    except (Halted, StorageFault) as fault:
        print(f"Stopped: {fault}.", file=sys.stderr)
        sys.exit(FAILED)
    except OSError as error:
        if error.errno not in FULL:
            raise
        print(
            f"Stopped: a disk is full ({error}). Make room, and repeat the command.",
            file=sys.stderr,
        )
        sys.exit(FAILED)


def run_command(command: Callable[..., None]) -> None:
    run_commands([command])
