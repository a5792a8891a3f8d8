"""A table for a paper: as a float, and as the tabular and the caption that make one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import get_args

from orchestrator.rendering.escaping import latex_name, latex_prose
from orchestrator.rendering.latex_layout import COLUMN, TEXT, fitted, height
from orchestrator.tables.aggregate import Figure, Table
from orchestrator.tables.captions import MOST_DECIMALS, Interval
from trainers.errors import Refusal, unknown

NEEDS = r"% Needs \usepackage{booktabs,graphicx}"
# Of a float's small type: what a page holds, and what a long note must leave to the tabular.
MOST_LINES, LEAST_LINES = 46, 16


@dataclass(frozen=True)
class Style:
    decimals: int = 1
    interval: Interval = "seeds"

    def __post_init__(self) -> None:
        if not (isinstance(self.decimals, int) and 0 <= self.decimals <= MOST_DECIMALS):
            raise Refusal(f"--decimals must be from 0 to {MOST_DECIMALS}, not {self.decimals!r}.")
        if self.interval not in get_args(Interval):
            raise unknown("interval", self.interval, get_args(Interval))


def _with_interval(figure: Figure, interval: Interval) -> Figure:
    if interval == "none":
        return replace(figure, ci95=None, seconds_ci95=None, score_ci95=None)
    widths = {"episodes": figure.ci95_episodes, "classes": figure.ci95_classes}
    return replace(figure, ci95=widths.get(interval, figure.ci95))


def styled(table: Table, style: Style) -> Table:
    """With the interval that was chosen, and a caption that names it and explains the bold."""
    return replace(
        table,
        figures=[_with_interval(each, style.interval) for each in table.figures],
        caption=f"{table.caption_with(style.interval)} {table.bold_note}".strip(),
    )


def to_tabular(table: Table, style: Style) -> str:
    return f"{NEEDS}\n{fitted(styled(table, style), style.decimals)}\n"


def caption_file(title: str, *sentences: str) -> str:
    """With no space at its end."""
    stop = "" if title.endswith((".", "?", "!")) else "."
    return latex_prose(" ".join([title + stop, *sentences])) + "%\n"


def to_caption(table: Table, style: Style) -> str:
    return caption_file(table.short_title, styled(table, style).caption)


def _pieces(table: Table, decimals: int, lines: float) -> Iterator[Table]:
    """A float cannot break across pages, so a tall table is halved: by columns, then by rows."""
    columns = list(dict.fromkeys(each.column for each in table.figures))
    rows = list(dict.fromkeys(each.row for each in table.figures))
    if len(table.figures) == 1 or height(table, decimals, TEXT) <= lines:
        yield table
        return
    key, names = ("column", columns) if len(columns) > 1 else ("row", rows)
    for half in (names[: len(names) // 2], names[len(names) // 2 :]):
        figures = [each for each in table.figures if getattr(each, key) in half]
        quotes = [
            x for x in table.quotes if (x.column in half if key == "column" else rows[0] in half)
        ]
        yield from _pieces(replace(table, figures=figures, quotes=quotes), decimals, lines)


def to_latex(table: Table, style: Style | None = None) -> str:
    """One float for `\\input`, unless it would be taller than a page."""
    table = styled(table, style := style or Style())
    label, lines = f"tab:{latex_name(table.name)}", [NEEDS]
    fits = height(table, style.decimals, COLUMN) + len(table.caption) / COLUMN <= MOST_LINES
    kind, room = "table" if fits else "table*", MOST_LINES - len(table.caption) / TEXT
    heading = [rf"\caption{{{latex_prose(table.short_title)}}}", rf"\label{{{label}}}"]
    words = latex_prose(table.caption)
    note = [rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize\raggedright {words}}}"]
    for piece in _pieces(table, style.decimals, max(LEAST_LINES, room)):
        lines += [rf"\begin{{{kind}}}[htbp]", r"\centering", *heading]
        lines += [fitted(piece, style.decimals), *note, rf"\end{{{kind}}}"]
        heading, note = [rf"\caption{{Table~\ref{{{label}}}, continued}}"], []
    return "".join(f"{line}\n" for line in lines)
