"""The arguments that `sweep` and `report` share."""

from typing import Annotated, Literal

import typer

from trainers.errors import Refusal

SweepArgument = Annotated[str | None, typer.Argument(metavar="NAME|FILE.yaml")]
SetFlag = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        envvar="FEWSHOT_SET",
        metavar="KEY=VALUE",
        help="Override an option in every trial that has it. Repeatable.",
    ),
]
OnlyFlag = Annotated[
    list[str] | None,
    typer.Option(
        "--only",
        envvar="FEWSHOT_ONLY",
        metavar="KEY=A,B",
        help="Keep part of the grid. Repeatable.",
    ),
]
SeedsFlag = Annotated[
    str | None,
    typer.Option(
        "--seeds",
        envvar="FEWSHOT_SEEDS",
        metavar="N|auto",
        help="Seeds for each cell. auto adds them where a claim is undecided.",
        show_default="the budget's",
    ),
]
StorageFlag = Annotated[
    str,
    typer.Option(
        envvar="FEWSHOT_STORAGE",
        metavar="URI",
        help="For checkpoints and models: a folder that every node has, or s3://BUCKET/FOLDER.",
    ),
]


def read_seeds(text: str | None) -> int | Literal["auto"] | None:
    if text is None:
        return None
    try:
        return "auto" if text == "auto" else int(text)
    except ValueError:
        raise Refusal(f"--seeds must be a whole number or auto, not {text!r}.") from None
