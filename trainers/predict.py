"""`python -m trainers.predict`: classify new photos with a model."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console

from trainers import plugins
from trainers.common.commands import FAILED, INTERRUPTED, DeviceFlag, PluginFlag, run_command
from trainers.common.words import counted, say
from trainers.errors import Refusal

if TYPE_CHECKING:
    from trainers.predictor import Predictor

SURE_FROM = 0.7

FalseRejectionsFlag = Annotated[
    float | None,
    typer.Option(metavar="SHARE", help="Of known photos, to call unknown.", show_default="0.05"),
]


def _folder(name: str, about: str) -> object:
    return typer.Option(envvar=f"FEWSHOT_{name}", metavar="DIR", help=about)


def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL")],
    images: Annotated[list[Path] | None, typer.Argument(metavar="[IMAGE|DIR]...")] = None,
    support: Annotated[
        Path | None, _folder("SUPPORT", "A folder of a few examples for each class.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A new CSV, with every class's probability.")
    ] = None,
    sort: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Copy the photos into a folder a class here.")
    ] = None,
    link: Annotated[bool, typer.Option("--link", help="With --sort, make links.")] = False,
    sure_from: Annotated[
        float | None,
        typer.Option(
            metavar="P",
            min=0,
            max=1,
            help="With --sort, a less probable answer is left unsorted.",
            show_default=str(SURE_FROM),
        ),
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
    strangers: Annotated[
        Path | None, typer.Option(metavar="DIR", help="With --evaluate, photos of no known class.")
    ] = None,
    parts: Annotated[
        list[Path] | None,
        typer.Option(envvar="FEWSHOT_PARTS", metavar="FILE", help="A parts.csv. Repeatable."),
    ] = None,
    unknown: Annotated[
        bool, typer.Option("--unknown", help="Answer unknown for a photo of none of the classes.")
    ] = False,
    false_rejections: FalseRejectionsFlag = None,
    device: DeviceFlag = "auto",
    plugin: PluginFlag = None,
    extract_plugin: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Only write out the model's plugin. It is not run."),
    ] = None,
) -> None:
    """Print image,label,probability as CSV; with --evaluate, recalls and a confusion matrix."""
    if extract_plugin:
        if images or evaluate:
            raise Refusal("--extract-plugin classifies nothing. Give it the model alone.")
        _extract(model, extract_plugin)
        return
    if bool(images) == bool(evaluate):
        raise Refusal("Give either the images to classify, or --evaluate DIR.")
    if evaluate and (out or sort):
        raise Refusal("--evaluate only scores photos. Leave out --out and --sort.")
    if strangers and not evaluate:
        raise Refusal("--strangers is for --evaluate DIR, which gives photos of known classes.")
    if (link or sure_from is not None) and not sort:
        raise Refusal("--link and --sure-from are for --sort DIR.")
    for entry in plugin or ():
        plugins.load(entry)
    # Late, so that --help does not wait for torch.
    from trainers.outputs.answer_table import answer_table, require_new
    from trainers.outputs.sorted_folders import SortedFolders, require_apart
    from trainers.predictor import USUAL_FALSE_REJECTIONS, Predictor

    if out:
        require_new(out)
    if sort:
        require_apart(sort, images or ())
    predictor = Predictor(model, support, parts or (), device)
    usual = USUAL_FALSE_REJECTIONS if unknown or strangers else None
    rate = usual if false_rejections is None else false_rejections
    if evaluate:
        _evaluate(predictor, evaluate, strangers, rate, explain, decide_from)
    else:
        # Rows on a terminal show the progress themselves, and a bar would be drawn among them.
        predictor.shows_progress = bool(out) or not sys.stdout.isatty()
        least = SURE_FROM if sure_from is None else sure_from
        folders = sort and SortedFolders(sort, predictor.labels, predictor.known, least, link)
        try:
            with answer_table(out) as add_row:
                for answer in predictor.answers(images or (), explain, rate, decide_from):
                    add_row(answer)
                    if folders:
                        folders.add(answer)
        except KeyboardInterrupt:
            say("Interrupted. The answers so far are kept.")
            raise typer.Exit(INTERRUPTED) from None
        if folders:
            say(folders.summary())
    if predictor.skipped:
        say(f"{counted(len(predictor.skipped), 'photo')} could not be read, as named above.")
        raise typer.Exit(FAILED)


def _extract(model: Path, folder: Path) -> None:
    from trainers.models import extract_plugins

    flags = [x for module in extract_plugins(model, folder) for x in ("--plugin", folder / module)]
    say(f"The source is in {folder}. If you trust it, add {shlex.join(map(str, flags))}")


def _evaluate(
    predictor: "Predictor",
    known: Path,
    strangers: Path | None,
    rate: float | None,
    explain: Path | None,
    decide_from: str | None,
) -> None:
    if rate is not None:
        predictor.threshold(rate, decide_from)
    predictor.evaluate(known, explain, decide_from)[1].print(Console())
    groups = {"photos of known classes": list(predictor.evaluated)} if rate is not None else {}
    for name, photos in (groups | ({"strangers": [strangers]} if strangers else {})).items():
        lost = predictor.skipped
        answers = predictor.predict(photos, unknown=rate, decide_from=decide_from)
        predictor.skipped = {**lost, **predictor.skipped}
        rejected = sum(each.label not in predictor.labels for each in answers)
        share = f"{rejected / len(answers):.0%}"
        print(f"It calls {rejected:,} of {len(answers):,} {name} unknown ({share}).")


if __name__ == "__main__":
    run_command(predict)
