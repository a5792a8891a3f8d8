"""A table's trends as PDF files a column wide, each with a caption and no title."""

import io
import itertools
import math
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Any
from warnings import catch_warnings

from orchestrator.rendering.latex import caption_file
from orchestrator.tables.aggregate import Table
from orchestrator.tables.trends import TIME, Mark, Trend
from trainers.common.digests import digest
from trainers.options import show
from trainers.storage.disk import DISK

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Raised with any change to the drawing, so that existing files are drawn again.
REVISION = 2
COLUMN_INCHES, POINTS = 3.0, 7.5
# More panels than this stand two abreast.
MOST_STACKED, PANEL_INCHES = 3, 1.3
LINE_INCHES, MARGIN_INCHES = 0.16, 0.6
# About how many fit across, and how many a legend's handle takes.
CHARACTERS, HANDLE = 44, 7
MARKERS = "osD^vP*"
AXES = {TIME: "minutes of training, with every stage", "shots": "shots at test"}


def _draw_panel(
    axes: "Axes", lines: dict[str, list[Mark]], labels: list[str], at: str, room: int
) -> None:
    """`room` is how many characters fit along it."""
    values = list(dict.fromkeys(mark.value for marks in lines.values() for mark in marks))
    numeric = all(isinstance(each, int | float) for each in values)
    place = {x: float(x or 0) if numeric else index for index, x in enumerate(values)}
    for label, marks in lines.items():
        number = labels.index(label)
        xs, ys, widths = zip(*sorted((place[x], y, ci) for x, y, ci in marks), strict=True)
        look = MARKERS[number % len(MARKERS)] + "-" * (numeric and len(xs) > 1)
        axes.errorbar(xs, ys, widths, fmt=look, color=f"C{number}", ms=4, lw=1)
    if numeric and 0 < 20 * min(place.values()) < max(place.values()):
        axes.set_xscale("log")
        # The usual labels are mathematics, which is turned off for users' words.
        axes.xaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
    if at != TIME:
        axes.set_xticks(list(place.values()), list(map(show, place)))
        if len(place) * max(len(show(each)) + 1 for each in place) > room:
            axes.tick_params("x", labelrotation=45)
    axes.margins(x=0.05 if numeric else 0.3)


def _axis(trend: Trend) -> str:
    return AXES.get(trend.against, trend.against)


def _to_pdf(trend: Trend, stamp: str) -> bytes:
    # Late, as matplotlib is slow to import and a repeated sweep draws nothing.
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    from trainers.common.drawing import short, style

    labels = list(dict.fromkeys(itertools.chain(*trend.panels.values())))
    across = 1 if len(trend.panels) <= MOST_STACKED else 2
    down, room = math.ceil(len(trend.panels) / across), CHARACTERS // across - HANDLE // 2
    names = [textwrap.fill(short(each, 2 * CHARACTERS), CHARACTERS) for each in labels]
    abreast = max(1, min(len(names), CHARACTERS // (max(map(len, names)) + HANDLE)))
    legend = LINE_INCHES * math.ceil(sum(x.count("\n") + 1 for x in names) / abreast)
    height = down * PANEL_INCHES + legend + MARGIN_INCHES
    # Publishers refuse the default Type 3 fonts. A script that the font lacks is no fault.
    looks = rc_context({"pdf.fonttype": 42, "font.size": POINTS, "axes.titlesize": POINTS})
    with style(), looks, catch_warnings(action="ignore"):
        figure, handles = Figure((COLUMN_INCHES, height), layout="constrained"), dict[str, Any]()
        for number, (title, lines) in enumerate(trend.panels.items(), 1):
            axes = figure.add_subplot(down, across, number)
            if len(trend.panels) > 1:
                axes.set_title(textwrap.fill(short(title, CHARACTERS), room))
            _draw_panel(axes, lines, labels, trend.against, room)
            axes.set_ylabel("accuracy (%)" if (number - 1) % across == 0 else "")
            if number + across > len(trend.panels):
                axes.set_xlabel(textwrap.fill(_axis(trend), room))
            handles |= dict(zip(lines, axes.containers, strict=True))
        where: Any = "outside lower center"
        figure.legend(handles.values(), names, loc=where, ncols=abreast, frameon=False)
        facts = {"Keywords": stamp, "CreationDate": None}
        figure.savefig(buffer := io.BytesIO(), format="pdf", metadata=facts)
    return buffer.getvalue()


def plot_name(table: Table, trend: Trend) -> str:
    return f"{table.name}.by-{trend.against}"


def plot_caption(table: Table, trend: Trend) -> str:
    """What a title would have said, and the table's warnings."""
    panel, *others = trend.panels
    what = f"Accuracy against {_axis(trend)}{'' if others else f' ({panel})'}"
    budget = f"{what}, at the {table.budget} budget, with the table's 95% intervals."
    return caption_file(table.short_title, budget, *table.standing)


def write_plot(table: Table, trend: Trend, folder: Path) -> Path:
    """Unless the file shows this already."""
    path, stamp = folder / f"{plot_name(table, trend)}.pdf", digest([REVISION, repr(trend)])
    if stamp.encode() not in (DISK.read(path) or b""):
        DISK.write(path, _to_pdf(trend, stamp))
    return path
