"""A table's claims and their verdicts, for the terminal and as Markdown, CSV and LaTeX."""

import itertools
from collections.abc import Callable, Iterator

import pandas as pd
from rich.console import Console
from rich.padding import Padding
from rich.table import Table as RichTable
from rich.text import Text

from orchestrator.manifest import TIMES
from orchestrator.rendering.escaping import latex_line, latex_text, markdown_grid
from orchestrator.tables.verdicts import Finding
from trainers.common.words import spreadsheet_text

HEADER = ["column", "difference [95% interval]", "for other classes", "p", "verdict"]
LEAST_P_SHOWN = 0.001
# A LaTeX float cannot break across pages.
LATEX_LINES_A_FLOAT = 18
BY_EPISODE = (
    "Differences are paired by seed and test episode. A verdict is about these test classes, and "
    "rests on the first interval, which is over seeds and episodes. The second is over classes too."
)
BY_IMAGE = (
    "In classification, differences are paired by seed and test image. A verdict is about these "
    "classes, and rests on an interval over seeds and images."
)
TEST = (
    "p tests the difference against the claim's margin, two-sided, with Holm's correction for "
    "all the table's claims, run or not; the intervals are not corrected. A verdict needs two "
    "seeds or more, and p below 0.05."
)


def _method(findings: list[Finding]) -> str:
    by_image = sorted({each.by_image for each in findings if each.comparison.column})
    return " ".join([*(BY_IMAGE if each else BY_EPISODE for each in by_image), TEST])


def _heading(finding: Finding) -> str:
    each = finding.comparison
    margin = f", margin {each.margin:g}" if each.margin else ""
    row, against = (x + finding.marks.get(x, "") for x in (each.row, each.against))
    return f"{each.says}: {row} minus {against}{margin}"


def _cells(finding: Finding) -> list[str]:
    mean, half, p_value = finding.difference, finding.ci95, finding.p_value
    difference, wide, p = "-", "-", "-"
    if mean is not None:
        if (other := finding.ci95_classes) is not None:
            wide = f"[{mean - other:.2f}, {mean + other:.2f}]"
        difference = f"{mean:+.2f}"
        difference += "" if half is None else f" [{mean - half:.2f}, {mean + half:.2f}]"
        difference += " s" if finding.measure in TIMES else ""
    if p_value is not None:
        p = f"{p_value:.3f}" if p_value >= LEAST_P_SHOWN else f"<{LEAST_P_SHOWN}"
    verdict = finding.verdict + (f" ({finding.reason})" if finding.reason else "")
    return [finding.comparison.column, difference, wide, p, verdict]


def by_claim(findings: list[Finding]) -> Iterator[tuple[str, list[list[str]]]]:
    for heading, group in itertools.groupby(findings, _heading):
        yield heading, [_cells(each) for each in group]


def print_claims(findings: list[Finding], console: Console) -> None:
    if not findings:
        return
    console.print(Text(f"\nClaims ({', '.join(HEADER)})", style="bold"), soft_wrap=True)
    for heading, lines in by_claim(findings):
        console.print(Text(heading), soft_wrap=True)
        grid = RichTable.grid(padding=(0, 2))
        for _ in HEADER:
            grid.add_column(overflow="fold")
        for line in lines:
            grid.add_row(*map(Text, line))
        console.print(Padding.indent(grid, 2))
    console.print(Text(_method(findings), style="dim"), soft_wrap=not console.is_terminal)


def to_markdown(findings: list[Finding], padding: str = "") -> str:
    if not findings:
        return ""
    lines = [
        [heading if index == 0 else "", *line]
        for heading, group in by_claim(findings)
        for index, line in enumerate(group)
    ]
    rule = ["---", "---", "---:", "---:", "---:", "---"]
    grid = markdown_grid([["claim", *HEADER], *lines], rule, padding)
    return f"\n{grid}\n\n{_method(findings)}\n"


def to_frame(findings: list[Finding], text: Callable[[str], str] = str) -> pd.DataFrame:
    """A line for each comparison. Users' words pass through `text`."""
    lines = [
        {
            "claim": text(each.comparison.says),
            "row": text(each.comparison.row),
            "against": text(each.comparison.against),
            "column": text(each.comparison.column),
            "unit": "seconds" if each.measure in TIMES else "points",
            "margin": each.comparison.margin,
            "difference": each.difference,
            "ci95": each.ci95,
            "seeds": each.seeds,
            "p_holm": each.p_value,
            "verdict": each.verdict,
            "reason": each.reason,
            "ci95_classes": each.ci95_classes,
            "more_seeds": each.more_seeds,
        }
        for each in findings
    ]
    return pd.DataFrame(lines)


def to_csv(findings: list[Finding]) -> str:
    return to_frame(findings, spreadsheet_text).to_csv(index=False, lineterminator="\n")


def to_latex(name: str, findings: list[Finding]) -> str:
    body = []
    for heading, group in by_claim(findings):
        spanning = rf"\multicolumn{{5}}{{p{{0.9\linewidth}}}}{{{latex_text(heading)}}}"
        body += [rf"\midrule {spanning} \\", *map(latex_line, group)]
    caption = latex_text(f"{name}: claims. {_method(findings)}")
    lines = []
    for start in range(0, len(body), LATEX_LINES_A_FLOAT):
        lines += [
            *(r"\begin{table}[htbp]", r"\centering\footnotesize", rf"\caption{{{caption}}}"),
            *(r"\begin{tabular}{lrrrp{0.22\linewidth}}", r"\toprule", latex_line(HEADER)),
            *body[start : start + LATEX_LINES_A_FLOAT],
            *(r"\bottomrule", r"\end{tabular}", r"\end{table}"),
        ]
    return "".join(f"{line}\n" for line in lines)
