"""A table as a LaTeX float, ready for a paper."""

import re
from dataclasses import dataclass, replace
from typing import get_args

from orchestrator.rendering import claim_formats
from orchestrator.rendering.escaping import latex_text
from orchestrator.rendering.table_formats import cell_text, grid_of
from orchestrator.tables.aggregate import Figure, Table
from orchestrator.tables.captions import MOST_DECIMALS, Interval
from trainers.errors import Refusal, unknown

# Tables with more columns are scaled to the line's width.
COLUMNS_THAT_FIT = 4
BOLD = "Bold is the best of its column, whether or not its lead is significant."
UNMARKED = "Transductive and pretrained figures do not compete with the others for it."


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


def _is_apart(figure: Figure) -> bool:
    return figure.transductive or figure.pretrained


def _best(figures: list[Figure], of_times: bool, decimals: int) -> set[tuple[str, str]]:
    """Rows and columns. Only figures of one test compete, and accuracies as they are printed."""
    groups: dict[tuple[str, str], list[Figure]] = {}
    for figure in figures:
        # Among explanations' scores, more is not always better.
        if figure.seeds and (of_times or figure.measure == "accuracy"):
            groups.setdefault((figure.column, figure.test), []).append(figure)

    def merit(figure: Figure) -> float:
        return -(figure.seconds or 0) if of_times else round(figure.accuracy or 0, decimals)

    best = set()
    for group in (each for each in groups.values() if len(each) > 1):
        rivals = [each for each in group if not _is_apart(each)] or group
        best |= {(x.row, x.column) for x in rivals if merit(x) == max(map(merit, rivals))}
    return best


def to_latex(table: Table, style: Style | None = None) -> str:
    """For `\\input`. It needs the booktabs and graphicx packages."""
    style = style or Style()
    table = replace(table, figures=[_with_interval(x, style.interval) for x in table.figures])
    best = _best(table.figures, table.of_times, style.decimals)

    def cell(figure: Figure) -> str:
        text = latex_text(cell_text(figure, style.decimals))
        return rf"\textbf{{{text}}}" if (figure.row, figure.column) in best else text

    def label(text: str) -> str:
        # In braces, so that it cannot be read as an argument of the line before.
        return f"{{{table.latex_labels[text]}}}" if text in table.latex_labels else latex_text(text)

    lines = grid_of(table, cell, label, latex_text)
    header, *body = (" & ".join(line) + r" \\" for line in lines)
    tabular = [
        rf"\begin{{tabular}}{{l{'r' * (len(lines[0]) - 1)}}}",
        *(r"\toprule", header, r"\midrule", *body, r"\bottomrule"),
        r"\end{tabular}",
    ]
    if len(lines[0]) > COLUMNS_THAT_FIT:
        tabular = [r"\resizebox{\linewidth}{!}{%", *tabular[:-1], tabular[-1] + "}"]
    apart = len(set(map(_is_apart, table.figures))) > 1
    note = [table.caption_with(style.interval), *[BOLD, *[UNMARKED] * apart] * bool(best)]
    name = re.sub(
        r"[^A-Za-z0-9.-]", lambda other: f"-{ord(other[0]):x}-", table.name.replace("_", "-")
    )
    float_lines = [
        *(r"% Needs \usepackage{booktabs,graphicx}", r"\begin{table}[htbp]", r"\centering"),
        rf"\caption{{{latex_text(table.title.removeprefix(f'{table.name}: '))}}}",
        rf"\label{{tab:{name}}}",
        *tabular,
        rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize {latex_text(' '.join(note))}}}",
        *(r"\end{table}", ""),
    ]
    return "\n".join(float_lines) + claim_formats.to_latex(table.name, table.findings)
