"""A table's claims and their verdicts, for the terminal and as Markdown, CSV and LaTeX."""

import itertools
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import replace

import pandas as pd
from rich.console import Console
from rich.padding import Padding
from rich.table import Table as RichTable
from rich.text import Text

from orchestrator.manifest import TIMES
from orchestrator.rendering.escaping import latex_name, latex_prose, markdown_grid
from orchestrator.tables.aggregate import Table
from orchestrator.tables.verdicts import Finding
from trainers.common.words import spreadsheet_text

HEADER = ["column", "difference [95% interval]", "for other classes", "p", "verdict"]
LEAST_P_SHOWN = 0.001
# A LaTeX float cannot break across columns, and a line of one holds about this many characters.
LATEX_LINES_A_FLOAT, LATEX_LINE = 36, 48
# The longest that a cell holds.
LATEX_WORD = 10
# Of the line, for the column, the difference, p and the verdict.
LATEX_SHARES = 0.26, 0.29, 0.16, 0.29
TEST = (
    "p tests the difference against the claim's margin, two-sided, with Holm's correction for "
    "all the table's claims, run or not; the intervals are not corrected."
)


def _intervals(findings: list[Finding]) -> str:
    """Of findings that are all of one kind."""
    unit, seeds = "image" if findings[0].by_image else "episode", {x.seeds for x in findings}
    several, lone = max(seeds) > 1, 1 in seeds
    if findings[0].measure in TIMES:
        return "Differences are paired by seed." + " The interval is over seeds." * several
    if not several:
        said = f"Differences are paired by test {unit}. With one seed, the interval is over {unit}s"
        return f"{said} alone."
    return (
        f"Differences are paired by seed and test {unit}. A verdict is about these test classes, "
        f"and rests on the interval over seeds and {unit}s"
        f"{f', which is over {unit}s alone where there is one seed' * lone}."
    )


def _method(findings: list[Finding]) -> str:
    """Only as much as was done."""
    measured = [each for each in findings if each.difference is not None]
    kinds = ([x for x in measured if x.by_image == by_image] for by_image in (False, True))
    sentences = [_intervals(each) for each in kinds if each]
    if any(each.ci95_classes is not None for each in findings):
        sentences.append("The second interval is over classes too.")
    if any(each.p_value is not None for each in findings):
        sentences.append(TEST)
    return " ".join([*sentences, "A verdict needs two seeds or more, and p below 0.05."])


def p_text(p_value: float) -> str:
    return f"{p_value:.3f}" if p_value >= LEAST_P_SHOWN else f"<{LEAST_P_SHOWN}"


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
        p = p_text(p_value)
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


def _paragraph(text: str, share: float) -> tuple[str, int]:
    """A cell of that share of the line, with its height. Its lines are those of `text`."""
    lines = text.split("\n")
    # From the start of a line, TeX would not hyphenate the first word.
    latex = r"\\".join(rf"\hspace{{0pt}}{latex_prose(each, LATEX_WORD)}" for each in lines)
    height = sum(math.ceil(len(each) / share / LATEX_LINE) for each in lines)
    width = rf"\dimexpr{share}\linewidth-2\tabcolsep"
    return rf"\parbox[t]{{{width}}}{{\raggedright{latex}\strut}}", height


def _latex_line(cells: list[str]) -> tuple[str, int]:
    boxes, heights = zip(*map(_paragraph, cells, LATEX_SHARES), strict=True)
    return " & ".join(boxes) + r" \\", max(heights)


def _latex_floats(findings: list[Finding]) -> list[list[str]]:
    """Each float's lines. A claim that goes on in the next one has its heading there too."""
    floats, room = list[list[str]](), 0
    # How many seeds to add is advice for the author, and not for a paper's readers.
    findings = [replace(each, reason="") if each.is_open else each for each in findings]
    for heading, group in by_claim(findings):
        box, tall = _paragraph(heading, 1)
        for index, (column, difference, wide, p, verdict) in enumerate(group):
            stacked = "\n".join([*difference.replace(" [", "\n[").split("\n"), *{wide} - {"-"}])
            signed = re.sub(r"-(?=\d)", "\N{MINUS SIGN}", stacked)
            line, height = _latex_line([column, signed, p, verdict])
            if is_new := room < height + tall * (not index):
                floats.append([])
                room = LATEX_LINES_A_FLOAT
            if is_new or not index:
                floats[-1].append(rf"\midrule \multicolumn{{4}}{{l}}{{{box}}} \\")
                room -= tall + 1
            floats[-1].append(line)
            room -= height
    return floats


def to_latex(table: Table) -> str:
    """As floats, each of which fits a column. They need the booktabs package."""
    name, title, findings = table.name, table.short_title, table.findings
    header = _latex_line(["column", "difference\n[95% interval]", "p", "verdict"])[0]
    first = rf"\caption{{{latex_prose(f'{title}: claims. {_method(findings)}')}}}"
    first += rf"\label{{tab:{latex_name(name)}-claims}}"
    lines = [r"% Needs \usepackage{booktabs}"]
    for number, body in enumerate(_latex_floats(findings)):
        later = (
            rf"\caption{{The claims of Table~\ref{{tab:{latex_name(name)}-claims}}, continued.}}"
        )
        lines += [
            *(r"\begin{table}[htbp]", r"\centering", later if number else first),
            r"\footnotesize\tabcolsep=0.3em \abovetopsep=1ex",
            *(r"\begin{tabular}{llll}", r"\toprule", header),
            *(*body, r"\bottomrule", r"\end{tabular}", r"\end{table}"),
        ]
    return "".join(f"{line}\n" for line in lines)
