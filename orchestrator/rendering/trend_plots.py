"""A table's trends as PDF files, ready for a paper."""

import io
import itertools
import math
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Any
from warnings import catch_warnings

from orchestrator.tables.aggregate import Table
from orchestrator.tables.trends import TIME, Mark, Trend
from trainers.common.digests import digest
from trainers.options import show
from trainers.storage.disk import DISK

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Raised with any change to the drawing, so that existing files are drawn again.
REVISION = 1
PANELS_A_ROW, PANEL_INCHES, LEGEND_INCHES, LINE_INCHES = 3, 3.2, 2.6, 0.19
MARKERS = "osD^vP*"
LONGEST_LABEL = 40
AXES = {TIME: "minutes of training, with every stage", "shots": "shots at test"}


def _draw_panel(axes: "Axes", lines: dict[str, list[Mark]], labels: list[str], at: str) -> None:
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
    if at != TIME:
        axes.set_xticks(list(place.values()), list(map(show, place)))
        axes.minorticks_off()
    axes.set(xlabel=AXES.get(at, at), ylabel="accuracy (%)")


def _to_pdf(table: Table, trend: Trend, stamp: str) -> bytes:
    # Late, as matplotlib is slow to import and a repeated sweep draws nothing.
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    from trainers.common.drawing import short, style

    labels = list(dict.fromkeys(itertools.chain(*trend.panels.values())))
    across = min(PANELS_A_ROW, len(trend.panels))
    down = math.ceil(len(trend.panels) / across)
    width = across * PANEL_INCHES + LEGEND_INCHES
    words = f"{table.title}. The {table.budget} budget, with the table's 95% intervals."
    heading = textwrap.wrap(" ".join([words, *table.standing]), round(14 * width))
    top = LINE_INCHES * len(heading) + 0.4
    height = max(down * PANEL_INCHES, LINE_INCHES * (len(labels) + 1)) + top
    # Publishers refuse the default Type 3 fonts. A script that the font lacks is no fault.
    with style(), rc_context({"pdf.fonttype": 42}), catch_warnings(action="ignore"):
        figure, handles = Figure((width, height)), dict[str, Any]()
        right = 1 - LEGEND_INCHES / width
        figure.subplots_adjust(0.7 / width, 0.55 / height, right, 1 - top / height, 0.3, 0.4)
        for number, (title, lines) in enumerate(trend.panels.items(), 1):
            axes = figure.add_subplot(down, across, number, title=short(title, LONGEST_LABEL))
            _draw_panel(axes, lines, labels, trend.against)
            handles |= dict(zip(lines, axes.containers, strict=True))
        names = [short(each, LONGEST_LABEL) for each in handles]
        corner = (right, 1 - top / height)
        figure.legend(
            handles.values(), names, loc="upper left", bbox_to_anchor=corner, frameon=False
        )
        figure.text(0.1 / width, 1 - 0.1 / height, "\n".join(heading), va="top", size=8)
        facts = {"Keywords": stamp, "CreationDate": None}
        figure.savefig(buffer := io.BytesIO(), format="pdf", metadata=facts)
    return buffer.getvalue()


def write_plot(table: Table, trend: Trend, folder: Path) -> Path:
    """Unless the file shows this already."""
    path = folder / f"{table.name}.by-{trend.against}.pdf"
    stamp = digest([REVISION, table.title, table.budget, table.standing, repr(trend)])
    if stamp.encode() not in (DISK.read(path) or b""):
        DISK.write(path, _to_pdf(table, trend, stamp))
    return path
