"""`python -m trainers.predict`: classify new photos with a model."""

import codecs
import csv
import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console

from trainers import plugins
from trainers.common.commands import FAILED, DeviceFlag, PluginFlag, run_command
from trainers.common.words import counted, say, spreadsheet_text
from trainers.errors import Refusal

if TYPE_CHECKING:
    from trainers.predictor import Prediction

USUAL_FALSE_REJECTIONS = 0.05


def _folder(name: str, about: str) -> object:
    return typer.Option(envvar=f"FEWSHOT_{name}", metavar="DIR", help=about)


def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL")],
    images: Annotated[list[Path] | None, typer.Argument(metavar="[IMAGE|DIR]...")] = None,
    support: Annotated[
        Path | None, _folder("SUPPORT", "A folder of a few examples for each class.")
    ] = None,
    explain: Annotated[
        Path | None, _folder("EXPLAIN", "Draw each answer's reasons here. No answer changes.")
    ] = None,
    decide_from: Annotated[
        str | None,
        typer.Option(metavar="HOW", help="For a model from fit: patches, parts, or none (all)."),
    ] = None,
    evaluate: Annotated[
        Path | None, _folder("EVALUATE", "Score these photos, in a folder for each class.")
    ] = None,
    parts: Annotated[
        list[Path] | None,
        typer.Option(envvar="FEWSHOT_PARTS", metavar="FILE", help="A parts.csv. Repeatable."),
    ] = None,
    unknown: Annotated[
        bool, typer.Option("--unknown", help="Answer unknown for a photo of none of the classes.")
    ] = False,
    false_rejections: Annotated[
        float | None,
        typer.Option(
            metavar="SHARE", help="Of known photos, that --unknown may reject.", show_default="0.05"
        ),
    ] = None,
    device: DeviceFlag = "auto",
    plugin: PluginFlag = None,
) -> None:
    """Print image,label,probability as CSV; with --evaluate, recalls and a confusion matrix."""
    if bool(images) == bool(evaluate):
        raise Refusal("Give either the images to classify, or --evaluate DIR.")
    if (rejects := unknown or false_rejections is not None) and evaluate:
        raise Refusal("--evaluate scores photos of known classes. Leave out --unknown.")
    for entry in plugin or ():
        plugins.load(entry)
    # Late, so that --help does not wait for torch.
    from trainers.predictor import Predictor

    predictor = Predictor(model, support, parts or (), device)
    if evaluate:
        predictor.evaluate(evaluate, explain, decide_from)[1].print(Console())
    else:
        rate = USUAL_FALSE_REJECTIONS if false_rejections is None else false_rejections
        _print(predictor.predict(images or (), explain, rate if rejects else None, decide_from))
    if predictor.skipped:
        say(f"{counted(len(predictor.skipped), 'photo')} could not be read, as named above.")
        raise typer.Exit(FAILED)


def _print(predictions: "list[Prediction]") -> None:
    # A file's encoding, and not the terminal's, which could cost a name its letters.
    stream = codecs.getwriter("utf-8")(sys.stdout.buffer, "surrogateescape")
    rows = csv.writer(stream, lineterminator="\n")
    # Otherwise a carriage return may go unquoted, as it does not end these lines.
    quoted = csv.writer(stream, lineterminator="\n", quoting=csv.QUOTE_ALL)
    rows.writerow(["image", "label", "probability"])
    for image, label, probability in predictions:
        shown = "" if math.isnan(probability) else f"{probability:.4f}"
        cells = [*map(spreadsheet_text, (str(image), label)), shown]
        (quoted if "\r" in "".join(cells) else rows).writerow(cells)


if __name__ == "__main__":
    run_command(predict)
