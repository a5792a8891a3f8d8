"""An explanation as a PNG, narrow enough for a phone."""

import math
import textwrap
from collections.abc import Callable
from functools import cache

import numpy as np
from matplotlib.figure import Figure, SubFigure
from matplotlib.patches import Rectangle
from PIL import Image

from trainers.drawing import short, show_parts, show_photo, shrunk, style, to_png
from trainers.evaluation import Source
from trainers.explain.evidence import ConceptEvidence, PatchEvidence, Points
from trainers.explain.names import PART_SIDE
from trainers.words import counted

WIDTH_INCHES = 5.0
CONCEPTS_SHOWN = 5
# Apart for colour-blind eyes too.
BLUE, ORANGE, PINK, GREEN = "#0072b2", "#e69f00", "#cc79a7", "#009e73"

Photo = Callable[[int], Image.Image]


def _crop(photo: Image.Image, place: Points, side: float) -> Image.Image:
    if np.isnan(place).any():
        return photo
    corners = np.concatenate([place - side / 2, place + side / 2]).clip(0, 1) * (photo.size * 2)
    left, top, right, bottom = map(float, corners)
    return photo.resize((96, 96), box=(left, top, right, bottom))


def _draw_patches(figure: Figure, photo: Image.Image, evidence: PatchEvidence) -> None:
    grid, side = figure.add_gridspec(3, 2, width_ratios=(4, 1)), evidence.side
    show_photo(whole := figure.add_subplot(grid[:, 0]), photo)
    for patch, colour in enumerate((BLUE, ORANGE, PINK)):
        path = evidence.paths[:, patch]
        if len(path) > 1:
            whole.plot(*path.T, c="white", lw=3)
            whole.plot(*path.T, "o-", c=colour, lw=1.5, markevery=[0], mec="white")
        whole.add_patch(Rectangle(path[-1] - side / 2, side, side, fill=False, ec=colour, lw=2.5))
        show_photo(alone := figure.add_subplot(grid[patch, 1]), _crop(photo, path[-1], side))
        alone.add_patch(Rectangle((0, 0), 1, 1, fill=False, ec=colour, lw=5))
    moved = "Each patch started at its dot. " if len(evidence.paths) > 1 else ""
    figure.supxlabel(f"{moved}The classifier saw only the three crops.", size=9)


def _draw_shares(
    figure: SubFigure, photo: Photo, evidence: ConceptEvidence, winner: str, side: float
) -> None:
    ranked = sorted(enumerate(evidence.concepts, 1), key=lambda each: -abs(each[1].share))
    shown, rest = ranked[:CONCEPTS_SHOWN], ranked[CONCEPTS_SHOWN:]
    bars = [(f"{number} {short(each.name, 20)}", each.share) for number, each in shown]
    bars += [(counted(len(rest), "other"), sum(each.share for _, each in rest))] if rest else []
    grid = figure.add_gridspec(len(bars), 4, width_ratios=(2.2, 1, 1, 1), hspace=0, wspace=0)
    shares = [0.0, *(share for _, share in bars)]
    largest = max(map(abs, shares)) or 1
    digits = max(2, 1 - math.floor(math.log10(largest)))
    for row, (name, share) in enumerate(bars):
        axes = figure.add_subplot(
            grid[row, 0], xlim=(min(shares) - largest / 100, max(shares)), ylim=(0, 1)
        )
        axes.barh(0.3, share, 0.3, color=GREEN if share >= 0 else ORANGE)
        axes.text(0, 0.55, f"{name}  {share:+.{digits}f}", transform=axes.transAxes)
        axes.set_axis_off()
    headings = ("this photo", winner, evidence.runner_up)
    for row, (_, concept) in enumerate(shown):
        for column, seen in enumerate(concept.sightings):
            axes = figure.add_subplot(grid[row, column + 1])
            show_photo(axes, _crop(photo(seen.image), seen.place, side))
            if not row:
                axes.set_title(textwrap.fill(short(headings[column], 26), 14), size=7.5)
    lead = f"{short(evidence.runner_up, 30)}: {evidence.margin:.{digits}f} logits"
    figure.suptitle(f"Shares of its lead over {lead}", size=9)


def _draw_parts(figure: SubFigure, photo: Image.Image, evidence: ConceptEvidence) -> None:
    whole, key = figure.subplots(1, 2, width_ratios=(3, 1))
    places = np.array([concept.sightings[0].place for concept in evidence.concepts])
    show_photo(whole, photo)
    show_parts(whole, places)
    located = np.flatnonzero(~np.isnan(places[:, 0]))
    lines = [f"{n + 1} {short(evidence.concepts[n].name, 18)}" for n in located]
    key.text(0, 0.5, "\n".join(lines), va="center", size=min(9, 150 / max(1, len(lines))))
    key.set_axis_off()


def draw(
    source: Source,
    image: int,
    evidence: PatchEvidence | ConceptEvidence,
    answer: tuple[str, float],
    truth: str | None = None,
) -> bytes:
    """`answer` is a class and its probability."""

    @cache
    def photo(number: int) -> Image.Image:
        return shrunk(source.photo(number))

    (label, probability), preprocessing = answer, source.preprocessing
    title = f"{short(label, 45)} ({probability:.0%})"
    if truth is not None:
        title += "\nright" if truth == label else f"\nwrong: it is {short(truth, 35)}"
    with style():
        if isinstance(evidence, PatchEvidence):
            figure = Figure((WIDTH_INCHES, 4.2), layout="constrained")
            _draw_patches(figure, photo(image), evidence)
        else:
            figure = Figure((WIDTH_INCHES, 7.6), layout="constrained")
            grid = figure.add_gridspec(2, height_ratios=(2, 3))
            above, below = (figure.add_subfigure(grid[row]) for row in range(2))
            _draw_parts(above, photo(image), evidence)
            side = PART_SIDE * preprocessing.size / preprocessing.side
            _draw_shares(below, photo, evidence, label, side)
        figure.suptitle(title, size=11, weight="bold")
        return to_png(figure)
