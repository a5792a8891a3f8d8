"""`python -m trainers.fit`: a model from a folder of labelled photos, with no training."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from trainers import plugins
from trainers.common.commands import DeviceFlag, PluginFlag, run_command
from trainers.config.encoder import DEFAULT_ENCODER
from trainers.options import split_pairs

EncoderFlag = Annotated[
    str, typer.Option(envvar="FEWSHOT_ENCODER", metavar="NAME", help="A timm model.")
]
WeightsFlag = Annotated[
    Path | None,
    typer.Option(envvar="FEWSHOT_WEIGHTS", metavar="FILE", help="Its weights, with no download."),
]


def fit(
    photos: Annotated[Path, typer.Argument(metavar="DIR")],
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="The model. Its page and photos go beside it.")
    ] = Path("model.pt"),
    explain: Annotated[
        str, typer.Option(metavar="HOW", help="Decide from: patches, parts, or none (all of it).")
    ] = "none",
    parts: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Marks: CSV, COCO, Label Studio or CVAT."),
    ] = None,
    label_column: Annotated[
        str | None, typer.Option(metavar="HEADING", help="The CSV's column that holds the classes.")
    ] = None,
    group_by: Annotated[
        str | None,
        typer.Option(
            metavar="HEADING|folders", help="Photos that belong together, such as a camera's."
        ),
    ] = None,
    encoder: EncoderFlag = DEFAULT_ENCODER,
    weights: WeightsFlag = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Such as image_size=448. Repeatable."),
    ] = None,
    device: DeviceFlag = "auto",
    plugin: PluginFlag = None,
) -> None:
    """Make a model from a few photos of each class, and say how accurate it is."""
    for entry in plugin or ():
        plugins.load(entry)
    # Late, so that --help does not wait for torch.
    from trainers.fitting.fit_photos import fit_photos

    found = fit_photos(
        photos,
        out,
        explain=explain,
        parts=parts,
        label_column=label_column,
        group_by=group_by,
        encoder=encoder,
        weights=weights,
        overrides=split_pairs(overrides or ()),
        device=device,
    )
    print(*found.summary(), sep="\n")
    print(f"Look at {found.page}. Then: python -m trainers.predict {shlex.quote(str(out))} PHOTOS")


if __name__ == "__main__":
    run_command(fit)
